/* The extension module. */
#include "binding.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "dictionary_beam.h"
#include "int8.h"

/* Each set of int8 kernels needs a processor that can run those before it. Floats need the first set's, if any. */
#ifdef __x86_64__
static const Int8Kernels *const levels[] = {&avx2_kernels, &vnni_kernels};
static int runs_float_kernels(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
static int int8_levels(void) {
    if (!runs_float_kernels()) return 0;
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni") ? 2 : 1;
}
#else
static const Int8Kernels *const levels[] = {NULL};
static int runs_float_kernels(void) { return 1; }
static int int8_levels(void) { return 0; }
#endif

static PyObject *py_runs_float_kernels(PyObject *self, PyObject *args) { return PyBool_FromLong(runs_float_kernels()); }
static PyObject *py_int8_levels(PyObject *self, PyObject *args) { return PyLong_FromLong(int8_levels()); }

static int parse_matrix(PyObject *tuple, void *to) {
    Matrix *m = to;
    return PyArg_ParseTuple(tuple, "nnO&O&O&O&", &m->blocks, &m->depth, address, &m->weights, address, &m->sums,
                            address, &m->scales, address, &m->biases);
}

static PyObject *py_int8_convolve(PyObject *self, PyObject *args) {
    int level;
    Index height, width;
    float *x, *weights, *biases;
    uint8_t *y;
    if (!PyArg_ParseTuple(args, "iO&nnO&O&O&", &level, address, &x, &height, &width, address, &weights, address,
                          &biases, address, &y))
        return NULL;
    RETURN_AFTER((levels[level]->convolve(x, height, width, weights, biases, y), 0));
}

static PyObject *py_int8_lstm(PyObject *self, PyObject *args) {
    int level;
    Matrix matrix;
    Sequences s;
    if (!PyArg_ParseTuple(args, "iO&nnO&ppO&O&", &level, parse_matrix, &matrix, &s.rows, &s.steps, address, &s.lengths,
                          &s.reverse, &s.last_only, address, &s.x, address, &s.y))
        return NULL;
    RETURN_AFTER(levels[level]->lstm(&matrix, &s));
}

static PyObject *py_int8_dense(PyObject *self, PyObject *args) {
    int level;
    Matrix matrix;
    Index rows;
    uint8_t *x;
    float *y;
    if (!PyArg_ParseTuple(args, "iO&O&nO&", &level, parse_matrix, &matrix, address, &x, &rows, address, &y)) return NULL;
    RETURN_AFTER((levels[level]->dense(&matrix, x, rows, y), 0));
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
    METHOD(runs_float_kernels), METHOD(keep_freed_memory),
    METHOD(int8_levels), METHOD(int8_convolve), METHOD(int8_lstm), METHOD(int8_dense),
    METHOD(is_word), METHOD(best_symbols),
    {NULL},
};

extern PyMethodDef training_methods[];
extern PyMethodDef images_methods[];
extern PyMethodDef momentum_methods[];
extern PyMethodDef suppression_methods[];
extern PyMethodDef marks_methods[];
extern PyMethodDef peephole_lstm_methods[];

static int add_methods(PyObject *module) {
    PyMethodDef *tables[] = {
        methods,
        training_methods,
        images_methods,
        momentum_methods,
        suppression_methods,
        marks_methods,
        peephole_lstm_methods,
    };
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (PyModule_AddFunctions(module, tables[i])) return -1;
    return 0;
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, add_methods}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernels", .m_slots = slots};

PyMODINIT_FUNC PyInit__kernels(void) { return PyModuleDef_Init(&definition); }
