/* A convolution, in blocks that stay in the caches and in shares for the threads. */
#include "convolution.h"

#include "team.h"
#include "transposing.h"

#define PANEL_FLOATS 32768 /* of the weights that a block of pixels takes at a time, for the second-level cache */
#define FEW_WEIGHTS 4096   /* stay in the first-level cache, and then so should the block's pixels */
#define SMALL_BLOCK_PIXELS 48
#define MANY_ZEROS 65536

static float many_zeros[MANY_ZEROS] __attribute__((aligned(CACHE_LINE)));

Convolution adjoint(const Convolution *c) {
    Convolution back = *c;
    back.channels = c->filters, back.filters = c->channels, back.transposed = !c->transposed;
    back.x_pitch = c->y_pitch, back.y_pitch = c->x_pitch;
    memcpy(back.x_sizes, c->y_sizes, sizeof c->x_sizes), memcpy(back.y_sizes, c->x_sizes, sizeof c->x_sizes);
    return back;
}

/* Panels are numbered through all groups. Each is packed as (depth, its columns in whole vectors), or if its channels
   are paired as (depth / 2, columns, 2). */
static Index panels_of_group(const Products *p) { return round_up(p->columns, p->panel_columns) / p->panel_columns; }

static Index panel_start(const Products *p, Index panel) {
    Index group = panel / panels_of_group(p), column = panel % panels_of_group(p) * p->panel_columns;
    return (group * p->padded_columns + column) * p->depth;
}

/* Training packs at every step. In the weight, a column has runs of `length` floats that follow each other. */
INLINE void pack_squares(const Products *p, const float *weight, Index columns, Index length, float *packed,
                         Index width) {
    const Index taps = p->taps, channels = p->channels, step = p->column_step;
    for (Index run = 0; run < p->depth / length; run++)
        EACH_SQUARE(first, length) {
            float *rows[LANES], *to[LANES];
            const float *from[LANES];
            Index channel = length == taps ? run : (uint32_t)first / (uint32_t)taps;
            Index tap = first - (channel - run) * taps;
            UNROLLED for (int i = 0; i < LANES; i++) {
                rows[i] = packed + (p->tap_places[tap] * channels + channel) * width;
                if (++tap == taps) tap = 0, channel++;
            }
            EACH_SQUARE(column, columns) {
                UNROLLED for (int i = 0; i < LANES; i++)
                    from[i] = weight + run * p->channel_step + (column + i) * step + first, to[i] = rows[i] + column;
                transpose(from, to);
            }
        }
}

static KERNEL void pack_panel(const Products *p, Index panel, const float *restrict weight, float *restrict packed) {
    Index group = panel / panels_of_group(p), column = panel % panels_of_group(p) * p->panel_columns;
    Index columns = smaller(p->panel_columns, p->columns - column);
    Index width = smaller(p->panel_columns, p->padded_columns - column);
    const Index step = p->column_step, channels = p->channels;
    weight += group * p->group_step + column * step;
    if (columns < width) memset(packed, 0, width * p->depth * sizeof(float));
    Index run = p->convolution->transposed ? p->taps : p->depth;
    if (p->kind != PAIRED && columns >= LANES && run >= LANES)
        return pack_squares(p, weight, columns, run, packed, width);
    for (Index channel = 0; channel < channels; channel++)
        for (Index tap = 0; tap < p->taps; tap++) {
            const float *from = weight + channel * p->channel_step + p->tap_numbers[tap];
            Index k = tap * channels + channel;
            if (p->kind == PAIRED)
                for (Index n = 0; n < columns; n++) packed[(k - k % 2) * width + 2 * n + k % 2] = from[n * step];
            else
                for (Index n = 0; n < columns; n++) packed[k * width + n] = from[n * step];
        }
}

int pack_weight(const Convolution *convolution, const float *weight, float *packed) {
    Products p;
    if (!arrange_products(&p, convolution, 1)) return -1;
    for (Index panel = 0; panel < p.groups * panels_of_group(&p); panel++)
        pack_panel(&p, panel, weight, packed + panel_start(&p, panel));
    free(p.phases);
    return 0;
}

typedef struct {
    Products products;
    const Epilogue *epilogue;
    const float *x, *weight, *packed, *zeros;
    float *y;
    _Atomic int status;
} Work;

static void convolve_block(const Work *work, const Phase *phase, const Pixels *pixels, Index group, Index column,
                           const float *weights) {
    const Products *p = &work->products;
    Index filter = group * p->columns + column;
    Panel panel = {smaller(p->panel_columns, p->columns - column), .y_pitch = p->convolution->y_pitch,
                   .x = work->x + (p->kind == DEPTHWISE ? column : group * p->channels), .weights = weights,
                   .zeros = work->zeros, .y = work->y + filter, .epilogue = *work->epilogue};
    Epilogue *epilogue = &panel.epilogue;
    epilogue->bias = epilogue->bias ? epilogue->bias + filter : work->zeros;
    int accumulates = epilogue->addend == work->y;
    epilogue->addend = epilogue->addend && !accumulates ? epilogue->addend + filter : NULL;
    if (epilogue->slopes) epilogue->slopes += filter;
    Index first = phase->first_tap * p->channels, end = phase->end_tap * p->channels;
    Index most = p->lanes == LANES ? PANEL_FLOATS / (2 * LANES) : PANEL_FLOATS / MOST_COLUMNS;
    panel.first_tap = phase->first_tap;
    panel.is_streamed = work->packed && p->kind == DENSE && p->groups * p->group_step > PANEL_FLOATS;
    for (panel.first = first;; panel.first = panel.end, panel.first_tap = panel.first / p->channels) {
        panel.end = end - panel.first < most * 3 / 2 ? end : panel.first + most;
        panel.is_first = panel.first == first && !accumulates, panel.is_last = panel.end == end;
        p->tiles->convolve_panel(p, pixels, &panel);
        if (panel.is_last) break;
    }
}

static int goes_by_lines(const Products *p) {
    const Convolution *c = p->convolution;
    int is_planar = c->kernel[0] == 1 && c->x_sizes[0] == 1 && c->y_sizes[0] == 1 && !c->pads[0];
    int is_three_by_three = c->kernel[1] == 3 && c->kernel[2] == 3 && c->dilations[2] == 1 && c->strides[2] <= 2;
    return p->kind == DEPTHWISE && !c->transposed && is_planar && is_three_by_three;
}

static void convolve_lines(const Work *work, const float *packed, Index part, Index parts) {
    const Convolution *c = work->products.convolution;
    const Epilogue *epilogue = work->epilogue;
    Line line = {.pixels = c->y_sizes[2], .width = c->x_sizes[2], .pad = c->pads[2], .x_pitch = c->x_pitch,
                 .y_pitch = c->y_pitch, .packed = packed, .epilogue = *epilogue};
    Index lines = c->batch * c->y_sizes[1];
    for (Index first = lines * part / parts, end = lines * (part + 1) / parts, done = 0; done < end - first; done++) {
        Index number = epilogue->goes_backwards ? end - 1 - done : first + done;
        const float *image = work->x + number / c->y_sizes[1] * volume(c->x_sizes) * c->x_pitch;
        for (Index k = 0, y = number % c->y_sizes[1] * c->strides[1] - c->pads[1]; k < 3; k++, y += c->dilations[1])
            line.x[k] = 0 <= y && y < c->x_sizes[1] ? image + y * line.width * c->x_pitch : work->zeros;
        line.y = work->y + number * line.pixels * c->y_pitch;
        if (epilogue->addend) line.epilogue.addend = epilogue->addend + number * line.pixels * epilogue->addend_pitch;
        work->products.tiles->convolve_line(&work->products, &line);
    }
}

static void convolve_share(const void *context, Index part, Index parts) {
    Work *work = (Work *)context;
    const Products *p = &work->products;
    const Convolution *c = p->convolution;
    /* The threads divide whichever is larger, the weights or the image, since each has to fetch all of the other. */
    Index in_group = panels_of_group(p), panels = p->groups * in_group, first_panel = 0, end_panel = panels;
    int is_even = panels % parts == 0 || panels > 4 * parts;
    if (is_even && p->kind != DEPTHWISE && c->batch * volume(c->x_sizes) < p->taps * p->columns)
        first_panel = panels * part / parts, end_panel = panels * (part + 1) / parts, part = 0, parts = 1;

    Index start = panel_start(p, first_panel);
    float *own = work->packed ? NULL : raw_floats(panel_start(p, end_panel) - start);
    if (!work->packed && !own) return (void)(work->status = -1);
    for (Index panel = first_panel; own && panel < end_panel; panel++)
        pack_panel(p, panel, work->weight, own + panel_start(p, panel) - start);

    if (goes_by_lines(p)) return convolve_lines(work, own ? own : work->packed, part, parts), free_floats(own);
    Pixels pixels;
    Index block = p->depth * p->columns <= FEW_WEIGHTS && panels > 1 ? SMALL_BLOCK_PIXELS : BLOCK_PIXELS;
    for (const Phase *phase = p->phases; phase < p->phases + p->phase_count; phase++) {
        Index count = c->batch * volume(phase->counts), begin = count * part / parts, end = count * (part + 1) / parts;
        for (Index blocks = round_up(end - begin, block) / block, done = 0; done < blocks; done++) {
            Index first = begin + block * (work->epilogue->goes_backwards ? blocks - 1 - done : done);
            list_pixels(&pixels, p, phase, first, smaller(block, end - first));
            const float *weights = own ? own : work->packed + start;
            Index group = first_panel / in_group, column = first_panel % in_group * p->panel_columns;
            for (Index panel = first_panel; panel < end_panel; panel++) {
                convolve_block(work, phase, &pixels, group, column, weights);
                weights += smaller(p->panel_columns, p->padded_columns - column) * p->depth;
                if ((column += p->panel_columns) >= p->columns) column = 0, group++;
            }
        }
    }
    free_floats(own);
}

int convolve(const Convolution *c, const Epilogue *epilogue, const float *x, const float *weight, const float *packed,
             float *y) {
    Work work = {.epilogue = epilogue, .x = x, .weight = weight, .packed = packed, .y = y};
    const Products *p = &work.products;
    if (!arrange_products(&work.products, c, 1)) return -1;
    /* They stand for a missing bias, and for a pixel or line outside the image. */
    Index count = goes_by_lines(p) ? c->x_sizes[2] * c->x_pitch : p->channels;
    float *own = count > MANY_ZEROS ? new_floats(count) : NULL;
    const float *zeros = count > MANY_ZEROS ? own : many_zeros;
    /* Storing a vector costs about as much as a few multiplications. */
    Index vectors = c->batch * volume(c->y_sizes) * p->groups * p->padded_columns / p->lanes;
    if ((work.zeros = zeros)) in_parts(convolve_share, &work, vectors * (p->depth / p->phase_count + 8) / LEAST_SHARE);
    free(p->phases), free_floats(own);
    return zeros ? work.status : -1;
}
