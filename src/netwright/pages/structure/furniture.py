"""A page's furniture: running heads and feet, and page numbers."""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise
from statistics import median

from netwright.pages.document import Role
from netwright.pages.structure.level import LevelPage, Phrase, Token, base_of, text_rows
from netwright.pages.structure.markers import CAPTION, CHAPTER, NOTE, PAGE_NUMBER
from netwright.pages.structure.passages import (
    LARGER,
    LONGEST_HEADING,
    MARGIN,
    SMALLER,
    TITLE,
    Passage,
    size_of,
)

_LEAST_LINES = 4  # on a page that has any
_APART, _APART_WITH_NUMBER = 1.4, 1.15  # times the usual distance between lines


def find_furniture(level: LevelPage, in_tables: Set[Token], body: float) -> Iterator[Passage]:
    """Running heads and feet, and page numbers: the first and last rows, if they stand apart or hold a number."""
    rows = text_rows(phrase for line in level.phrases for phrase in line)
    if len(rows) < _LEAST_LINES:
        return
    pitch = median(base_of(lower) - base_of(upper) for upper, lower in pairwise(rows))
    ends: dict[Role, tuple[list[list[Phrase]], float]]
    ends = {"header": (rows, level.top), "footer": (rows[::-1], level.bottom)}
    for role, (inwards, edge) in ends.items():
        for row, following in pairwise(inwards[:3]):
            if any(phrase.tokens[0] in in_tables for phrase in row):
                break
            gap = abs(base_of(row) - base_of(following)) / max(pitch, 1.5 * body)
            is_in_margin = abs(base_of(row) - edge) < MARGIN * (level.bottom - level.top)
            passages = _furniture_in(row, role, gap, is_in_margin, following, body)
            yield from passages
            if not passages or any(passage.role != "page-number" for passage in passages):
                break


def _furniture_in(
    row: Sequence[Phrase], role: Role, gap: float, is_in_margin: bool, following: Sequence[Phrase], body: float
) -> list[Passage]:
    """`gap` is the distance to the `following` row, in usual distances between lines."""
    text = " ".join(phrase.text for phrase in row)
    if PAGE_NUMBER.fullmatch(text) and (len(row) == 1 or not text.replace(" ", "").isdigit()):
        is_chapter = role == "header" and (size_of(row) > TITLE * body or not (is_in_margin or text.strip("IVXLC.")))
        return [] if is_chapter else [Passage(list(row), "page-number")]
    if size_of(row) > LARGER * body or len(text) > 2 * LONGEST_HEADING or CAPTION.match(text):
        return []
    if sum(map(str.isalpha, text)) < 3:
        return []
    is_small = size_of(row) < SMALLER * body
    may_be_heading = role == "header" and not is_small and not following[0].text[0].islower()
    if len(row) == 1 and is_in_margin and gap > _APART and text.isupper() and not may_be_heading:
        row = _with_number_apart(row[0])
    numbers = [phrase for phrase in (row[0], row[-1]) if PAGE_NUMBER.fullmatch(phrase.text)]
    numbers = [phrase for phrase in numbers if not re.fullmatch(r"(1[5-9]|20)[0-9]{2}", phrase.text)]  # not a year
    is_number_apart = bool(numbers) and (text.isupper() or row[-1].left - row[0].right > 3 * body)
    if role == "footer" and NOTE.match(text) and not is_number_apart:
        return []
    # A page that begins in mid-sentence has no heading above that.
    interrupts = role == "header" and following[0].text[0].islower() and (text.isupper() or gap > _APART)
    stands_apart = gap > _APART and is_in_margin and (is_small or len(row) > 1) and len(text) < LONGEST_HEADING
    is_sentence = role == "footer" and text.endswith(".") and len(row) == 1 and not is_small
    if is_sentence or not (
        (numbers and gap > _APART_WITH_NUMBER) or interrupts or (stands_apart and not CHAPTER.match(text))
    ):
        return []
    if not numbers and max(len(phrase.text) for phrase in row) > 0.9 * max(len(p.text) for p in following) > 30:
        return []  # the first line of a paragraph, or of one in each column
    return _beside_numbers(row, numbers, role, body)


def _beside_numbers(row: Sequence[Phrase], numbers: Sequence[Phrase], role: Role, body: float) -> list[Passage]:
    """A running head may be widely spaced, or have a left and a right part."""
    passages: list[Passage] = []
    for before, phrase in zip([None, *row], row, strict=False):
        if before and before not in numbers and phrase not in numbers and phrase.left - before.right < 4 * body:
            passages[-1].lines.append(phrase)
        else:
            passages.append(Passage([phrase], "page-number" if phrase in numbers else role))
    return passages


def _with_number_apart(line: Phrase) -> list[Phrase]:
    """A page number may stand only a space from its running head. A year is none."""
    tokens = line.tokens
    for number, rest in ((tokens[:1], tokens[1:]), (tokens[-1:], tokens[:-1])) if len(tokens) > 2 else ():
        if number[0].word.text.isdecimal() and len(number[0].word.text) <= 3:
            return sorted([Phrase(number), Phrase(rest)], key=lambda phrase: phrase.left)
    return [line]
