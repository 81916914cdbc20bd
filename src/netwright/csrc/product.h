/* Matrix products whose right side is packed once and used many times, as an LSTM's weights are. */
#pragma once

#include "vector.h"

#define TILE_ROWS 4
#define PANEL (3 * LANES) /* 4 x 3 accumulators, 3 operands and a broadcast fill AVX2's 16 registers */

/* A depth x columns matrix, stored in panels of PANEL columns. `columns` is a multiple of LANES. */
typedef struct {
    float *data;
    Index depth, columns;
} Packed;

/* Element (row, k) is data[row * row_stride + k * depth_stride], unless a `tile_stride` sets the tiles apart. */
typedef struct {
    const float *data;
    Index rows, row_stride, depth_stride, tile_stride;
} Strided;

enum { OVERWRITE = 0, ADD = 1, LAST_PANEL_FIRST = 2 };

static inline Packed new_packed(Index depth, Index columns) {
    return (Packed){new_floats(depth * round_up(columns, PANEL)), depth, columns};
}

static inline float *packed_at(Packed matrix, Index k, Index column) {
    return matrix.data + (column / PANEL * matrix.depth + k) * PANEL + column % PANEL;
}

void multiply(Strided left, Packed right, float *out, Index out_stride, int mode);
