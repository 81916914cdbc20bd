/* Local response normalisation across channels, for the power of 3/4 that nearly all nets have. */
#include "images.h"
#include "partial_vectors.h"
#include "team.h"

#define LEAST_SHARE 20000 /* values that are worth a thread */

typedef struct {
    const LocalResponse *settings;
    const float *x;
    float *y;
    _Atomic int status;
} Work;

static KERNEL void normalise_share(const void *context, Index part, Index parts) {
    Work *work = (Work *)context;
    const LocalResponse s = *work->settings;
    float *squares = new_floats(s.channels + s.size + LANES); /* with zeros before and after */
    if (!squares) return (void)(work->status = -1);
    for (Index pixel = s.pixels * part / parts; pixel < s.pixels * (part + 1) / parts; pixel++) {
        const float *x = work->x + pixel * s.x_pitch;
        for (Index c = 0; c < s.channels; c++) squares[s.size / 2 + c] = x[c] * x[c];
        for (Index c = 0; c < s.channels; c += LANES) {
            Index count = smaller(LANES, s.channels - c);
            Vec sum = {0};
            for (Index k = 0; k < s.size; k++) sum += load(squares + c + k);
            Vec root = square_root(s.bias + s.alpha / s.size * sum);
            store_first(work->y + pixel * s.y_pitch + c, load_first(x + c, count) / (root * square_root(root)), count);
        }
    }
    free_floats(squares);
}

int local_response(const LocalResponse *settings, const float *x, float *y) {
    Work work = {settings, x, y};
    in_parts(normalise_share, &work, settings->pixels * settings->channels / LEAST_SHARE);
    return work.status;
}
