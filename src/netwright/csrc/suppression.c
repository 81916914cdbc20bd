/* Non-maximum suppression, as `survivors` of graph/detection.py. A NaN overlaps nothing. */
#include "binding.h"
#include "vector.h"

/* A vector of boxes. Those that are all zero overlap nothing. */
typedef struct {
    Vec x1, y1, x2, y2, area;
} Boxes;

INLINE Vec area(Vec width, Vec height) { return at_least(width, splat(0)) * at_least(height, splat(0)); }

INLINE int overlaps_any(const Boxes *box, const Boxes *others, Index count, float limit) {
    Mask overlaps = {0};
    for (const Boxes *other = others; other < others + count; other++) {
        Vec common = area(at_most(box->x2, other->x2) - at_least(box->x1, other->x1),
                          at_most(box->y2, other->y2) - at_least(box->y1, other->y1));
        overlaps |= common / (box->area + other->area - common) > limit;
    }
    int any = 0;
    for (int lane = 0; lane < LANES; lane++) any |= overlaps[lane];
    return any;
}

/* Gives the number of those `kept`, or -1. */
static KERNEL Index survivors(const float *corners, Index count, double overlap, Index most, double eta,
                              int64_t *kept) {
    Boxes *earlier = (Boxes *)new_floats(round_up(count, LANES) * sizeof(Boxes) / sizeof(Vec));
    if (!earlier) return -1;
    Index found = 0;
    for (Index index = 0; index < count && found < most && overlap >= 0; index++, corners += 4) {
        Boxes box = {splat(corners[0]), splat(corners[1]), splat(corners[2]), splat(corners[3])};
        box.area = area(box.x2 - box.x1, box.y2 - box.y1);
        if (overlaps_any(&box, earlier, round_up(found, LANES) / LANES, overlap)) continue;
        Boxes *to = earlier + found / LANES;
        Index lane = found % LANES;
        to->x1[lane] = corners[0], to->y1[lane] = corners[1], to->x2[lane] = corners[2], to->y2[lane] = corners[3];
        to->area[lane] = box.area[0], kept[found++] = index;
        if (eta < 1 && overlap > 0.5) overlap *= eta;
    }
    free_floats(earlier);
    return found;
}

static PyObject *py_survivors(PyObject *self, PyObject *args) {
    float *boxes;
    Index count, most, found;
    double overlap, eta;
    int64_t *kept;
    if (!PyArg_ParseTuple(args, "O&ndndO&", address, &boxes, &count, &overlap, &most, &eta, address, &kept))
        return NULL;
    Py_BEGIN_ALLOW_THREADS found = survivors(boxes, count, overlap, most, eta, kept);
    Py_END_ALLOW_THREADS return found < 0 ? PyErr_NoMemory() : PyLong_FromSsize_t(found);
}

PyMethodDef suppression_methods[] = {METHOD(survivors), {NULL}};
