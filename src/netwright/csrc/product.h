/* Matrix products whose right side is packed once and used many times, as an LSTM's weights are.
 *
 * Depths and strides count the words of operands.h, which are plain floats unless a file asks for bfloat16.
 */
#pragma once

#include "operands.h"

/* A tile's sums, 3 operands and a broadcast fill the registers: 16 with AVX2, and 32 with AVX-512 and NEON. */
#define TILE_ROWS (LANES == 8 ? 4 : 8)
#define PANEL (3 * LANES)
/* A block of rows stays in the second-level cache, and a block of a panel in the first. */
#define ROW_BLOCK 96
#define DEPTH_BLOCK (LANES == 16 ? 144 : 192)

/* A depth x columns matrix, stored in panels of PANEL columns. `columns` is a multiple of LANES. */
typedef struct {
    float *data;
    Index depth, columns;
} Packed;

/* Element (row, k) is data[row * row_stride + k * depth_stride]. */
typedef struct {
    const float *data;
    Index rows, row_stride, depth_stride;
} Strided;

enum { OVERWRITE = 0, ADD = 1, LAST_PANEL_FIRST = 2 };

static inline Packed packed_in(Arena *arena, Index depth, Index columns) {
    return (Packed){take(arena, depth * round_up(columns, PANEL)), depth, columns};
}

static inline float *packed_at(Packed matrix, Index k, Index column) {
    return matrix.data + (column / PANEL * matrix.depth + k) * PANEL + column % PANEL;
}

/* A row of operands becomes a column. */
INLINE void pack_column(Packed matrix, Index column, const float *row) {
    float *to = packed_at(matrix, 0, column);
    UNROLLED for (Index k = 0; k < matrix.depth; k++) memcpy(to + k * PANEL, row + k, sizeof(float));
}

/* `count` words of depth from word `first` on, out of PER_WORD times as many rows of operands. */
INLINE void pack_rows(Packed matrix, Index first, Index count, const float *rows, Index stride) {
    for (Index column = 0; column < matrix.columns; column += PANEL) {
        float *to = packed_at(matrix, first, column);
        Index width = smaller(PANEL, matrix.columns - column);
        for (Index k = 0; k < count; k++, to += PANEL)
            UNROLLED for (Index v = 0; v < PANEL; v += LANES)
                if (v < width) store(to + v, words_down(rows + k * PER_WORD * stride, stride, column + v));
    }
}

/* As `pack_rows`, from (count, columns) floats. `scratch` has room for one row of the matrix. */
INLINE void pack_floats(Packed matrix, Index first, const float *from, Index count, Index columns, float *scratch) {
    Index stride = words(matrix.columns);
    for (Index r = 0; r < round_up(count, PER_WORD); r++) {
        float *row = scratch + r % PER_WORD * stride;
        if (r < count) copy_operands(row, from + r * columns, columns);
        else memset(row, 0, stride * sizeof(float));
        if (r % PER_WORD == PER_WORD - 1) pack_rows(matrix, first + r / PER_WORD, 1, scratch, stride);
    }
}

INLINE void product_tile(const int rows, const int vectors, const float *left, Index row_stride, Index depth_stride,
                         const float *panel, Index depth, float *out, Index out_stride, int add) {
    Vec sums[TILE_ROWS][3];
    /* The next panel's results: rows are too far apart for the processor to foresee them. */
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int at = PANEL - 1; at >= 0; at -= 16) __builtin_prefetch(out + r * out_stride + PANEL + at, 1);
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++)
            sums[r][v] = add ? load(out + r * out_stride + v * LANES) : splat(0);
    _Pragma("GCC unroll 2") for (Index k = 0; k < depth; k++, left += depth_stride, panel += PANEL) {
        Vec right[3];
        UNROLLED for (int v = 0; v < vectors; v++) right[v] = load(panel + v * LANES);
        UNROLLED for (int r = 0; r < rows; r++) {
            Vec factor = splat(left[r * row_stride]);
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = add_products(sums[r][v], factor, right[v]);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++) store(out + r * out_stride + v * LANES, sums[r][v]);
}

/* Constant tile sizes let the compiler keep the sums in registers. */
#define PRODUCT_TILE(R, V)                                                                                 \
    case R * 4 + V:                                                                                        \
        product_tile(R, V, from, left.row_stride, left.depth_stride, panel, depth, to, out_stride, add);   \
        break;
#define PRODUCT_TILES(R) PRODUCT_TILE(R, 1) PRODUCT_TILE(R, 2) PRODUCT_TILE(R, 3)

static __attribute__((noinline)) KERNEL void multiply(Strided left, Packed right, float *out, Index out_stride,
                                                      int mode) {
    Index panels = round_up(right.columns, PANEL) / PANEL;
    for (Index block = 0; block < left.rows; block += ROW_BLOCK) {
        Index end = smaller(block + ROW_BLOCK, left.rows);
        for (Index p = 0; p < panels; p++) {
            Index column = (mode & LAST_PANEL_FIRST ? panels - 1 - p : p) * PANEL;
            Index vectors = smaller(PANEL, right.columns - column) / LANES;
            for (Index k = 0; k < right.depth; k += DEPTH_BLOCK) {
                const float *panel = packed_at(right, k, column);
                Index depth = smaller(DEPTH_BLOCK, right.depth - k), add = k || mode & ADD;
                for (Index row = block; row < end; row += TILE_ROWS) {
                    const float *from = left.data + row * left.row_stride + k * left.depth_stride;
                    float *to = out + row * out_stride + column;
                    switch (smaller(TILE_ROWS, end - row) * 4 + vectors) {
                        PRODUCT_TILES(1) PRODUCT_TILES(2) PRODUCT_TILES(3) PRODUCT_TILES(4)
#if TILE_ROWS == 8
                        PRODUCT_TILES(5) PRODUCT_TILES(6) PRODUCT_TILES(7) PRODUCT_TILES(8)
#endif
                    }
                }
            }
        }
    }
}
