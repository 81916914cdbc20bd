#include "product.h"

/* A block of rows stays in the second-level cache, and a block of a panel in the first. */
#define ROW_BLOCK 96
#define DEPTH_BLOCK 192

INLINE void tile(const int rows, const int vectors, const float *left, Index row_stride, Index depth_stride,
                 const float *panel, Index depth, float *out, Index out_stride, int add) {
    Vec sums[TILE_ROWS][3];
    /* The next panel's results: rows are too far apart for the processor to foresee them. */
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 1; v <= 3; v += 2) __builtin_prefetch(out + r * out_stride + PANEL + v * LANES - 1, 1);
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++)
            sums[r][v] = add ? load(out + r * out_stride + v * LANES) : splat(0);
    _Pragma("GCC unroll 2") for (Index k = 0; k < depth; k++, left += depth_stride, panel += PANEL) {
        Vec right[3];
        UNROLLED for (int v = 0; v < vectors; v++) right[v] = load(panel + v * LANES);
        UNROLLED for (int r = 0; r < rows; r++) {
            Vec factor = splat(left[r * row_stride]);
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] += factor * right[v];
        }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++) store(out + r * out_stride + v * LANES, sums[r][v]);
}

/* Constant tile sizes let the compiler keep the sums in registers. */
#define TILE(R, V)                                                                                              \
    case R * 4 + V:                                                                                             \
        tile(R, V, from, left.row_stride, left.depth_stride, panel, depth, to, out_stride, add);              \
        break;
#define TILES(R) TILE(R, 1) TILE(R, 2) TILE(R, 3)

KERNEL void multiply(Strided left, Packed right, float *out, Index out_stride, int mode) {
    Index panels = round_up(right.columns, PANEL) / PANEL;
    Index tile_stride = left.tile_stride ? left.tile_stride : TILE_ROWS * left.row_stride;
    for (Index block = 0; block < left.rows; block += ROW_BLOCK) {
        Index end = smaller(block + ROW_BLOCK, left.rows);
        for (Index p = 0; p < panels; p++) {
            Index column = (mode & LAST_PANEL_FIRST ? panels - 1 - p : p) * PANEL;
            Index vectors = smaller(PANEL, right.columns - column) / LANES;
            for (Index k = 0; k < right.depth; k += DEPTH_BLOCK) {
                const float *panel = packed_at(right, k, column);
                Index depth = smaller(DEPTH_BLOCK, right.depth - k), add = k || mode & ADD;
                for (Index row = block; row < end; row += TILE_ROWS) {
                    const float *from = left.data + row / TILE_ROWS * tile_stride + k * left.depth_stride;
                    float *to = out + row * out_stride + column;
                    switch (smaller(TILE_ROWS, end - row) * 4 + vectors) { TILES(1) TILES(2) TILES(3) TILES(4) }
                }
            }
        }
    }
}
