/* The part of an LSTM with peepholes and a projection that has to go step by step. The products that can take all
 * steps at once, the input's and the weights' gradients, are left to the caller. */
#include "peephole_lstm.h"

#include "product.h"

enum { CANDIDATE, INPUT, FORGET, OUTPUT, GATES };

/* From a depth x columns matrix. */
static KERNEL Packed packed(const float *matrix, Index depth, Index columns) {
    Packed result = new_packed(depth, columns);
    for (Index k = 0; result.data && k < depth; k++)
        for (Index column = 0; column < columns; column += LANES)
            store(packed_at(result, k, column), load(matrix + k * columns + column));
    return result;
}

/* From a columns x depth matrix. */
static KERNEL Packed packed_transpose(const float *matrix, Index depth, Index columns) {
    Packed result = new_packed(depth, columns);
    for (Index column = 0; result.data && column < columns; column += LANES) {
        for (Index k = 0; k < depth; k++) {
            Vec values;
            UNROLLED for (int lane = 0; lane < LANES; lane++) values[lane] = matrix[(column + lane) * depth + k];
            store(packed_at(result, k, column), values);
        }
    }
    return result;
}

/* Going back and forth over the weights finds the last ones still cached when all do not fit. */
static int panel_order(Index step) { return step % 2 ? LAST_PANEL_FIRST : 0; }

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

KERNEL int peephole_lstm_forward(const PeepholeLstm *lstm, float *cell, float *output, float *y, float *hidden,
                                 float *old_output) {
    Index n = lstm->cells, outputs = lstm->outputs;
    Packed recurrent = packed_transpose(lstm->recurrent, outputs, GATES * n);
    Packed projection = packed_transpose(lstm->projection, n, outputs);
    int allocated = recurrent.data && projection.data;
    for (Index step = 0, row = 0; allocated && step < lstm->steps; row += lstm->batch_sizes[step++]) {
        Index count = lstm->batch_sizes[step], size = count * outputs * sizeof(float);
        memcpy(old_output + row * outputs, output, size);
        multiply((Strided){output, count, outputs, 1}, recurrent, lstm->gates + row * GATES * n, GATES * n,
                 ADD | panel_order(step));
        for (Index member = 0; member < count; member++)
            advance(lstm, row + member, cell + member * n, hidden + (row + member) * n);
        multiply((Strided){hidden + row * n, count, n, 1}, projection, output, outputs, OVERWRITE);
        memcpy(y + row * outputs, output, size);
    }
    free_floats(recurrent.data), free_floats(projection.data);
    return allocated ? 0 : -1;
}

INLINE void add_to(float *sums, Vec values) { store(sums, load(sums) + values); }

INLINE void retreat(const PeepholeLstm *lstm, Index row, const float *d_hidden, float *d_cell, float *d_gates,
                    float *d_sums) {
    Index n = lstm->cells;
    const float *gates = lstm->gates + row * GATES * n, *peepholes = lstm->peepholes;
    float limit = lstm->gate_gradient_limit, *d_peepholes = d_sums + GATES * n;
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
            store(d_gates + gate * n + u, d[gate]), add_to(d_sums + gate * n + u, d[gate]);
        add_to(d_peepholes + u, d[INPUT] * old), add_to(d_peepholes + n + u, d[FORGET] * old);
        add_to(d_peepholes + 2 * n + u, d[OUTPUT] * next);
        store(d_cell + u, dc * f + d[INPUT] * load(peepholes + u) + d[FORGET] * load(peepholes + n + u));
    }
}

KERNEL int peephole_lstm_backward(const PeepholeLstm *lstm, float *d_cell, float *d_output, float *dy, float *d_gates,
                                  float *d_sums) {
    Index n = lstm->cells, outputs = lstm->outputs, row = 0;
    Packed recurrent = packed(lstm->recurrent, GATES * n, outputs), projection = packed(lstm->projection, outputs, n);
    float *d_hidden = new_floats(lstm->steps ? lstm->batch_sizes[0] * n : 0);
    int allocated = recurrent.data && projection.data && d_hidden;
    for (Index step = 0; step < lstm->steps; step++) row += lstm->batch_sizes[step];
    for (Index step = lstm->steps - 1; allocated && step >= 0; step--) {
        Index count = lstm->batch_sizes[step];
        row -= count;
        for (Index at = 0; at < count * outputs; at += LANES) add_to(dy + row * outputs + at, load(d_output + at));
        multiply((Strided){dy + row * outputs, count, outputs, 1}, projection, d_hidden, n, OVERWRITE);
        for (Index member = 0; member < count; member++)
            retreat(lstm, row + member, d_hidden + member * n, d_cell + member * n,
                    d_gates + (row + member) * GATES * n, d_sums);
        multiply((Strided){d_gates + row * GATES * n, count, GATES * n, 1}, recurrent, d_output, outputs,
                 OVERWRITE | panel_order(step));
    }
    free_floats(recurrent.data), free_floats(projection.data), free_floats(d_hidden);
    return allocated ? 0 : -1;
}
