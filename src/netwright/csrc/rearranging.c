/* Copies that move the channels to the end or back. NumPy's are slow where the innermost axis is short. */
#include "images.h"
#include "team.h"
#include "transposing.h"

#define RUN 64             /* pixels whose channels stay in the cache */
#define LEAST_SHARE 100000 /* values that are worth a thread */

typedef struct {
    const Index *sizes, *from_steps, *to_steps;
    const float *from;
    float *to;
} Work;

/* For a constant number of channels, the compiler shuffles whole vectors. */
INLINE void interleave(const int channels, const float *restrict from, Index plane, float *restrict to, Index pixels) {
    for (Index i = 0; i < pixels; i++)
        UNROLLED for (int channel = 0; channel < channels; channel++)
            to[i * channels + channel] = from[channel * plane + i];
}

INLINE void transpose_line(const float *from, const Index *a, float *to, const Index *b, Index channels, Index pixels) {
    const Index from_step = a[1] == 1 ? a[4] : a[1], to_step = a[1] == 1 ? b[1] : b[4];
    for (Index first = 0; first < pixels; first += RUN)
        EACH_SQUARE(c, channels)
            for (Index pixel = first; pixel < smaller(first + RUN, pixels); pixel += LANES) {
                const float *sources[LANES];
                float *targets[LANES];
                Index i = smaller(pixel, pixels - LANES);
                UNROLLED for (int row = 0; row < LANES; row++) {
                    sources[row] = from + c * a[1] + i * a[4] + row * from_step;
                    targets[row] = to + c * b[1] + i * b[4] + row * to_step;
                }
                transpose(sources, targets);
            }
}

INLINE void copy_line(const float *restrict from, const Index *a, float *restrict to, const Index *b, Index channels,
                      Index pixels) {
    const Index from_step = a[4], to_step = b[4];
    if (channels == 3 && from_step == 1 && to_step == 3 && b[1] == 1) return interleave(3, from, a[1], to, pixels);
    if (channels >= LANES && pixels >= LANES && (a[1] == 1 ? to_step == 1 : from_step == 1 && b[1] == 1))
        return transpose_line(from, a, to, b, channels, pixels);
    for (Index first = 0; first < pixels; first += RUN)
        for (Index channel = 0, end = smaller(first + RUN, pixels); channel < channels; channel++)
            _Pragma("GCC unroll 4") for (Index i = first; i < end; i++)
                to[channel * b[1] + i * to_step] = from[channel * a[1] + i * from_step];
}

static KERNEL void copy_share(const void *context, Index part, Index parts) {
    const Work *work = context;
    const Index *sizes = work->sizes, *a = work->from_steps, *b = work->to_steps;
    Index lines = sizes[0] * sizes[2] * sizes[3];
    for (Index line = lines * part / parts; line < lines * (part + 1) / parts; line++) {
        Index sample = line / sizes[3] / sizes[2], z = line / sizes[3] % sizes[2], y = line % sizes[3];
        copy_line(work->from + sample * a[0] + z * a[2] + y * a[3], a, work->to + sample * b[0] + z * b[2] + y * b[3],
                  b, sizes[1], sizes[4]);
    }
}

void rearrange(const Index *sizes, const float *from, const Index *from_steps, float *to, const Index *to_steps) {
    Index values = sizes[0] * sizes[1] * volume(sizes + 2);
    in_parts(copy_share, &(Work){sizes, from_steps, to_steps, from, to}, values / LEAST_SHARE);
}
