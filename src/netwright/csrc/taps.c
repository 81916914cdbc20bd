/* A filter along time with its own weights for each channel, which stops at the ends of each segment. */
#include "training.h"
#include "vector.h"

static inline int inside(const Taps *taps, Index segment, Index step) {
    return step >= 0 && step < taps->lengths[segment];
}

KERNEL int taps_add(const Taps *taps, const float *weight, const float *x, float *y) {
    Index channels = taps->channels;
    for (Index segment = 0; segment < taps->segments; segment++)
        for (Index step = 0; step < taps->lengths[segment]; step++) {
            Index row = taps->starts[segment] + step;
            float *restrict sum = y + row * channels;
            for (Index tap = 0; tap < taps->count; tap++) {
                if (!inside(taps, segment, step + taps->offsets[tap])) continue;
                const float *factor = weight + tap * channels, *other = x + (row + taps->offsets[tap]) * channels;
                for (Index channel = 0; channel < channels; channel++) sum[channel] += factor[channel] * other[channel];
            }
        }
    return 0;
}

KERNEL int taps_correlate(const Taps *taps, const float *dy, const float *x, float *d_weight) {
    Index channels = taps->channels;
    for (Index segment = 0; segment < taps->segments; segment++)
        for (Index step = 0; step < taps->lengths[segment]; step++) {
            Index row = taps->starts[segment] + step;
            for (Index tap = 0; tap < taps->count; tap++) {
                if (!inside(taps, segment, step + taps->offsets[tap])) continue;
                float *restrict sum = d_weight + tap * channels;
                const float *factor = dy + row * channels, *other = x + (row + taps->offsets[tap]) * channels;
                for (Index channel = 0; channel < channels; channel++) sum[channel] += factor[channel] * other[channel];
            }
        }
    return 0;
}
