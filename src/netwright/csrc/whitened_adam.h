/* The step of training/optimiser.py for some rows of one layer, each of which passes through the cache once. */
#include "outer_products.h"
#include "training.h"

#define ADAM_ROWS 32

/* Side by side, the pieces' gradients are the rows of the layer's matrix. */
INLINE void gradient_operands(const Adam *adam, Index row, float *scratch, float *operands) {
    float *to = scratch;
    for (const Piece *piece = adam->pieces; piece < adam->pieces + adam->count; to += piece++->columns)
        copy_floats(to, piece->gradient + row * piece->columns, piece->columns);
    copy_operands(operands, scratch, adam->columns);
}

INLINE void follow_moments(const Adam *adam, Index row, const float *turned, float *change) {
    float *means = adam->mean + row * adam->columns, *squares = adam->square + row * adam->columns;
    for (Index k = 0; k < adam->columns; k += LANES) {
        Index left = adam->columns - k;
        Vec gradient = load(turned + k), mean = load_up_to(means + k, left);
        Vec square = load_up_to(squares + k, left) * adam->beta2 + gradient * gradient * (1 - adam->beta2);
        mean += (gradient - mean) * (1 - adam->beta1);
        store_up_to(means + k, mean, left), store_up_to(squares + k, square, left);
        store_operands(change, k, mean / (square_root(square) + adam->epsilon));
    }
}

INLINE void change_row(const Adam *adam, Index row, const float *change) {
    const float *start = adam->start ? adam->start + row * adam->columns : NULL;
    Index column = 0;
    for (const Piece *piece = adam->pieces; piece < adam->pieces + adam->count; column += piece++->columns) {
        for (Index k = 0, at = row * piece->columns; k < piece->columns; k += LANES, at += LANES) {
            Index left = piece->columns - k;
            Vec value = load_up_to(piece->values + at, left), step = load_up_to(change + column + k, left);
            if (start) step += (value - load_up_to(start + column + k, left)) * adam->pull;
            store_up_to(piece->values + at, value * piece->kept - step * adam->rate, left);
        }
    }
}

static KERNEL int adam_step(const Adam *adam, Index first, Index end) {
    Index columns = adam->columns, padded = round_up(columns, LANES), stride = row_stride(words(padded));
    Arena arena = {0};
    Packed turn = packed_in(&arena, words(columns), padded), back = packed_in(&arena, words(columns), padded);
    float *operands = take(&arena, ADAM_ROWS * stride), *results = take(&arena, ADAM_ROWS * padded);
    if (arena.failed) return release(&arena);
    pack_floats(turn, 0, adam->basis, columns, columns, results);
    for (Index k = 0; k < columns; k++)
        copy_operands(operands, adam->basis + k * columns, columns), pack_column(back, k, operands);
    for (; first < end; first += ADAM_ROWS) {
        Strided rows = {operands, smaller(ADAM_ROWS, end - first), stride, 1};
        for (Index r = 0; r < rows.rows; r++) gradient_operands(adam, first + r, results, operands + r * stride);
        multiply(rows, turn, results, padded, OVERWRITE);
        for (Index r = 0; r < rows.rows; r++) follow_moments(adam, first + r, results + r * padded, operands + r * stride);
        multiply(rows, back, results, padded, OVERWRITE);
        for (Index r = 0; r < rows.rows; r++) change_row(adam, first + r, results + r * padded);
    }
    return release(&arena);
}

/* `covariance` becomes `kept` of itself, and the rest of the gradient's transpose times the gradient. */
static KERNEL int follow_covariance(const Adam *adam, Index rows, float kept, float *covariance) {
    Index columns = adam->columns;
    Arena arena = {0};
    OuterProducts chunk = new_outer_products(&arena, columns, columns);
    float *scratch = take(&arena, columns);
    if (arena.failed) return release(&arena);
    chunk.right = chunk.left;
    for (Index first = 0; first < rows; first += CHUNK_ROWS) {
        Index count = smaller(CHUNK_ROWS, rows - first);
        for (Index r = 0; r < count; r++) gradient_operands(adam, first + r, scratch, chunk.left + r * chunk.left_stride);
        add_outer_products(&chunk, 0, count);
    }
    for (Index r = 0; r < columns; r++, covariance += columns)
        for (Index k = 0; k < columns; k++)
            covariance[k] = covariance[k] * kept + chunk.sums[r * chunk.sums_stride + k] * (1 - kept);
    return release(&arena);
}
