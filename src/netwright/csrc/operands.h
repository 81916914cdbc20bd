/* What matrix products read: words of 32 bits. A word is one float, or, where a file defines BFLOAT16, two values
 * that are neighbours along the product's depth, each rounded to its upper 16 bits. Sums are always floats.
 */
#pragma once

#include "vector.h"

#ifdef BFLOAT16
#define PER_WORD 2

INLINE Vec add_products(Vec sums, Vec a, Vec b) { return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b); }

/* `k` counts values along the row. */
INLINE void store_operands(float *row, Index k, Vec v) {
    _mm256_storeu_si256((__m256i *)(row + k / 2), (__m256i)_mm512_cvtneps_pbh(v));
}

INLINE Bits widened(const float *row, Index k) {
    return (Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)(row + k / 2)));
}

/* Words for a product whose depth runs down the rows: of this row's operands and the next one's. */
INLINE Vec words_down(const float *row, Index stride, Index k) {
    return (Vec)(widened(row, k) | widened(row + stride, k) << 16);
}
#else
#define PER_WORD 1

INLINE Vec add_products(Vec sums, Vec a, Vec b) { return sums + a * b; }
INLINE void store_operands(float *row, Index k, Vec v) { store(row + k, v); }
INLINE Vec words_down(const float *row, Index stride, Index k) { return load(row + k); }
#endif

static inline Index words(Index values) { return (values + PER_WORD - 1) / PER_WORD; }

/* A distance between rows, in floats or words. An odd number of cache lines spreads a column over all the cache's sets. */
static inline Index row_stride(Index width) { return round_up(width, 16) | 16; }

/* Fills up to a whole vector with zeros. */
INLINE void copy_operands(float *row, const float *from, Index count) {
    for (Index k = 0; k < count; k += LANES) store_operands(row, k, load_up_to(from + k, count - k));
}

INLINE void copy_floats(float *to, const float *from, Index count) {
    for (Index k = 0; k < count; k += LANES) store_up_to(to + k, load_up_to(from + k, count - k), count - k);
}
