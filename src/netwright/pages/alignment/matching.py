"""Which stretch of a page's transcription each line of its reading shows, and whether that is beyond doubt.

Each line is looked for on its own, the longest first, in the text that no other has claimed. So the two may differ in
order, and either may have parts that the other lacks. Then each break between two lines is settled by both of them.
Texts are compared without spaces, marks and letter case, which a model that is new to the type often gets wrong.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from netwright.ocr.text import fold

HYPHENS = "-‐‑¬⸗=–⹀֊־"
_LOOK_ALIKES = dict.fromkeys(HYPHENS, "-") | dict.fromkeys("’‘ʼ`´", "'") | dict.fromkeys("“”„", '"') | {"ꝛ": "r"}
_PAPER_EDGES = set("|¦!/\\[]{}_")
_SPECK_AFTER_HYPHEN = re.compile(f"(?<=[{HYPHENS}])[.,]$")
_CLAIMED = 0  # stands for text that belongs to a line already, and matches nothing

# Shares of a line's characters that may be wrong: to have a place at all, to be sure next to its neighbour on the
# page, and to be sure without one.
_MOST_ERRORS_PLACED, _MOST_ERRORS_ANCHORED, _MOST_ERRORS_ALONE = 0.5, 0.35, 0.15
# The rest are in characters, or in edits of one.
_SHORTEST_ALONE = 10
_LONGEST_SCRAP = 3  # so short a reading fits inside many words
_WIDEST_JOINT = 3  # unclaimed text between two lines that follow each other
_LONGEST_MISREADING = 4  # a longer run of errors may be a word that differs
_MOST_SURPLUS, _MOST_SURPLUS_AT_AN_END = 2, 1  # of characters that one side has in a run of errors, and the other not
_SHORTEST_OTHER_WORD = 3  # a shorter word is easily misread as a whole
# What speaks for a break at some place, beside the two readings.
_AT_LINE_BREAK, _AT_SPACE, _AT_READ_HYPHEN, _INSIDE_WORD = -1.0, 0.0, 0.0, 1.4
_LEAST_MARGIN = 0.55  # by which a break must beat every other
_FEWEST_SPACES = 0.04  # of the characters; with fewer, the script breaks lines anywhere


@dataclass(frozen=True)
class Match:
    text: str
    is_sure: bool


@dataclass(frozen=True)
class Alignment:
    """A match, or None, for each line. Of the text's `characters`, the sure lines show `matched_characters`."""

    matches: list[Match | None]
    characters: int
    matched_characters: int


@dataclass
class _Line:
    """`key` lacks the `hyphen` that ended the reading. `start` and `end` count in the transcription's key.

    A loose end is a single letter or digit, which may be a number or a note in the margin.
    """

    index: int
    key: str
    words: list[str]
    hyphen: str
    has_loose_ends: tuple[bool, bool]
    start: int = 0
    end: int = 0
    is_anchored: bool = False
    has_sure_breaks: bool = True
    has_rival: bool = False


class _Transcription:
    def __init__(self, raw: str) -> None:
        self.text = "\n".join(filter(None, map(fold, raw.splitlines())))
        self._offsets = [index for index, character in enumerate(self.text) if _is_compared(character)]
        self.key = "".join(_simplified(self.text[index]) for index in self._offsets)
        self._offsets.append(len(self.text))
        self.characters = set(self.key)
        self.codes = _codes(self.key)
        self.has_words = self.text.count(" ") >= _FEWEST_SPACES * len(self.text)

    def between(self, start: int, end: int) -> str:
        return fold(self.text[self._offsets[start] : self._offsets[end]])

    def is_inside_word(self, position: int) -> bool:
        return self._before(position) not in f" \n{HYPHENS}" and self.has_words

    def break_cost(self, position: int, after_hyphen: bool) -> float:
        if self._before(position) == "\n":
            return _AT_LINE_BREAK
        if self.is_inside_word(position):
            return _AT_READ_HYPHEN if after_hyphen else _INSIDE_WORD
        return _AT_SPACE

    def _before(self, position: int) -> str:
        return self.text[self._offsets[position] - 1] if 0 < position < len(self.key) else "\n"


def align_text(readings: Sequence[str], transcription: str, hyphen: str | None = None) -> Alignment:
    """Where the transcription has rejoined a word, the line ends in `hyphen`, or else in the one that was read."""
    text = _Transcription(transcription)
    lines = [
        _line(index, _without_stray_marks(fold(reading), text.characters)) for index, reading in enumerate(readings)
    ]
    placed = sorted(_place(lines, text), key=lambda line: line.start)
    for before, after in pairwise([None, *placed, None]):
        if before and after and after.start - before.end <= _WIDEST_JOINT:
            _settle_break(before, after, text)
            if after.index == before.index + 1:
                before.is_anchored = after.is_anchored = True
        else:
            _settle_break(before, None, text)
            _settle_break(None, after, text)
    matches: list[Match | None] = [None] * len(lines)
    matched = 0
    for line in placed:
        if line.start < line.end:
            matches[line.index] = match = _match(line, text, hyphen)
            matched += (line.end - line.start) * match.is_sure
    return Alignment(matches, len(text.key), matched)


def _is_compared(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character) not in ("Mn", "Me", "Cf", "Cc")


def _simplified(character: str) -> str:
    return _LOOK_ALIKES.get(character) or unicodedata.normalize("NFKD", character)[0].lower()[0]


def _word_keys(text: str) -> list[str]:
    return ["".join(map(_simplified, filter(_is_compared, word))) for word in text.split()]


def _codes(key: str) -> NDArray[np.int32]:
    return np.fromiter(map(ord, key), np.int32, len(key))


def _without_stray_marks(reading: str, characters: set[str]) -> str:
    """The edge of the paper is often read as "|", and a speck after a hyphen as a stop."""
    stray = _PAPER_EDGES - characters
    return _SPECK_AFTER_HYPHEN.sub("", " ".join(word for word in reading.split() if word not in stray))


def _line(index: int, reading: str) -> _Line:
    words = reading.split() or [""]
    hyphen = reading[-1] if len(reading) > 1 and reading[-1] in HYPHENS else ""
    keys = _word_keys(reading.removesuffix(hyphen))
    first, last = (len(word) == 1 and word.isalnum() for word in (words[0], words[-1]))
    return _Line(index, "".join(keys), keys, hyphen, (first, last))


def _costs_by_end(key: str, codes: NDArray[np.int32]) -> NDArray[np.int32]:
    """For each position in `codes`, the fewest edits from `key` to any stretch that ends there (Sellers, 1980)."""
    positions = np.arange(len(codes) + 1, dtype=np.int32)
    costs = np.zeros_like(positions)
    for character in key:
        substituted = costs[:-1] + (codes != ord(character))
        costs += 1
        np.minimum(costs[1:], substituted, out=costs[1:])
        costs = np.minimum.accumulate(costs - positions) + positions
    return costs


def _costs_by_start(key: str, codes: NDArray[np.int32]) -> NDArray[np.int32]:
    return _costs_by_end(key[::-1], codes[::-1])[::-1]


def _place(lines: Sequence[_Line], text: _Transcription) -> list[_Line]:
    free, placed = text.codes.copy(), list[_Line]()
    read_up_to = list(accumulate(len(line.key) for line in lines))
    for line in sorted((line for line in lines if line.key), key=lambda line: -len(line.key)):
        costs = _costs_by_end(line.key, free)
        least = int(costs.min())
        if least > _MOST_ERRORS_PLACED * len(line.key):
            continue
        # Of equally good places, as for a refrain, take the one that the nearest placed line points to.
        nearest = min(placed, key=lambda other: abs(other.index - line.index), default=None)
        expected = read_up_to[line.index] + (nearest.end - read_up_to[nearest.index] if nearest else 0)
        (ends,) = np.nonzero((costs == least) & np.append(False, free != _CLAIMED))
        if not len(ends):
            continue
        line.end = int(ends[np.abs(ends - expected).argmin()])
        first = max(line.end - 2 * len(line.key), 0)
        # The shortest of the best stretches, which leaves what is in doubt to the neighbours.
        line.start = line.end - int(_costs_by_start(line.key, free[first : line.end])[::-1].argmin())
        if line.start == line.end or (free[line.start : line.end] == _CLAIMED).any():
            continue
        follows_hyphen = line.index > 0 and lines[line.index - 1].hyphen
        splits_word = text.is_inside_word(line.end) or (text.is_inside_word(line.start) and not follows_hyphen)
        if len(line.key) <= _LONGEST_SCRAP and splits_word:
            continue
        rivals = np.flatnonzero(costs <= least + 1)
        line.has_rival = bool((np.abs(rivals - line.end) > len(line.key) // 2 + 1).any())
        free[line.start : line.end] = _CLAIMED
        placed.append(line)
    return placed


def _settle_break(before: _Line | None, after: _Line | None, text: _Transcription) -> None:
    """Moves the end of one line and the start of the next to where they fit best. Either may be missing."""
    sides = [line for line in (before, after) if line]
    if not sides:
        return
    reach = _WIDEST_JOINT + 1
    near = [before.end] if before else []
    near += [after.start] if after else []
    positions = np.arange(max(min(near) - reach, 0), min(max(near) + reach, len(text.key)) + 1)
    costs = np.array([text.break_cost(position, bool(before and before.hyphen)) for position in positions.tolist()])
    if before:
        first = max(min(before.start, positions[0]) - reach, 0)
        codes = text.codes[first : positions[-1]]
        has_kept_hyphen = before.hyphen and "-" in text.key[max(before.end - 1, 0) : before.end + 3]
        costs += _costs_by_end(f"{before.key}-" if has_kept_hyphen else before.key, codes)[positions - first]
    if after:
        codes = text.codes[positions[0] : max(after.end, positions[-1]) + reach]
        costs += _costs_by_start(after.key, codes)[positions - positions[0]]
    best, *others = np.argsort(costs, kind="stable")
    for line in sides:
        line.has_sure_breaks &= not others or costs[others[0]] - costs[best] >= _LEAST_MARGIN
    if before:
        before.end = int(positions[best])
    if after:
        after.start = int(positions[best])


def _match(line: _Line, text: _Transcription, hyphen: str | None) -> Match:
    shown, key = text.between(line.start, line.end), text.key[line.start : line.end]
    is_sure = line.has_sure_breaks
    if line.hyphen and key.endswith("-"):
        key = key[:-1]
    elif line.hyphen and text.is_inside_word(line.end):
        shown += hyphen or line.hyphen
    elif line.hyphen:
        is_sure = False  # Either the model made it up, or the transcription lacks it.
    elif text.is_inside_word(line.end):
        # Old prints break words without a hyphen. But a wrong last character may be one that was misread.
        is_sure &= line.key[-1] == key[-1] or (line.key[-1].isalpha() and line.key[-2:-1] != key[-1])
    errors = Levenshtein.distance(line.key, key) / max(len(key), 1)
    if line.is_anchored:
        is_sure &= errors <= _MOST_ERRORS_ANCHORED
    else:
        is_sure &= errors <= _MOST_ERRORS_ALONE and len(key) >= _SHORTEST_ALONE and not line.has_rival
    words = _word_keys(text.between(line.start, line.start + len(key)))
    is_sure = is_sure and _differs_only_by_misreadings(line, key) and not _has_other_word(line.key, words)
    return Match(shown, bool(is_sure) and not _has_extra_word(words, line.key) and not _has_extra_word(line.words, key))


def _has_extra_word(words: Sequence[str], other: str) -> bool:
    """Whether `other` has nothing at all for a word that is too short to make a long run of errors."""
    distance = Levenshtein.distance("".join(words), other)
    return any(
        Levenshtein.distance("".join([*words[:index], *words[index + 1 :]]), other) == distance - len(word)
        for index, word in enumerate(words)
        if word.isalnum() and len(word) <= _MOST_SURPLUS
    )


def _has_other_word(read: str, words: Sequence[str]) -> bool:
    """Whether a digit was read as another, or no letter of a word was read. Either may be a slip in the text."""
    key, is_read = "".join(words), [True] * sum(map(len, words))
    for edit in Levenshtein.editops(read, key):
        if edit.tag == "replace" and read[edit.src_pos].isdigit() and key[edit.dest_pos].isdigit():
            return True
        if edit.tag != "delete":
            is_read[edit.dest_pos] = False
    spans = pairwise(accumulate(map(len, words), initial=0))
    letters = ([is_read[index] for index in range(*span) if key[index].isalnum()] for span in spans)
    return any(len(word) >= _SHORTEST_OTHER_WORD and not any(word) for word in letters)


def _differs_only_by_misreadings(line: _Line, key: str) -> bool:
    """False if the image seems to show a word, or a number in the margin, that the text lacks, or the reverse."""
    for is_wrong, group in groupby(Levenshtein.opcodes(line.key, key), lambda opcode: opcode.tag != "equal"):
        if not is_wrong:
            continue
        edits = list(group)
        read, typed = edits[-1].src_end - edits[0].src_start, edits[-1].dest_end - edits[0].dest_start
        at_ends = edits[0].src_start == 0, edits[-1].src_end == len(line.key)
        if max(read, typed) > _LONGEST_MISREADING:
            return False
        if abs(read - typed) > (_MOST_SURPLUS_AT_AN_END if any(at_ends) else _MOST_SURPLUS):
            return False
        if not typed and any(
            at_end and is_loose for at_end, is_loose in zip(at_ends, line.has_loose_ends, strict=True)
        ):
            return False
    return True
