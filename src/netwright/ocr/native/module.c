/* The kernels' Python face. Arrays arrive as addresses from int8.py and search.py, which allocate and check them all. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "search.h"

/* Each needs a processor that can run those before it. */
#ifdef __x86_64__
static const Kernels *const levels[] = {&avx2_kernels, &vnni_kernels};
#else
static const Kernels *const levels[] = {NULL};
#endif

static int address(PyObject *number, void *pointer) {
    void *value = PyLong_AsVoidPtr(number);
    memcpy(pointer, &value, sizeof value);
    return !PyErr_Occurred();
}

static int parse_matrix(PyObject *tuple, void *to) {
    Matrix *m = to;
    return PyArg_ParseTuple(tuple, "nnO&O&O&O&", &m->blocks, &m->depth, address, &m->weights, address, &m->sums,
                            address, &m->scales, address, &m->biases);
}

static PyObject *py_levels(PyObject *self, PyObject *unused) {
#ifdef __x86_64__
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    int vnni = avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
    return PyLong_FromLong(avx2 + vnni);
#else
    return PyLong_FromLong(0);
#endif
}

static PyObject *py_convolve(PyObject *self, PyObject *args) {
    int level;
    Index height, width;
    float *x, *weights, *biases;
    uint8_t *y;
    if (!PyArg_ParseTuple(args, "iO&nnO&O&O&", &level, address, &x, &height, &width, address, &weights, address,
                          &biases, address, &y))
        return NULL;
    Py_BEGIN_ALLOW_THREADS levels[level]->convolve(x, height, width, weights, biases, y);
    Py_END_ALLOW_THREADS Py_RETURN_NONE;
}

static PyObject *py_lstm(PyObject *self, PyObject *args) {
    int level, status;
    Matrix matrix;
    Sequences s;
    if (!PyArg_ParseTuple(args, "iO&nnO&ppO&O&", &level, parse_matrix, &matrix, &s.rows, &s.steps, address, &s.lengths,
                          &s.reverse, &s.last_only, address, &s.x, address, &s.y))
        return NULL;
    Py_BEGIN_ALLOW_THREADS status = levels[level]->lstm(&matrix, &s);
    Py_END_ALLOW_THREADS return status ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static PyObject *py_dense(PyObject *self, PyObject *args) {
    int level;
    Matrix matrix;
    Index rows;
    uint8_t *x;
    float *y;
    if (!PyArg_ParseTuple(args, "iO&O&nO&", &level, parse_matrix, &matrix, address, &x, &rows, address, &y)) return NULL;
    Py_BEGIN_ALLOW_THREADS levels[level]->dense(&matrix, x, rows, y);
    Py_END_ALLOW_THREADS Py_RETURN_NONE;
}

static int parse_search(PyObject *tuple, void *to) {
    Search *s = to;
    return PyArg_ParseTuple(tuple, "(O&O&O&O&)(iiii)O&ppinO&dddd", address, s->edges, address, s->edges + 1, address,
                            s->edges + 2, address, s->edges + 3, s->bits, s->bits + 1, s->bits + 2, s->bits + 3, address,
                            &s->kinds, &s->is_unspaced, &s->merge_repeats, &s->null, &s->classes, address, &s->spellings,
                            &s->unknown_odds, &s->users_odds, &s->least_probability, &s->least_share);
}

static PyObject *py_is_word(PyObject *self, PyObject *args) {
    Search search;
    int32_t *unichars;
    Index count;
    if (!PyArg_ParseTuple(args, "O&O&n", parse_search, &search, address, &unichars, &count)) return NULL;
    return PyBool_FromLong(is_word(&search, unichars, count));
}

static PyObject *py_best_symbols(PyObject *self, PyObject *args) {
    Search search;
    float *probabilities;
    Index steps;
    int is_last;
    Symbol *symbols;
    if (!PyArg_ParseTuple(args, "O&O&npO&", parse_search, &search, address, &probabilities, &steps, &is_last, address,
                          &symbols))
        return NULL;
    Index count = best_symbols(&search, probabilities, steps, is_last, symbols);
    return count < 0 ? PyErr_NoMemory() : PyLong_FromSsize_t(count);
}

static PyMethodDef methods[] = {
    {"levels", py_levels, METH_NOARGS, NULL},
    {"convolve", py_convolve, METH_VARARGS, NULL},
    {"lstm", py_lstm, METH_VARARGS, NULL},
    {"dense", py_dense, METH_VARARGS, NULL},
    {"is_word", py_is_word, METH_VARARGS, NULL},
    {"best_symbols", py_best_symbols, METH_VARARGS, NULL},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
