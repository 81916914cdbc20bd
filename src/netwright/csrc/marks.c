#include "marks.h"

Index count_runs(const uint8_t *ink, Index height, Index width) {
    Index count = 0;
    for (Index y = 0; y < height && width; y++, ink += width) {
        count += ink[0] != 0;
        /* Sums that fit in a byte let the compiler take a whole vector of pixels at a time. */
        for (Index first = 1; first < width; first += 256) {
            uint8_t starts = 0;
            for (Index x = first; x < smaller(first + 256, width); x++) starts += (ink[x] != 0) & (ink[x - 1] == 0);
            count += starts;
        }
    }
    return count;
}

static Index next_ink(const uint8_t *row, Index x, Index width) {
    for (uint64_t eight; x + 8 <= width; x += 8) {
        memcpy(&eight, row + x, 8);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
        if (eight) return x + __builtin_ctzll(eight) / 8;
#else
        if (eight) break;
#endif
    }
    while (x < width && !row[x]) x++;
    return x;
}

/* Until the marks have their numbers, `mark` is an earlier run of the same mark, or the run itself in the first. */
static int32_t first_run(Run *runs, int32_t run) {
    while (runs[run].mark != run) run = runs[run].mark = runs[runs[run].mark].mark;
    return run;
}

static void join(Run *runs, int32_t one, int32_t other) {
    one = first_run(runs, one), other = first_run(runs, other);
    if (one < other) runs[other].mark = one;
    else runs[one].mark = other;
}

static Index joined_runs(const uint8_t *ink, Index height, Index width, Run *runs) {
    Index count = 0, above = 0;
    for (Index y = 0; y < height; y++, ink += width) {
        Index first = count;
        for (Index x = next_ink(ink, 0, width); x < width; count++) {
            const uint8_t *paper = memchr(ink + x, 0, width - x);
            Index end = paper ? paper - ink : width;
            runs[count] = (Run){y, x, end, count};
            while (above < first && runs[above].end < x) above++;
            for (Index other = above; other < first && runs[other].start <= end; other++) join(runs, other, count);
            x = next_ink(ink, end, width);
        }
        above = first;
    }
    return count;
}

/* Marks are numbered as by OpenCV, which goes along two rows at a time. So ties fall alike without these kernels. */
Index label_runs(const uint8_t *ink, Index height, Index width, Run *runs) {
    Index count = joined_runs(ink, height, width, runs), marks = 0;
    for (Index run = 0; run < count; run++) runs[run].mark = runs[runs[run].mark].mark;
    for (Index upper = 0, end; upper < count; upper = end) {
        Index row = runs[upper].row & ~1, lower = upper;
        while (lower < count && runs[lower].row == row) lower++;
        for (end = lower; end < count && runs[end].row == row + 1;) end++;
        for (Index middle = lower; upper < middle || lower < end;) {
            int is_upper = lower == end || (upper < middle && runs[upper].start < runs[lower].start);
            Run *run = runs + (is_upper ? upper++ : lower++);
            if (run->mark < 0) continue; /* A number is held as its complement. */
            Run *first = runs + run->mark;
            if (first->mark >= 0) first->mark = ~marks++;
            run->mark = first->mark;
        }
    }
    for (Index run = 0; run < count; run++) runs[run].mark = ~runs[run].mark;
    return marks;
}

void measure_marks(const Run *runs, Index count, Extent *extents) {
    for (const Run *run = runs; run < runs + count; run++) {
        Extent *mark = extents + run->mark;
        if (!mark->area) mark->left = run->start, mark->top = run->row;
        mark->left = run->start < mark->left ? run->start : mark->left;
        mark->right = run->end > mark->right ? run->end : mark->right;
        mark->bottom = run->row + 1;
        mark->area += run->end - run->start;
    }
}

#define PAINT(Pixel)                                             \
    for (const Run *run = runs; run < runs + count; run++) {     \
        Pixel value = ((const Pixel *)values)[run->mark];        \
        Pixel *row = (Pixel *)image + run->row * width;          \
        Index start = run->start, end = value ? run->end : 0;    \
        for (Index x = start; x < end; x++) row[x] = value;      \
    }

void paint_runs(const Run *runs, Index count, const void *values, Index size, Index width, void *image) {
    if (size == 1) PAINT(uint8_t)
    if (size == 2) PAINT(uint16_t)
    if (size == 4) PAINT(uint32_t)
}
