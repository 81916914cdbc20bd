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
    float *saved; /* lstm_saved_width() floats for each step of each sequence; NULL if no gradient is wanted */
    float *last_cell; /* of each sequence, or NULL: written on the way forwards, and its gradient on the way back */
} Lstm;

/* `x` is (rows, inputs), and `weight` is (outputs, inputs). */
typedef struct {
    Index rows, inputs, outputs;
    const float *x, *weight;
} Dense;

/* `x` is (batch, height, width, channels) and `weight` is (filters, kernel_y, kernel_x, channels). */
typedef struct {
    Index batch, height, width, channels, filters, kernel_y, kernel_x, pool_y, pool_x;
    int squashes;
    const float *x, *weight;
    int32_t *winners; /* for each output, where in its pool the maximum lay */
    float *y;
} Conv;

#define MOST_PIECES 3

/* A parameter, as some columns of its layer's matrix. Weight decay leaves `kept` of it. */
typedef struct {
    Index columns;
    float kept, *values;
    const float *gradient;
} Piece;

/* `rate`, `epsilon` and `pull` include Adam's corrections for the first steps. `start` may be NULL. */
typedef struct {
    Index columns, count;
    float beta1, beta2, epsilon, rate, pull, *mean, *square;
    const float *basis, *start;
    Piece pieces[MOST_PIECES];
} Adam;

/* Any `dx` may be NULL. Those of LSTMs and convolutions must come zeroed, and so must an LSTM's `y`. */
typedef struct {
    Index (*lstm_saved_width)(Index units);
    int (*lstm_forward)(const Lstm *lstm, const float *x, const float *bias, float *y);
    int (*lstm_backward)(const Lstm *lstm, const float *x, const float *dy, float *dx, float *d_input,
                         float *d_recurrent, float *d_bias);
    int (*dense_forward)(const Dense *dense, const float *bias, float *y);
    int (*dense_backward)(const Dense *dense, const float *dy, float *dx, float *d_weight, float *d_bias);
    int (*conv_forward)(const Conv *conv, const float *bias);
    int (*conv_backward)(const Conv *conv, const float *dy, float *dx, float *d_weight, float *d_bias);
    int (*adam_step)(const Adam *adam, Index first_row, Index end_row);
    int (*follow_covariance)(const Adam *adam, Index rows, float kept, float *covariance);
} Layers;

extern const Layers basic_layers, avx512_layers, bfloat16_layers;

/* Arrays are (rows, features). With `shares`, each row's weight in the batch's statistics, `mean` and `variance` are
 * written; without, they are read. */
typedef struct {
    Index rows, features;
    float epsilon;
    const float *x, *shares;
    float *mean, *variance;
} Standardize;

int standardize_forward(const Standardize *standardize, float *y);
int standardize_backward(const Standardize *standardize, const float *dy, float *dx);

/* The noise is a function of the seed and the place, so that the backward pass can make it again. */
typedef struct {
    Index count;
    uint64_t seed;
    float rate; /* of dropout */
} Noise;

/* Between -1 and 1. */
int uniform_noise(const Noise *noise, float *y);
int dropout(const Noise *noise, const float *x, float *y);

/* Arrays are (rows, channels), and weights (count, channels). A segment is a run of rows. */
typedef struct {
    Index channels, count, segments;
    const int64_t *offsets, *starts, *lengths;
} Taps;

/* Both add to their last argument. */
int taps_add(const Taps *taps, const float *weight, const float *x, float *y);
int taps_correlate(const Taps *taps, const float *dy, const float *x, float *d_weight);

/* `logits` and `gradient` are (batch, longest, classes), and `labels` is (batch, most_labels). */
typedef struct {
    Index batch, longest, classes, most_labels, blank;
    const int64_t *steps, *labels, *counts;
} Ctc;

int ctc_losses(const Ctc *ctc, const float *logits, float *losses, float *gradient);
