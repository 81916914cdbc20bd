#include "training.h"
#include "vector.h"

INLINE Bits mixed(Bits x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

/* In 0..1, from a hash of each place. The seed's halves enter apart, so that no seed's noise is another's shifted. */
INLINE Vec uniform(uint64_t seed, Index at) {
    Bits places = (Bits){0, 1, 2, 3, 4, 5, 6, 7} + (uint32_t)at + (uint32_t)seed;
    Bits bits = mixed(places * 0x9e3779b1u ^ (uint32_t)(seed >> 32));
    return (Vec)(bits >> 9 | (Bits)splat(1)) - 1.0f;
}

KERNEL int uniform_noise(const Noise *noise, float *y) {
    for (Index at = 0, count = noise->count; at < count; at += LANES)
        store_up_to(y + at, uniform(noise->seed, at) * 2.0f - 1.0f, count - at);
    return 0;
}

KERNEL int dropout(const Noise *noise, const float *x, float *y) {
    const Noise n = *noise; /* a copy that the stores below cannot alias */
    for (Index at = 0; at < n.count; at += LANES) {
        Vec factors = choose(uniform(n.seed, at) >= n.rate, splat(1 / (1 - n.rate)), splat(0));
        store_up_to(y + at, load_up_to(x + at, n.count - at) * factors, n.count - at);
    }
    return 0;
}
