#pragma once

#include "common.h"

/* Rows are packed as in PyTorch: step after step, each with its `batch_sizes[step]` longest sequences.
 * `cells` and `outputs` are multiples of 16, and a limit that is off is infinite. Gates are ordered candidate, input,
 * forget, output, and the three peepholes likewise. */
typedef struct {
    Index level; /* 0 for the basic kernels, and 1 for AVX-512 */
    Index steps, cells, outputs;
    float cell_limit, gate_gradient_limit, cell_gradient_limit;
    int ignores_cell_limit; /* in the backward pass */
    const int64_t *batch_sizes;
    const float *recurrent, *projection, *peepholes;
    /* By row, for the backward pass. `gates` arrives with the input's share, and leaves activated. */
    float *gates, *old_cell, *new_cell;
} PeepholeLstm;

typedef struct {
    /* `cell` and `output` have a row for each sequence, and go from its first state to its last.
     * `hidden`, which is what gets projected, and `old_output` are filled for the weights' gradients. */
    int (*forward)(const PeepholeLstm *lstm, float *cell, float *output, float *y, float *hidden, float *old_output);
    /* `d_cell` and `d_output` go from the last state's gradient to the first's. `dy` gains what later steps send
     * back. `d_peepholes` is added to. */
    int (*backward)(const PeepholeLstm *lstm, float *d_cell, float *d_output, float *dy, float *d_gates,
                    float *d_peepholes);
} PeepholeKernels;

extern const PeepholeKernels basic_peephole_kernels, avx512_peephole_kernels;
