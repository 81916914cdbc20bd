"""Telling rows of text from what only looked like it: pieces of pictures, ornaments, stains and the page's edges."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from netwright.pages.boxes import Boxes, Mask, neighbours, quantile
from netwright.pages.layout.stacks import Cell, above_and_below, boxes_of, levelled
from netwright.pages.recognition import DASHES, Row, certainty

# The certainty that a row needs on its own, by its number of letters and digits. Junk is seldom long and sure.
_LENGTHS, _NEEDED = (1, 2, 4, 8, 16), (0.85, 0.8, 0.68, 0.58, 0.5)
_GOOD_PAGE, _WORST_PAGE = 0.85, 0.65
_IN_COMPANY = 0.7  # of what a row needs on its own
_LENIENCY = 0.6  # likewise
_SURE_SIGN = 0.9
_LEVEL, _RAISED = 0.15, 0.6  # of a row's size
_CROWDED = 0.15
_MURKY = 20  # grey levels
_MOST_WITHIN = 24  # rows that are sought within another
_LONG = 12  # letters


def without_non_text(rows: Sequence[Row], lenient: bool = False) -> list[Row]:
    """`lenient` is for rows that are known to be text, or likely to."""
    rows = [row for row in rows if row.words]
    if not rows:
        return []
    certainties = np.array([certainty(row.words) for row in rows])
    lengths = np.array([sum(s.isalnum() for word in row.words for s in word.spelled.symbols) for row in rows])
    is_regular = np.array([row.shape.letters >= _LONG and row.shape.regularity > 0.6 for row in rows])
    # A model that does not know the type is unsure of everything.
    page = max(quantile(certainties[is_regular], 0.5), _WORST_PAGE) if is_regular.sum() >= 3 else 1
    marks = np.array([row.shape.letters or _LONG for row in rows])  # One blot may be read as many letters.
    by_length = np.interp(np.minimum(lengths, 2 * marks), _LENGTHS, _NEEDED)
    needed = by_length * min(1, page / _GOOD_PAGE) * (_LENIENCY if lenient else 1)
    kept = ((certainties >= needed) & (lengths > 0)) | (is_regular & (certainties > 0.6 * needed))
    cells, is_text = levelled([row.shape for row in rows], [0] * len(rows)), kept & (lengths >= 3)
    among, beside = _among_text(cells, is_text), _beside_text(cells, is_text)
    kept |= among & (certainties > 0.5 * needed) & (lengths >= 2)
    # A lone digit, letter or sign: a table's cell, a page number in a list, a closing brace.
    kept |= (among | (beside & (lengths > 0))) & (certainties > _IN_COMPANY * needed)
    # A model may be sure that it sees a dash, and still waver between the lengths.
    is_dash = np.array([all(set(DASHES).issuperset(word.spelled.symbols) for word in row.words) for row in rows])
    kept |= beside & _among_text(cells, kept) & ((lengths > 0) | is_dash | (certainties > _IN_COMPANY))
    # A model is never sure of bare stems, so those of one column vouch for each other.
    is_numeral = beside & np.array([all(set(word.spelled.symbols) == {"I"} for word in row.words) for row in rows])
    kept |= is_numeral & _among_text(cells, kept | is_numeral)
    # A cell among others that are all short, or a sign that stands above the baseline, such as an asterisk.
    is_likely = certainties > np.where(lengths, _IN_COMPANY * needed, _SURE_SIGN)
    kept |= is_likely & _among_text(cells, kept) & _beside_text(cells, kept, raised=lengths == 0)
    kept |= _close_beside(cells, kept & (certainties > _GOOD_PAGE)) & (certainties > 0.5 * needed) & (marks == 1)
    kept &= lenient | (certainties > _GOOD_PAGE) | _stand_clear(rows, is_regular)
    kept &= lenient | ~_are_stray_strokes(rows, lengths)
    kept &= ~_within_others(rows, kept, lengths * certainties)
    return [row for row, keep in zip(rows, kept, strict=True) if keep]


def _are_stray_strokes(rows: Sequence[Row], lengths: np.ndarray) -> Mask:
    """A model that knows Chinese is sure that any stroke is one, such as 一. On a page with no such text, it is not."""
    symbols = ("".join(symbol for word in row.words for symbol in word.spelled.symbols) for row in rows)
    wide = np.array([sum(unicodedata.east_asian_width(letter) == "W" for letter in text) for text in symbols])
    is_stray = (wide > 0) & (wide <= 2) & (lengths <= 3)
    return is_stray & (not wide[~is_stray].any()) & (lengths.sum() > 20 * _LONG)


def _stand_clear(rows: Sequence[Row], is_regular: Mask) -> Mask:
    """Text lies on even paper, and has some above or below it. A piece of a picture or a pattern does not."""
    paper = np.array([quantile(row.strip.pixels[::3, ::3].ravel(), 0.65) for row in rows])
    is_even = is_regular | (paper > quantile(paper, 0.75) - _MURKY)
    return is_even & (np.array([row.strip.crowding for row in rows]) < _CROWDED)


def _among_text(cells: Sequence[Cell], is_text: Mask) -> Mask:
    """Whether a row of text of the same size stands right above or below, and reaches as far."""
    among = np.zeros(len(cells), np.bool_)
    upper, lower = above_and_below(boxes_of(cells))
    for one, other in (*zip(upper, lower, strict=True), *zip(lower, upper, strict=True)):
        cell, text = cells[one], cells[other]
        is_within = text.left - 2 * text.size < cell.left and cell.right < text.right + 2 * text.size
        among[one] |= is_text[other] and is_within and max(cell.size, text.size) < 1.5 * min(cell.size, text.size)
    return among


def _beside_text(cells: Sequence[Cell], is_text: Mask, raised: Mask | None = None) -> Mask:
    """Whether a row of text of the same size stands on the same baseline. The `raised` may stand above that."""
    beside = np.zeros(len(cells), np.bool_)
    texts = sorted((cells[index] for index in np.flatnonzero(is_text).tolist()), key=lambda text: text.base)
    bases = np.array([text.base for text in texts])
    for index in np.flatnonzero(~is_text).tolist():
        cell = cells[index]
        rise = _RAISED if raised is not None and raised[index] else _LEVEL
        first, last = np.searchsorted(bases, cell.base + np.array([-_LEVEL, rise]) * cell.size)
        beside[index] = any(cell.has_size_of(text) for text in texts[first:last])
    return beside


def _close_beside(cells: Sequence[Cell], is_text: Mask) -> Mask:
    """Whether the next row on the same baseline is text of the same size, as with letters in boxes."""
    boxes, beside = boxes_of(cells), np.zeros(len(cells), np.bool_)
    first, second = neighbours(boxes, band=quantile(boxes.height, 0.5), reach=1)
    a, b = boxes[first], boxes[second]
    fits = (np.maximum(np.abs(a.bottom - b.bottom), np.abs(a.top - b.top)) < _LEVEL * a.height) & (
        b.x - a.x < 3 * a.height
    )
    beside[first[fits & is_text[second]]] = beside[second[fits & is_text[first]]] = True
    return beside


def _within_others(rows: Sequence[Row], kept: Mask, strengths: np.ndarray) -> Mask:
    """Whether most of a row lies in a stronger one, which has then read its ink already."""
    shapes = [row.shape for row in rows]
    boxes = Boxes.of(shape.bounds for shape in shapes)
    within = np.zeros(len(rows), np.bool_)
    (chosen,) = np.nonzero(kept)
    if not len(chosen):
        return within
    some = boxes[chosen]
    first, second = neighbours(some, band=quantile(some.height, 0.5), reach=_MOST_WITHIN)
    weak, strong = chosen[np.r_[first, second]], chosen[np.r_[second, first]]
    a, b = boxes[weak], boxes[strong]
    overlaps = (strengths[strong] > strengths[weak]) & (a.shared_width(b) > 0.6 * a.width) & (a.shared_height(b) > 0)
    for index, other in zip(weak[overlaps].tolist(), strong[overlaps].tolist(), strict=True):
        shape, rival = shapes[index], shapes[other]
        above_base = rival.baseline((shape.left + shape.right) / 2) - shape.curve[0] + shape.ascent / 2
        within[index] |= -rival.below < above_base < rival.above
    return within
