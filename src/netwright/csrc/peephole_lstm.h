#pragma once

#include "common.h"

#define WIDEST_VECTOR 16

/* Rows are packed as in PyTorch: step after step, each with its `batch_sizes[step]` longest sequences.
 * `cells` and `outputs` are multiples of WIDEST_VECTOR, and a limit that is off is infinite. Gates are ordered
 * candidate, input, forget, output, and the three peepholes likewise. */
typedef struct {
    Index level; /* 0 for the basic kernels, and 1 for AVX-512 */
    Index rows, steps, inputs, cells, outputs;
    float cell_limit, gate_gradient_limit, cell_gradient_limit;
    int ignores_cell_limit; /* in the backward pass */
    const int64_t *batch_sizes;
    const float *x, *input, *recurrent, *projection, *peepholes;
    /* By row, from the forward pass for the backward one. `hidden` is what gets projected. */
    float *gates, *old_cell, *new_cell, *hidden, *old_output;
} PeepholeLstm;

/* `cell` and `output` go from the last state's gradient to the first's. The rows of `x`, which may be NULL, and of
 * `input` are rounded up to WIDEST_VECTOR. `vectors` is added to: it has the bias, and then the peepholes. */
typedef struct {
    float *cell, *output, *x, *input, *recurrent, *projection, *vectors;
} PeepholeGradients;

typedef struct {
    /* `cell` and `output` have a row for each sequence, and go from its first state to its last. */
    int (*forward)(const PeepholeLstm *lstm, const float *bias, float *cell, float *output, float *y);
    int (*backward)(const PeepholeLstm *lstm, const float *dy, const PeepholeGradients *gradients);
} PeepholeKernels;

extern const PeepholeKernels basic_peephole_kernels, avx512_peephole_kernels;
