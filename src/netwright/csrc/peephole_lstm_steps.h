/* An LSTM with peepholes and a projection. A file includes this for one kind of processor.
 *
 * Kaldi's minibatches have only a few hundred rows, so going over the weights costs much beside multiplying by them.
 * That is why nothing here is cleared first, and the products write straight into their results.
 */
#include "peephole_lstm.h"

#include "product.h"

#define GRADIENT_ROWS (2 * DEPTH_BLOCK) /* that a weight's gradient takes at a time */

enum { CANDIDATE, INPUT, FORGET, OUTPUT, GATES };

/* As `take`, but not cleared. */
static float *uncleared(Arena *arena, Index count) {
    float *array = arena->arrays[arena->count++] = aligned_alloc(CACHE_LINE, round_up(4 * count + 1, CACHE_LINE));
    arena->failed |= !array;
    return array;
}

static Packed unfilled(Arena *arena, Index depth, Index columns) {
    return (Packed){uncleared(arena, depth * round_up(columns, PANEL)), depth, round_up(columns, LANES)};
}

/* From a depth x `columns` matrix. */
static KERNEL void pack(Packed packed, const float *matrix, Index columns) {
    for (Index k = 0; k < packed.depth; k++)
        for (Index column = 0; column < columns; column += LANES)
            store(packed_at(packed, k, column), load_up_to(matrix + k * columns + column, columns - column));
}

/* From a columns x depth matrix. */
static KERNEL void pack_transpose(Packed packed, const float *matrix) {
    for (Index column = 0; column < packed.columns; column += LANES) {
        const float *from = matrix + column * packed.depth;
        float *to = packed_at(packed, 0, column);
        for (Index k = 0; k < packed.depth; k++) {
            Vec values = {0};
            _Pragma("GCC unroll 16") for (int lane = 0; lane < LANES; lane++) values[lane] = from[lane * packed.depth + k];
            store(to + k * PANEL, values);
        }
    }
}

/* Going back and forth over the weights finds the last ones still cached when all do not fit. */
static int panel_order(Index step) { return step % 2 ? LAST_PANEL_FIRST : OVERWRITE; }

/* The output has a loop of its own, which keeps the dependency chains short. */
INLINE void advance(const PeepholeLstm *lstm, Index row, float *cell, float *hidden) {
    Index n = lstm->cells;
    float *gates = lstm->gates + row * GATES * n;
    const float *peepholes = lstm->peepholes;
    for (Index u = 0; u < n; u += LANES) {
        Vec old = load(cell + u), g = tanh_of(load(gates + CANDIDATE * n + u));
        Vec i = sigmoid(load(gates + INPUT * n + u) + old * load(peepholes + u));
        Vec f = sigmoid(load(gates + FORGET * n + u) + old * load(peepholes + n + u));
        Vec next = within(f * old + i * g, lstm->cell_limit);
        store(gates + CANDIDATE * n + u, g), store(gates + INPUT * n + u, i), store(gates + FORGET * n + u, f);
        store(lstm->old_cell + row * n + u, old), store(lstm->new_cell + row * n + u, next), store(cell + u, next);
    }
    for (Index u = 0; u < n; u += LANES) {
        Vec next = load(cell + u), o = sigmoid(load(gates + OUTPUT * n + u) + next * load(peepholes + 2 * n + u));
        store(gates + OUTPUT * n + u, o), store(hidden + u, o * tanh_of(next));
    }
}

static KERNEL int forward(const PeepholeLstm *lstm, const float *bias, float *cell, float *output, float *y) {
    Index n = lstm->cells, outputs = lstm->outputs, width = GATES * n;
    Arena arena = {0};
    Packed input = unfilled(&arena, lstm->inputs, width), recurrent = unfilled(&arena, outputs, width);
    Packed projection = unfilled(&arena, n, outputs);
    if (arena.failed) return release(&arena);
    for (Index row = 0; row < lstm->rows; row++) memcpy(lstm->gates + row * width, bias, width * sizeof(float));
    pack_transpose(input, lstm->input);
    multiply((Strided){lstm->x, lstm->rows, lstm->inputs, 1}, input, lstm->gates, width, ADD);
    pack_transpose(recurrent, lstm->recurrent), pack_transpose(projection, lstm->projection);
    for (Index step = 0, row = 0; step < lstm->steps; row += lstm->batch_sizes[step++]) {
        Index count = lstm->batch_sizes[step], size = count * outputs * sizeof(float);
        float *gates = lstm->gates + row * width, *hidden = lstm->hidden + row * n;
        memcpy(lstm->old_output + row * outputs, output, size);
        multiply((Strided){output, count, outputs, 1}, recurrent, gates, width, ADD | panel_order(step));
        for (Index member = 0; member < count; member++)
            advance(lstm, row + member, cell + member * n, hidden + member * n);
        multiply((Strided){hidden, count, n, 1}, projection, output, outputs, OVERWRITE);
        memcpy(y + row * outputs, output, size);
    }
    return release(&arena);
}

INLINE void add_to(float *sums, Vec values) { store(sums, load(sums) + values); }

INLINE void retreat(const PeepholeLstm *lstm, Index row, const float *d_hidden, float *d_cell, float *d_gates,
                    float *d_vectors) {
    Index n = lstm->cells;
    const float *gates = lstm->gates + row * GATES * n, *peepholes = lstm->peepholes;
    float limit = lstm->gate_gradient_limit, *d_peepholes = d_vectors + GATES * n;
    for (Index u = 0; u < n; u += LANES) {
        Vec g = load(gates + CANDIDATE * n + u), i = load(gates + INPUT * n + u);
        Vec f = load(gates + FORGET * n + u), o = load(gates + OUTPUT * n + u);
        Vec old = load(lstm->old_cell + row * n + u), next = load(lstm->new_cell + row * n + u);
        Vec squashed = tanh_of(next), dh = load(d_hidden + u), d_output_gate = dh * squashed * o * (1.0f - o);
        /* As in Kaldi's nnet-lstm-projected.h, the cell gets the output gate's gradient before that is clipped. */
        Vec dc = load(d_cell + u) + dh * o * (1.0f - squashed * squashed) + d_output_gate * load(peepholes + 2 * n + u);
        dc = within(dc, lstm->cell_gradient_limit);
        if (!lstm->ignores_cell_limit)
            dc = choose((next >= lstm->cell_limit) | (next <= -lstm->cell_limit), splat(0), dc);
        Vec d[GATES] = {
            [CANDIDATE] = within(dc * i * (1.0f - g * g), limit),
            [INPUT] = within(dc * g * i * (1.0f - i), limit),
            [FORGET] = within(dc * old * f * (1.0f - f), limit),
            [OUTPUT] = within(d_output_gate, limit),
        };
        UNROLLED for (int gate = 0; gate < GATES; gate++)
            store(d_gates + gate * n + u, d[gate]), add_to(d_vectors + gate * n + u, d[gate]);
        add_to(d_peepholes + u, d[INPUT] * old), add_to(d_peepholes + n + u, d[FORGET] * old);
        add_to(d_peepholes + 2 * n + u, d[OUTPUT] * next);
        store(d_cell + u, dc * f + d[INPUT] * load(peepholes + u) + d[FORGET] * load(peepholes + n + u));
    }
}

/* Of a weight that turned the `rows` of `x` into sums, whose gradient is `d_sums`. `chunk` is scratch. */
static KERNEL void weight_gradient(Strided d_sums, Index sums, const float *x, Index inputs, float *chunk, float *result) {
    for (Index first = 0; first < d_sums.rows; first += GRADIENT_ROWS) {
        Packed packed = {chunk, smaller(GRADIENT_ROWS, d_sums.rows - first), round_up(inputs, LANES)};
        pack(packed, x + first * inputs, inputs);
        Strided transposed = {d_sums.data + first * d_sums.row_stride, sums, 1, d_sums.row_stride};
        multiply(transposed, packed, result, round_up(inputs, WIDEST_VECTOR), first ? ADD : OVERWRITE);
    }
}

static KERNEL int backward(const PeepholeLstm *lstm, const float *dy, const PeepholeGradients *d) {
    Index n = lstm->cells, inputs = lstm->inputs, outputs = lstm->outputs, rows = lstm->rows, width = GATES * n;
    Index gate_stride = row_stride(width), output_stride = row_stride(outputs);
    Arena arena = {0};
    Packed input = unfilled(&arena, d->x ? width : 0, inputs), recurrent = unfilled(&arena, width, outputs);
    Packed projection = unfilled(&arena, outputs, n);
    float *d_gates = uncleared(&arena, rows * gate_stride), *d_outputs = uncleared(&arena, rows * output_stride);
    float *d_hidden = uncleared(&arena, lstm->steps ? lstm->batch_sizes[0] * n : 0);
    float *chunk = unfilled(&arena, GRADIENT_ROWS, inputs + n + outputs).data;
    if (arena.failed) return release(&arena);
    pack(recurrent, lstm->recurrent, outputs), pack(projection, lstm->projection, n);
    for (Index step = lstm->steps - 1, row = rows; step >= 0; step--) {
        Index count = lstm->batch_sizes[step];
        row -= count;
        float *of_outputs = d_outputs + row * output_stride, *of_gates = d_gates + row * gate_stride;
        for (Index member = 0; member < count; member++)
            for (Index u = 0; u < outputs; u += LANES)
                store(of_outputs + member * output_stride + u,
                      load(dy + (row + member) * outputs + u) + load(d->output + member * outputs + u));
        multiply((Strided){of_outputs, count, output_stride, 1}, projection, d_hidden, n, OVERWRITE);
        for (Index member = 0; member < count; member++)
            retreat(lstm, row + member, d_hidden + member * n, d->cell + member * n, of_gates + member * gate_stride,
                    d->vectors);
        multiply((Strided){of_gates, count, gate_stride, 1}, recurrent, d->output, outputs, panel_order(step));
    }
    Strided all_gates = {d_gates, rows, gate_stride, 1}, all_outputs = {d_outputs, rows, output_stride, 1};
    weight_gradient(all_gates, width, lstm->x, inputs, chunk, d->input);
    weight_gradient(all_gates, width, lstm->old_output, outputs, chunk, d->recurrent);
    weight_gradient(all_outputs, outputs, lstm->hidden, n, chunk, d->projection);
    if (d->x) {
        pack(input, lstm->input, inputs);
        multiply(all_gates, input, d->x, round_up(inputs, WIDEST_VECTOR), OVERWRITE);
    }
    return release(&arena);
}
