/* A sum of outer products, such as a weight's gradient: the transpose of one chunk of rows times another. */
#pragma once

#include "product.h"

#define CHUNK_ROWS 144 /* a chunk of an LSTM's gates should fit the second-level cache */

/* The caller fills `left` and `right` with up to CHUNK_ROWS rows of operands. `sums` is (left columns, right columns). */
typedef struct {
    float *left, *right, *sums, *left_words;
    Index left_columns, left_stride, right_stride, sums_stride;
    Packed packed;
} OuterProducts;

static inline OuterProducts new_outer_products(Arena *arena, Index left_columns, Index right_columns) {
    OuterProducts o = {
        .left_columns = left_columns,
        .left_stride = row_stride(words(round_up(left_columns, LANES))),
        .right_stride = row_stride(words(round_up(right_columns, LANES))),
        .sums_stride = row_stride(right_columns),
        .packed = packed_in(arena, words(CHUNK_ROWS), round_up(right_columns, LANES)),
    };
    o.left = take(arena, (CHUNK_ROWS + 1) * o.left_stride), o.right = take(arena, (CHUNK_ROWS + 1) * o.right_stride);
    o.left_words = take(arena, words(CHUNK_ROWS) * row_stride(left_columns));
    o.sums = take(arena, left_columns * o.sums_stride);
    return o;
}

/* Of `count` rows from row `first` on. The row after them is cleared. */
static KERNEL void add_outer_products(OuterProducts *o, Index first, Index count) {
    float *left = o->left + first * o->left_stride, *right = o->right + first * o->right_stride;
    memset(left + count * o->left_stride, 0, o->left_stride * sizeof(float));
    memset(right + count * o->right_stride, 0, o->right_stride * sizeof(float));
    o->packed.depth = words(count);
    pack_rows(o->packed, 0, words(count), right, o->right_stride);
    Strided transposed = {left, o->left_columns, 1, o->left_stride};
    if (PER_WORD > 1) {
        transposed.data = o->left_words, transposed.depth_stride = row_stride(o->left_columns);
        for (Index r = 0; r < words(count); r++, left += PER_WORD * o->left_stride)
            for (Index k = 0; k < o->left_columns; k += LANES)
                store(o->left_words + r * transposed.depth_stride + k, words_down(left, o->left_stride, k));
    }
    multiply(transposed, o->packed, o->sums, o->sums_stride, ADD);
}
