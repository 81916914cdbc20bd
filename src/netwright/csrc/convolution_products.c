/* The tables that turn a convolution into products. */
#include "convolution.h"

#define LEAST_PAIRED_DEPTH 64

#ifndef __x86_64__
#define avx512_tiles basic_tiles
#endif

static Index divided_down(Index n, Index by) { return n / by - (n % by < 0); }

static void set_sizes(Products *p, const Convolution *c, int may_pair) {
    int is_depthwise = c->groups == c->channels && c->groups == c->filters;
    *p = (Products){c, is_depthwise ? DEPTHWISE : DENSE, .taps = volume(c->kernel)};
    p->groups = p->kind == DEPTHWISE ? 1 : c->groups;
    p->channels = c->channels / c->groups, p->columns = c->filters / p->groups, p->depth = p->taps * p->channels;
    Index widest = c->uses_avx512 ? 2 * LANES : LANES;
    /* With more than half a vector, pairs save only loads, which has to repay adding them up. */
    Index most_paired = p->depth < LEAST_PAIRED_DEPTH ? widest / 2 : widest;
    if (may_pair && p->channels % 2 == 0 && p->columns <= most_paired) p->kind = PAIRED;
    Index column_lanes = p->kind == PAIRED ? 2 : 1;
    p->lanes = p->columns * column_lanes > LANES ? widest : LANES;
    p->tiles = p->lanes == LANES ? &basic_tiles : &avx512_tiles;
    p->panel_columns = p->lanes == LANES ? 2 * LANES : MOST_COLUMNS;
    p->padded_columns = round_up(p->columns, p->lanes / column_lanes);
    p->column_step = c->transposed ? p->taps : p->depth;
    p->channel_step = c->transposed ? p->taps * p->columns : p->taps;
    p->group_step = p->depth * p->columns;
    p->phase_count = c->transposed ? volume(c->strides) : 1;
    p->mirror = 2 * ORIGIN + shift_by(c->x_sizes[0] - 1, c->x_sizes[1] - 1, c->x_sizes[2] - 1);
    for (int axis = 0; axis < 3; axis++) {
        p->x_strides[axis] = c->transposed ? 1 : c->strides[axis];
        p->y_strides[axis] = c->transposed ? c->strides[axis] : 1;
    }
}

Index packed_size(const Convolution *convolution) {
    Products p;
    set_sizes(&p, convolution, 1);
    return p.groups * p.padded_columns * p.depth;
}

/* On each axis, a phase has the taps whose distance leaves its remainder. That does not depend on the padding. */
static void arrange_phase(Products *p, Phase *phase, const Index *remainders, Index tap) {
    const Convolution *c = p->convolution;
    const Index *kernel = c->kernel, *dilations = c->dilations, *strides = p->y_strides, sign = c->transposed ? -1 : 1;
    for (int axis = 0; axis < 3; axis++) {
        Index start = c->transposed ? remainders[axis] - c->pads[axis] : 0, cut = -divided_down(start, strides[axis]);
        phase->y_first[axis] = start + cut * strides[axis];
        phase->x_first[axis] = c->transposed ? cut : -c->pads[axis];
        phase->counts[axis] = (c->y_sizes[axis] - phase->y_first[axis] + strides[axis] - 1) / strides[axis];
    }
    phase->first_tap = tap;
    for (Index z = 0; z < kernel[0]; z++) {
        if (z * dilations[0] % strides[0] != remainders[0]) continue;
        for (Index y = 0; y < kernel[1]; y++) {
            if (y * dilations[1] % strides[1] != remainders[1]) continue;
            for (Index x = 0; x < kernel[2]; x++) {
                if (x * dilations[2] % strides[2] != remainders[2]) continue;
                Index by[3] = {z, y, x};
                for (int axis = 0; axis < 3; axis++) by[axis] = sign * (by[axis] * dilations[axis] / strides[axis]);
                Index offset = ((by[0] * c->x_sizes[1] + by[1]) * c->x_sizes[2] + by[2]) * c->x_pitch;
                Index *offsets = p->offsets + tap * p->channels;
                for (Index i = 0, count = p->channels; i < count; i++) offsets[i] = offset + i;
                p->shifts[tap] = shift_by(by[0], by[1], by[2]);
                p->tap_numbers[tap++] = (z * kernel[1] + y) * kernel[2] + x;
            }
        }
    }
    phase->end_tap = tap;
    int has_taps = tap > phase->first_tap;
    phase->corners[0] = has_taps ? p->shifts[phase->first_tap] : 0;
    phase->corners[1] = has_taps ? p->shifts[tap - 1] : 0;
}

int arrange_products(Products *p, const Convolution *convolution, int may_pair) {
    set_sizes(p, convolution, may_pair);
    Index indices = 2 * p->taps + p->depth;
    p->phases = malloc(p->phase_count * sizeof(Phase) + p->taps * sizeof(Place) + indices * sizeof(Index));
    if (!p->phases) return 0;
    p->shifts = (Place *)(p->phases + p->phase_count);
    p->tap_numbers = (Index *)(p->shifts + p->taps);
    p->tap_places = p->tap_numbers + p->taps, p->offsets = p->tap_places + p->taps;
    for (Index number = 0; number < p->phase_count; number++) {
        const Index *strides = p->y_strides;
        Index remainders[3] = {number / strides[2] / strides[1], number / strides[2] % strides[1], number % strides[2]};
        arrange_phase(p, p->phases + number, remainders, number ? p->phases[number - 1].end_tap : 0);
    }
    for (Index tap = 0; tap < p->taps; tap++) p->tap_places[p->tap_numbers[tap]] = tap;
    return 1;
}

KERNEL void list_pixels(Pixels *restrict pixels, const Products *p, const Phase *phase, Index first, Index count) {
    const Convolution *c = p->convolution;
    const Index *counts = phase->counts, x_step = p->x_strides[2] * c->x_pitch, y_step = p->y_strides[2];
    const Place corner = phase->corners[0], other_corner = phase->corners[1], mirror = p->mirror;
    const Place step = p->x_strides[2];
    Index line = first / counts[2], plane = line / counts[1], sample = plane / counts[0];
    Index at[3] = {plane % counts[0], line % counts[1], first % counts[2]};
    for (Index i = 0; i < count;) {
        Index from[3], x = sample, y = sample;
        for (int axis = 0; axis < 3; axis++) {
            from[axis] = phase->x_first[axis] + at[axis] * p->x_strides[axis];
            x = x * c->x_sizes[axis] + from[axis];
            y = y * c->y_sizes[axis] + phase->y_first[axis] + at[axis] * p->y_strides[axis];
        }
        x *= c->x_pitch;
        Place place = ORIGIN + shift_by(from[0], from[1], from[2]);
        for (Index end = smaller(count, i + counts[2] - at[2]); i < end; i++, x += x_step, y += y_step, place += step) {
            pixels->x[i] = x, pixels->y[i] = y, pixels->places[i] = place;
            pixels->inner[i] = inside_bits(place + corner, mirror) & inside_bits(place + other_corner, mirror);
        }
        at[2] = 0;
        if (++at[1] == counts[1] && (at[1] = 0, ++at[0] == counts[0])) at[0] = 0, sample++;
    }
    for (Index i = count; i < count + MOST_ROWS; i++) {
        pixels->x[i] = pixels->x[count - 1], pixels->y[i] = pixels->y[count - 1];
        pixels->places[i] = pixels->places[count - 1], pixels->inner[i] = pixels->inner[count - 1];
    }
    pixels->count = count;
}
