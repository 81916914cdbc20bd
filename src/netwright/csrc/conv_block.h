/* The kernels of engines/torch/convolution.py: small convolutions with their sum, rectifier and max-pool. */
#pragma once

#include "images.h"

/* Without the convolution, it is only a pool. It pools if it is given `winners`. */
typedef struct {
    Convolution convolution;
    Pooling pooling;
    int convolves, rectifies;
    Index threads;
} Block;

/* Each may be NULL. The gradients of x and of the addend can be added to what is there. */
typedef struct {
    float *x, *addend, *weight, *bias;
    int adds_to_x, adds_to_addend;
} Gradients;

int block_forward(const Block *block, const float *x, const float *addend, const float *weight, const float *bias,
                  float *y, int32_t *winners);
int block_backward(const Block *block, const float *x, const float *weight, const float *y, const int32_t *winners,
                   const float *dy, const Gradients *gradients);
