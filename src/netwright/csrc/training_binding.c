#include "binding.h"
#include "training.h"

/* Each level needs a processor that can run those before it. */
#ifdef __x86_64__
static const Layers *const levels[] = {&basic_layers, &avx512_layers, &bfloat16_layers};
static int layer_levels(void) {
    int has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512vl");
    return has_avx512 ? __builtin_cpu_supports("avx512bf16") ? 3 : 2 : 1;
}
#else
static const Layers *const levels[] = {&basic_layers};
static int layer_levels(void) { return 1; }
#endif

static PyObject *py_layer_levels(PyObject *self, PyObject *args) { return PyLong_FromLong(layer_levels()); }

static PyObject *py_lstm_saved_width(PyObject *self, PyObject *args) {
    Index level, units;
    if (!PyArg_ParseTuple(args, "nn", &level, &units)) return NULL;
    return PyLong_FromSsize_t(levels[level]->lstm_saved_width(units));
}

static int parse_lstm(PyObject *tuple, void *to) {
    Lstm *l = to;
    return PyArg_ParseTuple(tuple, "nnnnnppfO&O&O&O&O&O&", &l->outer, &l->steps, &l->inner, &l->inputs, &l->units,
                            &l->reverse, &l->last_only, &l->cell_limit, address, &l->order, address, &l->lengths,
                            address, &l->input_weight, address, &l->recurrent_weight, address, &l->saved,
                            address, &l->last_cell);
}

static int parse_dense(PyObject *tuple, void *to) {
    Dense *d = to;
    return PyArg_ParseTuple(tuple, "nnnO&O&", &d->rows, &d->inputs, &d->outputs, address, &d->x, address, &d->weight);
}

/* As WRAP, for a kernel of `levels`. The level comes first. */
#define WRAP_LAYER(kernel, Struct, parse, count, ...)                                         \
    static PyObject *py_##kernel(PyObject *self, PyObject *args) {                            \
        Struct settings;                                                                      \
        void *a[count];                                                                       \
        if (PyTuple_Size(args) != 2 + count) return PyErr_BadArgument(), NULL;                \
        Index level = PyLong_AsSsize_t(PyTuple_GetItem(args, 0));                             \
        if (level < 0 || !parse(PyTuple_GetItem(args, 1), &settings)) return NULL;            \
        for (int i = 0; i < count; i++)                                                       \
            if (!address(PyTuple_GetItem(args, 2 + i), a + i)) return NULL;                   \
        RETURN_AFTER(levels[level]->kernel(&settings, __VA_ARGS__));                          \
    }

WRAP_LAYER(lstm_forward, Lstm, parse_lstm, 3, a[0], a[1], a[2])
WRAP_LAYER(lstm_backward, Lstm, parse_lstm, 6, a[0], a[1], a[2], a[3], a[4], a[5])
WRAP_LAYER(dense_forward, Dense, parse_dense, 2, a[0], a[1])
WRAP_LAYER(dense_backward, Dense, parse_dense, 4, a[0], a[1], a[2], a[3])

static int parse_piece(PyObject *tuple, void *to) {
    Piece *p = to;
    return PyArg_ParseTuple(tuple, "nfO&O&", &p->columns, &p->kept, address, &p->values, address, &p->gradient);
}

static int parse_adam(PyObject *tuple, void *to) {
    Adam *a = to;
    *a = (Adam){0};
    if (!PyArg_ParseTuple(tuple, "fffffO&O&O&O&O&|O&O&", &a->beta1, &a->beta2, &a->epsilon, &a->rate, &a->pull, address,
                          &a->mean, address, &a->square, address, &a->basis, address, &a->start, parse_piece, a->pieces,
                          parse_piece, a->pieces + 1, parse_piece, a->pieces + 2))
        return 0;
    while (a->count < MOST_PIECES && a->pieces[a->count].columns) a->columns += a->pieces[a->count++].columns;
    return 1;
}

static PyObject *py_adam_step(PyObject *self, PyObject *args) {
    Index level, first, end;
    Adam adam;
    if (!PyArg_ParseTuple(args, "nO&nn", &level, parse_adam, &adam, &first, &end)) return NULL;
    RETURN_AFTER(levels[level]->adam_step(&adam, first, end));
}

static PyObject *py_follow_covariance(PyObject *self, PyObject *args) {
    Index level, rows;
    Adam adam;
    float kept, *covariance;
    if (!PyArg_ParseTuple(args, "nO&nfO&", &level, parse_adam, &adam, &rows, &kept, address, &covariance)) return NULL;
    RETURN_AFTER(levels[level]->follow_covariance(&adam, rows, kept, covariance));
}

static int parse_conv(PyObject *tuple, void *to) {
    Conv *c = to;
    return PyArg_ParseTuple(tuple, "nnnnnnnnnpO&O&O&O&", &c->batch, &c->height, &c->width, &c->channels, &c->filters,
                            &c->kernel_y, &c->kernel_x, &c->pool_y, &c->pool_x, &c->squashes, address, &c->x, address,
                            &c->weight, address, &c->winners, address, &c->y);
}

static int parse_taps(PyObject *tuple, void *to) {
    Taps *t = to;
    return PyArg_ParseTuple(tuple, "nnnO&O&O&", &t->channels, &t->count, &t->segments, address, &t->offsets, address,
                            &t->starts, address, &t->lengths);
}

static int parse_standardize(PyObject *tuple, void *to) {
    Standardize *s = to;
    return PyArg_ParseTuple(tuple, "nnfO&O&O&O&", &s->rows, &s->features, &s->epsilon, address, &s->x, address,
                            &s->shares, address, &s->mean, address, &s->variance);
}

static int parse_noise(PyObject *tuple, void *to) {
    Noise *n = to;
    return PyArg_ParseTuple(tuple, "nKf", &n->count, &n->seed, &n->rate);
}

static int parse_ctc(PyObject *tuple, void *to) {
    Ctc *c = to;
    return PyArg_ParseTuple(tuple, "nnnnnO&O&O&", &c->batch, &c->longest, &c->classes, &c->most_labels, &c->blank,
                            address, &c->steps, address, &c->labels, address, &c->counts);
}

WRAP_LAYER(conv_forward, Conv, parse_conv, 1, a[0])
WRAP_LAYER(conv_backward, Conv, parse_conv, 4, a[0], a[1], a[2], a[3])
WRAP(taps_add, Taps, parse_taps, 3, a[0], a[1], a[2])
WRAP(taps_correlate, Taps, parse_taps, 3, a[0], a[1], a[2])
WRAP(standardize_forward, Standardize, parse_standardize, 1, a[0])
WRAP(standardize_backward, Standardize, parse_standardize, 2, a[0], a[1])
WRAP(uniform_noise, Noise, parse_noise, 1, a[0])
WRAP(dropout, Noise, parse_noise, 2, a[0], a[1])
WRAP(ctc_losses, Ctc, parse_ctc, 3, a[0], a[1], a[2])

PyMethodDef training_methods[] = {
    METHOD(layer_levels), METHOD(lstm_saved_width), METHOD(lstm_forward), METHOD(lstm_backward),
    METHOD(dense_forward), METHOD(dense_backward), METHOD(adam_step), METHOD(follow_covariance),
    METHOD(conv_forward), METHOD(conv_backward), METHOD(taps_add), METHOD(taps_correlate),
    METHOD(standardize_forward), METHOD(standardize_backward), METHOD(uniform_noise), METHOD(dropout),
    METHOD(ctc_losses),
    {NULL},
};
