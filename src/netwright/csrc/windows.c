/* Convolution and its two adjoints over volumes with the channels last. Nothing is set up for a size. */
#include "conv_block.h"
#include "gathering.h"

/* A volume with zeros around it. `data` is its first real value, and `steps` are for the batch and the three axes. */
typedef struct {
    float *memory;
    const float *data;
    Index steps[4];
} Padded;

static void set_steps(Index *steps, const Index *sizes, Index channels) {
    steps[3] = channels;
    for (int axis = 2; axis >= 0; axis--) steps[axis] = steps[axis + 1] * sizes[axis];
}

/* `data` is NULL if memory ran out. */
static Padded padded(const float *x, Index batch, const Index *sizes, Index channels, const Index *pads) {
    Padded result = {NULL, x, {0}};
    Index outer[3], row = sizes[2] * channels;
    for (int axis = 0; axis < 3; axis++) outer[axis] = sizes[axis] + 2 * pads[axis];
    set_steps(result.steps, outer, channels);
    if (volume(outer) == volume(sizes)) return result;
    if (!(result.data = result.memory = new_floats(batch * result.steps[0]))) return result;
    float *inside = result.memory + pads[0] * result.steps[1] + pads[1] * result.steps[2] + pads[2] * result.steps[3];
    for (Index n = 0; n < batch; n++)
        for (Index z = 0; z < sizes[0]; z++)
            for (Index y = 0; y < sizes[1]; y++, x += row)
                memcpy(inside + n * result.steps[0] + z * result.steps[1] + y * result.steps[2], x, row * sizeof(float));
    result.data = inside;
    return result;
}

/* The offsets of all points of a grid: `outer` times `outer_step`, then three axes. Gives their number. */
static Index grid(Index *to, Index outer, Index outer_step, const Index *counts, const Index *steps, const Index *by) {
    for (Index n = 0; n < outer; n++)
        for (Index z = 0; z < counts[0]; z++)
            for (Index y = 0; y < counts[1]; y++)
                for (Index x = 0; x < counts[2]; x++)
                    *to++ = n * outer_step + z * by[0] * steps[0] + y * by[1] * steps[1] + x * by[2] * steps[2];
    return outer * volume(counts);
}

static void count_by(Index *to, Index count, Index step) {
    for (Index i = 0; i < count; i++) to[i] = i * step;
}

static const Index ONES[3] = {1, 1, 1};

/* With `d_weight`, correlates `large` with `small`. Otherwise convolves it into `small`. */
static int over_windows(const Windows *w, const float *large, float *small, const float *weight, const float *bias,
                        float *d_weight) {
    Index channels = w->channels / w->groups, filters = w->filters / w->groups;
    Index places = w->batch * volume(w->small), taps = channels * volume(w->kernel);
    Padded x = padded(large, w->batch, w->large, w->channels, w->pads);
    Index *windows = malloc(2 * (places + taps) * sizeof(Index));
    float *turned = d_weight ? malloc(taps * filters * sizeof(float)) : NULL;
    int status = x.data && windows && (turned || !d_weight) ? 0 : -1;
    if (!status) {
        Index *results = windows + places, *within = results + places, *weights = within + taps;
        grid(windows, w->batch, x.steps[0], w->small, x.steps + 1, w->strides);
        grid(within, channels, 1, w->kernel, x.steps + 1, w->dilations);
        count_by(results, places, w->filters);
        count_by(weights, taps, d_weight ? filters : 1);
        for (Index group = 0; group < w->groups; group++) {
            const float *left = (x.memory ? x.memory : large) + group * channels;
            Index first = group * filters;
            if (!d_weight) {
                gathered_product(&(Gathered){places, taps, filters, taps, left, weight + first * taps,
                                             bias ? bias + first : NULL, windows, within, weights, results,
                                             small + first});
                continue;
            }
            gathered_product(
                &(Gathered){taps, places, filters, 1, left, small + first, NULL, within, windows, results, weights, turned});
            for (Index block = 0; block < taps; block += 16)
                for (Index f = 0; f < filters; f++)
                    for (Index k = block; k < smaller(block + 16, taps); k++)
                        d_weight[(first + f) * taps + k] = turned[k * filters + f];
        }
    }
    free_floats(x.memory), free(windows), free(turned);
    return status;
}

int windows_gather(const Windows *w, const float *large, const float *weight, const float *bias, float *small) {
    return over_windows(w, large, small, weight, bias, NULL);
}

int windows_correlate(const Windows *w, const float *large, const float *small, float *d_weight) {
    return over_windows(w, large, (float *)small, NULL, NULL, d_weight);
}

/* The taps that reach the places of one phase of the strides, for each filter: where they read, and their weights. */
static Index reaching(const Windows *w, const Index *phase, const Index *steps, Index *reads, Index *weights) {
    Index count = 0, taps = volume(w->kernel);
    for (Index tap = 0; tap < taps; tap++) {
        Index offset = 0, fits = 1;
        for (Index axis = 2, rest = tap; axis >= 0; rest /= w->kernel[axis--]) {
            Index shift = phase[axis] + w->pads[axis] - rest % w->kernel[axis] * w->dilations[axis];
            fits &= shift % w->strides[axis] == 0;
            offset += shift / w->strides[axis] * steps[axis + 1];
        }
        if (fits) reads[count] = offset, weights[count++] = tap;
    }
    Index filters = w->filters / w->groups;
    for (Index f = 1; f < filters; f++)
        for (Index i = 0; i < count; i++) {
            reads[f * count + i] = reads[i] + f;
            weights[f * count + i] = weights[i] + f * taps * (w->channels / w->groups);
        }
    return count * filters;
}

int windows_spread(const Windows *w, const float *small, const float *weight, const float *bias, float *large) {
    Index channels = w->channels / w->groups, filters = w->filters / w->groups, taps = volume(w->kernel);
    Index pads[3], steps[4], most = w->batch;
    for (int axis = 0; axis < 3; axis++) {
        Index before = ((w->kernel[axis] - 1) * w->dilations[axis] - w->pads[axis]) / w->strides[axis];
        Index after = (w->large[axis] - 1 + w->pads[axis]) / w->strides[axis] + 1 - w->small[axis];
        pads[axis] = -smaller(smaller(-before, -after), 0);
        most *= round_up(w->large[axis], w->strides[axis]) / w->strides[axis];
    }
    set_steps(steps, w->large, w->channels);
    Padded y = padded(small, w->batch, w->small, w->filters, pads);
    Index *places = malloc(2 * (most + filters * taps) * sizeof(Index));
    int status = y.data && places ? 0 : -1;
    for (Index number = 0; !status && number < volume(w->strides); number++) {
        Index *results = places + most, *reads = results + most, *weights = reads + filters * taps;
        Index phase[3], counts[3], start = 0;
        for (Index axis = 2, rest = number; axis >= 0; rest /= w->strides[axis--]) {
            phase[axis] = rest % w->strides[axis];
            counts[axis] = (w->large[axis] - phase[axis] + w->strides[axis] - 1) / w->strides[axis];
            start += phase[axis] * steps[axis + 1];
        }
        Index rows = grid(places, w->batch, y.steps[0], counts, y.steps + 1, ONES);
        grid(results, w->batch, steps[0], counts, steps + 1, w->strides);
        Index depth = reaching(w, phase, y.steps, reads, weights);
        for (Index group = 0; rows && group < w->groups; group++)
            gathered_product(&(Gathered){rows, depth, channels, taps, y.data + group * filters,
                                         weight + group * filters * channels * taps,
                                         bias ? bias + group * channels : NULL, places, reads, weights, results,
                                         large + start + group * channels});
    }
    free_floats(y.memory), free(places);
    return status;
}
