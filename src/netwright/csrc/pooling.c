/* The maximum or the mean of each window. */
#include <float.h>

#include "images.h"
#include "partial_vectors.h"
#include "team.h"

#define MOST_VECTORS 4
#define LEAST_SHARE 10000 /* vectors that are worth a thread to read */

typedef enum { MEAN, MAXIMUM, WINNER } Kind;

typedef struct {
    const Pooling *pooling;
    const float *x;
    float *y;
    int32_t *winners;
} Work;

/* The part of a window that lies in the image: its first pixel, and its sizes. */
typedef struct {
    Index first, sizes[3];
    float divisor;
} Window;

/* The last of the `vectors` has `rest` channels. The first of equal values wins. */
INLINE void pool_channels(const Kind kind, const int vectors, const Pooling *p, const Window *window, const float *x,
                          float *y, int32_t *winners, Index rest) {
    Vec results[MOST_VECTORS];
    Mask places[MOST_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        results[v] = splat(kind == MEAN ? 0 : kind == MAXIMUM ? -FLT_MAX : -__builtin_inff());
        places[v] = (Mask){0} + (int32_t)window->first;
    }
    for (Index z = 0; z < window->sizes[0]; z++)
        for (Index row = 0; row < window->sizes[1]; row++) {
            Index pixel = window->first + (z * p->x_sizes[1] + row) * p->x_sizes[2];
            for (Index end = pixel + window->sizes[2]; pixel < end; pixel++)
                UNROLLED for (int v = 0; v < vectors; v++) {
                    const float *from = x + pixel * p->x_pitch + v * LANES;
                    Vec value = v < vectors - 1 ? load(from) : load_first(from, rest);
                    if (kind == MEAN) results[v] += value;
                    if (kind == MAXIMUM) results[v] = at_least(results[v], value);
                    if (kind == WINNER) {
                        Mask wins = (value > results[v]) | (value != value);
                        results[v] = choose(wins, value, results[v]);
                        places[v] = (wins & (int32_t)pixel) | (~wins & places[v]);
                    }
                }
        }
    UNROLLED for (int v = 0; v < vectors; v++) {
        Index count = v < vectors - 1 ? LANES : rest;
        store_first(y + v * LANES, kind == MEAN ? results[v] / window->divisor : results[v], count);
        if (kind == WINNER) store_first((float *)winners + v * LANES, (Vec)places[v], count);
    }
}

INLINE void narrow_down(Window *window, const Pooling *p, int axis, Index at) {
    Index start = at * p->strides[axis] - p->pads[axis], end = start + p->window[axis];
    Index first = start < 0 ? 0 : start, counted = smaller(end, p->x_sizes[axis] + p->pads[axis]) - start;
    window->first = window->first * p->x_sizes[axis] + first;
    window->sizes[axis] = smaller(end, p->x_sizes[axis]) - first;
    window->divisor *= counted > 0 ? counted : 1;
}

INLINE void pool_lines(const Kind kind, const Work *work, Index first, Index end) {
    const Pooling p = *work->pooling; /* a copy that the stores cannot alias */
    for (Index line = first; line < end; line++) {
        Window of_line = {line / p.y_sizes[1] / p.y_sizes[0], .divisor = 1};
        narrow_down(&of_line, &p, 0, line / p.y_sizes[1] % p.y_sizes[0]);
        narrow_down(&of_line, &p, 1, line % p.y_sizes[1]);
        for (Index column = 0; column < p.y_sizes[2]; column++) {
            Window window = of_line;
            narrow_down(&window, &p, 2, column);
            for (Index c = 0; c < p.channels; c += MOST_VECTORS * LANES) {
                Index at = (line * p.y_sizes[2] + column) * p.y_pitch + c;
                Index count = smaller(p.channels - c, MOST_VECTORS * LANES);
                const float *x = work->x + c;
                float *y = work->y + at;
                int32_t *winners = kind == WINNER ? work->winners + at : NULL;
                if (count <= LANES) pool_channels(kind, 1, &p, &window, x, y, winners, count);
                else if (count <= 2 * LANES) pool_channels(kind, 2, &p, &window, x, y, winners, count - LANES);
                else if (count <= 3 * LANES) pool_channels(kind, 3, &p, &window, x, y, winners, count - 2 * LANES);
                else pool_channels(kind, 4, &p, &window, x, y, winners, count - 3 * LANES);
            }
        }
    }
}

static KERNEL void pool_share(const void *context, Index part, Index parts) {
    const Work *work = context;
    const Pooling *p = work->pooling;
    Index lines = p->batch * p->y_sizes[0] * p->y_sizes[1];
    Index first = lines * part / parts, end = lines * (part + 1) / parts;
    if (p->averages) pool_lines(MEAN, work, first, end);
    else if (work->winners) pool_lines(WINNER, work, first, end);
    else pool_lines(MAXIMUM, work, first, end);
}

void pool(const Pooling *p, const float *x, float *y, int32_t *winners) {
    Index vectors = p->batch * volume(p->y_sizes) * volume(p->window) * round_up(p->channels, LANES) / LANES;
    in_parts(pool_share, &(Work){p, x, y, winners}, vectors * (winners ? 4 : 1) / LEAST_SHARE);
}
