/* A convolution with the rectifier and the max-pool that follow it, so that neither takes a pass of its gradient. */
#include "conv_block.h"
#include "team.h"
#include "vector.h"

#define LEAST_POOLED 4000 /* results that are worth a thread */

static const Index *convolved_sizes(const Block *b) { return b->transposed ? b->windows.large : b->windows.small; }
static Index channels_of(const Block *b) { return b->transposed ? b->windows.channels : b->windows.filters; }

/* The first of equal values wins, and so does a NaN. */
INLINE void compete(const float *restrict values, int32_t place, float *restrict best, int32_t *restrict winners,
                    Index channels, int is_first) {
    for (Index c = 0; c < channels; c++) {
        int wins = is_first | (values[c] > best[c]) | (values[c] != values[c]);
        winners[c] = wins ? place : winners[c];
        best[c] = wins ? values[c] : best[c];
    }
}

typedef struct {
    const Block *block;
    const float *x, *weight, *dy;
    float *y, *dx, *d_weight;
    int *statuses;
} Work;

static KERNEL void pool_some_rows(const void *context, Index part, Index parts) {
    const Work *work = context;
    const Block *b = work->block;
    const Index *sizes = convolved_sizes(b), channels = channels_of(b);
    Index rows = b->windows.batch * b->pooled[0] * b->pooled[1], from[3], to[3];
    for (Index row = rows * part / parts; row < rows * (part + 1) / parts; row++) {
        Index n = row / b->pooled[1] / b->pooled[0], at[3] = {row / b->pooled[1] % b->pooled[0], row % b->pooled[1], 0};
        for (; at[2] < b->pooled[2]; at[2]++) {
            for (int axis = 0; axis < 3; axis++) {
                Index start = at[axis] * b->strides[axis] - b->pads[axis];
                from[axis] = -smaller(-start, 0), to[axis] = smaller(start + b->window[axis], sizes[axis]);
            }
            Index result = (row * b->pooled[2] + at[2]) * channels, is_first = 1;
            for (Index i = from[0]; i < to[0]; i++)
                for (Index j = from[1]; j < to[1]; j++)
                    for (Index k = from[2]; k < to[2]; k++, is_first = 0) {
                        Index place = ((n * sizes[0] + i) * sizes[1] + j) * sizes[2] + k;
                        compete(work->x + place * channels, place, work->y + result, b->winners + result, channels,
                                is_first);
                    }
        }
    }
}

/* The first part is the input's gradient, and the last the weight's. */
static void gradients(const void *context, Index part, Index parts) {
    const Work *w = context;
    const Windows *windows = &w->block->windows;
    int transposed = w->block->transposed;
    if (w->dx && !part)
        w->statuses[0] = (transposed ? windows_gather : windows_spread)(windows, w->dy, w->weight, NULL, w->dx);
    if (w->d_weight && part == parts - 1)
        w->statuses[1] = windows_correlate(windows, transposed ? w->dy : w->x, transposed ? w->x : w->dy, w->d_weight);
}

KERNEL int block_forward(const Block *b, const float *x, const float *weight, const float *bias, float *y) {
    set_team_size(b->threads);
    Index row = b->windows.batch * channels_of(b);
    float *convolved = b->winners ? malloc(row * volume(convolved_sizes(b)) * sizeof(float)) : y;
    if (!convolved) return -1;
    int status = (b->transposed ? windows_spread : windows_gather)(&b->windows, x, weight, bias, convolved);
    if (b->winners) {
        if (!status) in_parts(pool_some_rows, &(Work){b, convolved, .y = y}, row * volume(b->pooled) / LEAST_POOLED);
        free(convolved);
    }
    if (b->rectifies)
        for (Index i = 0, count = row * volume(b->pooled); i < count; i++) y[i] = y[i] < 0 ? 0 : y[i];
    return status;
}

KERNEL int block_backward(const Block *b, const float *x, const float *weight, const float *y, const float *dy,
                          float *dx, float *d_weight, float *d_bias) {
    set_team_size(b->threads);
    const Windows *w = &b->windows;
    Index channels = channels_of(b), count = w->batch * volume(b->pooled) * channels;
    float *passed = b->rectifies ? malloc(count * sizeof(float)) : NULL;
    float *unpooled = b->winners ? new_floats(w->batch * volume(convolved_sizes(b)) * channels) : NULL;
    double *sums = calloc(channels, sizeof(double));
    int status = (passed || !b->rectifies) && (unpooled || !b->winners) && sums ? 0 : -1;
    if (!status && passed) {
        for (Index i = 0; i < count; i++) {
            float gradient = dy[i];
            passed[i] = y[i] <= 0 ? 0 : gradient;
        }
        dy = passed;
    }
    if (!status && d_bias) {
        for (Index i = 0; i < count; i += channels)
            for (Index c = 0; c < channels; c++) sums[c] += dy[i + c];
        for (Index c = 0; c < channels; c++) d_bias[c] = sums[c];
    }
    if (!status && unpooled) {
        for (Index i = 0; i < count; i += channels)
            for (Index c = 0; c < channels; c++) unpooled[b->winners[i + c] * channels + c] += dy[i + c];
        dy = unpooled;
    }
    /* Two threads do best with a gradient each. More share the products within them. */
    int statuses[2] = {0};
    Work work = {b, x, weight, dy, NULL, dx, d_weight, statuses};
    if (!status) in_parts(gradients, &work, dx && d_weight && b->threads < 4 ? 2 : 1);
    free(passed), free_floats(unpooled), free(sums);
    return status | statuses[0] | statuses[1];
}
