/* The kernels of engines/torch/convolution.py: small convolutions with their rectifier and max-pool. */
#pragma once

#include "common.h"

static inline Index volume(const Index *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

/* A convolution takes `large` (batch, z, y, x, channels) to `small` (batch, z, y, x, filters), and its transpose goes
   back. `weight` is (filters, channels / groups, z, y, x), and `bias` may be NULL. */
typedef struct {
    Index batch, channels, filters, groups, large[3], small[3], kernel[3], strides[3], pads[3], dilations[3];
} Windows;

int windows_gather(const Windows *windows, const float *large, const float *weight, const float *bias, float *small);
int windows_spread(const Windows *windows, const float *small, const float *weight, const float *bias, float *large);
int windows_correlate(const Windows *windows, const float *large, const float *small, float *d_weight);

/* Without `winners` there is no pool, and `pooled` has the convolution's own sizes. No pool's window may be empty. */
typedef struct {
    Windows windows;
    int transposed, rectifies;
    Index pooled[3], window[3], strides[3], pads[3], threads;
    int32_t *winners;
} Block;

int block_forward(const Block *block, const float *x, const float *weight, const float *bias, float *y);
/* Each of the three results may be NULL. */
int block_backward(const Block *block, const float *x, const float *weight, const float *y, const float *dy, float *dx,
                   float *d_weight, float *d_bias);
