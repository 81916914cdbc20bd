/* Batch normalisation without a scale or shift of its own, in which padding does not count. */
#include <math.h>

#include "training.h"
#include "vector.h"

/* Sums go over so many rows at a time, which keeps their rounding small. */
#define SUMMED_ROWS 64

#define EACH_VECTOR for (Index f = 0, left = features; left > 0; f += LANES, left -= LANES)

static void find_scales(const Standardize *s, float *scales) {
    for (Index f = 0; f < s->features; f++) scales[f] = 1 / sqrtf(s->variance[f] + s->epsilon);
}

/* Adds the rows' distances from `mean`, or their squares, each by its share. */
INLINE void add_moment(const Standardize *s, const float *mean, const int squares, float *sums) {
    Index features = s->features;
    for (Index first = 0; first < s->rows; first += SUMMED_ROWS) {
        EACH_VECTOR {
            Vec centre = load(mean + f), sum = {0};
            for (Index r = first, end = smaller(first + SUMMED_ROWS, s->rows); r < end; r++) {
                Vec distance = load_up_to(s->x + r * features + f, left) - centre;
                sum += (squares ? distance * distance : distance) * s->shares[r];
            }
            store(sums + f, load(sums + f) + sum);
        }
    }
}

KERNEL int standardize_forward(const Standardize *s, float *y) {
    Index features = s->features, size = features * sizeof(float);
    Arena arena = {0};
    float *mean = take(&arena, features + LANES), *scales = take(&arena, features + LANES);
    if (arena.failed) return release(&arena);
    if (s->shares) {
        add_moment(s, scales, 0, mean), add_moment(s, mean, 1, scales);
        memcpy(s->mean, mean, size), memcpy(s->variance, scales, size);
    }
    memcpy(mean, s->mean, size), find_scales(s, scales);
    for (const float *x = s->x, *end = x + s->rows * features; x < end; x += features, y += features)
        EACH_VECTOR store_up_to(y + f, (load_up_to(x + f, left) - load(mean + f)) * load(scales + f), left);
    return release(&arena);
}

KERNEL int standardize_backward(const Standardize *s, const float *dy, float *dx) {
    Index features = s->features;
    Arena arena = {0};
    float *mean = take(&arena, features + LANES), *scales = take(&arena, features + LANES);
    float *through_mean = take(&arena, features + LANES), *through_variance = take(&arena, features + LANES);
    if (arena.failed) return release(&arena);
    memcpy(mean, s->mean, features * sizeof(float)), find_scales(s, scales);
    for (Index first = 0; s->shares && first < s->rows; first += SUMMED_ROWS) {
        EACH_VECTOR {
            Vec centre = load(mean + f), scale = load(scales + f), plain = {0}, by_distance = {0};
            for (Index r = first, end = smaller(first + SUMMED_ROWS, s->rows); r < end; r++) {
                Vec gradient = load_up_to(dy + r * features + f, left);
                plain += gradient, by_distance += gradient * (load_up_to(s->x + r * features + f, left) - centre);
            }
            store(through_mean + f, load(through_mean + f) + plain);
            store(through_variance + f, load(through_variance + f) + by_distance * scale * scale);
        }
    }
    for (Index r = 0, at = 0; r < s->rows; r++, at += features) {
        EACH_VECTOR {
            Vec gradient = load_up_to(dy + at + f, left);
            if (s->shares) {
                Vec distance = load_up_to(s->x + at + f, left) - load(mean + f);
                gradient -= (load(through_mean + f) + distance * load(through_variance + f)) * s->shares[r];
            }
            store_up_to(dx + at + f, gradient * load(scales + f), left);
        }
    }
    return release(&arena);
}
