/* The kernels' Python face. Arrays arrive as addresses from convolution.py, which allocates and checks them all. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "block.h"

#define THREE(sizes) &sizes[0], &sizes[1], &sizes[2]

/* Takes the block's fields as a tuple, the threads, and a list of addresses that begins with the winners'. */
static int parse(PyObject *args, Block *b, float **arrays, Index count) {
    Windows *w = &b->windows;
    PyObject *addresses;
    if (!PyArg_ParseTuple(args, "(nnnn(nnn)(nnn)(nnn)(nnn)(nnn)(nnn)pp(nnn)(nnn)(nnn)(nnn))nO", &w->batch, &w->channels,
                          &w->filters, &w->groups, THREE(w->large), THREE(w->small), THREE(w->kernel),
                          THREE(w->strides), THREE(w->pads), THREE(w->dilations), &b->transposed, &b->rectifies,
                          THREE(b->pooled), THREE(b->window), THREE(b->strides), THREE(b->pads), &b->threads,
                          &addresses))
        return 0;
    b->winners = PyLong_AsVoidPtr(PyList_GetItem(addresses, 0));
    for (Index i = 0; i < count; i++) arrays[i] = PyLong_AsVoidPtr(PyList_GetItem(addresses, i + 1));
    return !PyErr_Occurred();
}

static PyObject *forward(PyObject *self, PyObject *args) {
    Block block;
    float *a[4];
    if (!parse(args, &block, a, 4)) return NULL;
    PyThreadState *state = PyEval_SaveThread();
    int status = block_forward(&block, a[0], a[1], a[2], a[3]);
    PyEval_RestoreThread(state);
    return status ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static PyObject *backward(PyObject *self, PyObject *args) {
    Block block;
    float *a[7];
    if (!parse(args, &block, a, 7)) return NULL;
    PyThreadState *state = PyEval_SaveThread();
    int status = block_backward(&block, a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    PyEval_RestoreThread(state);
    return status ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"forward", forward, METH_VARARGS, NULL},
    {"backward", backward, METH_VARARGS, NULL},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native_convolution", .m_methods = methods};

PyMODINIT_FUNC PyInit__native_convolution(void) { return PyModuleDef_Init(&definition); }
