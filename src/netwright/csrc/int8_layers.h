/* The int8 kernels, for any width of vector. The file that includes this one supplies the instructions. */

#define GROUP 8 /* sequences that go through their steps together, and so share each load of the weights */
#define CELL_LIMIT 100.0f
#define UNROLLED _Pragma("GCC unroll 16")

INLINE Vec load(const float *from) {
    Vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(float *to, Vec value) { memcpy(to, &value, sizeof value); }

INLINE Vec within(Vec x, float limit) { return least(most(x, (Vec){0} - limit), (Vec){0} + limit); }

#include "tanh.h"

/* TILE rows times the outputs from `unit` on, LANES of them for each gate. */
INLINE void multiply(const Matrix *m, Index unit, const uint8_t *const rows[TILE], Vec out[TILE][GATES]) {
    Index first = unit / BLOCK * GATES * BLOCK + unit % BLOCK;
    const int8_t *weights = m->weights + unit / BLOCK * m->depth * GATES * BLOCK + unit % BLOCK * 4;
    Integers totals[TILE][GATES];
    UNROLLED for (int gate = 0; gate < GATES; gate++)
        UNROLLED for (int row = 0; row < TILE; row++) totals[row][gate] = first_total(m->sums + first + gate * BLOCK);
    for (Index k = 0; k < m->depth; k += 4, weights += GATES * BLOCK * 4)
        UNROLLED for (int row = 0; row < TILE; row++) {
            int32_t four;
            memcpy(&four, rows[row] + k, 4);
            UNROLLED for (int gate = 0; gate < GATES; gate++)
                totals[row][gate] = add_products(totals[row][gate], four, weights + gate * BLOCK * 4);
        }
    UNROLLED for (int gate = 0; gate < GATES; gate++) {
        Vec scale = load(m->scales + first + gate * BLOCK), bias = load(m->biases + first + gate * BLOCK);
        UNROLLED for (int row = 0; row < TILE; row++) out[row][gate] = as_floats(totals[row][gate]) * scale + bias;
    }
}

KERNEL static void convolve(const float *x, Index height, Index width, const float *weights, const float *biases,
                            uint8_t *y) {
    for (Index column = 0; column < width / 3; column++)
        for (Index row = 0; row < height / 3; row++, y += BLOCK)
            for (int filter = 0; filter < BLOCK; filter += LANES) {
                const float *corner = x + 3 * row * (width + 2) + 3 * column;
                Vec sums[9] = {0};
                UNROLLED for (int tap = 0; tap < 9; tap++) {
                    Vec weight = load(weights + tap * BLOCK + filter);
                    UNROLLED for (int at = 0; at < 9; at++)
                        sums[at] += weight * corner[(at / 3 + tap / 3) * (width + 2) + at % 3 + tap % 3];
                }
                UNROLLED for (int at = 1; at < 9; at++) sums[0] = most(sums[0], sums[at]);
                store_bytes(y + filter, tanh_of(sums[0] + load(biases + filter)));
            }
}

/* One step of `count` sequences. Each row of `state` holds the step's input and then the last output. */
INLINE void advance(const Matrix *m, Index count, const uint8_t *state, float *cells, uint8_t *outputs) {
    Index units = m->blocks * BLOCK;
    for (Index unit = 0; unit < units; unit += LANES)
        for (Index first = 0; first < count; first += TILE) {
            const uint8_t *rows[TILE];
            Vec gates[TILE][GATES];
            UNROLLED for (int row = 0; row < TILE; row++) rows[row] = state + (first + row) * m->depth;
            multiply(m, unit, rows, gates);
            UNROLLED for (int row = 0; row < TILE; row++) {
                Index at = (first + row) * units + unit;
                Vec kept = sigmoid(gates[row][1]) * load(cells + at);
                Vec cell = within(kept + sigmoid(gates[row][0]) * tanh_of(gates[row][2]), CELL_LIMIT);
                store(cells + at, cell);
                store_bytes(outputs + at, sigmoid(gates[row][3]) * tanh_of(cell));
            }
        }
}

KERNEL static int lstm(const Matrix *m, const Sequences *s) {
    Index units = m->blocks * BLOCK, inputs = m->depth - units;
    float *cells = malloc(GROUP * (units * sizeof(float) + m->depth + units));
    if (!cells) return -1;
    uint8_t *state = (uint8_t *)(cells + GROUP * units), *outputs = state + GROUP * m->depth;
    for (Index first = 0; first < s->rows; first += GROUP) {
        const int64_t *lengths = s->lengths + first;
        memset(cells, 0, GROUP * units * sizeof(float));
        memset(state, ZERO, GROUP * m->depth);
        for (Index step = 0;; step++) {
            Index count = 0, places[GROUP];
            for (Index row = 0; row < smaller(GROUP, s->rows - first); row++) {
                if (step >= lengths[row]) continue;
                places[row] = (first + row) * s->steps + (s->reverse ? lengths[row] - 1 - step : step);
                memcpy(state + row * m->depth, s->x + places[row] * inputs, inputs);
                count = row + 1;
            }
            if (!count) break;
            advance(m, count, state, cells, outputs);
            for (Index row = 0; row < count; row++) {
                if (step >= lengths[row]) continue;
                memcpy(state + row * m->depth + inputs, outputs + row * units, units);
                memcpy(s->y + (s->last_only ? first + row : places[row]) * units, outputs + row * units, units);
            }
        }
    }
    free(cells);
    return 0;
}

KERNEL static void dense(const Matrix *m, const uint8_t *x, Index count, float *y) {
    for (Index first = 0; first < count; first += TILE)
        for (Index unit = 0; unit < m->blocks * BLOCK; unit += LANES) {
            const uint8_t *rows[TILE];
            Vec sums[TILE][GATES];
            UNROLLED for (int row = 0; row < TILE; row++) rows[row] = x + smaller(first + row, count - 1) * m->depth;
            multiply(m, unit, rows, sums);
            for (int row = 0; row < smaller(TILE, count - first); row++)
                for (int gate = 0; gate < GATES; gate++)
                    store(y + (((first + row) * m->blocks + unit / BLOCK) * GATES + gate) * BLOCK + unit % BLOCK,
                          sums[row][gate]);
        }
}
