/* The gradient of a convolution's weight. Its rows are the convolution's depth, and it adds up over the pixels. */
#include "convolution.h"
#include "team.h"
#include "transposing.h"

typedef struct {
    Products products;
    const float *x, *dy;
    float *d_weight;
    _Atomic int status;
} Work;

/* A thread's rows, for one group. */
typedef struct {
    Index first, end;
    const float *x, *dy;
    float *sums;
} Rows;

typedef struct {
    Index count;
    PixelOffsets offsets[BLOCK_PIXELS];
} Chosen;

static void add_rows(const Products *p, const Rows *rows, Index first, Index end, const Chosen *pixels) {
    for (Index column = 0; pixels->count && column < p->columns; column += p->panel_columns) {
        Correlation panel = {.rows = end - first, .columns = smaller(p->panel_columns, p->columns - column),
                             .count = pixels->count, .pixels = pixels->offsets, .row_offsets = p->offsets + first,
                             .x = rows->x + (p->kind == DEPTHWISE ? column : 0), .dy = rows->dy + column,
                             .sums = rows->sums + (first - rows->first) * p->padded_columns + column,
                             .sums_pitch = p->padded_columns};
        p->tiles->correlate_panel(p, &panel);
    }
}

/* Inner pixels count for all rows alike. Those at the border count only for the taps that lie in the image. */
static void add_block(const Products *p, const Rows *rows, const Pixels *pixels) {
    const Index dy_pitch = p->convolution->y_pitch;
    Index border[BLOCK_PIXELS], borders = 0, count = 0;
    Chosen chosen;
    for (Index i = 0; i < pixels->count; i++) {
        int is_inner = pixels->inner[i] == ORIGIN;
        chosen.offsets[count] = (PixelOffsets){pixels->x[i], pixels->y[i] * dy_pitch}, border[borders] = i;
        count += is_inner, borders += !is_inner;
    }
    chosen.count = count;
    add_rows(p, rows, rows->first, rows->end, &chosen);
    for (Index first = rows->first, tap = first / p->channels, end; borders && first < rows->end; first = end, tap++) {
        end = smaller(rows->end, (tap + 1) * p->channels), count = 0;
        for (Index *i = border; i < border + borders; i++) {
            chosen.offsets[count] = (PixelOffsets){pixels->x[*i], pixels->y[*i] * dy_pitch};
            count += inside_bits(pixels->places[*i] + p->shifts[tap], p->mirror) == ORIGIN;
        }
        chosen.count = count;
        add_rows(p, rows, first, end, &chosen);
    }
}

/* For all the rows. */
INLINE void unpack_squares(const Products *p, const float *sums, float *d_weight) {
    const Index taps = p->taps, depth = p->depth;
    EACH_SQUARE(column, p->columns) EACH_SQUARE(first, depth) {
        const float *from[LANES];
        float *to[LANES];
        Index channel = (uint32_t)first / (uint32_t)taps, tap = first - channel * taps;
        UNROLLED for (int i = 0; i < LANES; i++) {
            from[i] = sums + (tap * p->channels + channel) * p->padded_columns + column;
            to[i] = d_weight + (column + i) * depth + first;
            if (++tap == taps) tap = 0, channel++;
        }
        transpose(from, to);
    }
}

/* Some columns at a time, so that the lines which it writes stay in the cache. */
static KERNEL void unpack(const Products *p, const Rows *rows, float *restrict d_weight) {
    const Index step = p->column_step;
    if (rows->end - rows->first == p->depth && smaller(p->depth, p->columns) >= LANES)
        return unpack_squares(p, rows->sums, d_weight);
    for (Index column = 0; column < p->columns; column += LANES) {
        Index columns = smaller(LANES, p->columns - column), tap = rows->first / p->channels;
        const float *from = rows->sums + column;
        for (Index row = rows->first, channel = row % p->channels; row < rows->end; row++, from += p->padded_columns) {
            float *to = d_weight + column * step + channel * p->channel_step + tap;
            for (Index n = 0; n < columns; n++) to[n * step] = from[n];
            if (++channel == p->channels) channel = 0, tap++;
        }
    }
}

static void correlate_share(const void *context, Index part, Index parts) {
    Work *work = (Work *)context;
    const Products *p = &work->products;
    Rows rows = {p->depth * part / parts, p->depth * (part + 1) / parts};
    Index size = (rows.end - rows.first) * p->padded_columns, count = p->convolution->batch * volume(p->phases->counts);
    if (!(rows.sums = raw_floats(size))) return (void)(work->status = -1);
    Pixels pixels;
    for (Index group = 0; group < p->groups; group++) {
        rows.x = work->x + group * p->channels, rows.dy = work->dy + group * p->columns;
        memset(rows.sums, 0, size * sizeof(float));
        for (Index first = 0; first < count; first += BLOCK_PIXELS) {
            list_pixels(&pixels, p, p->phases, first, smaller(BLOCK_PIXELS, count - first));
            add_block(p, &rows, &pixels);
        }
        unpack(p, &rows, work->d_weight + group * p->group_step);
    }
    free_floats(rows.sums);
}

int correlate(const Convolution *convolution, const float *x, const float *dy, float *d_weight) {
    const int turns = convolution->transposed;
    const Convolution c = turns ? adjoint(convolution) : *convolution;
    Work work = {.x = turns ? dy : x, .dy = turns ? x : dy, .d_weight = d_weight};
    const Products *p = &work.products;
    if (!arrange_products(&work.products, &c, 0)) return -1;
    Index vectors = c.batch * volume(c.y_sizes) * p->groups * p->padded_columns / p->lanes;
    in_parts(correlate_share, &work, smaller(p->depth / MOST_ROWS, vectors * p->depth / LEAST_SHARE));
    free(p->phases);
    return work.status;
}
