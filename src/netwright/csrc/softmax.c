/* The softmax and its loss over a few classes, with a pixel in each lane. The libraries are slow on a short axis. */
#include "images.h"
#include "partial_vectors.h"

#define LOWEST_EXPONENT -87.0f
#define RUN 256 /* pixels whose losses are added up as floats */

/* To a float's precision, for x <= 0. Below LOWEST_EXPONENT it is 0. */
INLINE Vec exp_of_negative(Vec x) {
    const float rounder = 12582912.0f + 127.0f; /* adding it leaves n + 127 in the low bits */
    Vec shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    Vec r = x - n * 0.693359375f + n * 2.12194440e-4f; /* log 2 in two parts, of which the first is exact */
    Vec series = (r * (1.0f / 5040) + 1.0f / 720) * r + 1.0f / 120;
    series = (((series * r + 1.0f / 24) * r + 1.0f / 6) * r + 0.5f) * r + 1.0f;
    return choose(x < LOWEST_EXPONENT, splat(0), (series * r + 1.0f) * (Vec)((Bits)shifted << 23));
}

/* For x >= 1. */
INLINE Vec logarithm(Vec x) {
    Mask exponent = ((Mask)x - 0x3F3504F3) >> 23; /* which leaves the rest between the square roots of 1/2 and 2 */
    Vec rest = (Vec)((Bits)x - ((Bits)exponent << 23)), s = (rest - 1) / (rest + 1), square = s * s;
    Vec series = (((square * (1.0f / 9) + 1.0f / 7) * square + 1.0f / 5) * square + 1.0f / 3) * square + 1.0f;
    return choose(x == x, __builtin_convertvector(exponent, Vec) * 0.693147181f + 2 * s * series, x);
}

/* Lanes past `count` repeat the last pixel. */
INLINE Vec gathered(const float *from, Index step, Index count) {
    if (step == 1 && count == LANES) return load(from);
    Vec v;
    UNROLLED for (int lane = 0; lane < LANES; lane++) v[lane] = from[smaller(lane, count - 1) * step];
    return v;
}

INLINE void scatter(float *to, Vec v, Index step, Index count) {
    if (step == 1) return store_first(to, v, count);
    UNROLLED for (int lane = 0; lane < LANES; lane++) if (lane < count) to[lane * step] = v[lane];
}

/* Each class's score less the largest. */
INLINE void centred_scores(const float *x, Index classes, Index class_step, Index step, Index count, Vec *scores) {
    Vec largest = splat(-__builtin_inff());
    for (Index c = 0; c < classes; c++)
        largest = at_least(largest, scores[c] = gathered(x + c * class_step, step, count));
    for (Index c = 0; c < classes; c++) scores[c] -= largest;
}

INLINE void softmax_lanes(const float *x, float *y, Index classes, Index count) {
    Vec values[FEW_CLASSES], total = {0};
    centred_scores(x, classes, 1, classes, count, values);
    for (Index c = 0; c < classes; c++) total += values[c] = exp_of_negative(values[c]);
    for (Index c = 0; c < classes; c++) scatter(y + c, values[c] / total, classes, count);
}

KERNEL void softmax(Index pixels, Index classes, const float *x, float *y) {
    for (; pixels >= LANES; pixels -= LANES, x += LANES * classes, y += LANES * classes)
        softmax_lanes(x, y, classes, LANES);
    if (pixels) softmax_lanes(x, y, classes, pixels);
}

typedef struct {
    Vec losses, counts;
    Mask misfits;
} Tally;

INLINE void cross_entropy_lanes(const CrossEntropy *s, const float *scores, const float *labels, float *gradient,
                                Index count, Tally *tally) {
    Vec values[FEW_CLASSES], total = {0}, chosen = {0}, given = gathered(labels, 1, count);
    Vec label = __builtin_convertvector(__builtin_convertvector(within(given, 1e9f), Mask), Vec);
    Mask counts = (label != s->ignored) & ((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
    centred_scores(scores, s->classes, s->steps[1], s->steps[2], count, values);
    for (Index c = 0; c < s->classes; c++) {
        chosen = choose(label == (float)c, values[c], chosen);
        total += values[c] = exp_of_negative(values[c]);
    }
    for (Index c = 0; c < s->classes; c++) {
        Vec error = values[c] / total - choose(label == (float)c, splat(1), splat(0));
        scatter(gradient + c * s->steps[1], choose(counts, error, splat(0)), s->steps[2], count);
    }
    tally->losses += choose(counts, at_most(logarithm(total) - chosen, splat(s->limit)), splat(0));
    tally->counts += choose(counts, splat(1), splat(0));
    tally->misfits |= (given != given) | (counts & ((label < 0) | (label >= (float)s->classes)));
}

KERNEL int cross_entropy(const CrossEntropy *settings, const float *scores, const float *labels, float *total,
                         float *count, float *gradient) {
    const CrossEntropy s = *settings; /* a copy that the stores cannot alias */
    double losses = 0, counts = 0;
    for (Index sample = 0; sample < s.outer; sample++, labels += s.inner)
        for (Index first = 0; first < s.inner; first += RUN) {
            Tally tally = {0};
            for (Index i = first; i < smaller(first + RUN, s.inner); i += LANES) {
                Index at = sample * s.steps[0] + i * s.steps[2];
                if (i + LANES <= s.inner)
                    cross_entropy_lanes(&s, scores + at, labels + i, gradient + at, LANES, &tally);
                else cross_entropy_lanes(&s, scores + at, labels + i, gradient + at, s.inner - i, &tally);
            }
            for (int lane = 0; lane < LANES; lane++) {
                if (tally.misfits[lane]) return 0;
                losses += tally.losses[lane], counts += tally.counts[lane];
            }
        }
    *total = losses, *count = counts;
    return 1;
}
