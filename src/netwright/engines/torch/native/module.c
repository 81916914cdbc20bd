/* The kernels' Python face. Arrays arrive as addresses from kernels.py, which allocates and checks them all. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "kernels.h"

static int address(PyObject *number, void *pointer) {
    void *value = PyLong_AsVoidPtr(number);
    memcpy(pointer, &value, sizeof value);
    return !PyErr_Occurred();
}

static int parse_lstm(PyObject *tuple, void *to) {
    Lstm *l = to;
    return PyArg_ParseTuple(tuple, "nnnnnppfO&O&O&O&O&O&", &l->outer, &l->steps, &l->inner, &l->inputs, &l->units,
                            &l->reverse, &l->last_only, &l->cell_limit, address, &l->order, address, &l->lengths,
                            address, &l->input_weight, address, &l->recurrent_weight, address, &l->saved,
                            address, &l->last_cell);
}

static int parse_conv(PyObject *tuple, void *to) {
    Conv *c = to;
    return PyArg_ParseTuple(tuple, "nnnnnnnnnO&O&O&", &c->batch, &c->height, &c->width, &c->channels, &c->filters,
                            &c->kernel_y, &c->kernel_x, &c->pool_y, &c->pool_x, address, &c->x, address, &c->weight,
                            address, &c->winners);
}

static int parse_taps(PyObject *tuple, void *to) {
    Taps *t = to;
    return PyArg_ParseTuple(tuple, "nnnO&O&O&", &t->channels, &t->count, &t->segments, address, &t->offsets, address,
                            &t->starts, address, &t->lengths);
}

/* Releasing the interpreter's lock is what lets one process train on every core. */
#define RETURN_AFTER(call)                                \
    int status;                                           \
    Py_BEGIN_ALLOW_THREADS status = call;                 \
    Py_END_ALLOW_THREADS                                  \
    return status ? PyErr_NoMemory() : Py_NewRef(Py_None)

static PyObject *py_lstm_saved_width(PyObject *self, PyObject *args) {
    Index inputs, units;
    return PyArg_ParseTuple(args, "nn", &inputs, &units) ? PyLong_FromSsize_t(lstm_saved_width(inputs, units)) : NULL;
}

static PyObject *py_lstm_forward(PyObject *self, PyObject *args) {
    Lstm lstm;
    float *x, *bias, *y;
    if (!PyArg_ParseTuple(args, "O&O&O&O&", parse_lstm, &lstm, address, &x, address, &bias, address, &y)) return NULL;
    RETURN_AFTER(lstm_forward(&lstm, x, bias, y));
}

static PyObject *py_lstm_backward(PyObject *self, PyObject *args) {
    Lstm lstm;
    float *dy, *dx, *d_input, *d_recurrent, *d_bias;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&", parse_lstm, &lstm, address, &dy, address, &dx, address, &d_input,
                          address, &d_recurrent, address, &d_bias))
        return NULL;
    RETURN_AFTER(lstm_backward(&lstm, dy, dx, d_input, d_recurrent, d_bias));
}

static PyObject *py_conv_forward(PyObject *self, PyObject *args) {
    Conv conv;
    float *bias, *y;
    if (!PyArg_ParseTuple(args, "O&O&O&", parse_conv, &conv, address, &bias, address, &y)) return NULL;
    RETURN_AFTER(conv_forward(&conv, bias, y));
}

static PyObject *py_conv_backward(PyObject *self, PyObject *args) {
    Conv conv;
    float *dy, *dx, *d_weight, *d_bias;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", parse_conv, &conv, address, &dy, address, &dx, address, &d_weight,
                          address, &d_bias))
        return NULL;
    RETURN_AFTER(conv_backward(&conv, dy, dx, d_weight, d_bias));
}

static PyObject *py_taps_add(PyObject *self, PyObject *args) {
    Taps taps;
    float *weight, *x, *y;
    if (!PyArg_ParseTuple(args, "O&O&O&O&", parse_taps, &taps, address, &weight, address, &x, address, &y)) return NULL;
    RETURN_AFTER(taps_add(&taps, weight, x, y));
}

static PyObject *py_taps_correlate(PyObject *self, PyObject *args) {
    Taps taps;
    float *dy, *x, *sums;
    if (!PyArg_ParseTuple(args, "O&O&O&O&", parse_taps, &taps, address, &dy, address, &x, address, &sums)) return NULL;
    RETURN_AFTER(taps_correlate(&taps, dy, x, sums));
}

static PyObject *py_ctc_sample(PyObject *self, PyObject *args) {
    float *log_probs, *loss, *gradient;
    int64_t *labels;
    Index steps, classes, count, blank;
    if (!PyArg_ParseTuple(args, "O&nnO&nnO&O&", address, &log_probs, &steps, &classes, address, &labels, &count,
                          &blank, address, &loss, address, &gradient))
        return NULL;
    RETURN_AFTER(ctc_sample(log_probs, steps, classes, labels, count, blank, loss, gradient));
}

/* By default glibc hands each step's activations back to the system, and the next step faults them in again. */
static PyObject *py_keep_freed_memory(PyObject *self, PyObject *unused) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    mallopt(M_TOP_PAD, 64 << 20);
#endif
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"lstm_saved_width", py_lstm_saved_width, METH_VARARGS, NULL},
    {"lstm_forward", py_lstm_forward, METH_VARARGS, NULL},
    {"lstm_backward", py_lstm_backward, METH_VARARGS, NULL},
    {"conv_forward", py_conv_forward, METH_VARARGS, NULL},
    {"conv_backward", py_conv_backward, METH_VARARGS, NULL},
    {"taps_add", py_taps_add, METH_VARARGS, NULL},
    {"taps_correlate", py_taps_correlate, METH_VARARGS, NULL},
    {"ctc_sample", py_ctc_sample, METH_VARARGS, NULL},
    {"keep_freed_memory", py_keep_freed_memory, METH_NOARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
        PyErr_SetString(PyExc_ImportError, "the kernels need a processor with AVX2");
        return NULL;
    }
#endif
    return PyModuleDef_Init(&definition);
}
