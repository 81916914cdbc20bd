#include "binding.h"
#include "peephole_lstm.h"

#ifdef __x86_64__
static const PeepholeKernels *const levels[] = {&basic_peephole_kernels, &avx512_peephole_kernels};
#else
static const PeepholeKernels *const levels[] = {&basic_peephole_kernels};
#endif
#define peephole_lstm_forward(lstm, ...) levels[(lstm)->level]->forward(lstm, __VA_ARGS__)
#define peephole_lstm_backward(lstm, ...) levels[(lstm)->level]->backward(lstm, __VA_ARGS__)

static int parse_lstm(PyObject *tuple, void *to) {
    PeepholeLstm *l = to;
    return PyArg_ParseTuple(tuple, "nnnnnnfffpO&O&O&O&O&O&O&O&O&O&O&", &l->level, &l->rows, &l->steps, &l->inputs,
                            &l->cells, &l->outputs, &l->cell_limit, &l->gate_gradient_limit, &l->cell_gradient_limit,
                            &l->ignores_cell_limit, address, &l->batch_sizes, address, &l->x, address, &l->input,
                            address, &l->recurrent, address, &l->projection, address, &l->peepholes, address, &l->gates,
                            address, &l->old_cell, address, &l->new_cell, address, &l->hidden, address, &l->old_output);
}

WRAP(peephole_lstm_forward, PeepholeLstm, parse_lstm, 4, a[0], a[1], a[2], a[3])
WRAP(peephole_lstm_backward, PeepholeLstm, parse_lstm, 8, a[0],
     (&(PeepholeGradients){a[1], a[2], a[3], a[4], a[5], a[6], a[7]}))

PyMethodDef peephole_lstm_methods[] = {METHOD(peephole_lstm_forward), METHOD(peephole_lstm_backward), {NULL}};
