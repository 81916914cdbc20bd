/* Caffe's SGD in one pass over the weights, where PyTorch's operators take five. */
#include "binding.h"
#include "vector.h"

typedef struct {
    Index count;
    float rate, momentum, decay;
} Momentum;

/* Afterwards the gradient holds what was subtracted. */
static KERNEL int momentum_step(const Momentum *settings, float *restrict weights, float *restrict gradient,
                                float *restrict velocity) {
    const Momentum m = *settings;
    for (Index i = 0; i < m.count; i++) {
        velocity[i] = m.momentum * velocity[i] + m.rate * (gradient[i] + m.decay * weights[i]);
        weights[i] -= gradient[i] = velocity[i];
    }
    return 0;
}

static int parse_momentum(PyObject *tuple, void *to) {
    Momentum *m = to;
    return PyArg_ParseTuple(tuple, "nfff", &m->count, &m->rate, &m->momentum, &m->decay);
}

WRAP(momentum_step, Momentum, parse_momentum, 3, a[0], a[1], a[2])

PyMethodDef momentum_methods[] = {METHOD(momentum_step), {NULL}};
