/* An LSTM over sequences of different lengths, along any axis and in either direction.
 *
 * Sequences run in groups, longest first, so that those still running at a step are a prefix of the group. Each
 * (step, sequence) gets one row of `saved`: its gates, and the cell and output of the step before.
 * Only the recurrent product has to go step by step; the other products take a chunk of steps at once.
 */
#include "outer_products.h"
#include "training.h"

#define GROUP 24

typedef struct {
    const int64_t *order, *lengths;
    Index size, starts[GROUP];
} Group;

static Group group_at(const Lstm *lstm, Index first) {
    Group group = {lstm->order + first, lstm->lengths + first, smaller(GROUP, lstm->outer * lstm->inner - first)};
    for (Index member = 0; member < group.size; member++) {
        Index sequence = group.order[member];
        group.starts[member] = sequence / lstm->inner * lstm->steps * lstm->inner + sequence % lstm->inner;
    }
    return group;
}

static Index running(const Group *group, Index step) {
    Index count = group->size;
    while (count && group->lengths[count - 1] <= step) count--;
    return count;
}

/* Which vector of an (outer, steps, inner, ...) array a member of the group meets at a step. */
static Index position(const Lstm *lstm, const Group *group, Index member, Index step) {
    Index time = lstm->reverse ? group->lengths[member] - 1 - step : step;
    return group->starts[member] + time * lstm->inner;
}

/* As `position`, in the output; -1 for a step whose output is dropped. */
static Index output_position(const Lstm *lstm, const Group *group, Index member, Index step) {
    if (!lstm->last_only) return position(lstm, group, member, step);
    return step + 1 == group->lengths[member] ? group->order[member] : -1;
}

/* NULL unless this is the member's last step, and the cells are wanted. */
static float *last_cell(const Lstm *lstm, const Group *group, Index member, Index step) {
    if (!lstm->last_cell || step + 1 != group->lengths[member]) return NULL;
    return lstm->last_cell + group->order[member] * lstm->units;
}

/* The added units have zero weights, and stay zero. */
static Index padded_units(const Lstm *lstm) { return round_up(lstm->units, LANES); }

/* `saved` is larger than the caches, so beside bfloat16 a gate takes 16 bits too. They are in fixed point, since a
 * forget gate near 1 needs them all. */
#ifdef BFLOAT16
INLINE void save_gates(float *to, Vec a, Vec b) {
    Bits low = (Bits)_mm512_cvtps_epi32(a * 32767), high = (Bits)_mm512_cvtps_epi32(b * 32767);
    store(to, (Vec)((low & 0xffff) | high << 16));
}

INLINE Vec saved_gate(const float *from, int which) {
    Bits both = (Bits)load(from);
    return __builtin_convertvector((Mask)(which ? both : both << 16) >> 16, Vec) * (1.0f / 32767);
}
#else
INLINE void save_gates(float *to, Vec a, Vec b) { store(to, a), store(to + LANES, b); }
INLINE Vec saved_gate(const float *from, int which) { return load(from + which * LANES); }
#endif

/* A row of `saved` has these for each vector of units, and then the previous output as operands. */
enum { SAVED_I_F = 0, SAVED_G_O = 2 * LANES / PER_WORD, SAVED_CELL = 2 * SAVED_G_O, SAVED = SAVED_CELL + LANES };

static Index saved_output(Index n) { return n / LANES * SAVED; }

static Index lstm_saved_width(Index units) {
    Index n = round_up(units, LANES);
    return round_up(saved_output(n) + words(n), LANES);
}

/* The output has a loop of its own, which keeps the dependency chains short. */
INLINE void advance(Index n, float limit, float *gates, float *saved, float *cell, float *output, float *operands) {
    float *to = saved;
    for (Index u = 0; u < n; u += LANES, to += SAVED) {
        Vec i = sigmoid(load(gates + u)), f = sigmoid(load(gates + n + u));
        Vec g = tanh_of(load(gates + 2 * n + u)), o = sigmoid(load(gates + 3 * n + u)), before = load(cell + u);
        save_gates(to + SAVED_I_F, i, f), save_gates(to + SAVED_G_O, g, o), store(to + SAVED_CELL, before);
        store(cell + u, within(f * before + i * g, limit)), store(gates + u, o);
    }
    for (Index u = 0; u < n; u += LANES) {
        Vec next = load(gates + u) * tanh_of(load(cell + u));
        store_operands(to, u, load(output + u)), store_operands(operands, u, next), store(output + u, next);
    }
}

/* The input and, in the vector after it, the bias's 1. */
INLINE void copy_input(const Lstm *lstm, float *to, const float *x) {
    Index whole = lstm->inputs / LANES * LANES;
    copy_operands(to, x, whole);
    Vec last = {0};
    if (whole < lstm->inputs) last = load_up_to(x + whole, lstm->inputs - whole);
    static const float one[2 * LANES] = {[LANES] = 1};
    store_operands(to, whole, last + load(one + LANES - (lstm->inputs - whole)));
}

typedef struct {
    Packed input, recurrent;
    float *inputs, *gates, *cells, *outputs, *operands;
    Index input_stride, gate_stride;
} Forwards;

/* Returns the row after the group's last. */
static KERNEL float *forward_group(const Lstm *lstm, const Group *group, Forwards work, const float *x, float *y,
                                   float *saved) {
    Index n = padded_units(lstm), width = lstm_saved_width(n);
    memset(work.cells, 0, GROUP * n * sizeof(float)), memset(work.outputs, 0, GROUP * n * sizeof(float));
    for (Index step = 0; step < group->lengths[0];) {
        Index rows = 0, end = step;
        for (; end < group->lengths[0] && rows + running(group, end) <= CHUNK_ROWS; end++)
            for (Index member = 0, count = running(group, end); member < count; member++, rows++)
                copy_input(lstm, work.inputs + rows * work.input_stride,
                           x + position(lstm, group, member, end) * lstm->inputs);
        float *gates = work.gates;
        multiply((Strided){work.inputs, rows, work.input_stride, 1}, work.input, gates, work.gate_stride, OVERWRITE);
        for (; step < end; step++) {
            Index count = running(group, step);
            /* Going back and forth over the weights finds the last ones still cached when all do not fit. */
            if (step)
                multiply((Strided){work.operands, count, n, 1}, work.recurrent, gates, work.gate_stride,
                         step % 2 ? ADD : ADD | LAST_PANEL_FIRST);
            for (Index member = 0; member < count; member++, gates += work.gate_stride) {
                float *output = work.outputs + member * n, *cell = work.cells + member * n;
                advance(n, lstm->cell_limit, gates, saved, cell, output, work.operands + member * n);
                if (lstm->saved) saved += width;
                Index at = output_position(lstm, group, member, step);
                if (at >= 0) copy_floats(y + at * lstm->units, output, lstm->units);
                float *last = last_cell(lstm, group, member, step);
                if (last) copy_floats(last, cell, lstm->units);
            }
        }
    }
    return saved;
}

static KERNEL int lstm_forward(const Lstm *lstm, const float *x, const float *bias, float *y) {
    Index n = padded_units(lstm), inputs = lstm->inputs, units = lstm->units;
    Arena arena = {0};
    Forwards work = {
        .input = packed_in(&arena, words(inputs + 1), 4 * n),
        .recurrent = packed_in(&arena, words(units), 4 * n),
        .input_stride = row_stride(words(inputs + LANES)),
        .gate_stride = row_stride(4 * n),
        .cells = take(&arena, GROUP * n),
        .outputs = take(&arena, GROUP * n),
        .operands = take(&arena, GROUP * n),
    };
    work.inputs = take(&arena, CHUNK_ROWS * work.input_stride), work.gates = take(&arena, CHUNK_ROWS * work.gate_stride);
    float *with_bias = take(&arena, inputs + 1), *saved = lstm->saved ? lstm->saved : take(&arena, lstm_saved_width(n));
    if (arena.failed) return release(&arena);
    for (Index g = 0; g < 4 * units; g++) {
        Index column = g / units * n + g % units;
        copy_floats(with_bias, lstm->input_weight + g * inputs, inputs), with_bias[inputs] = bias[g];
        copy_operands(work.inputs, with_bias, inputs + 1), pack_column(work.input, column, work.inputs);
        copy_operands(work.operands, lstm->recurrent_weight + g * units, units);
        pack_column(work.recurrent, column, work.operands);
    }
    for (Index first = 0; first < lstm->outer * lstm->inner; first += GROUP) {
        Group group = group_at(lstm, first);
        saved = forward_group(lstm, &group, work, x, y, saved);
    }
    return release(&arena);
}

typedef struct {
    Packed input, recurrent; /* the weights, with gates along the depth */
    OuterProducts weights;   /* [previous output, input, 1] on the left, and the gates' gradients on the right */
    float *d_inputs, *d_cells, *d_outputs;
} Backwards;

/* `earlier` is a row that is soon needed: rows are visited backwards, which the processor does not foresee. */
INLINE void retreat(Index n, float limit, const float *saved, const float *earlier, const float *d_output,
                    float *d_cell, float *d_gates) {
    for (Index u = 0; u < n; u += LANES, saved += SAVED, earlier += SAVED + LANES / PER_WORD) {
        UNROLLED for (int at = 0; at < SAVED + LANES / PER_WORD; at += 16) __builtin_prefetch(earlier + at, 0, 2);
        Vec i = saved_gate(saved + SAVED_I_F, 0), f = saved_gate(saved + SAVED_I_F, 1);
        Vec g = saved_gate(saved + SAVED_G_O, 0), o = saved_gate(saved + SAVED_G_O, 1);
        Vec before = load(saved + SAVED_CELL), cell = f * before + i * g;
        Vec squashed = tanh_of(within(cell, limit)), dh = load(d_output + u);
        Vec dc = load(d_cell + u) + dh * o * (1.0f - squashed * squashed);
        dc = choose(at_least(cell, -cell) >= limit, splat(0), dc);
        store_operands(d_gates, u, dc * g * i * (1.0f - i));
        store_operands(d_gates, n + u, dc * before * f * (1.0f - f));
        store_operands(d_gates, 2 * n + u, dc * i * (1.0f - g * g));
        store_operands(d_gates, 3 * n + u, dh * squashed * o * (1.0f - o));
        store(d_cell + u, dc * f);
    }
}

/* One step of `count` sequences, whose rows begin at `saved`, and at `row` of the chunk. */
INLINE void backward_step(const Lstm *lstm, const Group *group, Backwards *work, Index step, Index count, Index row,
                          const float *saved, const float *x, const float *dy) {
    Index n = padded_units(lstm), width = lstm_saved_width(n), units = lstm->units;
    OuterProducts *chunk = &work->weights;
    float *d_gates = chunk->right + row * chunk->right_stride;
    for (Index member = 0; member < count; member++, saved += width) {
        float *d_output = work->d_outputs + member * n, *d_cell = work->d_cells + member * n;
        Index at = output_position(lstm, group, member, step);
        for (Index u = 0; at >= 0 && u < units; u += LANES)
            store(d_output + u, load(d_output + u) + load_up_to(dy + at * units + u, units - u));
        const float *d_last = last_cell(lstm, group, member, step);
        if (d_last) copy_floats(d_cell, d_last, units);
        const float *earlier = saved - lstm->saved < count * width ? saved : saved - count * width;
        retreat(n, lstm->cell_limit, saved, earlier, d_output, d_cell, d_gates + member * chunk->right_stride);
        float *operands = chunk->left + (row + member) * chunk->left_stride;
        copy_floats(operands, saved + saved_output(n), words(n));
        copy_input(lstm, operands + words(n), x + position(lstm, group, member, step) * lstm->inputs);
    }
    if (step)
        multiply((Strided){d_gates, count, chunk->right_stride, 1}, work->recurrent, work->d_outputs, n,
                 step % 2 ? OVERWRITE : LAST_PANEL_FIRST);
}

/* `saved` is the row after the group's last. */
static KERNEL void backward_group(const Lstm *lstm, const Group *group, Backwards *work, const float *saved,
                                  const float *x, const float *dy, float *dx) {
    Index n = padded_units(lstm), stride = work->weights.right_stride;
    memset(work->d_cells, 0, GROUP * n * sizeof(float)), memset(work->d_outputs, 0, GROUP * n * sizeof(float));
    for (Index start = group->lengths[0]; start > 0;) {
        Index end = start, row = CHUNK_ROWS;
        while (start > 0 && running(group, start - 1) <= row) {
            Index count = running(group, --start);
            row -= count, saved -= count * lstm_saved_width(n);
            backward_step(lstm, group, work, start, count, row, saved, x, dy);
        }
        add_outer_products(&work->weights, row, CHUNK_ROWS - row);
        if (!dx) continue;
        Strided d_gates = {work->weights.right + row * stride, CHUNK_ROWS - row, stride, 1};
        multiply(d_gates, work->input, work->d_inputs, work->input.columns, OVERWRITE);
        const float *from = work->d_inputs;
        for (Index step = start; step < end; step++)
            for (Index member = 0, count = running(group, step); member < count; member++, from += work->input.columns)
                copy_floats(dx + position(lstm, group, member, step) * lstm->inputs, from, lstm->inputs);
    }
}

static KERNEL int lstm_backward(const Lstm *lstm, const float *x, const float *dy, float *dx, float *d_input,
                                float *d_recurrent, float *d_bias) {
    Index n = padded_units(lstm), inputs = lstm->inputs, units = lstm->units;
    Arena arena = {0};
    Backwards work = {
        .input = packed_in(&arena, words(4 * n), round_up(inputs, LANES)),
        .recurrent = packed_in(&arena, words(4 * n), n),
        .weights = new_outer_products(&arena, n + inputs + 1, 4 * n),
        .d_inputs = take(&arena, CHUNK_ROWS * round_up(inputs, LANES)),
        .d_cells = take(&arena, GROUP * n),
        .d_outputs = take(&arena, GROUP * n),
    };
    float *scratch = take(&arena, round_up(n + inputs, LANES));
    if (arena.failed) return release(&arena);
    for (Index gate = 0; gate < 4; gate++) {
        pack_floats(work.input, words(gate * n), lstm->input_weight + gate * units * inputs, units, inputs, scratch);
        pack_floats(work.recurrent, words(gate * n), lstm->recurrent_weight + gate * units * units, units, units, scratch);
    }
    const float *saved = lstm->saved;
    for (Index first = 0; first < lstm->outer * lstm->inner; first += GROUP) {
        Group group = group_at(lstm, first);
        for (Index member = 0; member < group.size; member++) saved += group.lengths[member] * lstm_saved_width(n);
        backward_group(lstm, &group, &work, saved, x, dy, dx);
    }
    for (Index g = 0, stride = work.weights.sums_stride; g < 4 * units; g++) {
        const float *from = work.weights.sums + g / units * n + g % units;
        UNROLLED for (Index k = 0; k < units; k++) d_recurrent[g * units + k] = from[k * stride];
        UNROLLED for (Index k = 0; k < inputs; k++) d_input[g * inputs + k] = from[(n + k) * stride];
        d_bias[g] = from[(n + inputs) * stride];
    }
    return release(&arena);
}
