/* A convolution with what follows it, so that none of that takes a pass of its gradient. */
#include "conv_block.h"

#include <math.h>

#include "partial_vectors.h"
#include "team.h"

#define RUN 256           /* pixels whose gradients are added up as floats */
#define LEAST_SHARE 10000 /* values that are worth a thread */

static Index convolved_size(const Convolution *c) { return c->batch * volume(c->y_sizes) * c->filters; }

int block_forward(const Block *b, const float *x, const float *addend, const float *weight, const float *bias, float *y,
                  int32_t *winners) {
    set_team_size(b->threads);
    if (!b->convolves) return pool(&b->pooling, x, y, winners), 0;
    float *convolved = winners ? raw_floats(convolved_size(&b->convolution)) : y;
    if (!convolved) return -1;
    Epilogue epilogue = {bias, addend, b->convolution.filters, .low = b->rectifies ? 0 : -INFINITY, .high = INFINITY};
    int status = convolve(&b->convolution, &epilogue, x, weight, NULL, convolved);
    if (winners) {
        if (!status) pool(&b->pooling, convolved, y, winners);
        free_floats(convolved);
    }
    return status;
}

typedef struct {
    const Pooling *pooling;
    const int32_t *winners;
    const float *dy;
    float *dx;
    int adds;
} Unpooling;

/* The threads share the pixels of x. Each looks at those lines of y whose windows can reach its own. */
static KERNEL void unpool_share(const void *context, Index part, Index parts) {
    const Unpooling u = *(const Unpooling *)context;
    const Pooling *p = u.pooling;
    const Index channels = p->channels, width = p->x_sizes[2], lines = p->batch * p->x_sizes[0] * p->x_sizes[1];
    const Index first = lines * part / parts * width, end = lines * (part + 1) / parts * width;
    if (!u.adds) memset(u.dx + first * channels, 0, (end - first) * channels * sizeof(float));
    for (Index line = 0; line < p->batch * p->y_sizes[0] * p->y_sizes[1]; line++) {
        Index plane = line / p->y_sizes[1], z = plane % p->y_sizes[0] * p->strides[0] - p->pads[0];
        Index y = line % p->y_sizes[1] * p->strides[1] - p->pads[1];
        Index top = (plane / p->y_sizes[0] * p->x_sizes[0] + z) * p->x_sizes[1] + y;
        if (top * width >= end || (top + (p->window[0] - 1) * p->x_sizes[1] + p->window[1]) * width <= first) continue;
        for (Index i = line * p->y_sizes[2] * channels; i < (line + 1) * p->y_sizes[2] * channels; i += channels)
            for (Index c = 0; c < channels; c++) {
                Index winner = u.winners[i + c];
                if ((size_t)(winner - first) < (size_t)(end - first)) u.dx[winner * channels + c] += u.dy[i + c];
            }
    }
}

static void unpool(const Pooling *p, const int32_t *winners, const float *dy, float *dx, int adds) {
    Index values = p->batch * volume(p->y_sizes) * p->channels;
    in_parts(unpool_share, &(Unpooling){p, winners, dy, dx, adds}, values / LEAST_SHARE);
}

static KERNEL void add_up_pixels(const float *dy, Index pixels, Index channels, float *d_bias) {
    for (Index c = 0; c < channels; c += LANES) {
        Index count = smaller(LANES, channels - c);
        double totals[LANES] = {0};
        for (Index first = 0; first < pixels; first += RUN) {
            Vec sum = {0};
            for (Index i = first; i < smaller(first + RUN, pixels); i++)
                sum += load_first(dy + i * channels + c, count);
            for (int lane = 0; lane < LANES; lane++) totals[lane] += sum[lane];
        }
        for (Index lane = 0; lane < count; lane++) d_bias[c + lane] = totals[lane];
    }
}

typedef struct {
    const Convolution *convolution;
    const float *x, *weight, *dy;
    const Gradients *d;
    int *statuses;
} Work;

/* The first part is the input's gradient, and the last the weight's. */
static void through_convolution(const void *context, Index part, Index parts) {
    const Work *w = context;
    const Convolution back = adjoint(w->convolution);
    const Epilogue epilogue = {NULL, w->d->adds_to_x ? w->d->x : NULL, back.filters, .low = -INFINITY,
                               .high = INFINITY};
    if (w->d->x && !part) w->statuses[0] = convolve(&back, &epilogue, w->dy, w->weight, NULL, w->d->x);
    if (w->d->weight && part == parts - 1) w->statuses[1] = correlate(w->convolution, w->x, w->dy, w->d->weight);
}

KERNEL int block_backward(const Block *b, const float *x, const float *weight, const float *y, const int32_t *winners,
                          const float *dy, const Gradients *d) {
    set_team_size(b->threads);
    if (!b->convolves) return unpool(&b->pooling, winners, dy, d->x, d->adds_to_x), 0;
    const Convolution *c = &b->convolution;
    const Index channels = c->filters, pixels = c->batch * volume(winners ? b->pooling.y_sizes : c->y_sizes);
    float *passed = b->rectifies ? raw_floats(pixels * channels) : NULL;
    float *unpooled = winners ? raw_floats(convolved_size(c)) : NULL;
    if ((b->rectifies && !passed) || (winners && !unpooled)) return free_floats(passed), free_floats(unpooled), -1;
    if (passed) {
        for (Index i = 0; i < pixels * channels; i++) {
            float gradient = dy[i];
            passed[i] = y[i] <= 0 ? 0 : gradient;
        }
        dy = passed;
    }
    if (d->bias) add_up_pixels(dy, pixels, channels, d->bias);
    if (unpooled) unpool(&b->pooling, winners, dy, unpooled, 0), dy = unpooled;
    if (d->addend && !d->adds_to_addend) memcpy(d->addend, dy, convolved_size(c) * sizeof(float));
    for (Index i = 0, count = d->addend && d->adds_to_addend ? convolved_size(c) : 0; i < count; i++)
        d->addend[i] += dy[i];
    /* Two threads do best with a gradient each. More share the products within them. */
    int statuses[2] = {0};
    in_parts(through_convolution, &(Work){c, x, weight, dy, d, statuses}, d->x && d->weight && b->threads < 4 ? 2 : 1);
    free_floats(passed), free_floats(unpooled);
    return statuses[0] | statuses[1];
}
