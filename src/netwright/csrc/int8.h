/* The layers of Tesseract's int8 models. An activation from -1 to 1 is stored as a byte: 128 + 127 x. */
#pragma once

#include "common.h"

#define BLOCK 16 /* units, or filters, that are stored side by side */
#define GATES 4
#define ZERO 128

/* `weights` is (blocks, depth / 4, GATES, BLOCK, 4), and the others are (blocks, GATES, BLOCK). */
typedef struct {
    Index blocks, depth;
    const int8_t *weights;
    const int32_t *sums; /* of each output's weights */
    const float *scales, *biases;
} Matrix;

/* `x` is (rows, steps, inputs), and `y` is (rows, steps, units) or, with `last_only`, (rows, units). */
typedef struct {
    Index rows, steps;
    const int64_t *lengths;
    int reverse, last_only;
    const uint8_t *x;
    uint8_t *y;
} Sequences;

typedef struct {
    /* 3 x 3 filters, a 3 x 3 max-pool and tanh: (height + 2, width + 2) to (width / 3, height / 3, BLOCK). */
    void (*convolve)(const float *x, Index height, Index width, const float *weights, const float *biases, uint8_t *y);
    /* Gates are ordered i, f, g, o. Gives 0, or -1 when memory ran out. */
    int (*lstm)(const Matrix *matrix, const Sequences *sequences);
    /* (rows, depth) to (rows, blocks * GATES * BLOCK). */
    void (*dense)(const Matrix *matrix, const uint8_t *x, Index rows, float *y);
} Int8Kernels;

extern const Int8Kernels avx2_kernels, vnni_kernels;
