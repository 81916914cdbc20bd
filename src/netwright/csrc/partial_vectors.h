/* Loads and stores of a vector's first `count` floats, from 1 to LANES. Unlike vector.h's, they suit an inner loop. */
#pragma once

#include "vector.h"

#if LANES == 16
INLINE Vec load_first(const float *from, Index count) { return _mm512_maskz_loadu_ps((1 << count) - 1, from); }
INLINE void store_first(float *to, Vec v, Index count) { _mm512_mask_storeu_ps(to, (1 << count) - 1, v); }
#elif defined(__x86_64__)
#include <immintrin.h>

INLINE Vec load_first(const float *from, Index count) {
    if (__builtin_constant_p(count) && count == LANES) return load(from);
    return _mm256_maskload_ps(from, (__m256i)((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

/* AMD's processors take a dozen cycles or more for a masked store. */
INLINE void store_first(float *to, Vec v, Index count) {
    if (count == LANES) return store(to, v);
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) _mm_storeu_ps(to, rest), to += 4, rest = _mm256_extractf128_ps(v, 1);
    if (count & 2) _mm_storel_pi((__m64 *)to, rest), to += 2, rest = _mm_movehl_ps(rest, rest);
    if (count & 1) _mm_store_ss(to, rest);
}
#else
#define load_first load_up_to
#define store_first store_up_to
#endif
