/* CTC's forward-backward pass in log space, a vector of states at a time. */
#include <math.h>

#include "training.h"
#include "vector.h"

#define IMPOSSIBLE (-1e30f)

INLINE Vec exp_negative(Vec x) { return exp_bounded(at_least(x, splat(-60.0f))); }

INLINE Vec log_sum(Vec a, Vec b, Vec c) {
    Vec top = at_least(at_least(a, b), c);
    Vec sum = exp_negative(a - top) + exp_negative(b - top) + exp_negative(c - top);
    /* The sum lies in 1..3, where the series of 2 atanh(z) around the square root of 3 converges quickly. */
    Vec z = (sum - 1.73205081f) / (sum + 1.73205081f), z2 = z * z;
    Vec series = (((z2 * (2.0f / 9) + 2.0f / 7) * z2 + 2.0f / 5) * z2 + 2.0f / 3) * z2 + 2.0f;
    return top + (0.549306144f + z * series);
}

static Index class_of(const int64_t *labels, Index blank, Index state) { return state % 2 ? labels[state / 2] : blank; }

/* Subtracts each class's posterior from `gradient`. Both arrays are (steps, classes). */
static KERNEL int ctc_sample(const float *log_probs, Index steps, Index classes, const int64_t *labels, Index count,
                             Index blank, float *loss, float *gradient) {
    /* States alternate blank and label. A vector of impossible states on each side saves the bounds checks. */
    Index states = 2 * count + 1, width = round_up(states, LANES) + 2 * LANES, size = (2 * steps + 4) * width;
    float *memory = new_floats(size);
    if (!memory) return -1;
    for (Index i = 0; i < size; i++) memory[i] = IMPOSSIBLE;
    float *skip = memory + LANES, *beta = skip + width, *posterior = beta + width;
    float *alpha = posterior + 2 * width, *emitted = alpha + steps * width;
    for (Index l = 1; l < count; l++)
        if (labels[l] != labels[l - 1]) skip[2 * l + 1] = 0;

    alpha[-width] = 0; /* before the first step, in the first state */
    for (Index t = 0; t < steps; t++) {
        float *now = alpha + t * width, *before = now - width, *emitting = emitted + t * width;
        for (Index s = 0; s < states; s++) emitting[s] = log_probs[t * classes + class_of(labels, blank, s)];
        for (Index s = 0; s < states; s += LANES) {
            Vec paths = log_sum(load(before + s), load(before + s - 1), load(before + s - 2) + load(skip + s));
            store(now + s, at_least(paths + load(emitting + s), splat(IMPOSSIBLE)));
        }
    }
    const float *last = alpha + (steps - 1) * width + states - 1;
    float likelihood = log_sum(splat(last[0]), splat(last[-1]), splat(IMPOSSIBLE))[0];
    *loss = likelihood < IMPOSSIBLE / 2 ? INFINITY : -likelihood;

    beta[states - 1] = 0; /* after the last step, in the last state */
    for (Index t = steps - 1; t >= 0; t--) {
        for (Index s = 0; s < states; s += LANES) {
            Vec paths = log_sum(load(beta + s), load(beta + s + 1), load(beta + s + 2) + load(skip + s + 2));
            store(posterior + s, exp_negative(at_most(load(alpha + t * width + s) + paths - likelihood, splat(60.0f))));
            store(beta + s, at_least(paths + load(emitted + t * width + s), splat(IMPOSSIBLE)));
        }
        /* Rounding adds up over a long line; normalising each step keeps it out of the gradient. */
        float in_blanks = 0, in_labels = 0;
        for (Index l = 0; l < count; l++) in_blanks += posterior[2 * l], in_labels += posterior[2 * l + 1];
        in_blanks += posterior[2 * count];
        float scale = 1 / (in_blanks + in_labels);
        gradient[t * classes + blank] -= in_blanks * scale;
        for (Index l = 0; l < count; l++) gradient[t * classes + labels[l]] -= posterior[2 * l + 1] * scale;
    }
    free_floats(memory);
    return 0;
}

/* `row` is scratch of whole vectors, whose last lanes are impossible classes. */
INLINE void softmax(const float *logits, Index classes, float *row, float *probabilities, float *log_probs) {
    memcpy(row, logits, classes * sizeof(float));
    Vec tops = load(row), sums = {0};
    for (Index c = LANES; c < classes; c += LANES) tops = at_least(tops, load(row + c));
    float top = tops[0], sum = 0;
    for (int lane = 1; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
    for (Index c = 0; c < classes; c += LANES) sums += exp_negative(load(row + c) - top);
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
    float log_of_sum = logf(sum);
    for (Index c = 0; c < classes; c += LANES) {
        Vec logs = load(row + c) - top - log_of_sum;
        store_up_to(log_probs + c, logs, classes - c), store_up_to(probabilities + c, exp_negative(logs), classes - c);
    }
}

KERNEL int ctc_losses(const Ctc *ctc, const float *logits, float *losses, float *gradient) {
    Index classes = ctc->classes, size = ctc->longest * classes;
    Arena arena = {0};
    float *row = take(&arena, classes + LANES), *log_probs = take(&arena, size);
    for (Index c = classes; row && c < classes + LANES; c++) row[c] = -INFINITY;
    for (Index s = 0; s < ctc->batch && !arena.failed; s++, logits += size, gradient += size) {
        Index used = ctc->steps[s] * classes;
        for (Index at = 0; at < used; at += classes) softmax(logits + at, classes, row, gradient + at, log_probs + at);
        memset(gradient + used, 0, (size - used) * sizeof(float));
        arena.failed = -ctc_sample(log_probs, ctc->steps[s], classes, ctc->labels + s * ctc->most_labels, ctc->counts[s],
                                   ctc->blank, losses + s, gradient);
    }
    return release(&arena);
}
