"""Which lines to show next.

1. Lines that were left half edited.
2. Transcribed lines that the model reads otherwise, the surest disagreement first.
3. Lines without a transcription, by what they would teach. Among them come the test lines, in random order.
4. Transcribed lines that the model agrees with.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import fmean

from rapidfuzz.distance import Levenshtein

from netwright.ocr.text import fold
from netwright.pages.cutting import Words, text_of_words
from netwright.review.index import Index, Row

TEST_SHARE = 1 / 8
MOST_TEST_LINES = 200
UNSURE_BELOW = 0.8  # a word's confidence
DISAGREES = 1000.0  # the priorities from here on
_UNREAD, _AGREES = -1.0, -1000.0
_CANDIDATES = 120
# A line's mean confidence: below the first it is likely a smudge or a picture, and above the second it is text.
_ILLEGIBLE, _LEGIBLE = 0.15, 0.45
_LONGEST_USEFUL = 80  # characters. Beyond it, a line takes longer to check, and teaches no more for the time.
_DOUBT_ABOUT_ANY_WORD = 0.15
_PAIR_WEIGHT = 0.2  # of an unseen pair of characters, beside an unseen character
_SAME_PAGE_COST = 0.03  # for each line that its page has given already
_FURTHER_WORDS_WEIGHT = 0.1


def draw_for(name: str, seed: int) -> float:
    return int.from_bytes(hashlib.sha256(ascii((seed, name)).encode()).digest()[:6]) / 2**48


def ranked(row: Row) -> Row:
    """With the priority that its text and reading give it. A test line is chosen by chance alone."""
    priority = _UNREAD - row.draw
    if row.words is not None and row.transcription:
        strength = disagreement(row.words, row.transcription)
        priority = DISAGREES + strength if strength else _AGREES + _doubt(row.words)
    elif row.words is not None:
        priority = _doubt(row.words) * _legibility(row.words)
    awaits_proofreading = row.status == "unchecked" and bool(row.transcription)
    return replace(row, priority=priority, is_test=row.draw < TEST_SHARE and not awaits_proofreading)


def disagreement(words: Words, text: str) -> float:
    """Mostly that about the worst word. Scattered single errors are more often the model's than the typist's."""
    reading, text = text_of_words(words), fold(text)
    if not words:
        return float(bool(text))
    ends = list(accumulate(len(word) + 1 for word, _ in words))
    errors = [0.0] * len(words)
    for edit in Levenshtein.editops(reading, text):
        index = next((index for index, end in enumerate(ends) if edit.src_pos < end), len(words) - 1)
        errors[index] += 0.5 + words[index][1]
    return max(errors) + _FURTHER_WORDS_WEIGHT * (sum(errors) - max(errors))


def _doubt(words: Words) -> float:
    """About how much there is to correct."""
    length = sum(len(word) for word, _ in words)
    doubt = sum((1 - confidence + _DOUBT_ABOUT_ANY_WORD) * len(word) for word, confidence in words)
    return math.sqrt(doubt * min(1, _LONGEST_USEFUL / max(length, 1)))


def _legibility(words: Words) -> float:
    if not words:
        return 0.0
    confidence = fmean([confidence for _, confidence in words], [len(word) or 1 for word, _ in words])
    return min(max((confidence - _ILLEGIBLE) / (_LEGIBLE - _ILLEGIBLE), 0.05), 1.0)


def page_of(row: Row) -> str:
    """Lines are named for their page, with a number after it."""
    return row.name.rpartition("_")[0]


class Coverage:
    """The characters, pairs of characters and pages that the checked lines have."""

    def __init__(self) -> None:
        self.characters: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._pages: Counter[str] = Counter()

    def add(self, row: Row) -> None:
        # With what was read, or a misreading that the model keeps making would count as new for ever.
        for text in {row.text or "", text_of_words(row.words or [])}:
            self._pairs.update(pairwise(text))
        self.characters.update(row.text or "")
        self._pairs.update((character, "") for character in text_of_words(row.words or []))
        self._pages[page_of(row)] += 1

    def worth(self, row: Row, others: "Coverage") -> float:
        """Its priority, raised by what neither of the two has seen much of."""
        reading = text_of_words(row.words or [])

        def novelty(pairs: Iterable[tuple[str, str]]) -> float:
            return sum(1 / (1 + self._pairs[pair] + others._pairs[pair]) ** 2 for pair in set(pairs))

        new = novelty((character, "") for character in reading) + _PAIR_WEIGHT * novelty(pairwise(reading))
        repeats = self._pages[page_of(row)] + others._pages[page_of(row)]
        return row.priority * math.sqrt(1 + new) / (1 + _SAME_PAGE_COST * repeats)


def next_lines(index: Index, coverage: Coverage, shown: Sequence[Row], count: int) -> list[Row]:
    """`shown` are unchecked lines that the page has already."""
    taken = {row.id for row in shown}
    depth = _CANDIDATES + len(shown)

    def fresh(rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if row.id not in taken]

    chosen = fresh([*index.by_draw("edited", False, depth), *index.by_draw("edited", True, depth)])
    candidates = fresh(index.by_priority("unchecked", False, depth))
    tests = fresh(index.by_draw("unchecked", True, count + len(shown)))
    checked_tests = index.count("checked", True, MOST_TEST_LINES)
    planned = Coverage()
    for row in shown:
        planned.add(row)
    while len(chosen) < count and (candidates or tests):
        ahead = [*shown, *chosen]
        test_count = checked_tests + sum(row.is_test for row in ahead)
        is_due = test_count < min(TEST_SHARE * (index.counts["checked"] + len(ahead) + 1) - 0.5, MOST_TEST_LINES)
        if tests and (not candidates or (is_due and candidates[0].priority < DISAGREES)):
            chosen.append(tests.pop(0))
            continue
        chosen.append(row := _best(candidates, coverage, planned))
        candidates.remove(row)
        planned.add(row)
    return chosen[:count]


def _best(candidates: Collection[Row], coverage: Coverage, planned: Coverage) -> Row:
    first = next(iter(candidates))
    if not 0 < first.priority < DISAGREES:
        return first
    return max((row for row in candidates if row.priority > 0), key=lambda row: coverage.worth(row, planned))
