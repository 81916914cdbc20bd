/* A convolution fused with the max-pool after it, and with a tanh after that.
 *
 * The full-size result is never stored: the positions of a pool are computed together, in registers.
 */
#include "operands.h"
#include "training.h"

#define MOST_POSITIONS 9
#define FEW_CHANNELS 3

/* `positions` and `taps` have the offsets, in x, of the places in a pool and in a window. */
typedef struct {
    Index out_height, out_width, line, position_count, tap_count;
    int32_t *positions, *taps;
} ConvLayout;

static ConvLayout conv_layout(const Conv *conv, Arena *arena) {
    Index span = conv->kernel_x * conv->channels;
    ConvLayout l = {
        .out_height = (conv->height - conv->kernel_y + 1) / conv->pool_y,
        .out_width = (conv->width - conv->kernel_x + 1) / conv->pool_x,
        .line = conv->width * conv->channels,
        .position_count = conv->pool_y * conv->pool_x,
        .tap_count = conv->kernel_y * span,
    };
    l.positions = (int32_t *)take(arena, l.position_count), l.taps = (int32_t *)take(arena, l.tap_count);
    for (Index p = 0; l.positions && p < l.position_count; p++)
        l.positions[p] = p / conv->pool_x * l.line + p % conv->pool_x * conv->channels;
    for (Index k = 0; l.taps && k < l.tap_count; k++) l.taps[k] = k / span * l.line + k % span;
    return l;
}

/* The first pixel that a row of outputs reads. Rows are counted through the batch. */
static Index row_corner(const Conv *conv, const ConvLayout *l, Index row) {
    return (row / l->out_height * conv->height + row % l->out_height * conv->pool_y) * l->line;
}

/* For each vector of filters, a vector for each tap and one for the bias. */
static Index packed_weight(const ConvLayout *l, Index filter, Index tap) {
    return (filter / LANES * (l->tap_count + 1) + tap) * LANES + filter % LANES;
}

/* Calls `pass` with a constant number of positions at a time, so that the compiler can keep them in registers. */
#define BY_POSITIONS(pass, l, ...)                                \
    (l.position_count % 9 == 0   ? pass(9, &l, __VA_ARGS__)       \
     : l.position_count % 4 == 0 ? pass(4, &l, __VA_ARGS__)       \
     : l.position_count % 3 == 0 ? pass(3, &l, __VA_ARGS__)       \
     : l.position_count % 2 == 0 ? pass(2, &l, __VA_ARGS__)       \
                                 : pass(1, &l, __VA_ARGS__))

/* One vector of filters at one output. */
INLINE Vec pool_maximum(const int together, const ConvLayout *l, const float *x, const float *weight, Mask *winner) {
    Vec best = splat(-__builtin_inff());
    *winner = (Mask){0};
    for (const int32_t *at = l->positions; at < l->positions + l->position_count; at += together) {
        Vec sums[MOST_POSITIONS];
        _Pragma("GCC unroll 9") for (int p = 0; p < together; p++) sums[p] = load(weight + l->tap_count * LANES);
        for (Index k = 0; k < l->tap_count; k++) {
            Vec w = load(weight + k * LANES);
            _Pragma("GCC unroll 9") for (int p = 0; p < together; p++) sums[p] += (x + l->taps[k])[at[p]] * w;
        }
        _Pragma("GCC unroll 9") for (int p = 0; p < together; p++) {
            Mask wins = (sums[p] > best) | (sums[p] != sums[p]);
            best = choose(wins, sums[p], best), *winner = (wins & at[p]) | (~wins & *winner);
        }
    }
    return best;
}

INLINE void pooled_pass(const int together, const ConvLayout *l, const Conv c, const float *packed) {
    for (Index r = 0, at = 0; r < c.batch * l->out_height; r++) {
        const float *x = c.x + row_corner(&c, l, r);
        for (Index ox = 0; ox < l->out_width; ox++, x += c.pool_x * c.channels, at += c.filters) {
            for (Index f = 0; f < c.filters; f += LANES) {
                Mask winner;
                Vec best = pool_maximum(together, l, x, packed + packed_weight(l, f, 0), &winner);
                store_up_to((float *)c.winners + at + f, (Vec)winner, c.filters - f);
                store_up_to(c.y + at + f, c.squashes ? tanh_of(best) : best, c.filters - f);
            }
        }
    }
}

static KERNEL int conv_forward(const Conv *conv, const float *bias) {
    Arena arena = {0};
    ConvLayout l = conv_layout(conv, &arena);
    float *packed = take(&arena, round_up(conv->filters, LANES) * (l.tap_count + 1));
    if (arena.failed) return release(&arena);
    for (Index f = 0; f < conv->filters; f++)
        for (Index k = 0; k <= l.tap_count; k++)
            packed[packed_weight(&l, f, k)] = k < l.tap_count ? conv->weight[f * l.tap_count + k] : bias[f];
    BY_POSITIONS(pooled_pass, l, *conv, packed);
    return release(&arena);
}

/* Visits every position, with a gradient of zero for those that lost, which lets it take a vector of filters at once. */
INLINE void correlating_pass(const int together, const ConvLayout *l, const Conv c, const float *dy, float *packed) {
    for (Index r = 0, out = 0; r < c.batch * l->out_height; r++) {
        const float *x = c.x + row_corner(&c, l, r);
        for (Index ox = 0; ox < l->out_width; ox++, x += c.pool_x * c.channels, out += c.filters) {
            for (Index f = 0; f < c.filters; f += LANES) {
                Vec gradient = load_up_to(dy + out + f, c.filters - f), y = load_up_to(c.y + out + f, c.filters - f);
                Mask winner = (Mask)load_up_to((float *)c.winners + out + f, c.filters - f);
                if (c.squashes) gradient *= 1.0f - y * y;
                float *sums = packed + packed_weight(l, f, 0), *bias = sums + l->tap_count * LANES;
                store(bias, load(bias) + gradient);
                for (const int32_t *at = l->positions; at < l->positions + l->position_count; at += together) {
                    Vec gradients[MOST_POSITIONS];
                    _Pragma("GCC unroll 9") for (int p = 0; p < together; p++)
                        gradients[p] = choose(winner == at[p], gradient, splat(0));
                    for (Index k = 0; k < l->tap_count; k++) {
                        Vec sum = {0};
                        _Pragma("GCC unroll 9") for (int p = 0; p < together; p++)
                            sum += (x + l->taps[k])[at[p]] * gradients[p];
                        store(sums + k * LANES, load(sums + k * LANES) + sum);
                    }
                }
            }
        }
    }
}

/* For a network's first layer. */
static KERNEL int conv_weight_gradient(const Conv *conv, const float *dy, float *d_weight, float *d_bias) {
    Arena arena = {0};
    ConvLayout l = conv_layout(conv, &arena);
    float *packed = take(&arena, round_up(conv->filters, LANES) * (l.tap_count + 1));
    if (arena.failed) return release(&arena);
    BY_POSITIONS(correlating_pass, l, *conv, dy, packed);
    for (Index f = 0; f < conv->filters; f++) {
        for (Index k = 0; k < l.tap_count; k++) d_weight[f * l.tap_count + k] = packed[packed_weight(&l, f, k)];
        d_bias[f] = packed[packed_weight(&l, f, l.tap_count)];
    }
    return release(&arena);
}

/* to += factor * from, over `rows` rows of `span` floats. With `whole`, rows are padded to vectors. */
INLINE void add_window(float *to, Index to_stride, const float *from, Index from_stride, float factor, Index rows,
                       Index span, int whole) {
    for (Index r = 0; r < rows; r++, to += to_stride, from += from_stride) {
        if (whole)
            for (Index k = 0; k < span; k += LANES) store(to + k, load(to + k) + factor * load(from + k));
        else
            for (Index k = 0; k < span; k++) to[k] += factor * from[k];
    }
}

/* Visits only each pool's winner, with vectors along the channels. */
static KERNEL int conv_backward(const Conv *conv, const float *dy, float *dx, float *d_weight, float *d_bias) {
    if (!dx && conv->channels <= FEW_CHANNELS) return conv_weight_gradient(conv, dy, d_weight, d_bias);
    const Conv c = *conv; /* a copy that the stores below cannot alias */
    Index out_height = (c.height - c.kernel_y + 1) / c.pool_y, out_width = (c.width - c.kernel_x + 1) / c.pool_x;
    Index span = c.kernel_x * c.channels, padded = round_up(span, LANES), line = c.width * c.channels;
    /* Windows that start before this may be read in whole vectors without leaving the array. */
    Index roomy = (c.batch * c.height - c.kernel_y + 1) * line - padded;
    float *weight = new_floats(c.filters * c.kernel_y * padded), *sums = new_floats(c.filters * c.kernel_y * padded);
    int allocated = weight && sums;
    if (allocated) {
        for (Index r = 0; r < c.filters * c.kernel_y; r++)
            memcpy(weight + r * padded, c.weight + r * span, span * sizeof(float));
        memset(d_bias, 0, c.filters * sizeof(float));
        for (Index r = 0, at = 0; r < c.batch * out_height; r++) {
            Index corner = (r / out_height * c.height + r % out_height * c.pool_y) * line;
            for (Index ox = 0; ox < out_width; ox++, corner += c.pool_x * c.channels) {
                for (Index f = 0; f < c.filters; f++, at++) {
                    float gradient = c.squashes ? dy[at] * (1 - c.y[at] * c.y[at]) : dy[at];
                    if (gradient == 0) continue;
                    Index start = corner + c.winners[at], filter = f * c.kernel_y * padded;
                    d_bias[f] += gradient;
                    add_window(sums + filter, padded, c.x + start, line, gradient, c.kernel_y, span, start < roomy);
                    if (dx) add_window(dx + start, line, weight + filter, padded, gradient, c.kernel_y, span, start < roomy);
                }
            }
        }
        for (Index r = 0; r < c.filters * c.kernel_y; r++)
            memcpy(d_weight + r * span, sums + r * padded, span * sizeof(float));
    }
    free_floats(weight), free_floats(sums);
    return allocated ? 0 : -1;
}
