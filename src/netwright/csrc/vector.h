/* Floats in vectors, in the extension of GCC and Clang: eight at a time, unless a file defines LANES and KERNEL first. */
#pragma once

#include "common.h"

#ifndef LANES
#define LANES 8
#ifdef __x86_64__
#define KERNEL __attribute__((target("avx2,fma")))
#else
#define KERNEL
#endif
#endif
#define UNROLLED _Pragma("GCC unroll 8")

#if LANES == 16
#include <immintrin.h>
#endif

typedef float Vec __attribute__((vector_size(4 * LANES)));
typedef int32_t Mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE Vec load(const float *from) { return *(const Unaligned *)from; }
INLINE void store(float *to, Vec v) { *(Unaligned *)to = v; }
INLINE Vec splat(float x) { return x - (Vec){0}; }
INLINE Vec choose(Mask mask, Vec yes, Vec no) { return (Vec)((mask & (Mask)yes) | (~mask & (Mask)no)); }

/* For the end of a row: they touch no more than `count` floats, and the other lanes are zero. */
INLINE Vec load_up_to(const float *from, Index count) {
    if (count >= LANES) return load(from);
#if LANES == 16
    return _mm512_maskz_loadu_ps((1 << count) - 1, from);
#else
    float some[LANES] = {0};
    return load(memcpy(some, from, count * sizeof(float)));
#endif
}

INLINE void store_up_to(float *to, Vec v, Index count) {
    if (count >= LANES) store(to, v);
#if LANES == 16
    else _mm512_mask_storeu_ps(to, (1 << count) - 1, v);
#else
    else memcpy(to, (Vec[]){v}, count * sizeof(float));
#endif
}

/* A NaN in `v` survives these three, so that the training guard gets to see it. */
#if LANES == 16
INLINE Vec at_least(Vec v, Vec low) { return _mm512_max_ps(low, v); }
INLINE Vec at_most(Vec v, Vec high) { return _mm512_min_ps(high, v); }
#elif LANES == 8 && defined(__x86_64__)
INLINE Vec at_least(Vec v, Vec low) { return __builtin_ia32_maxps256(low, v); }
INLINE Vec at_most(Vec v, Vec high) { return __builtin_ia32_minps256(high, v); }
#else
INLINE Vec at_least(Vec v, Vec low) { return choose(v < low, low, v); }
INLINE Vec at_most(Vec v, Vec high) { return choose(v > high, high, v); }
#endif
INLINE Vec within(Vec v, float limit) { return at_least(at_most(v, splat(limit)), splat(-limit)); }

INLINE Vec square_root(Vec v) {
#if LANES == 16
    return _mm512_sqrt_ps(v);
#elif LANES == 8 && defined(__x86_64__)
    return __builtin_ia32_sqrtps256(v);
#else
    UNROLLED for (int lane = 0; lane < LANES; lane++) v[lane] = __builtin_sqrtf(v[lane]);
    return v;
#endif
}

/* e^x for |x| < 87, as 2^n times a Taylor series on the remainder. The relative error is about 1e-6. */
INLINE Vec exp_bounded(Vec x) {
    const float rounder = 12582912.0f + 127.0f; /* adding it leaves n + 127 in the low bits */
    Vec shifted = x * 1.44269504f + rounder;
    Vec r = x - (shifted - rounder) * 0.693147181f;
    Vec series = r * (1.0f / 720) + 1.0f / 120;
    series = (((series * r + 1.0f / 24) * r + 1.0f / 6) * r + 0.5f) * r + 1.0f;
    return (series * r + 1.0f) * (Vec)((Bits)shifted << 23);
}

#include "tanh.h"
