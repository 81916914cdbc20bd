/* The connected pieces of ink in an image, from its level runs. */
#pragma once

#include "common.h"

/* Columns `start` to `end` - 1 of a row are ink of that `mark`. */
typedef struct {
    int32_t row, start, end, mark;
} Run;

typedef struct {
    double left, top, right, bottom, area;
} Extent;

/* `ink` is (height, width), and 0 for paper. */
Index count_runs(const uint8_t *ink, Index height, Index width);
/* Fills in the runs, and gives the number of marks. Pixels that touch at a corner are connected. */
Index label_runs(const uint8_t *ink, Index height, Index width, Run *runs);
/* `extents` must be zero. */
void measure_marks(const Run *runs, Index count, Extent *extents);
/* Gives each run its mark's value, unless that is 0. Values and pixels have `size` bytes: 1, 2 or 4. */
void paint_runs(const Run *runs, Index count, const void *values, Index size, Index width, void *image);
