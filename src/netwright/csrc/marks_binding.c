#include "binding.h"
#include "marks.h"

#define RETURN_COUNT(call)                \
    Index counted;                        \
    Py_BEGIN_ALLOW_THREADS counted = call; \
    Py_END_ALLOW_THREADS                  \
    return PyLong_FromSsize_t(counted)

static PyObject *py_count_runs(PyObject *self, PyObject *args) {
    uint8_t *ink;
    Index height, width;
    if (!PyArg_ParseTuple(args, "O&nn", address, &ink, &height, &width)) return NULL;
    RETURN_COUNT(count_runs(ink, height, width));
}

static PyObject *py_label_runs(PyObject *self, PyObject *args) {
    uint8_t *ink;
    Index height, width;
    Run *runs;
    if (!PyArg_ParseTuple(args, "O&nnO&", address, &ink, &height, &width, address, &runs)) return NULL;
    RETURN_COUNT(label_runs(ink, height, width, runs));
}

static PyObject *py_measure_marks(PyObject *self, PyObject *args) {
    Run *runs;
    Index count;
    Extent *extents;
    if (!PyArg_ParseTuple(args, "O&nO&", address, &runs, &count, address, &extents)) return NULL;
    RETURN_AFTER((measure_marks(runs, count, extents), 0));
}

static PyObject *py_paint_runs(PyObject *self, PyObject *args) {
    Run *runs;
    Index count, size, width;
    void *values, *image;
    if (!PyArg_ParseTuple(args, "O&nO&nnO&", address, &runs, &count, address, &values, &size, &width, address, &image))
        return NULL;
    RETURN_AFTER((paint_runs(runs, count, values, size, width, image), 0));
}

PyMethodDef marks_methods[] = {
    METHOD(count_runs), METHOD(label_runs), METHOD(measure_marks), METHOD(paint_runs), {NULL},
};
