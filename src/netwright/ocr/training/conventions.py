"""What the start model's readings of the user's lines tell about the differences between the two."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from netwright.formats.tesseract.alphabet import Alphabet

LINE_END = "$"
_FEWEST_CASES, _CLEAR_MAJORITY = 3, 0.6  # for a difference to count as a convention
_LOOK_ALIKES = ("'’‘ʼ`´", '"“”„', "-‐‑–—¬⸗=", ",،", ";؛", "?؟", "|।", "يیى", "كک", "rꝛ")

Readings = Sequence[tuple[str, str]]
"""Each line's transcription, and what the start model reads."""


def find_conventions(readings: Readings) -> dict[str, str]:
    """Where the user always writes another character than the start model reads, such as ' for ’.

    A key that ends in `LINE_END` holds only there. The model's mistakes look much the same as conventions, so only
    pairs that mean the same count.
    """
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    for typed, read, ends_line in _aligned(readings):
        cases[read][typed] += 1
        if ends_line:
            cases[read + LINE_END][typed] += 1
    written = {key for text, _ in readings for key in (*text, text[-1:] + LINE_END)}
    conventions = {}
    for key, counts in cases.items():
        ((typed, count),) = counts.most_common(1)
        is_clear = count >= max(_FEWEST_CASES, _CLEAR_MAJORITY * counts.total())
        if is_clear and key not in written and _mean_the_same(key[0], typed):
            conventions[key] = typed
    return conventions


def find_stand_ins(readings: Readings, known: Alphabet, grown: Alphabet) -> dict[str, str]:
    """For each character that the start model lacks, the one that it most often reads in its place."""
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    for typed, read, _ in _aligned(readings):
        is_new = known.missing(typed) and not grown.missing(typed)
        if is_new and not known.missing(read) and not grown.missing(read) and read != " ":
            cases[typed][read] += 1
    return {typed: counts.most_common(1)[0][0] for typed, counts in cases.items()}


def _aligned(readings: Readings) -> Iterator[tuple[str, str, bool]]:
    """Each character that was typed and read, rightly or not, and whether it ends the reading."""
    for text, reading in readings:
        for edit in Levenshtein.opcodes(text, reading):
            typed, places = text[edit.src_start : edit.src_end], range(edit.dest_start, edit.dest_end)
            for character, place in zip(typed, places, strict=False):
                yield character, reading[place], place == len(reading) - 1


def _mean_the_same(first: str, second: str) -> bool:
    if first.isdecimal() and second.isdecimal():
        return int(first) == int(second)
    is_variant = unicodedata.normalize("NFKC", first) == unicodedata.normalize("NFKC", second)
    return is_variant or any(first in group and second in group for group in _LOOK_ALIKES)
