/* For AVX2, and for NEON and whatever else has vectors of four floats. */
#ifndef __x86_64__
#define LANES 4
#define KERNEL
#endif
#include "peephole_lstm_steps.h"

const PeepholeKernels basic_peephole_kernels = {forward, backward};
