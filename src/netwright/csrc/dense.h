/* A dense layer, for any number of rows. */
#include "outer_products.h"
#include "training.h"

/* (count, columns) floats as rows of operands. */
INLINE void copy_rows(float *to, Index stride, const float *from, Index count, Index columns) {
    for (Index r = 0; r < count; r++) copy_operands(to + r * stride, from + r * columns, columns);
}

static KERNEL int dense_forward(const Dense *dense, const float *bias, float *y) {
    Index inputs = dense->inputs, outputs = dense->outputs, stride = row_stride(words(round_up(inputs, LANES)));
    Arena arena = {0};
    Packed weight = packed_in(&arena, words(inputs), round_up(outputs, LANES));
    float *operands = take(&arena, ROW_BLOCK * stride), *sums = take(&arena, ROW_BLOCK * weight.columns);
    if (arena.failed) return release(&arena);
    for (Index o = 0; o < outputs; o++)
        copy_operands(operands, dense->weight + o * inputs, inputs), pack_column(weight, o, operands);
    for (Index first = 0; first < dense->rows; first += ROW_BLOCK) {
        Index count = smaller(ROW_BLOCK, dense->rows - first);
        copy_rows(operands, stride, dense->x + first * inputs, count, inputs);
        multiply((Strided){operands, count, stride, 1}, weight, sums, weight.columns, OVERWRITE);
        for (Index r = 0; r < count; r++, y += outputs)
            for (Index o = 0; o < outputs; o += LANES)
                store_up_to(y + o, load(sums + r * weight.columns + o) + load_up_to(bias + o, outputs - o), outputs - o);
    }
    return release(&arena);
}

static KERNEL int dense_backward(const Dense *dense, const float *dy, float *dx, float *d_weight, float *d_bias) {
    Index inputs = dense->inputs, outputs = dense->outputs;
    Arena arena = {0};
    Packed weight = packed_in(&arena, words(outputs), round_up(inputs, LANES));
    OuterProducts chunk = new_outer_products(&arena, outputs, inputs);
    float *d_inputs = take(&arena, CHUNK_ROWS * weight.columns), *sums = take(&arena, round_up(outputs, LANES));
    if (arena.failed) return release(&arena);
    if (dx) pack_floats(weight, 0, dense->weight, outputs, inputs, d_inputs);
    for (Index first = 0; first < dense->rows; first += CHUNK_ROWS) {
        Index count = smaller(CHUNK_ROWS, dense->rows - first);
        copy_rows(chunk.left, chunk.left_stride, dy + first * outputs, count, outputs);
        copy_rows(chunk.right, chunk.right_stride, dense->x + first * inputs, count, inputs);
        add_outer_products(&chunk, 0, count);
        if (dx) multiply((Strided){chunk.left, count, chunk.left_stride, 1}, weight, d_inputs, weight.columns, OVERWRITE);
        for (Index r = first; r < first + count; r++) {
            for (Index o = 0; o < outputs; o += LANES)
                store(sums + o, load(sums + o) + load_up_to(dy + r * outputs + o, outputs - o));
            if (dx) copy_floats(dx + r * inputs, d_inputs + (r - first) * weight.columns, inputs);
        }
    }
    for (Index o = 0; o < outputs; o++) copy_floats(d_weight + o * inputs, chunk.sums + o * chunk.sums_stride, inputs);
    copy_floats(d_bias, sums, outputs);
    return release(&arena);
}
