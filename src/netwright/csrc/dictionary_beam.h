/* The search of ocr/decode/dictionary_beam.py, with the walk of lexicon.py. Those files explain it. */
#pragma once

#include "common.h"

enum { PUNCTUATION, WORDS, NUMBERS, USERS, PARTS };
enum { DIGIT = 1, HYPHEN = 2 };

typedef struct {
    const int64_t *edges[PARTS]; /* NULL for a part that is absent */
    int bits[PARTS];             /* of a unichar in an edge */
    const uint8_t *kinds;        /* of each unichar */
    int is_unspaced, merge_repeats, null;
    Index classes;
    /* (prefixes, classes, 2): the longer prefix and the unichar that one more code gives, or -1. Prefix 0 is empty. */
    const int32_t *spellings;
    double unknown_odds, users_odds, least_probability, least_share;
} Search;

typedef struct {
    int32_t unichar, step, code;
} Symbol;

int is_word(const Search *search, const int32_t *unichars, Index count);
/* Fills in one symbol for each step at most. Gives their number, or -1 when memory ran out. */
Index best_symbols(const Search *search, const float *probabilities, Index steps, int is_last, Symbol *symbols);
