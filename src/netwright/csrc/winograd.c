/* Winograd's F(2 x 2, 3 x 3): four pixels from 16 products of channels, where the plain way takes 36. */
#include <math.h>

#include "images.h"
#include "team.h"
#include "vector.h"

#define POINTS 16
#define MOST_TILES 60  /* at a time, so that their transforms stay in the cache */
#define LEAST_TILES 24 /* for a thread. With fewer, the threads share the products instead */

typedef struct {
    const Convolution *convolution;
    const Epilogue *epilogue;
    const float *x, *packed;
    float *y;
    Index down, across; /* tiles in an image */
    _Atomic int status;
} Work;

INLINE void transform_input(const Work *work, Index tile, const float *zeros, float *to) {
    const Convolution *c = work->convolution;
    const Index channels = c->channels, sample = tile / work->across / work->down;
    const float *x[4][4];
    for (Index i = 0, row = tile / work->across % work->down * 2 - c->pads[1]; i < 4; i++, row++)
        for (Index j = 0, column = tile % work->across * 2 - c->pads[2]; j < 4; j++, column++) {
            int is_inside = 0 <= row && row < c->x_sizes[1] && 0 <= column && column < c->x_sizes[2];
            Index pixel = (sample * c->x_sizes[1] + row) * c->x_sizes[2] + column;
            x[i][j] = is_inside ? work->x + pixel * c->x_pitch : zeros;
        }
    for (Index k = 0; k < channels; k += LANES) {
        Vec t[4][4];
        UNROLLED for (int j = 0; j < 4; j++) {
            Vec d0 = load(x[0][j] + k), d1 = load(x[1][j] + k), d2 = load(x[2][j] + k), d3 = load(x[3][j] + k);
            t[0][j] = d0 - d2, t[1][j] = d1 + d2, t[2][j] = d2 - d1, t[3][j] = d1 - d3;
        }
        UNROLLED for (int i = 0; i < 4; i++) {
            float *row = to + 4 * i * channels + k;
            store(row, t[i][0] - t[i][2]), store(row + channels, t[i][1] + t[i][2]);
            store(row + 2 * channels, t[i][2] - t[i][1]), store(row + 3 * channels, t[i][1] - t[i][3]);
        }
    }
}

INLINE void transform_output(const Work *work, Index tile, const float *from) {
    const Convolution *c = work->convolution;
    const Epilogue e = *work->epilogue;
    const Index filters = c->filters, height = c->y_sizes[1], width = c->y_sizes[2], pitch = c->y_pitch;
    const Index row = tile / work->across % work->down * 2, column = tile % work->across * 2;
    const Index first = (tile / work->across / work->down * height + row) * width + column;
    for (Index k = 0; k < filters; k += LANES) {
        Vec t[2][4];
        UNROLLED for (int j = 0; j < 4; j++) {
            const float *m = from + j * filters + k;
            Vec m1 = load(m + 4 * filters), m2 = load(m + 8 * filters);
            t[0][j] = load(m) + m1 + m2, t[1][j] = m1 - m2 - load(m + 12 * filters);
        }
        UNROLLED for (int i = 0; i < 2; i++) UNROLLED for (int j = 0; j < 2; j++) {
            if (row + i >= height || column + j >= width) continue;
            Index pixel = first + i * width + j;
            Vec sum = j ? t[i][1] - t[i][2] - t[i][3] : t[i][0] + t[i][1] + t[i][2];
            if (e.bias) sum += load(e.bias + k);
            if (e.addend) sum += load(e.addend + pixel * e.addend_pitch + k);
            if (e.slopes) sum = choose(sum < 0, sum * load(e.slopes + k), sum);
            store(work->y + pixel * pitch + k, at_most(at_least(sum, splat(e.low)), splat(e.high)));
        }
    }
}

static KERNEL void winograd_share(const void *context, Index part, Index parts) {
    Work *work = (Work *)context;
    const Convolution *c = work->convolution;
    /* The tiles are a line of pixels for a convolution of 1 x 1, with a group for each point. Its pitches are no powers
       of two, which would crowd the caches' sets. */
    Convolution products = {.batch = 1, .channels = POINTS * c->channels, .filters = POINTS * c->filters,
                            .x_pitch = POINTS * (c->channels + 1), .y_pitch = POINTS * (c->filters + 1),
                            .groups = POINTS, .x_sizes = {1, 1}, .y_sizes = {1, 1}, .kernel = {1, 1, 1},
                            .strides = {1, 1, 1}, .dilations = {1, 1, 1}, .uses_avx512 = c->uses_avx512};
    const Epilogue none = {.low = -INFINITY, .high = INFINITY};
    float *zeros = new_floats(c->channels), *inputs = raw_floats(MOST_TILES * (products.x_pitch + products.y_pitch));
    int status = zeros && inputs ? 0 : -1;
    Index tiles = c->batch * work->down * work->across, begin = tiles * part / parts;
    Index count = tiles * (part + 1) / parts - begin, blocks = round_up(count, MOST_TILES) / MOST_TILES;
    for (Index block = 0; !status && block < blocks; block++) {
        Index first = begin + count * block / blocks, size = begin + count * (block + 1) / blocks - first;
        float *outputs = inputs + size * products.x_pitch;
        products.x_sizes[2] = products.y_sizes[2] = size;
        for (Index i = 0; i < size; i++) transform_input(work, first + i, zeros, inputs + i * products.x_pitch);
        status = convolve(&products, &none, inputs, NULL, work->packed, outputs);
        for (Index i = 0; !status && i < size; i++) transform_output(work, first + i, outputs + i * products.y_pitch);
    }
    if (status) work->status = status;
    free_floats(zeros), free_floats(inputs);
}

int convolve_winograd(const Convolution *c, const Epilogue *epilogue, const float *x, const float *packed, float *y) {
    Work work = {c, epilogue, x, packed, y, (c->y_sizes[1] + 1) / 2, (c->y_sizes[2] + 1) / 2};
    in_parts(winograd_share, &work, c->batch * work.down * work.across / LEAST_TILES);
    return work.status;
}
