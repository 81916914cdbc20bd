"""From rows and their words to the blocks of a page, in the input's pixels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import cast

import numpy as np

from netwright.formats.tesseract.unicharset import BidiClass
from netwright.ocr.bidi import from_the_right, runs_right_to_left, word_direction, word_order
from netwright.ocr.text import fold
from netwright.pages.characters import characters_of
from netwright.pages.document import Block, Line, Outline, Paragraph, Point, Word
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.recognition import Placed, Row

Direction = Callable[[Sequence[Row]], bool]
"""Whether a paragraph of these rows is read from the right."""


def is_right_to_left(rows: Sequence[Row], otherwise: bool = False) -> bool:
    """By the letters, since a stray Latin word is often short."""
    counts = Counter(chain.from_iterable(word.spelled.bidi_classes for row in rows for word in row.words))
    right, left = counts[BidiClass["R"]] + counts[BidiClass["AL"]], counts[BidiClass["L"]]
    return otherwise if right == left else right > left


def tesseracts_direction(rows: Sequence[Row]) -> bool:
    return runs_right_to_left("".join(word_direction(word.spelled.bidi_classes) for row in rows for word in row.words))


def block_of(
    paragraphs: Sequence[Sequence[Sequence[Row]]], sheet: Sheet, direction: Direction, with_characters: bool
) -> Block:
    """Each paragraph is given as its lines, and each line as its rows."""
    return Block(tuple(_paragraph(lines, sheet, direction, with_characters) for lines in paragraphs))


def text_of(row: Row) -> str:
    return " ".join(text for _, text, _ in _in_order(row.words, is_right_to_left([row])))


def _in_order(words: Sequence[Placed], right_to_left: bool) -> Iterator[tuple[int, str, bool]]:
    """Each word's index and text, and whether it is read from the right."""
    directions = "".join(word_direction(word.spelled.bidi_classes) for word in words)
    for index, reverse in word_order(directions, right_to_left):
        symbols, classes = words[index].spelled.symbols, words[index].spelled.bidi_classes
        yield index, fold(from_the_right(symbols, classes) if reverse else "".join(symbols)), reverse


def _paragraph(lines: Sequence[Sequence[Row]], sheet: Sheet, direction: Direction, with_characters: bool) -> Paragraph:
    right_to_left = direction([row for rows in lines for row in rows])
    from_the_left = (sorted(rows, key=lambda row: row.shape.left) for rows in lines)
    made = tuple(_line(rows, sheet, right_to_left, with_characters) for rows in from_the_left)
    languages = Counter(word.language for line in made for word in line.words)
    return Paragraph(made, languages.most_common(1)[0][0], right_to_left)


def _line(rows: Sequence[Row], sheet: Sheet, right_to_left: bool, with_characters: bool) -> Line:
    placed = [pair for row in rows for pair in zip(row.words, _extents(row), strict=True)]
    owners = [row for row in rows for _ in row.words]
    words = []
    for index, text, reverse in _in_order([word for word, _ in placed], right_to_left):
        word, (left, top, right, bottom) = placed[index]
        outline = cast(Outline, sheet.located((left, top), (right, top), (right, bottom), (left, bottom)))
        characters = characters_of(owners[index], word, top, bottom, reverse) if with_characters else ()
        words.append(Word(text, outline, word.spelled.confidence, word.language, reverse, characters))
    lefts, tops, rights, bottoms = zip(*(extent for _, extent in placed), strict=True)
    left, top, right, bottom = min(lefts), min(tops), max(rights), max(bottoms)
    shape = max(rows, key=lambda row: row.shape.letters).shape
    baseline = sheet.located((left, rows[0].shape.baseline(left)), (right, rows[-1].shape.baseline(right)))
    return Line(
        tuple(words),
        cast(Outline, sheet.located((left, top), (right, top), (right, bottom), (left, bottom))),
        cast(tuple[Point, Point], baseline),
        x_height=round(shape.x_height * sheet.zoom, 2),
        ascent=round(shape.ascent * sheet.zoom, 2),
        descent=round(shape.descent * sheet.zoom, 2),
        right_to_left=right_to_left,
        number_in_file=rows[0].number_in_file,
    )


def _extents(row: Row) -> Iterator[tuple[float, float, float, float]]:
    """Left, top, right and bottom of each word's ink, on the sheet."""
    strip, height = row.strip, len(row.strip.ink)
    # Weights for the rows of pixels find each column's ends sooner than a search down the columns does.
    weights = np.arange(1, height + 1, dtype=np.min_scalar_type(height))[:, None]
    rises, depths = ((strip.ink * each).max(axis=0) for each in (weights[::-1], weights))
    tops = np.where(rises, strip.tops + (height - rises), np.inf)
    bottoms = np.where(depths, strip.tops + depths, -np.inf)
    for word in row.words:
        top = tops[word.left : word.right].min(initial=np.inf)
        bottom = bottoms[word.left : word.right].max(initial=-np.inf)
        if top > bottom:
            top, bottom = strip.tops.min(), strip.tops.max() + height
        yield strip.left + word.left, float(top), strip.left + word.right, float(bottom)
