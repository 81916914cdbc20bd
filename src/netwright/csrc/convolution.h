/* What the convolution and the weight's gradient share.
 *
 * Both are matrix products that read the image where it lies, through tables of offsets. A product's depth is the
 * taps of the kernel times the channels of a group, and its columns are the filters of a group. Padding is never
 * stored: a tap that falls outside the image is left out.
 */
#pragma once

#include "images.h"
#include "partial_vectors.h"

#define BLOCK_PIXELS 240 /* a multiple of every tile's rows */
#define MOST_ROWS 8
#define MOST_COLUMNS 64
#define LEAST_SHARE 40000 /* multiplications of vectors that are worth a thread */

/* z, y and x in 21 bits each, so that one addition moves all three. They are counted from ORIGIN, so the top bit of
   each says that it is not negative. */
typedef uint64_t Place;
#define ORIGIN ((Place)1 << 62 | (Place)1 << 41 | (Place)1 << 20)

static inline Place shift_by(Index z, Index y, Index x) { return ((Place)z << 42) + ((Place)y << 21) + (Place)x; }
/* ORIGIN if the place lies in the image. `mirror` less a place is its distance from the image's far corner. */
static inline Place inside_bits(Place place, Place mirror) { return place & (mirror - place) & ORIGIN; }

/* The pixels of y that the same taps reach. A transposed convolution has one for each remainder of its strides. */
typedef struct {
    Index counts[3], x_first[3], y_first[3], first_tap, end_tap;
    Place corners[2]; /* the shifts of its first and last tap, between which the others lie */
} Phase;

typedef enum {
    DENSE,
    PAIRED,    /* for few columns: each takes two lanes, for two channels at once */
    STREAMED,  /* as DENSE, for weights that come from memory: it fetches the next ones meanwhile */
    DEPTHWISE, /* as one group, in which each column reads its own channel */
} Kind;

typedef struct Tiles Tiles;

/* A convolution as products. */
typedef struct {
    const Convolution *convolution;
    Kind kind;
    Index groups, channels, columns, taps, depth, phase_count, x_strides[3], y_strides[3];
    const Tiles *tiles;
    Index lanes, panel_columns, padded_columns;
    Index column_step, channel_step, group_step; /* in the weight */
    Place mirror;
    Phase *phases;
    Place *shifts;                /* by tap, in the order of the phases */
    Index *tap_numbers;           /* a tap's place in the weight */
    Index *tap_places;            /* the other way round */
    Index *offsets;               /* by depth, how far from a pixel its value lies in x */
} Products;

/* Gives 0 if memory ran out. Otherwise `phases` has to be freed. */
int arrange_products(Products *products, const Convolution *convolution, int may_pair);

/* Some pixels of a phase: their offset in x, their number in y, and ORIGIN if all their taps lie in the image. */
typedef struct {
    Index count, x[BLOCK_PIXELS + MOST_ROWS], y[BLOCK_PIXELS + MOST_ROWS];
    Place places[BLOCK_PIXELS + MOST_ROWS], inner[BLOCK_PIXELS + MOST_ROWS];
} Pixels;

/* The last one is repeated, to fill a tile. */
void list_pixels(Pixels *pixels, const Products *products, const Phase *phase, Index first, Index count);

/* Some columns and some of the depth. The arrays begin at its first column, and `weights` at depth 0. */
typedef struct {
    Index columns, first, end, first_tap, y_pitch;
    int is_first, is_last, is_streamed;
    const float *x, *weights, *zeros;
    float *y;
    Epilogue epilogue;
} Panel;

/* A line of a depthwise convolution of 3 x 3, which is common enough for a loop of its own. */
typedef struct {
    Index pixels, width, pad, x_pitch, y_pitch;
    const float *x[3], *packed;
    float *y;
    Epilogue epilogue;
} Line;

typedef struct {
    Index x, dy;
} PixelOffsets;

/* sums[row][column] += the sum over `count` pixels of x[pixel.x + row_offsets[row]] * dy[pixel.dy + column] */
typedef struct {
    Index rows, columns, count, sums_pitch;
    const Index *row_offsets;
    const PixelOffsets *pixels;
    const float *x, *dy;
    float *sums;
} Correlation;

struct Tiles {
    void (*convolve_panel)(const Products *products, const Pixels *pixels, const Panel *panel);
    void (*convolve_line)(const Products *products, const Line *line);
    void (*correlate_panel)(const Products *products, const Correlation *correlation);
};
extern const Tiles basic_tiles, avx512_tiles;
