#ifdef __x86_64__
#define LANES 16
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#include "peephole_lstm_steps.h"

const PeepholeKernels avx512_peephole_kernels = {forward, backward};
#endif
