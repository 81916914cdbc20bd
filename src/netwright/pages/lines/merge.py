"""Putting rows together that came out in pieces, and giving them the punctuation at their ends."""

from collections import defaultdict
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from netwright.pages.boxes import Boxes, Floats, Indices, Mask, cheapest, connected, neighbours, quantile
from netwright.pages.layout.separators import Gutters
from netwright.pages.lines.dewarp import Shape, fitted, with_room_for_ascenders

_ROUNDS = 4
WIDEST_GAP = 3.2  # ascents
_COLUMN = 12  # letter heights across the narrowest
_LEAST_WITNESSES = 4
_LEAST_DOT = 3  # pixels across
_WIDEST_GAP_TO_PUNCTUATION = 0.9


class Fragment(NamedTuple):
    letters: Boxes
    shape: Shape


def merged_rows(fragments: list[Fragment], small: Boxes, gutters: Gutters, size: float, stroke: float) -> list[Shape]:
    fragments = _joined(fragments, gutters, size)
    shapes = with_room_for_ascenders([fragment.shape for fragment in fragments])
    shapes = _punctuated(shapes, small, gutters, size, stroke)
    # Punctuation may have closed a gap.
    fragments = _joined([old._replace(shape=new) for old, new in zip(fragments, shapes, strict=True)], gutters, size)
    return with_room_for_ascenders([fragment.shape for fragment in _split_at_gutters(fragments, size)])


def _split_at_gutters(fragments: list[Fragment], size: float) -> list[Fragment]:
    """Dirt in a narrow gutter joins two rows. The rows above and below show where they should have ended."""
    boxes = Boxes.of(fragment.shape.bounds for fragment in fragments)
    long = boxes[boxes.width > _COLUMN * size]
    first, second = neighbours(long, band=size, reach=1)
    a, b = long[first], long[second]
    gaps = Boxes(a.right, b.top, b.left, b.bottom)[(b.left > a.right) & (b.left - a.right < _COLUMN / 2 * size)]
    gaps = gaps[np.argsort(gaps.y)]
    windows = np.searchsorted(gaps.y, boxes.y[:, None] + np.array([-_COLUMN, _COLUMN]) * 1.5 * size).tolist()
    split = []
    for fragment, (low, high), y in zip(fragments, windows, boxes.y.tolist(), strict=True):
        near = gaps[low:high]
        while high - low >= _LEAST_WITNESSES and (parts := _split(fragment, near, y, size)):
            split.append(parts[0])
            fragment = parts[1]
        split.append(fragment)
    return split


def _split(fragment: Fragment, gaps: Boxes, y: float, size: float) -> tuple[Fragment, Fragment] | None:
    """At its first space that lines up with the `gaps` between other rows."""
    shape = fragment.shape
    gaps = gaps[(gaps.left > shape.left + size) & (gaps.right < shape.right - size)]
    if len(gaps) < _LEAST_WITNESSES or shape.ascent > 1.3 * quantile(gaps.height, 0.5):
        return None
    letters = fragment.letters[np.argsort(fragment.letters.left)]
    stout = letters[letters.width > 0.25 * size]  # A sliver may be a piece of a rule.
    ends, starts = np.maximum.accumulate(stout.right)[:-1], stout.left[1:]
    for end, start in zip(*(side[starts - ends > 0.5 * size].tolist() for side in (ends, starts)), strict=True):
        witnesses = gaps[np.minimum(gaps.right, start) - np.maximum(gaps.left, end) > 0.5 * gaps.width]
        if len(witnesses) < _LEAST_WITNESSES:
            continue
        left, right = quantile(witnesses.left, 0.5), quantile(witnesses.right, 0.5)
        # A heading has columns on one side only, and it would take luck for one of its words to begin with them.
        is_between = witnesses.y.min() < y < witnesses.y.max()
        if is_between or (abs(start - right) < 0.3 * size and start - end > 0.8 * (right - left)):
            end, start = max(end, min(left, start)), min(start, max(right, end))
            before, after = letters[letters.x < end], letters[letters.x > start]
            return Fragment(before, fitted(before, shape.left, end)), Fragment(after, fitted(after, start, shape.right))
    return None


def _joined(fragments: list[Fragment], gutters: Gutters, size: float) -> list[Fragment]:
    """In each round a fragment joins just one with more letters, so it cannot tie two rows together."""
    for _ in range(_ROUNDS):
        guests, hosts = _hosts([fragment.shape for fragment in fragments], gutters, size)
        if not len(guests):
            break
        groups = defaultdict(list)
        for group, fragment in zip(connected(len(fragments), guests, hosts).tolist(), fragments, strict=True):
            groups[group].append(fragment)
        fragments = list(map(_merged, groups.values()))
    return fragments


class _Shapes:
    """The same as columns."""

    def __init__(self, shapes: list[Shape]) -> None:
        self.boxes = Boxes.of(shape.bounds for shape in shapes)
        self.ascent, self.descent, self.letters = np.array([(s.ascent, s.descent, s.letters) for s in shapes]).T
        self._curves = np.array([shape.curve for shape in shapes]).T

    def baseline(self, which: Indices, x: Floats) -> Floats:
        """Level, past the ends."""
        along = (2 * (x - self.boxes.x[which]) / self.boxes.width[which]).clip(-1, 1)
        middle, slope, bend = self._curves[:, which]
        return middle + along * (slope + along * bend)


def _hosts(shapes: list[Shape], gutters: Gutters, size: float) -> tuple[Indices, Indices]:
    rows = _Shapes(shapes)
    first, second = neighbours(rows.boxes, band=size, reach=12)
    weights = rows.letters + rows.boxes.width / (rows.boxes.width.max() + 1)
    swap = weights[first] > weights[second]
    guest, host = np.where(swap, second, first), np.where(swap, first, second)
    a, b = rows.boxes[guest], rows.boxes[host]
    start, end = np.minimum(a.right, b.right), np.maximum(a.left, b.left)
    gaps, x = end - start, (start + end) / 2
    ascent, ratio = rows.ascent[host], rows.ascent[guest] / rows.ascent[host]
    base, guest_base = rows.baseline(host, x), rows.baseline(guest, x)
    offset = (guest_base - 0.4 * rows.ascent[guest] - base) / ascent + 0.4
    is_level = (np.abs(offset) < np.where(gaps < ascent, 0.45, 0.3)) & (ratio < 1.8)
    goes_on = is_level & (ratio > 0.55) & (gaps < WIDEST_GAP * ascent * np.minimum(ratio, 1))
    taller = np.maximum(ascent, rows.ascent[guest])
    is_on_base = (np.abs(guest_base - base) < 0.12 * taller) & (gaps < taller) & (rows.letters[guest] > 1)
    goes_on |= is_on_base & (ratio > 0.42) & (ratio < 2.3)
    # Accents, commas and the pieces of broken letters.
    is_part = (rows.letters[guest] <= 4) & (rows.letters[host] >= 3) & (ratio < 1.3) & (gaps < 0.8 * ascent)
    is_part &= (offset > -0.75) & (offset < 0.5 + rows.descent[host] / ascent)
    # Where two share ink, their sizes and baselines may both be off, as in a word of Arabic with no tall letter.
    guest_height, height = rows.ascent[guest] + rows.descent[guest], ascent + rows.descent[host]
    bottom = np.minimum(guest_base + rows.descent[guest], base + rows.descent[host])
    shared = bottom - np.maximum(guest_base - rows.ascent[guest], base - ascent)
    is_same = (gaps < 0.5 * ascent) & (shared > 0.65 * np.minimum(guest_height, height)) & (rows.letters[host] >= 3)
    is_same &= (guest_height > 0.35 * height) & (guest_height < np.where(rows.letters[guest] > 1, 2.6, 1.8) * height)
    (fits,) = np.nonzero(goes_on | is_part | is_same)
    fits = fits[(gaps[fits] < 0.6 * ascent[fits]) | ~gutters.cross(start[fits], end[fits], (base - ascent / 3)[fits])]
    fits = fits[~gutters.is_ruled(np.minimum(a.x, b.x)[fits], np.maximum(a.x, b.x)[fits], (base - ascent / 3)[fits])]
    fits = fits[cheapest(guest[fits], (np.abs(offset) + gaps.clip(0) / ascent)[fits])]
    return guest[fits], host[fits]


def _merged(group: list[Fragment]) -> Fragment:
    if len(group) == 1:
        return group[0]
    left, right = min(fragment.shape.left for fragment in group), max(fragment.shape.right for fragment in group)
    letters = reduce(add, (fragment.letters for fragment in group))
    return Fragment(letters, fitted(letters, left, right))


def is_dash(marks: Boxes, base: Floats | float, ascent: Floats | float) -> Mask:
    """For a row with this baseline and ascent."""
    is_level = (marks.y < base - 0.15 * ascent) & (marks.y > base - 0.65 * ascent)
    return is_level & (marks.width > np.maximum(2.5 * marks.height, 0.25 * ascent)) & (marks.width < 3 * ascent)


def is_dot(marks: Boxes, base: Floats | float, ascent: Floats | float, stroke: float) -> Mask:
    """As thick as a stroke, unlike most specks, and low in the row. Arabic's stands above where most letters end."""
    is_low = (marks.bottom > base - 0.35 * ascent) & (marks.bottom < base + 0.08 * ascent + 1)
    return is_low & (np.minimum(marks.width, marks.height) >= max(stroke, _LEAST_DOT))


def _punctuated(shapes: list[Shape], small: Boxes, gutters: Gutters, size: float, stroke: float) -> list[Shape]:
    rows = _Shapes(shapes)
    boxes = rows.boxes + small
    # Rows are long, so the marks at their right ends are no neighbours by their left edges.
    first, second = np.hstack([neighbours(view, band=size, reach=6) for view in (boxes, boxes.mirrored)])
    row, mark = np.minimum(first, second), np.maximum(first, second) - len(shapes)
    mixed = (row < len(shapes)) & (mark >= 0)
    row, marks = row[mixed], small[mark[mixed]]
    ascent, base = rows.ascent[row], rows.baseline(row, marks.x)
    fits = (marks.y > base - 1.1 * ascent) & (marks.y < base + 0.2 * ascent)
    extents = np.maximum(marks.width, marks.height) / ascent
    is_stop = (np.abs(marks.bottom - base) < 0.08 * ascent + 1) & (marks.left - rows.boxes.right[row] < 0.35 * ascent)
    is_stop &= marks.x > rows.boxes.x[row]
    fits &= extents > np.where(is_stop | is_dot(marks, base, ascent, stroke), 0.07, 0.15)
    dashes = is_dash(marks, base, ascent)
    left, right = rows.boxes.left.copy(), rows.boxes.right.copy()
    for reach in (_WIDEST_GAP_TO_PUNCTUATION, 0.5):
        start, end = np.minimum(right[row], marks.right), np.maximum(left[row], marks.left)
        near = np.flatnonzero(fits & (end - start < np.where(dashes, WIDEST_GAP, reach) * ascent))
        is_wide = (end - start > 0.7 * ascent)[near]
        near = near[~(is_wide & gutters.cross(start[near], end[near], marks.y[near]))]
        np.minimum.at(left, row[near], marks.left[near])
        np.maximum.at(right, row[near], marks.right[near])
    return [shape.between(*ends) for shape, *ends in zip(shapes, left.tolist(), right.tolist(), strict=True)]
