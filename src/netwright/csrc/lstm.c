/* An LSTM over sequences of different lengths, along any axis and in either direction, with no copy of the input.
 *
 * Sequences run in groups, longest first, so that those still running at a step are a prefix of the group. Each
 * (step, sequence) gets one row of `saved`: its operands [previous output, input, 1], its gates and its cell.
 * Only the recurrent product has to go step by step; the other products take a chunk of steps at once.
 */
#include "product.h"
#include "training.h"

#define GROUP 24
#define CHUNK_ROWS 144 /* the gates of a chunk should fit the second-level cache */

typedef struct {
    Index units;    /* rounded up to whole vectors; the added units have zero weights and stay zero */
    Index operands; /* previous output, input and the bias's 1 */
    Index gates, cell, width;
} Row;

typedef struct {
    const int64_t *order, *lengths;
    Index size;
} Group;

static Row row_layout(Index inputs, Index units) {
    Row row = {.units = round_up(units, LANES)};
    row.operands = row.units + inputs + 1;
    row.gates = round_up(row.operands, LANES);
    row.cell = row.gates + 4 * row.units;
    /* An odd number of cache lines spreads a column over all the cache's sets. */
    row.width = round_up(row.cell + row.units, 16) | 16;
    return row;
}

Index lstm_saved_width(Index inputs, Index units) { return row_layout(inputs, units).width; }

static Group group_at(const Lstm *lstm, Index first) {
    return (Group){lstm->order + first, lstm->lengths + first, smaller(GROUP, lstm->outer * lstm->inner - first)};
}

static Index running(Group group, Index step) {
    Index count = group.size;
    while (count && group.lengths[count - 1] <= step) count--;
    return count;
}

/* Which vector of an (outer, steps, inner, ...) array a member of the group meets at a step. */
static Index position(const Lstm *lstm, Group group, Index member, Index step) {
    Index sequence = group.order[member], time = lstm->reverse ? group.lengths[member] - 1 - step : step;
    return (sequence / lstm->inner * lstm->steps + time) * lstm->inner + sequence % lstm->inner;
}

/* As `position`, in the output; -1 for a step whose output is dropped. */
static Index output_position(const Lstm *lstm, Group group, Index member, Index step) {
    if (!lstm->last_only) return position(lstm, group, member, step);
    return step + 1 == group.lengths[member] ? group.order[member] : -1;
}

/* NULL unless this is the member's last step, and the cells are wanted. */
static float *last_cell(const Lstm *lstm, Group group, Index member, Index step) {
    if (!lstm->last_cell || step + 1 != group.lengths[member]) return NULL;
    return lstm->last_cell + group.order[member] * lstm->units;
}

static Index gate_column(const Lstm *lstm, Row row, Index gate_row) {
    return gate_row / lstm->units * row.units + gate_row % lstm->units;
}

/* Activates the gates in place. The output has a loop of its own, which keeps the dependency chains short. */
INLINE void advance(Row row, float limit, float *saved, float *cell, float *output) {
    Index n = row.units;
    float *gates = saved + row.gates;
    for (Index u = 0; u < n; u += LANES) {
        Vec i = sigmoid(load(gates + u)), f = sigmoid(load(gates + n + u));
        Vec g = tanh_of(load(gates + 2 * n + u)), o = sigmoid(load(gates + 3 * n + u));
        Vec next = within(f * load(cell + u) + i * g, limit);
        store(gates + u, i), store(gates + n + u, f), store(gates + 2 * n + u, g), store(gates + 3 * n + u, o);
        store(saved + u, load(output + u)), store(saved + row.cell + u, next), store(cell + u, next);
    }
    for (Index u = 0; u < n; u += LANES) store(output + u, load(gates + 3 * n + u) * tanh_of(load(cell + u)));
}

/* Returns the row after the group's last. */
static KERNEL float *forward_group(const Lstm *lstm, Group group, Packed input, Packed recurrent, const float *x,
                                   float *y, float *saved, float *state) {
    Row row = row_layout(lstm->inputs, lstm->units);
    float *cells = state, *outputs = state + GROUP * row.units;
    memset(state, 0, 2 * GROUP * row.units * sizeof(float));
    for (Index step = 0; step < group.lengths[0];) {
        Index rows = 0, end = step;
        for (; end < group.lengths[0] && rows + running(group, end) <= CHUNK_ROWS; end++) {
            for (Index member = 0, count = running(group, end); member < count; member++, rows++) {
                float *to = saved + rows * row.width + row.units;
                memcpy(to, x + position(lstm, group, member, end) * lstm->inputs, lstm->inputs * sizeof(float));
                to[lstm->inputs] = 1;
            }
        }
        multiply((Strided){saved + row.units, rows, row.width, 1}, input, saved + row.gates, row.width, OVERWRITE);
        for (; step < end; step++) {
            Index count = running(group, step);
            /* Going back and forth over the weights finds the last ones still cached when all do not fit. */
            if (step)
                multiply((Strided){outputs, count, row.units, 1}, recurrent, saved + row.gates, row.width,
                         step % 2 ? ADD : ADD | LAST_PANEL_FIRST);
            for (Index member = 0; member < count; member++, saved += row.width) {
                float *output = outputs + member * row.units;
                advance(row, lstm->cell_limit, saved, cells + member * row.units, output);
                Index at = output_position(lstm, group, member, step);
                if (at >= 0) memcpy(y + at * lstm->units, output, lstm->units * sizeof(float));
                float *last = last_cell(lstm, group, member, step);
                if (last) memcpy(last, saved + row.cell, lstm->units * sizeof(float));
            }
        }
    }
    return saved;
}

KERNEL int lstm_forward(const Lstm *lstm, const float *x, const float *bias, float *y) {
    Row row = row_layout(lstm->inputs, lstm->units);
    Packed input = new_packed(lstm->inputs + 1, 4 * row.units), recurrent = new_packed(lstm->units, 4 * row.units);
    float *state = new_floats(2 * GROUP * row.units);
    int allocated = input.data && recurrent.data && state;
    if (allocated) {
        for (Index g = 0; g < 4 * lstm->units; g++) {
            float *to = packed_at(input, 0, gate_column(lstm, row, g));
            for (Index k = 0; k < lstm->inputs; k++) to[k * PANEL] = lstm->input_weight[g * lstm->inputs + k];
            to[lstm->inputs * PANEL] = bias[g];
            to = packed_at(recurrent, 0, gate_column(lstm, row, g));
            for (Index k = 0; k < lstm->units; k++) to[k * PANEL] = lstm->recurrent_weight[g * lstm->units + k];
        }
        float *saved = lstm->saved;
        for (Index first = 0; first < lstm->outer * lstm->inner; first += GROUP)
            saved = forward_group(lstm, group_at(lstm, first), input, recurrent, x, y, saved, state);
    }
    free_floats(input.data), free_floats(recurrent.data), free_floats(state);
    return allocated ? 0 : -1;
}

typedef struct {
    Packed input, recurrent; /* the weights, with gates along the depth */
    Packed chunk;            /* a chunk's gate gradients, with rows along the depth */
    float *d_gates, *d_inputs, *d_state, *d_weights, *operands;
    Index gate_stride;
} Workspace;

/* `previous` is the row of the step before, or NULL at the first. */
INLINE void retreat(Row row, float limit, const float *saved, const float *previous, const float *d_output,
                    float *d_cell, float *d_gates) {
    Index n = row.units;
    const float *gates = saved + row.gates;
    for (Index u = 0; u < n; u += LANES) {
        Vec i = load(gates + u), f = load(gates + n + u), g = load(gates + 2 * n + u), o = load(gates + 3 * n + u);
        /* Rows are visited backwards, which the processor does not foresee. */
        if (previous)
            UNROLLED for (int gate = 0; gate < 4; gate++) __builtin_prefetch(previous + row.gates + gate * n + u, 0, 2);
        Vec cell = load(saved + row.cell + u), squashed = tanh_of(cell), dh = load(d_output + u);
        Vec dc = load(d_cell + u) + dh * o * (1.0f - squashed * squashed);
        dc = choose((cell >= limit) | (cell <= -limit), splat(0), dc);
        store(d_gates + u, dc * g * i * (1.0f - i));
        store(d_gates + n + u, previous ? dc * load(previous + row.cell + u) * f * (1.0f - f) : splat(0));
        store(d_gates + 2 * n + u, dc * i * (1.0f - g * g));
        store(d_gates + 3 * n + u, dh * squashed * o * (1.0f - o));
        store(d_cell + u, dc * f);
    }
}

static KERNEL void add_weight_gradient(Row row, Workspace *work, const float *saved, Strided d_gates) {
    work->chunk.depth = d_gates.rows;
    for (Index column = 0; column < 4 * row.units; column += PANEL) {
        float *to = packed_at(work->chunk, 0, column);
        const float *from = d_gates.data + column;
        for (Index r = 0; r < d_gates.rows; r++, to += PANEL, from += d_gates.row_stride)
            UNROLLED for (Index v = 0; v < PANEL; v += LANES) store(to + v, load(from + v));
    }
    /* Read in place, each operand would come from another page of memory. */
    Index rows = d_gates.rows;
    for (Index r = 0; r < rows; r++)
        for (Index k = 0; k < row.operands; k += TILE_ROWS)
            memcpy(work->operands + k * rows + r * TILE_ROWS, saved + r * row.width + k, TILE_ROWS * sizeof(float));
    Strided operands = {work->operands, row.operands, 1, TILE_ROWS, TILE_ROWS * rows};
    multiply(operands, work->chunk, work->d_weights, work->gate_stride, ADD);
}

/* `saved` is the row after the group's last. */
static KERNEL void backward_group(const Lstm *lstm, Group group, Workspace *work, const float *saved, const float *dy,
                                  float *dx) {
    Row row = row_layout(lstm->inputs, lstm->units);
    float *d_cells = work->d_state, *d_outputs = work->d_state + GROUP * row.units;
    memset(work->d_state, 0, 2 * GROUP * row.units * sizeof(float));
    for (Index start = group.lengths[0]; start > 0;) {
        Index end = start, rows = 0;
        float *d_gates = work->d_gates + CHUNK_ROWS * work->gate_stride;
        while (start > 0 && rows + running(group, start - 1) <= CHUNK_ROWS) {
            Index step = --start, count = running(group, step), before = step ? running(group, step - 1) : 0;
            rows += count, saved -= count * row.width, d_gates -= count * work->gate_stride;
            for (Index member = 0; member < count; member++) {
                float *d_output = d_outputs + member * row.units;
                Index at = output_position(lstm, group, member, step);
                if (at >= 0)
                    for (Index u = 0; u < lstm->units; u++) d_output[u] += dy[at * lstm->units + u];
                const float *d_last = last_cell(lstm, group, member, step);
                if (d_last) memcpy(d_cells + member * row.units, d_last, lstm->units * sizeof(float));
                const float *own = saved + member * row.width;
                retreat(row, lstm->cell_limit, own, step ? own - before * row.width : NULL, d_output,
                        d_cells + member * row.units, d_gates + member * work->gate_stride);
            }
            if (step)
                multiply((Strided){d_gates, count, work->gate_stride, 1}, work->recurrent, d_outputs, row.units,
                         step % 2 ? OVERWRITE : LAST_PANEL_FIRST);
        }
        Strided chunk = {d_gates, rows, work->gate_stride, 1};
        add_weight_gradient(row, work, saved, chunk);
        if (!dx) continue;
        multiply(chunk, work->input, work->d_inputs, work->input.columns, OVERWRITE);
        const float *from = work->d_inputs;
        for (Index step = start; step < end; step++)
            for (Index member = 0, count = running(group, step); member < count; member++, from += work->input.columns)
                memcpy(dx + position(lstm, group, member, step) * lstm->inputs, from, lstm->inputs * sizeof(float));
    }
}

static KERNEL void pack_row(Packed matrix, Index k, const float *from, Index count) {
    for (Index column = 0; column < count; column += PANEL)
        memcpy(packed_at(matrix, k, column), from + column, smaller(PANEL, count - column) * sizeof(float));
}

KERNEL int lstm_backward(const Lstm *lstm, const float *dy, float *dx, float *d_input, float *d_recurrent,
                         float *d_bias) {
    Row row = row_layout(lstm->inputs, lstm->units);
    Index inputs = lstm->inputs, units = lstm->units, stride = round_up(round_up(4 * row.units, PANEL), 16) | 16;
    Workspace work = {
        .input = new_packed(4 * row.units, round_up(inputs, LANES)),
        .recurrent = new_packed(4 * row.units, row.units),
        .chunk = new_packed(CHUNK_ROWS, 4 * row.units),
        .d_gates = new_floats(CHUNK_ROWS * stride),
        .d_inputs = new_floats(CHUNK_ROWS * round_up(inputs, LANES)),
        .d_state = new_floats(2 * GROUP * row.units),
        .d_weights = new_floats(row.operands * stride),
        .operands = new_floats(row.gates * CHUNK_ROWS),
        .gate_stride = stride,
    };
    int allocated = work.input.data && work.recurrent.data && work.chunk.data && work.d_gates && work.d_inputs &&
                    work.d_state && work.d_weights && work.operands;
    if (allocated) {
        for (Index g = 0; g < 4 * units; g++) {
            pack_row(work.input, gate_column(lstm, row, g), lstm->input_weight + g * inputs, inputs);
            pack_row(work.recurrent, gate_column(lstm, row, g), lstm->recurrent_weight + g * units, units);
        }
        const float *saved = lstm->saved;
        for (Index first = 0; first < lstm->outer * lstm->inner; first += GROUP) {
            Group group = group_at(lstm, first);
            for (Index member = 0; member < group.size; member++) saved += group.lengths[member] * row.width;
            backward_group(lstm, group, &work, saved, dy, dx);
        }
        for (Index g = 0; g < 4 * units; g++) {
            const float *from = work.d_weights + gate_column(lstm, row, g);
            for (Index k = 0; k < units; k++) d_recurrent[g * units + k] = from[k * stride];
            for (Index k = 0; k < inputs; k++) d_input[g * inputs + k] = from[(row.units + k) * stride];
            d_bias[g] = from[(row.units + inputs) * stride];
        }
    }
    free_floats(work.input.data), free_floats(work.recurrent.data), free_floats(work.chunk.data);
    free_floats(work.d_gates), free_floats(work.d_inputs), free_floats(work.d_state);
    free_floats(work.d_weights), free_floats(work.operands);
    return allocated ? 0 : -1;
}
