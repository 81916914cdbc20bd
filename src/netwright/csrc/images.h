/* Kernels for images and volumes that have their channels last: (batch, z, y, x, channels).
 *
 * A pitch is the distance from one pixel to the next. It is larger than the channels in a slice of a concatenation.
 * Nothing is set up for a size, and no result depends on the number of threads.
 */
#pragma once

#include "common.h"

static inline Index volume(const Index *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

/* From x, which has the `channels`, to y, which has the `filters`. The weight is (filters, channels / groups, z, y, x),
   or if `transposed` (channels, filters / groups, z, y, x). `y_sizes` and negative `pads` can crop the result.
   On each axis, a size, the padding and the kernel's reach must add up to less than 2^19. */
typedef struct {
    Index batch, channels, filters, groups, x_pitch, y_pitch;
    Index x_sizes[3], y_sizes[3], kernel[3], strides[3], pads[3], dilations[3];
    int transposed, uses_avx512;
} Convolution;

/* What happens to a sum before it is stored, in this order. The arrays may be NULL. A NaN stays one.
   The addend may be y itself, if there is no bias. */
typedef struct {
    const float *bias, *addend;
    Index addend_pitch;
    const float *slopes;
    float low, high;
    int goes_backwards; /* to begin with the pixels that the layer before left in the cache */
} Epilogue;

/* Packed weights serve every size and padding. */
Index packed_size(const Convolution *convolution);
int pack_weight(const Convolution *convolution, const float *weight, float *packed);
/* Either `weight` or `packed` is NULL. x and y do not overlap. */
int convolve(const Convolution *convolution, const Epilogue *epilogue, const float *x, const float *weight,
             const float *packed, float *y);
/* For images, a kernel of 3 x 3, one group, no strides or dilation, and channels and filters in multiples of 8.
   `packed` is the transformed weight, (16 points * filters, channels), as that of a dense layer with 16 groups. */
int convolve_winograd(const Convolution *convolution, const Epilogue *epilogue, const float *x, const float *packed,
                      float *y);
/* The one that takes y's gradient to x's, with the same weight. */
Convolution adjoint(const Convolution *convolution);
/* The weight's gradient. */
int correlate(const Convolution *convolution, const float *x, const float *dy, float *d_weight);

typedef struct {
    Convolution convolution;
    Epilogue epilogue;
    float *packed, *y;
    int is_winograd;
} Layer;

/* For images. Each layer reads the result of the one before, whose pitch is its channels. Only the last one's y is
   written, and only it may have an addend. None is transposed or Winograd's, or has a line that reads only padding. */
int convolve_in_bands(const Layer *layers, Index count, const float *x);

/* A mean counts the padding as zeros, but not what a window reaches beyond it. */
typedef struct {
    Index batch, channels, x_pitch, y_pitch, x_sizes[3], y_sizes[3], window[3], strides[3], pads[3];
    int averages;
} Pooling;

/* `winners` gets the pixel of each maximum, and needs windows that are not empty. Only with it can a NaN win. */
void pool(const Pooling *pooling, const float *x, float *y, int32_t *winners);

/* x / (bias + alpha * the mean square of `size` channels around it) ^ 0.75. */
typedef struct {
    Index pixels, channels, x_pitch, y_pitch, size;
    float alpha, bias;
} LocalResponse;

int local_response(const LocalResponse *settings, const float *x, float *y);

#define FEW_CLASSES 32

/* Of (pixels, classes). */
void softmax(Index pixels, Index classes, const float *x, float *y);

/* Scores are (outer, classes, inner) with these `steps`, and labels (outer, inner). No loss is above `limit`. */
typedef struct {
    Index outer, classes, inner, steps[3];
    float ignored, limit;
} CrossEntropy;

/* Gives the losses' total, the number of labels that count, and the total's gradient, which lies as the scores do.
   Returns 0 if a label is no class. */
int cross_entropy(const CrossEntropy *settings, const float *scores, const float *labels, float *total, float *count,
                  float *gradient);

/* Copies between two arrays of (batch, channels, z, y, x) that have any steps. */
void rearrange(const Index *sizes, const float *from, const Index *from_steps, float *to, const Index *to_steps);

/* As `new_floats`, but not zeroed. */
static inline float *raw_floats(Index count) { return aligned_alloc(CACHE_LINE, round_up(4 * count + 1, CACHE_LINE)); }
