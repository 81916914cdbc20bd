#pragma once

#include "partial_vectors.h"

/* A square of 8 x 8 floats, from these rows to those. */
INLINE void transpose(const float *const *from, float *const *to) {
#ifdef __x86_64__
    UNROLLED for (int half = 0; half < LANES; half += 4) {
        Vec r[4];
        UNROLLED for (int i = 0; i < 4; i++) r[i] = _mm256_loadu2_m128(from[i + 4] + half, from[i] + half);
        Vec a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpacklo_ps(r[2], r[3]);
        Vec c = _mm256_unpackhi_ps(r[0], r[1]), d = _mm256_unpackhi_ps(r[2], r[3]);
        store(to[half], _mm256_shuffle_ps(a, b, 0x44)), store(to[half + 1], _mm256_shuffle_ps(a, b, 0xEE));
        store(to[half + 2], _mm256_shuffle_ps(c, d, 0x44)), store(to[half + 3], _mm256_shuffle_ps(c, d, 0xEE));
    }
#else
    UNROLLED for (int i = 0; i < LANES; i++) UNROLLED for (int j = 0; j < LANES; j++) to[i][j] = from[j][i];
#endif
}

/* Where squares do not fill an axis, the last one overlaps the one before it. */
#define EACH_SQUARE(at, size) \
    for (Index next_##at = 0, at; at = smaller(next_##at, (size) - LANES), next_##at < (size); next_##at += LANES)
