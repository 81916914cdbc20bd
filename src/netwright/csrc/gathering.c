#include "gathering.h"

#include "team.h"

#define LEAST_SHARE 400000 /* multiplications that are worth a thread */
#define PANEL_FLOATS 4608 /* a block of the right side, which stays in the first-level cache */

#define WIDTH LANES
#define VECTORS 2
#define TARGET KERNEL
#define NAMED(name) narrow_##name
#include "gathering_tiles.h"

#ifdef __x86_64__
#define WIDTH 16
#define VECTORS 4
#define TARGET __attribute__((target("avx512f")))
#define NAMED(name) wide_##name
#include "gathering_tiles.h"
#endif

static void some_rows(const void *whole, Index part, Index parts) {
    Gathered share = *(const Gathered *)whole;
    Index first = share.rows * part / parts;
    share.rows = share.rows * (part + 1) / parts - first, share.left_rows += first, share.out_rows += first;
#ifdef __x86_64__
    if (share.columns > LANES && __builtin_cpu_supports("avx512f")) return wide_product(&share);
#endif
    narrow_product(&share);
}

void gathered_product(const Gathered *p) {
    in_parts(some_rows, p, smaller(p->rows / 8, p->rows * p->depth * round_up(p->columns, LANES) / LEAST_SHARE));
}
