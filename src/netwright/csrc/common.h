/* Sizes and memory, for all the kernels. Arrays are contiguous; a kernel returns 0, or -1 when memory ran out. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) KERNEL
#define CACHE_LINE 64

#ifdef _WIN32
#include <malloc.h>
#define aligned_alloc(alignment, size) _aligned_malloc(size, alignment)
#define free_floats _aligned_free
#else
#define free_floats free
#endif

typedef ptrdiff_t Index;

static inline Index round_up(Index n, Index step) { return (n + step - 1) / step * step; }
static inline Index smaller(Index a, Index b) { return a < b ? a : b; }

/* Zeroed, and on a cache line, so that no vector load straddles two. Only `free_floats` may release it. */
static inline float *new_floats(Index count) {
    size_t size = round_up(4 * count + 1, CACHE_LINE);
    float *memory = aligned_alloc(CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

/* A kernel's scratch arrays, to be checked and freed together. */
typedef struct {
    float *arrays[16];
    int count, failed;
} Arena;

static inline float *take(Arena *arena, Index count) {
    float *array = arena->arrays[arena->count++] = new_floats(count);
    arena->failed |= !array;
    return array;
}

/* Gives what the kernel is to return. */
static inline int release(Arena *arena) {
    while (arena->count) free_floats(arena->arrays[--arena->count]);
    return -arena->failed;
}
