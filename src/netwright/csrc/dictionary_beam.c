#include "dictionary_beam.h"

#define SPACE 0
#define MOST_PLACES 24 /* scripts without spaces have a few; further ones would be dropped */
#define MOST_CODES 5
#define BEAM_WIDTH 10
#define MOST_PATHS (BEAM_WIDTH * MOST_CODES * 2)

/* A node is twice its first edge plus whether a word ends there. */
enum { ROOT = 0, LEAF = -2, END = -1, NOWHERE = -4 };

typedef struct {
    int32_t node, after;
    int16_t part, is_users;
} Place;

typedef struct {
    int count;
    Place places[MOST_PLACES];
} State;

typedef struct {
    Symbol symbol;
    int32_t before;
} Link;

typedef struct {
    uint64_t spelled; /* a hash of the unichars */
    int32_t prefix, code, link, unichar, is_broken;
    double total, most;
    State state;
} Path;

static int32_t child(const Search *s, int part, int32_t node, int32_t unichar) {
    if (node < 0) return NOWHERE;
    for (const int64_t *edge = s->edges[part] + node / 2;; edge++) {
        int64_t rest = *edge >> s->bits[part];
        if (*edge - (rest << s->bits[part]) == unichar) return (rest >> 3 ? (rest >> 3) * 2 : LEAF) + (rest >> 2 & 1);
        if (rest & 1) return NOWHERE;
    }
}

static void put(State *state, Place place) {
    for (int i = 0; i < state->count; i++)
        if (!memcmp(state->places + i, &place, sizeof place)) return;
    if (state->count < MOST_PLACES) state->places[state->count++] = place;
}

static void put_beginnings(const Search *s, State *state, int32_t after) {
    for (int part = WORDS; part < PARTS; part++)
        if (s->edges[part]) put(state, (Place){ROOT, after, part, part == USERS});
}

static void put_with_beginnings(const Search *s, State *state, Place place) {
    put(state, place);
    int32_t after = place.part == PUNCTUATION ? child(s, PUNCTUATION, place.node, SPACE) : NOWHERE;
    if (after != NOWHERE) put_beginnings(s, state, after);
}

static void put_start(const Search *s, State *state) {
    put_beginnings(s, state, END);
    if (s->edges[PUNCTUATION]) put_with_beginnings(s, state, (Place){ROOT, NOWHERE, PUNCTUATION, 0});
}

static int ends_word(const State *state, int users_only) {
    for (const Place *p = state->places; p < state->places + state->count; p++)
        if (p->node & 1 && (p->after == NOWHERE || p->after & 1) && p->is_users >= users_only) return 1;
    return 0;
}

static State advanced(const Search *s, const State *state, int32_t unichar) {
    State next = {0};
    for (const Place *p = state->places; p < state->places + state->count; p++) {
        int32_t node = child(s, p->part, p->node, p->part == NUMBERS && s->kinds[unichar] & DIGIT ? SPACE : unichar);
        if (node != NOWHERE) put_with_beginnings(s, &next, (Place){node, p->after, p->part, p->is_users});
        if (p->node & 1 && (node = child(s, PUNCTUATION, p->after, unichar)) != NOWHERE)
            put(&next, (Place){node, NOWHERE, PUNCTUATION, p->is_users});
    }
    if ((s->kinds[unichar] & HYPHEN && ends_word(state, 0)) || (s->is_unspaced && ends_word(&next, 0)))
        put_start(s, &next);
    return next;
}

int is_word(const Search *s, const int32_t *unichars, Index count) {
    State state = {0};
    put_start(s, &state);
    for (Index i = 0; i < count && state.count; i++) state = advanced(s, &state, unichars[i]);
    return ends_word(&state, 0);
}

static double ending_odds(const Search *s, const Path *path, int is_last) {
    if (!path->state.count) return is_last && path->is_broken ? 1 / s->unknown_odds : 1;
    if (ends_word(&path->state, 1)) return s->users_odds;
    return path->unichar == SPACE || ends_word(&path->state, 0) ? 1 : s->unknown_odds;
}

/* The odds that the dictionaries give to one more unichar, which the path then has. */
static double read_unichar(const Search *s, Path *path, int32_t unichar) {
    double odds = unichar == SPACE ? ending_odds(s, path, 0) : 1;
    path->is_broken = s->kinds[unichar] & HYPHEN && path->state.count && path->unichar != SPACE;
    if (unichar == SPACE) {
        path->state.count = 0;
        put_start(s, &path->state);
    } else if (path->state.count) {
        path->state = advanced(s, &path->state, unichar);
        odds = path->state.count ? 1 : s->unknown_odds;
    }
    path->unichar = unichar;
    path->spelled = (path->spelled ^ path->spelled >> 29) * 0x9E3779B97F4A7C15u + unichar + 1;
    return odds;
}

typedef struct {
    Path beam[BEAM_WIDTH], next[MOST_PATHS];
    int width, count;
    int32_t links_used;
    Link links[];
} Work;

static void add(Work *w, const Path *path, int32_t prefix, int32_t code, double probability) {
    Path *same = w->next;
    while (same < w->next + w->count && !(same->spelled == path->spelled && same->prefix == prefix && same->code == code))
        same++;
    if (same == w->next + w->count) {
        w->count++;
        *same = *path;
        same->prefix = prefix, same->code = code, same->total = same->most = 0;
    }
    same->total += probability;
    if (probability > same->most) same->most = probability, same->link = path->link;
}

static void extend(const Search *s, Work *w, int32_t step, const int32_t *codes, const double *values, int count) {
    w->count = 0;
    for (const Path *path = w->beam; path < w->beam + w->width; path++)
        for (int rank = 0; rank < count; rank++) {
            int32_t code = codes[rank];
            double probability = path->total / w->beam[0].total * values[rank];
            if (rank && probability < s->least_share * s->unknown_odds) break;
            if (code == s->null || (code == path->code && s->merge_repeats)) {
                add(w, path, path->prefix, code, probability);
                continue;
            }
            const int32_t *spelling = s->spellings + (path->prefix * s->classes + code) * 2;
            if (spelling[0] >= 0) add(w, path, spelling[0], code, probability);
            if (spelling[1] < 0) continue;
            Path longer = *path;
            probability *= read_unichar(s, &longer, spelling[1]);
            w->links[longer.link = w->links_used++] = (Link){{spelling[1], step, code}, path->link};
            add(w, &longer, 0, code, probability);
        }
}

static void keep_best(const Search *s, Work *w) {
    for (w->width = 0; w->width < BEAM_WIDTH && w->width < w->count; w->width++) {
        Path *best = w->next;
        for (Path *path = w->next; path < w->next + w->count; path++)
            if (path->total > best->total) best = path;
        if (w->width && best->total < s->least_share * w->beam[0].total) break;
        w->beam[w->width] = *best;
        best->total = -1;
    }
}

/* The likeliest codes of a step, best first. */
static int candidates(const Search *s, const float *row, int32_t *codes, double *values) {
    int count = 0;
    for (int32_t code = 0; code < s->classes; code++) {
        if (!(row[code] >= (float)s->least_probability)) continue;
        int at = count;
        for (; at && values[at - 1] < row[code]; at--) codes[at] = codes[at - 1], values[at] = values[at - 1];
        codes[at] = code, values[at] = row[code];
        count += count < MOST_CODES;
    }
    return count;
}

static int32_t best_link(const Search *s, const Work *w, int is_last) {
    int32_t link = -1;
    double best = -1;
    for (const Path *path = w->beam; path < w->beam + w->width; path++) {
        double total = 0;
        for (const Path *same = w->beam; same < w->beam + w->width; same++)
            if (same->spelled == path->spelled)
                total += same->total * (same->prefix ? s->least_share * s->least_share : ending_odds(s, same, is_last));
        if (total > best) best = total, link = path->link;
    }
    return link;
}

Index best_symbols(const Search *s, const float *probabilities, Index steps, int is_last, Symbol *symbols) {
    Work *w = malloc(sizeof *w + steps * BEAM_WIDTH * MOST_CODES * sizeof(Link));
    if (!w) return -1;
    w->beam[0] = (Path){.code = s->null, .link = -1, .unichar = SPACE, .total = 1, .most = 1};
    put_start(s, &w->beam[0].state);
    w->width = 1, w->links_used = 0;
    for (int32_t step = 0, lone = -1; step < steps; step++) {
        int32_t codes[MOST_CODES + 1];
        double values[MOST_CODES + 1];
        int count = candidates(s, probabilities + step * s->classes, codes, values);
        if (count == 1 && codes[0] == lone && s->merge_repeats) continue;
        lone = count == 1 ? codes[0] : -1;
        extend(s, w, step, codes, values, count);
        if (!w->count) extend(s, w, step, (int32_t[]){s->null}, (double[]){1}, 1);
        keep_best(s, w);
    }
    Index count = 0;
    int32_t last = best_link(s, w, is_last);
    for (int32_t link = last; link >= 0; link = w->links[link].before) count++;
    for (Index at = count; at; last = w->links[last].before) symbols[--at] = w->links[last].symbol;
    free(w);
    return count;
}
