/* The kernels of engines/torch/kernels.py. Each uses one thread. */
#pragma once

#include "common.h"

/* `x` is (outer, steps, inner, inputs): each (outer, inner) pair is one sequence. Gates are ordered i, f, g, o. */
typedef struct {
    Index outer, steps, inner, inputs, units;
    int reverse, last_only;
    float cell_limit;
    const int64_t *order;   /* the sequences, longest first */
    const int64_t *lengths; /* in that order */
    const float *input_weight, *recurrent_weight;
    float *saved; /* lstm_saved_width() floats for each step of each sequence */
    float *last_cell; /* of each sequence, or NULL: written on the way forwards, and its gradient on the way back */
} Lstm;

Index lstm_saved_width(Index inputs, Index units);
/* `y` and `dx` must come zeroed: steps past a sequence's end are not written. */
int lstm_forward(const Lstm *lstm, const float *x, const float *bias, float *y);
int lstm_backward(const Lstm *lstm, const float *dy, float *dx, float *d_input, float *d_recurrent, float *d_bias);

/* `x` is (batch, height, width, channels) and `weight` is (filters, kernel_y, kernel_x, channels). */
typedef struct {
    Index batch, height, width, channels, filters, kernel_y, kernel_x, pool_y, pool_x;
    const float *x, *weight;
    int32_t *winners; /* for each output, where in its pool the maximum lay */
} Conv;

int conv_forward(const Conv *conv, const float *bias, float *y);
/* `dx` must come zeroed, or be NULL. */
int conv_backward(const Conv *conv, const float *dy, float *dx, float *d_weight, float *d_bias);

/* Arrays are (rows, channels), and weights (count, channels). A segment is a run of rows. */
typedef struct {
    Index channels, count, segments;
    const int64_t *offsets, *starts, *lengths;
} Taps;

/* Both add to their last argument. */
int taps_add(const Taps *taps, const float *weight, const float *x, float *y);
int taps_correlate(const Taps *taps, const float *dy, const float *x, float *d_weight);

/* One sample. Subtracts each class's posterior from `gradient`; both arrays are (steps, classes). */
int ctc_sample(const float *log_probs, Index steps, Index classes, const int64_t *labels, Index count, Index blank,
               float *loss, float *gradient);
