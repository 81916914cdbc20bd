#ifdef __x86_64__
#define LANES 16
#define BFLOAT16
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,fma")))
#include "layers.h"

const Layers bfloat16_layers = LAYERS;
#endif
