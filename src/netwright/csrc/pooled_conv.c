/* A convolution fused with the max-pool after it.
 *
 * The full-size result is never stored, and the backward pass visits only each pool's winner.
 */
#include "training.h"
#include "vector.h"

#define RUN 8 /* neighbouring pixels computed together */

INLINE void convolve_run(const int pixels, const Conv *conv, const float *x, const float *weight, Vec bias, float *out) {
    Index span = conv->kernel_x * conv->channels;
    Vec sums[RUN];
    UNROLLED for (int p = 0; p < pixels; p++) sums[p] = bias;
    for (Index ky = 0; ky < conv->kernel_y; ky++, x += conv->width * conv->channels) {
        for (Index k = 0; k < span; k++, weight += LANES) {
            Vec w = load(weight);
            UNROLLED for (int p = 0; p < pixels; p++) sums[p] += x[p * conv->channels + k] * w;
        }
    }
    UNROLLED for (int p = 0; p < pixels; p++) store(out + p * LANES, sums[p]);
}

INLINE void convolve_row(const Conv *conv, const float *x, const float *weight, Vec bias, Index pixels, float *out) {
    Index p = 0;
    for (; p + RUN <= pixels; p += RUN) convolve_run(RUN, conv, x + p * conv->channels, weight, bias, out + p * LANES);
    for (; p < pixels; p++) convolve_run(1, conv, x + p * conv->channels, weight, bias, out + p * LANES);
}

INLINE void store_first(void *to, Vec v, Index count) {
    if (count == LANES) store(to, v);
    else memcpy(to, &v, count * sizeof(float));
}

/* `rows` holds pool_y rows of one vector of filters; `at` is the first output's index. */
INLINE void pool_rows(const Conv *conv, const float *rows, Index out_width, Index filters, float *y, Index at) {
    for (Index ox = 0; ox < out_width; ox++, at += conv->filters) {
        Vec best = load(rows + ox * conv->pool_x * LANES);
        Mask winner = {0};
        for (Index py = 0; py < conv->pool_y; py++) {
            for (Index px = 0; px < conv->pool_x; px++) {
                Vec value = load(rows + ((py * out_width + ox) * conv->pool_x + px) * LANES);
                Mask wins = (value > best) | (value != value);
                best = choose(wins, value, best);
                winner = (wins & (int32_t)((py * conv->width + px) * conv->channels)) | (~wins & winner);
            }
        }
        store_first(conv->winners + at, (Vec)winner, filters);
        store_first(y + at, best, filters);
    }
}

KERNEL int conv_forward(const Conv *conv, const float *bias, float *y) {
    Index out_height = (conv->height - conv->kernel_y + 1) / conv->pool_y;
    Index out_width = (conv->width - conv->kernel_x + 1) / conv->pool_x, pixels = out_width * conv->pool_x;
    Index taps = conv->kernel_y * conv->kernel_x * conv->channels, line = conv->width * conv->channels;
    float *packed = new_floats(round_up(conv->filters, LANES) * (taps + 1));
    float *rows = new_floats(conv->pool_y * pixels * LANES);
    int allocated = packed && rows;
    for (Index f = 0; allocated && f < conv->filters; f++) {
        float *to = packed + f / LANES * (taps + 1) * LANES + f % LANES;
        for (Index k = 0; k < taps; k++) to[k * LANES] = conv->weight[f * taps + k];
        to[taps * LANES] = bias[f];
    }
    for (Index r = 0; allocated && r < conv->batch * out_height; r++) {
        const float *x = conv->x + (r / out_height * conv->height + r % out_height * conv->pool_y) * line;
        for (Index f = 0; f < conv->filters; f += LANES) {
            const float *weight = packed + f * (taps + 1);
            for (Index py = 0; py < conv->pool_y; py++)
                convolve_row(conv, x + py * line, weight, load(weight + taps * LANES), pixels, rows + py * pixels * LANES);
            pool_rows(conv, rows, out_width, smaller(LANES, conv->filters - f), y, r * out_width * conv->filters + f);
        }
    }
    free_floats(packed), free_floats(rows);
    return allocated ? 0 : -1;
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

KERNEL int conv_backward(const Conv *conv, const float *dy, float *dx, float *d_weight, float *d_bias) {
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
                    float gradient = dy[at];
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
