/* A matrix product whose operands are scattered, which makes every pass of a convolution one. */
#pragma once

#include "vector.h"

/* out[out_rows[r] + n] = start[n] + the sum over k of
   left[left_rows[r] + left_depth[k]] * right[right_depth[k] + n * right_step]. `start` may be NULL. */
typedef struct {
    Index rows, depth, columns, right_step;
    const float *left, *right, *start;
    const Index *left_rows, *left_depth, *right_depth, *out_rows;
    float *out;
} Gathered;

void gathered_product(const Gathered *product);
