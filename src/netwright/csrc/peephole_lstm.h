#pragma once

#include "common.h"

/* Rows are packed as in PyTorch: step after step, each with its `batch_sizes[step]` longest sequences.
 * `cells` and `outputs` are multiples of 8, and a limit that is off is infinite. Gates are ordered candidate, input,
 * forget, output, and the three peepholes likewise. */
typedef struct {
    Index steps, cells, outputs;
    float cell_limit, gate_gradient_limit, cell_gradient_limit;
    int ignores_cell_limit; /* in the backward pass */
    const int64_t *batch_sizes;
    const float *recurrent, *projection, *peepholes;
    /* By row, for the backward pass. `gates` arrives with the input's share, and leaves activated. */
    float *gates, *old_cell, *new_cell;
} PeepholeLstm;

/* `cell` and `output` have a row for each sequence, and go from its first state to its last.
 * `hidden`, which is what gets projected, and `old_output` are filled for the weights' gradients. */
int peephole_lstm_forward(const PeepholeLstm *lstm, float *cell, float *output, float *y, float *hidden,
                          float *old_output);

/* `d_cell` and `d_output` go from the last state's gradient to the first's. `dy` gains what later steps send back.
 * `d_sums` is added to: it has the gradient of the bias, and then those of the peepholes. */
int peephole_lstm_backward(const PeepholeLstm *lstm, float *d_cell, float *d_output, float *dy, float *d_gates,
                           float *d_sums);
