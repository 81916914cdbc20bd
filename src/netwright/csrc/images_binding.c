#include "binding.h"
#include "conv_block.h"
#include "team.h"

#define THREE(sizes) &sizes[0], &sizes[1], &sizes[2]
#define RANK 5

static int parse_convolution(PyObject *tuple, void *to) {
    Convolution *c = to;
    return PyArg_ParseTuple(tuple, "nnnnnn(nnn)(nnn)(nnn)(nnn)(nnn)(nnn)pp", &c->batch, &c->channels, &c->filters,
                            &c->groups, &c->x_pitch, &c->y_pitch, THREE(c->x_sizes), THREE(c->y_sizes),
                            THREE(c->kernel), THREE(c->strides), THREE(c->pads), THREE(c->dilations), &c->transposed,
                            &c->uses_avx512);
}

static int parse_pooling(PyObject *tuple, void *to) {
    Pooling *p = to;
    return PyArg_ParseTuple(tuple, "nnnn(nnn)(nnn)(nnn)(nnn)(nnn)p", &p->batch, &p->channels, &p->x_pitch, &p->y_pitch,
                            THREE(p->x_sizes), THREE(p->y_sizes), THREE(p->window), THREE(p->strides), THREE(p->pads),
                            &p->averages);
}

/* Small layers take a few microseconds, so their settings are parsed once, and passed as the struct's bytes. */
#define FREEZE(name, Struct, parse)                                                     \
    static PyObject *py_##name(PyObject *self, PyObject *args) {                        \
        Struct settings = {0};                                                          \
        if (!parse(args, &settings)) return NULL;                                       \
        return PyBytes_FromStringAndSize((const char *)&settings, sizeof settings);     \
    }                                                                                   \
    static int thaw_##name(PyObject *bytes, void *to) {                                 \
        if (PyBytes_Size(bytes) != sizeof(Struct)) return PyErr_BadArgument();          \
        return memcpy(to, PyBytes_AsString(bytes), sizeof(Struct)), 1;                  \
    }

FREEZE(convolution, Convolution, parse_convolution)
FREEZE(pooling, Pooling, parse_pooling)

static int parse_block(PyObject *tuple, void *to) {
    Block *b = to;
    return PyArg_ParseTuple(tuple, "O&O&ppn", thaw_convolution, &b->convolution, thaw_pooling, &b->pooling,
                            &b->convolves, &b->rectifies, &b->threads);
}

FREEZE(block, Block, parse_block)
WRAP(block_forward, Block, thaw_block, 6, a[0], a[1], a[2], a[3], a[4], a[5])
WRAP(block_backward, Block, thaw_block, 11, a[0], a[1], a[2], a[3], a[4],
     &(Gradients){a[5], a[6], a[7], a[8], a[9] != NULL, a[10] != NULL})
WRAP(pack_weight, Convolution, thaw_convolution, 2, a[0], a[1])

static PyObject *py_packed_size(PyObject *self, PyObject *args) {
    Convolution c;
    return PyArg_ParseTuple(args, "O&", thaw_convolution, &c) ? PyLong_FromSsize_t(packed_size(&c)) : NULL;
}

static int parse_layer(PyObject *tuple, void *to) {
    Layer *l = to;
    Epilogue *e = &l->epilogue;
    return PyArg_ParseTuple(tuple, "O&O&O&O&O&nO&ffpp", thaw_convolution, &l->convolution, address, &l->packed, address,
                            &l->y, address, &e->bias, address, &e->addend, &e->addend_pitch, address, &e->slopes,
                            &e->low, &e->high, &e->goes_backwards, &l->is_winograd);
}

static int run_layer(const Layer *l, const float *x) {
    if (l->is_winograd) return convolve_winograd(&l->convolution, &l->epilogue, x, l->packed, l->y);
    return convolve(&l->convolution, &l->epilogue, x, NULL, l->packed, l->y);
}

FREEZE(layer, Layer, parse_layer)
WRAP(run_layer, Layer, thaw_layer, 1, a[0])

/* Takes the layers' bytes in a row. */
static PyObject *py_run_in_bands(PyObject *self, PyObject *args) {
    PyObject *bytes;
    float *x;
    if (!PyArg_ParseTuple(args, "SO&", &bytes, address, &x)) return NULL;
    const Layer *layers = (const Layer *)PyBytes_AsString(bytes);
    Index count = PyBytes_Size(bytes) / sizeof(Layer);
    RETURN_AFTER(convolve_in_bands(layers, count, x));
}

static int parse_cross_entropy(PyObject *tuple, void *to) {
    CrossEntropy *s = to;
    return PyArg_ParseTuple(tuple, "nnn(nnn)ff", &s->outer, &s->classes, &s->inner, THREE(s->steps), &s->ignored,
                            &s->limit);
}

static PyObject *py_cross_entropy(PyObject *self, PyObject *args) {
    CrossEntropy s;
    float *scores, *labels, *total, *count, *gradient;
    int fits;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&", parse_cross_entropy, &s, address, &scores, address, &labels, address,
                          &total, address, &count, address, &gradient))
        return NULL;
    Py_BEGIN_ALLOW_THREADS fits = cross_entropy(&s, scores, labels, total, count, gradient);
    Py_END_ALLOW_THREADS return PyBool_FromLong(fits);
}

static PyObject *py_pool(PyObject *self, PyObject *args) {
    Pooling p;
    float *x, *y;
    if (!PyArg_ParseTuple(args, "O&O&O&", thaw_pooling, &p, address, &x, address, &y)) return NULL;
    RETURN_AFTER((pool(&p, x, y, NULL), 0));
}

static int parse_local_response(PyObject *tuple, void *to) {
    LocalResponse *s = to;
    return PyArg_ParseTuple(tuple, "nnnnnff", &s->pixels, &s->channels, &s->x_pitch, &s->y_pitch, &s->size, &s->alpha,
                            &s->bias);
}

WRAP(local_response, LocalResponse, parse_local_response, 2, a[0], a[1])

static PyObject *py_softmax(PyObject *self, PyObject *args) {
    Index pixels, classes;
    float *x, *y;
    if (!PyArg_ParseTuple(args, "nnO&O&", &pixels, &classes, address, &x, address, &y)) return NULL;
    RETURN_AFTER((softmax(pixels, classes, x, y), 0));
}

static PyObject *py_set_team_size(PyObject *self, PyObject *args) {
    Index threads;
    if (!PyArg_ParseTuple(args, "n", &threads)) return NULL;
    set_team_size(threads);
    Py_RETURN_NONE;
}

/* An image's array gets an axis for z. */
static void describe(const Py_buffer *array, Index *sizes, Index *steps) {
    for (int axis = 0, given = 0; axis < RANK; axis++) {
        int is_missing = axis == 2 && array->ndim < RANK;
        sizes[axis] = is_missing ? 1 : array->shape[given];
        steps[axis] = is_missing ? 0 : array->strides[given++] / (Index)sizeof(float);
    }
}

/* Takes two arrays of floats, with the same four or five sizes. */
static PyObject *py_rearrange(PyObject *self, PyObject *args) {
    PyObject *source, *target;
    Py_buffer from, to;
    Index sizes[RANK], from_steps[RANK], to_steps[RANK];
    if (!PyArg_ParseTuple(args, "OO", &source, &target) || PyObject_GetBuffer(source, &from, PyBUF_STRIDES))
        return NULL;
    if (PyObject_GetBuffer(target, &to, PyBUF_STRIDED)) return PyBuffer_Release(&from), NULL;
    describe(&from, sizes, from_steps), describe(&to, sizes, to_steps);
    Py_BEGIN_ALLOW_THREADS rearrange(sizes, from.buf, from_steps, to.buf, to_steps);
    Py_END_ALLOW_THREADS PyBuffer_Release(&from), PyBuffer_Release(&to);
    Py_RETURN_NONE;
}

PyMethodDef images_methods[] = {
    METHOD(convolution), METHOD(packed_size), METHOD(pack_weight), METHOD(layer), METHOD(run_layer),
    METHOD(run_in_bands), METHOD(block), METHOD(block_forward), METHOD(block_backward),
    METHOD(softmax), METHOD(cross_entropy),
    METHOD(pooling), METHOD(pool), METHOD(local_response), METHOD(rearrange), METHOD(set_team_size),
    {NULL},
};
