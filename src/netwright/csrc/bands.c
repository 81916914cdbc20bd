/* Convolutions in a row, a band of lines at a time, so that the images between them never leave the cache. */
#include "images.h"
#include "team.h"

#define HELD_FLOATS 65536 /* of all the images between, for the second-level cache */

typedef struct {
    const Layer *layers;
    Index count, band_lines;
    const float *x;
    _Atomic int status;
} Work;

/* The lines of a layer's input that are at hand. */
typedef struct {
    Index first, end;
    float *lines;
} Held;

/* How many lines of x it takes, padding included, to make so many of y. */
static Index reach(const Convolution *c, Index lines) {
    return (lines - 1) * c->strides[1] + (c->kernel[1] - 1) * c->dilations[1] + 1;
}

/* The floats that are held for a band of so many lines. With `memory`, it also gives each layer its part of that. */
static Index share_out(const Work *work, Index lines, Held *held, float *memory) {
    Index floats = 0;
    for (Index i = work->count - 1; i > 0; i--) {
        const Convolution *c = &work->layers[i].convolution;
        if (memory) held[i] = (Held){.lines = memory + floats};
        lines = smaller(reach(c, lines), c->x_sizes[1]);
        floats += round_up(lines * c->x_sizes[2] * c->channels, CACHE_LINE / sizeof(float));
    }
    return floats;
}

/* Makes a layer's lines from `first` to `end` in y, after the layers before it have made those that it lacks. */
static int make_lines(const Work *work, Index number, Held *all, Index sample, Index first, Index end, float *y) {
    const Layer *layer = work->layers + number;
    Convolution c = layer->convolution;
    Epilogue epilogue = layer->epilogue;
    const Index top = first * c.strides[1] - c.pads[1], from = top < 0 ? 0 : top;
    const Index to = smaller(top + reach(&c, end - first), c.x_sizes[1]), line = c.x_sizes[2] * c.x_pitch;
    Held *held = all + number;
    if (number) {
        Index kept = held->end > from ? held->end - from : 0;
        if (kept) memmove(held->lines, held->lines + (from - held->first) * line, kept * line * sizeof(float));
        held->first = from, held->end = to;
        if (from + kept < to && make_lines(work, number - 1, all, sample, from + kept, to, held->lines + kept * line))
            return -1;
    }
    const float *x = number ? held->lines : work->x + (sample * c.x_sizes[1] + from) * line;
    if (epilogue.addend) epilogue.addend += (sample * c.y_sizes[1] + first) * c.y_sizes[2] * epilogue.addend_pitch;
    epilogue.goes_backwards = 0;
    c.batch = 1, c.x_sizes[1] = to - from, c.y_sizes[1] = end - first, c.pads[1] = from - top;
    return convolve(&c, &epilogue, x, NULL, layer->packed, y);
}

static void make_share(const void *context, Index part, Index parts) {
    Work *work = (Work *)context;
    const Layer *last = work->layers + work->count - 1;
    const Convolution *c = &last->convolution;
    const Index height = c->y_sizes[1], lines = c->batch * height;
    const Index begin = lines * part / parts, end = lines * (part + 1) / parts;
    Held held[work->count];
    float *memory = raw_floats(share_out(work, work->band_lines, NULL, NULL));
    int status = memory ? 0 : -1;
    for (Index line = begin, count; !status && line < end; line += count) {
        Index first = line % height;
        if (line == begin || !first) share_out(work, work->band_lines, held, memory);
        count = smaller(work->band_lines, smaller(height - first, end - line));
        float *y = last->y + line * c->y_sizes[2] * c->y_pitch;
        status = make_lines(work, work->count - 1, held, line / height, first, first + count, y);
    }
    if (status) work->status = status;
    free_floats(memory);
}

int convolve_in_bands(const Layer *layers, Index count, const float *x) {
    Work work = {layers, count, 1, x};
    const Convolution *last = &layers[count - 1].convolution;
    while (work.band_lines < last->y_sizes[1] && share_out(&work, work.band_lines + 1, NULL, NULL) <= HELD_FLOATS)
        work.band_lines++;
    in_parts(make_share, &work, last->batch * last->y_sizes[1]);
    return work.status;
}
