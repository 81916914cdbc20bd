/* The innermost loops of convolution.h. A file includes this for one width of vector, and names the table.
 *
 * A tile of `rows` by `vectors` sums stays in registers. Arguments that are `const` are constants in each caller.
 */
#include <math.h>

#include "convolution.h"

#define VECTORS (LANES == 16 ? 4 : 2)
#define EACH_ROW UNROLLED for (int r = 0; r < rows; r++)
#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)
/* Only a tile's last vector can be partial. It has `rest` floats. */
#define LOAD(from) (v < vectors - 1 ? load((from) + v * LANES) : load_first((from) + v * LANES, rest))
#define STORE(to, sum) (v < vectors - 1 ? store((to) + v * LANES, sum) : store_first((to) + v * LANES, sum, rest))
/* The compiler would otherwise add up the pointer's parts again at every use. */
#define KEEP(pointer) __asm__("" : "+r"(pointer))
/* And it would load a vector again for every product, even where there are registers to spare. */
#if LANES == 16
#define KEEP_VECTOR(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_VECTOR(vector)
#endif

#define OF_ITS_KIND(tiles, vectors, ...) \
    (products->kind == DEPTHWISE ? tiles(vectors, DEPTHWISE, __VA_ARGS__) : tiles(vectors, DENSE, __VA_ARGS__))
#define SPECIALISED(tiles, columns, ...)                                                   \
    (columns <= LANES                       ? OF_ITS_KIND(tiles, 1, __VA_ARGS__)           \
     : VECTORS == 2 || columns <= 2 * LANES ? OF_ITS_KIND(tiles, 2, __VA_ARGS__)           \
     : columns <= 3 * LANES                 ? OF_ITS_KIND(tiles, VECTORS - 1, __VA_ARGS__) \
                                            : OF_ITS_KIND(tiles, VECTORS, __VA_ARGS__))

typedef uint64_t Pair __attribute__((aligned(4), may_alias));
typedef uint64_t Pairs __attribute__((vector_size(4 * LANES)));

/* The weights to fetch next, and how many bytes of them at each step of the depth. */
typedef struct {
    const char *next;
    Index step;
} Ahead;

/* The sums of neighbouring floats: those of `a`, then those of `b`. */
INLINE Vec add_pairs(Vec a, Vec b) {
#if LANES == 16
    Mask even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (__m512i)even, b) + _mm512_permutex2var_ps(a, (__m512i)(even + 1), b);
#elif defined(__x86_64__)
    return (Vec)_mm256_permute4x64_pd((__m256d)_mm256_hadd_ps(a, b), 0xD8);
#else
    return (Vec){a[0], a[2], a[4], a[6], b[0], b[2], b[4], b[6]} +
           (Vec){a[1], a[3], a[5], a[7], b[1], b[3], b[5], b[7]};
#endif
}

INLINE Vec scale_negative(Vec v, Vec slopes) {
#if LANES == 16
    return _mm512_mask_mul_ps(v, _mm512_cmplt_ps_mask(v, splat(0)), v, slopes);
#else
    return choose(v < 0, v * slopes, v);
#endif
}

/* Adds the depth from `first` to `end`. */
INLINE void multiply(const int rows, const int vectors, const Kind kind, Vec sums[][VECTORS], const float **x,
                     const Index *offsets, const float *packed, Index first, Index end, Index rest,
                     Ahead *ahead) {
    const int step = kind == PAIRED ? 2 : 1;
    const Unaligned *weights = (const Unaligned *)(packed + first * (vectors * LANES / step));
    EACH_ROW KEEP(x[r]);
    for (const Index *offset = offsets + first; offset < offsets + end; offset += step, weights += vectors) {
        if (kind == STREAMED) __builtin_prefetch(ahead->next, 0, 2), ahead->next += ahead->step;
        EACH_ROW {
            const float *from = x[r] + *offset;
            EACH_VECTOR {
                if (kind == DENSE || kind == STREAMED) sums[r][v] += *from * weights[v];
                if (kind == PAIRED) sums[r][v] += (Vec)((Pairs){0} + *(const Pair *)from) * weights[v];
                if (kind == DEPTHWISE) sums[r][v] += LOAD(from) * weights[v];
            }
        }
    }
}

INLINE void add_depth(const int rows, const int vectors, const Kind kind, Vec sums[][VECTORS],
                      const Products *products, const Pixels *pixels, const Panel *panel, Index row, Index rest,
                      Ahead *ahead) {
    const Index *offsets = products->offsets;
    const float *x[MOST_ROWS];
    Place inner = ORIGIN;
    EACH_ROW inner &= pixels->inner[row + r];
    if (inner == ORIGIN) {
        EACH_ROW x[r] = panel->x + pixels->x[row + r];
        return multiply(rows, vectors, kind, sums, x, offsets, panel->weights, panel->first, panel->end, rest, ahead);
    }
    /* At the border, each tap is taken alone, and a pixel for which it is outside reads zeros. */
    for (Index first = panel->first, tap = panel->first_tap, end; first < panel->end; first = end, tap++) {
        const float *zeros = panel->zeros - offsets[first];
        int reaches_any = kind == DEPTHWISE;
        end = kind == DEPTHWISE ? first + 1 : smaller(panel->end, (tap + 1) * products->channels);
        EACH_ROW {
            int reaches = inside_bits(pixels->places[row + r] + products->shifts[tap], products->mirror) == ORIGIN;
            x[r] = panel->x + pixels->x[row + r];
            x[r] = reaches ? x[r] : zeros, reaches_any |= reaches;
        }
        if (reaches_any) multiply(rows, vectors, kind, sums, x, offsets, panel->weights, first, end, rest, ahead);
    }
}

INLINE void convolve_tile(const int rows, const int products_wide, const Kind kind, const Products *products,
                          const Pixels *pixels, const Panel *panel, Index row, Index rest, Ahead *ahead) {
    const int vectors = kind == PAIRED ? 1 : products_wide;
    const Epilogue *epilogue = &panel->epilogue;
    Vec sums[MOST_ROWS][VECTORS], pairs[MOST_ROWS][VECTORS];
    if (kind == PAIRED) {
        EACH_ROW pairs[r][0] = pairs[r][1] = (Vec){0};
        add_depth(rows, products_wide, kind, pairs, products, pixels, panel, row, rest, ahead);
    }
    if (panel->is_first)
        EACH_VECTOR {
            Vec bias = LOAD(epilogue->bias);
            EACH_ROW sums[r][v] = bias;
        }
    else
        EACH_ROW EACH_VECTOR sums[r][v] = LOAD(panel->y + pixels->y[row + r] * panel->y_pitch);
    if (kind == PAIRED) EACH_ROW sums[r][0] += add_pairs(pairs[r][0], pairs[r][1]);
    else add_depth(rows, vectors, kind, sums, products, pixels, panel, row, rest, ahead);

    if (panel->is_last) {
        if (epilogue->addend)
            EACH_ROW EACH_VECTOR sums[r][v] += LOAD(epilogue->addend + pixels->y[row + r] * epilogue->addend_pitch);
        if (epilogue->slopes)
            EACH_VECTOR {
                Vec slopes = LOAD(epilogue->slopes);
                EACH_ROW sums[r][v] = scale_negative(sums[r][v], slopes);
            }
        if (epilogue->low > -INFINITY) EACH_ROW EACH_VECTOR sums[r][v] = at_least(sums[r][v], splat(epilogue->low));
        if (epilogue->high < INFINITY) EACH_ROW EACH_VECTOR sums[r][v] = at_most(sums[r][v], splat(epilogue->high));
    }
    /* A repeated pixel is stored again, with the same values. */
    float *y = panel->y;
    const Index y_pitch = panel->y_pitch;
    if (rest == LANES)
        EACH_ROW {
            Unaligned *to = (Unaligned *)(y + pixels->y[row + r] * y_pitch);
            EACH_VECTOR to[v] = sums[r][v];
        }
    else
        EACH_ROW {
            float *to = y + pixels->y[row + r] * y_pitch;
            EACH_VECTOR STORE(to, sums[r][v]);
        }
}

INLINE void convolve_tiles(const int vectors, const Kind kind, const Products *products, const Pixels *pixels,
                           const Panel *panel) {
    const int rows = vectors == VECTORS ? 6 : MOST_ROWS;
    Index row = 0, rest = (panel->columns - 1) % LANES + 1;
    /* The next panel follows this one in memory, and each tile fetches its share of it. */
    Ahead ahead = {(const char *)(panel->weights + panel->end * vectors * LANES)};
    if (kind == STREAMED) ahead.step = smaller(vectors * sizeof(Vec) * rows / pixels->count + 1, CACHE_LINE);
    for (; row + 2 < pixels->count; row += rows)
        convolve_tile(rows, vectors, kind, products, pixels, panel, row, rest, &ahead);
    if (row < pixels->count) convolve_tile(2, vectors, kind, products, pixels, panel, row, rest, &ahead);
}

INLINE void correlate_tiles(const int vectors, const Kind kind, const Correlation *c) {
    const int rows = vectors == VECTORS ? 6 : MOST_ROWS;
    const Index rest = c->columns - (vectors - 1) * LANES;
    for (Index row = 0; row < c->rows; row += rows) {
        const float *x[MOST_ROWS];
        Vec sums[MOST_ROWS][VECTORS];
        EACH_ROW {
            x[r] = c->x + c->row_offsets[smaller(row + r, c->rows - 1)];
            KEEP(x[r]);
            EACH_VECTOR sums[r][v] = (Vec){0};
        }
        for (const PixelOffsets *pixel = c->pixels, *end = pixel + c->count; pixel < end; pixel++) {
            Vec dy[VECTORS];
            EACH_VECTOR dy[v] = LOAD(c->dy + pixel->dy);
            EACH_ROW EACH_VECTOR {
                if (kind == DEPTHWISE) sums[r][v] += LOAD(x[r] + pixel->x) * dy[v];
                else sums[r][v] += x[r][pixel->x] * dy[v];
            }
        }
        EACH_ROW if (row + r < c->rows) {
            Unaligned *to = (Unaligned *)(c->sums + (row + r) * c->sums_pitch);
            EACH_VECTOR to[v] += sums[r][v];
        }
    }
}

/* Each shape of tile has a function of its own. In one for all, no loop seems hot, and GCC spills its pointers. */
#define SHAPE(name, vectors, kind)                                                                                  \
    static KERNEL __attribute__((noinline)) void name(const Products *products, const Pixels *pixels,               \
                                                      const Panel *panel) {                                         \
        convolve_tiles(vectors, kind, products, pixels, panel);                                                     \
    }
SHAPE(streamed, VECTORS, STREAMED)
SHAPE(paired_1, 1, PAIRED) SHAPE(dense_1, 1, DENSE) SHAPE(depthwise_1, 1, DEPTHWISE)
SHAPE(paired_2, 2, PAIRED) SHAPE(dense_2, 2, DENSE) SHAPE(depthwise_2, 2, DEPTHWISE)
#if VECTORS == 4
SHAPE(dense_3, 3, DENSE) SHAPE(depthwise_3, 3, DEPTHWISE)
SHAPE(dense_4, 4, DENSE) SHAPE(depthwise_4, 4, DEPTHWISE)
#endif

static KERNEL void convolve_panel(const Products *products, const Pixels *pixels, const Panel *panel) {
    static void (*const shapes[][VECTORS])(const Products *, const Pixels *, const Panel *) = {
        [PAIRED] = {paired_1, paired_2},
#if VECTORS == 4
        [DENSE] = {dense_1, dense_2, dense_3, dense_4},
        [DEPTHWISE] = {depthwise_1, depthwise_2, depthwise_3, depthwise_4},
#else
        [DENSE] = {dense_1, dense_2},
        [DEPTHWISE] = {depthwise_1, depthwise_2},
#endif
    };
    const Index lanes = panel->columns * (products->kind == PAIRED ? 2 : 1);
    if (panel->is_streamed && panel->columns == VECTORS * LANES) streamed(products, pixels, panel);
    else shapes[products->kind][(lanes - 1) / LANES](products, pixels, panel);
}

static KERNEL void correlate_panel(const Products *products, const Correlation *correlation) {
    SPECIALISED(correlate_tiles, correlation->columns, correlation);
}

/* One vector of channels along a line. Each column of x is read once, and goes into the sums of three pixels. */
INLINE void slide(const int stride, const int is_plain, const Line *shared, Index channel, const float *packed,
                  Index packed_step, Index rest) {
    const Line line = *shared; /* a copy that the stores cannot alias */
    const Epilogue *epilogue = &line.epilogue;
    const int vectors = 1, rows = 3, v = 0;
    const Vec bias = epilogue->bias ? LOAD(epilogue->bias + channel) : (Vec){0};
    Vec weights[3][3], second = bias, third = bias; /* the sums that wait for their second and third column */
    EACH_ROW UNROLLED for (int k = 0; k < 3; k++) weights[r][k] = load(packed + (3 * r + k) * packed_step);
    Index column = -line.pad, offset = channel + column * line.x_pitch;
#define ADD_COLUMN(...)                                       \
    if ((size_t)column < (size_t)line.width) EACH_ROW {       \
            Vec x = LOAD(line.x[r] + offset);                 \
            KEEP_VECTOR(x);                                   \
            __VA_ARGS__;                                      \
        }                                                     \
    column++, offset += line.x_pitch
    ADD_COLUMN(second += x * weights[r][0]);
    if (stride == 1) {
        third = second, second = bias;
        ADD_COLUMN(third += x * weights[r][1], second += x * weights[r][0]);
    }
    float *y = line.y + channel;
    for (Index pixel = 0; pixel < line.pixels; pixel++, y += line.y_pitch) {
        Vec sum = stride == 1 ? third : second;
        third = second, second = bias;
        if (stride == 1) {
            ADD_COLUMN(sum += x * weights[r][2], third += x * weights[r][1], second += x * weights[r][0]);
        } else {
            ADD_COLUMN(sum += x * weights[r][1]);
            ADD_COLUMN(sum += x * weights[r][2], second += x * weights[r][0]);
        }
        if (!is_plain && epilogue->addend) sum += LOAD(epilogue->addend + pixel * epilogue->addend_pitch + channel);
        if (!is_plain && epilogue->slopes) sum = scale_negative(sum, LOAD(epilogue->slopes + channel));
        sum = at_least(sum, splat(epilogue->low));
        if (!is_plain) sum = at_most(sum, splat(epilogue->high));
        STORE(y, sum);
    }
#undef ADD_COLUMN
}

static KERNEL void convolve_line(const Products *products, const Line *line) {
    const Epilogue *epilogue = &line->epilogue;
    const int is_strided = products->x_strides[2] == 2;
    for (Index channel = 0; channel < products->columns; channel += LANES) {
        Index panel = channel / (VECTORS * LANES) * (VECTORS * LANES);
        Index rest = smaller(LANES, products->columns - channel);
        Index step = smaller(VECTORS * LANES, products->padded_columns - panel);
        const float *packed = line->packed + panel * products->depth + channel - panel;
        if (rest == LANES && !epilogue->addend && !epilogue->slopes && epilogue->high == INFINITY)
            is_strided ? slide(2, 1, line, channel, packed, step, LANES)
                       : slide(1, 1, line, channel, packed, step, LANES);
        else
            is_strided ? slide(2, 0, line, channel, packed, step, rest)
                       : slide(1, 0, line, channel, packed, step, rest);
    }
}

#define TILES {convolve_panel, convolve_line, correlate_panel}
