#include "binding.h"
#include "conv_block.h"

#define THREE(sizes) &sizes[0], &sizes[1], &sizes[2]

static int parse_block(PyObject *tuple, void *to) {
    Block *b = to;
    Windows *w = &b->windows;
    return PyArg_ParseTuple(tuple, "nnnn(nnn)(nnn)(nnn)(nnn)(nnn)(nnn)pp(nnn)(nnn)(nnn)(nnn)nO&", &w->batch,
                            &w->channels, &w->filters, &w->groups, THREE(w->large), THREE(w->small), THREE(w->kernel),
                            THREE(w->strides), THREE(w->pads), THREE(w->dilations), &b->transposed, &b->rectifies,
                            THREE(b->pooled), THREE(b->window), THREE(b->strides), THREE(b->pads), &b->threads, address,
                            &b->winners);
}

WRAP(block_forward, Block, parse_block, 4, a[0], a[1], a[2], a[3])
WRAP(block_backward, Block, parse_block, 7, a[0], a[1], a[2], a[3], a[4], a[5], a[6])

PyMethodDef conv_block_methods[] = {METHOD(block_forward), METHOD(block_backward), {NULL}};
