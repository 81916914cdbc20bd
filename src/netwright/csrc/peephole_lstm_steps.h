/* The part of an LSTM with peepholes and a projection that has to go step by step. The products that can take all
 * steps at once, the input's and the weights' gradients, are left to the caller.
 * A file includes this for one kind of processor. */
#include "peephole_lstm.h"

#include "product.h"

enum { CANDIDATE, INPUT, FORGET, OUTPUT, GATES };

/* From a columns x depth matrix. */
static KERNEL void pack_transpose(Packed packed, const float *matrix) {
    for (Index column = 0; column < packed.columns; column++) pack_column(packed, column, matrix + column * packed.depth);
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

static KERNEL int forward(const PeepholeLstm *lstm, float *cell, float *output, float *y, float *hidden,
                          float *old_output) {
    Index n = lstm->cells, outputs = lstm->outputs;
    Arena arena = {0};
    Packed recurrent = packed_in(&arena, outputs, GATES * n), projection = packed_in(&arena, n, outputs);
    if (arena.failed) return release(&arena);
    pack_transpose(recurrent, lstm->recurrent), pack_transpose(projection, lstm->projection);
    for (Index step = 0, row = 0; step < lstm->steps; row += lstm->batch_sizes[step++]) {
        Index count = lstm->batch_sizes[step], size = count * outputs * sizeof(float);
        memcpy(old_output + row * outputs, output, size);
        multiply((Strided){output, count, outputs, 1}, recurrent, lstm->gates + row * GATES * n, GATES * n,
                 ADD | panel_order(step));
        for (Index member = 0; member < count; member++)
            advance(lstm, row + member, cell + member * n, hidden + (row + member) * n);
        multiply((Strided){hidden + row * n, count, n, 1}, projection, output, outputs, OVERWRITE);
        memcpy(y + row * outputs, output, size);
    }
    return release(&arena);
}

INLINE void add_to(float *sums, Vec values) { store(sums, load(sums) + values); }

INLINE void retreat(const PeepholeLstm *lstm, Index row, const float *d_hidden, float *d_cell, float *d_gates,
                    float *d_peepholes) {
    Index n = lstm->cells;
    const float *gates = lstm->gates + row * GATES * n, *peepholes = lstm->peepholes;
    float limit = lstm->gate_gradient_limit;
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
        UNROLLED for (int gate = 0; gate < GATES; gate++) store(d_gates + gate * n + u, d[gate]);
        add_to(d_peepholes + u, d[INPUT] * old), add_to(d_peepholes + n + u, d[FORGET] * old);
        add_to(d_peepholes + 2 * n + u, d[OUTPUT] * next);
        store(d_cell + u, dc * f + d[INPUT] * load(peepholes + u) + d[FORGET] * load(peepholes + n + u));
    }
}

static KERNEL int backward(const PeepholeLstm *lstm, float *d_cell, float *d_output, float *dy, float *d_gates,
                           float *d_peepholes) {
    Index n = lstm->cells, outputs = lstm->outputs, row = 0;
    Arena arena = {0};
    Packed recurrent = packed_in(&arena, GATES * n, outputs), projection = packed_in(&arena, outputs, n);
    float *d_hidden = take(&arena, lstm->steps ? lstm->batch_sizes[0] * n : 0);
    if (arena.failed) return release(&arena);
    pack_rows(recurrent, 0, GATES * n, lstm->recurrent, outputs), pack_rows(projection, 0, outputs, lstm->projection, n);
    for (Index step = 0; step < lstm->steps; step++) row += lstm->batch_sizes[step];
    for (Index step = lstm->steps - 1; step >= 0; step--) {
        Index count = lstm->batch_sizes[step];
        row -= count;
        for (Index at = 0; at < count * outputs; at += LANES) add_to(dy + row * outputs + at, load(d_output + at));
        multiply((Strided){dy + row * outputs, count, outputs, 1}, projection, d_hidden, n, OVERWRITE);
        for (Index member = 0; member < count; member++)
            retreat(lstm, row + member, d_hidden + member * n, d_cell + member * n,
                    d_gates + (row + member) * GATES * n, d_peepholes);
        multiply((Strided){d_gates + row * GATES * n, count, GATES * n, 1}, recurrent, d_output, outputs,
                 OVERWRITE | panel_order(step));
    }
    return release(&arena);
}
