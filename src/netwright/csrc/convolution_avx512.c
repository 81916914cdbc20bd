#ifdef __x86_64__
#define LANES 16
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#include "convolution_tiles.h"

const Tiles avx512_tiles = TILES;
#endif
