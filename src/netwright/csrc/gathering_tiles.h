/* The body of `gathered_product` for one width of vector. Define WIDTH, VECTORS, TARGET and NAMED first. */

typedef float NAMED(Wide) __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
#define Wide NAMED(Wide)
#define COLUMNS (VECTORS * WIDTH)

/* `used` of the tile's columns exist. Rows past the last one repeat it, and are not stored. */
static inline __attribute__((always_inline)) TARGET void
NAMED(tiles)(const int rows, const int vectors, const Gathered *p, const float *panel, Index first, Index depth,
             Index column, Index used) {
    float start[COLUMNS] = {0};
    if (p->start && !first) memcpy(start, p->start + column, used * sizeof(float));
    const Index *offsets = p->left_depth + first;
    for (Index row = 0; row < p->rows; row += rows) {
        const float *left[8];
        Wide sums[8][VECTORS];
        UNROLLED for (int r = 0; r < rows; r++) {
            left[r] = p->left + p->left_rows[smaller(row + r, p->rows - 1)];
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = ((Wide *)start)[v];
        }
        for (Index k = 0; k < depth; k++) {
            const Wide *right = (const Wide *)panel + k * vectors;
            Index offset = offsets[k];
            UNROLLED for (int r = 0; r < rows; r++)
                UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] += left[r][offset] * right[v];
        }
        UNROLLED for (int r = 0; r < rows; r++) {
            if (row + r >= p->rows) break;
            float *out = p->out + p->out_rows[row + r] + column;
            UNROLLED for (int v = 0; v < vectors; v++) {
                Wide sum = sums[r][v];
                if ((v + 1) * WIDTH <= used && first)
                    ((Wide *)out)[v] += sum;
                else if ((v + 1) * WIDTH <= used)
                    ((Wide *)out)[v] = sum;
                else
                    _Pragma("GCC unroll 16") for (int n = 0; n < WIDTH; n++) {
                        if (v * WIDTH + n >= used) break;
                        out[v * WIDTH + n] = first ? out[v * WIDTH + n] + sum[n] : sum[n];
                    }
            }
        }
    }
}

static TARGET void NAMED(product)(const Gathered *p) {
    float panel[PANEL_FLOATS] __attribute__((aligned(64)));
    for (Index column = 0; column < p->columns; column += COLUMNS) {
        Index used = smaller(COLUMNS, p->columns - column), width = round_up(used, WIDTH);
        /* Blocks of equal depth. Without any, there is still the start to write. */
        Index blocks = round_up(p->depth + !p->depth, PANEL_FLOATS / width) / (PANEL_FLOATS / width);
        for (Index block = 0; block < blocks; block++) {
            Index first = p->depth * block / blocks, depth = p->depth * (block + 1) / blocks - first;
            for (Index k = 0; k < depth; k++) {
                const float *from = p->right + p->right_depth[first + k] + column * p->right_step;
                float *to = panel + k * width;
                Index n = 0;
                if (used < width) *(Wide *)(to + width - WIDTH) = (Wide){0};
                if (p->right_step == 1)
                    for (; n + WIDTH <= used; n += WIDTH) *(Wide *)(to + n) = *(const Wide *)(from + n);
                for (; n < used; n++) to[n] = from[n * p->right_step];
            }
            /* Constant tile sizes let the compiler keep the sums in registers. */
            if (width == WIDTH)
                NAMED(tiles)(8, 1, p, panel, first, depth, column, used);
            else if (width == COLUMNS)
                NAMED(tiles)(6, VECTORS, p, panel, first, depth, column, used);
#if VECTORS == 4
            else if (width == 2 * WIDTH)
                NAMED(tiles)(8, 2, p, panel, first, depth, column, used);
            else
                NAMED(tiles)(8, 3, p, panel, first, depth, column, used);
#endif
        }
    }
}

#undef Wide
#undef COLUMNS
#undef WIDTH
#undef VECTORS
#undef TARGET
#undef NAMED
