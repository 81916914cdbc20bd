"""Whether the text on the two sides of a white channel is read as columns, or across as a table or a list.

Lengths are in line heights: the ascent of a cell's tall letters, which is about one and a half characters.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from netwright.pages.boxes import (
    Boxes,
    Floats,
    Indices,
    Mask,
    cheapest,
    connected,
    group_quantile,
    members,
    neighbours,
    quantile,
)
from netwright.pages.layout.stacks import Cell, boxes_of, stacked

NARROW = 10  # no column of running text is narrower
WIDE = 20  # few cells of a table are wider
BLANK = 0.8  # beyond the usual white between lines
_ALIKE = 0.8  # of a line's width, that the next line of running text has
_CLOSE = 3.5  # a gutter between narrow columns is no wider
_NUMBER = 6  # characters; so short a cell belongs to the line beside it
_SMALLER = 0.87  # of the text's size, from which a note is in smaller type


class Text:
    """A page's cells as arrays, with the stack of each, and whether it is in running text (prose)."""

    def __init__(self, cells: Sequence[Cell], across: Boxes) -> None:
        self.cells, self.boxes = cells, boxes_of(cells)
        self.lengths = np.array([cell.length for cell in cells])
        self.widths = self.boxes.width / self.boxes.height
        upper, lower = stacked(self.boxes, self.lengths)
        a, b = self.boxes[upper], self.boxes[lower]
        is_free = ~is_ruled(across.transposed, a.y, b.y, a.x)
        upper, lower = upper[is_free], lower[is_free]
        self.stacks = connected(len(cells), upper, lower)
        self.stack_sizes = np.bincount(self.stacks)[self.stacks]
        self.is_stacked = self.stack_sizes > 1
        a, b = self.boxes[upper], self.boxes[lower]
        self.leading = quantile((b.top - a.bottom) / a.height, 0.4) if len(upper) else 1.0
        is_close = (b.top - a.bottom) / a.height <= self.leading + BLANK
        self.blank_lines = np.count_nonzero(~is_close) / max(len(upper), 1)  # for each line
        self.blocks = connected(len(cells), upper[is_close], lower[is_close])  # stacks, cut at their blank lines
        is_long = np.minimum(self.widths[upper], self.widths[lower]) >= NARROW
        is_alike = a.shared_width(b) > _ALIKE * np.maximum(a.width, b.width)
        is_flush = np.maximum(np.abs(a.left - b.left), np.abs(a.right - b.right)) < 0.5 * a.height
        self.is_prose = self._in_runs(upper, is_long & is_alike)
        self.is_justified = self._in_runs(upper, is_long & is_flush)

    def _in_runs(self, upper: Indices, holds: Mask) -> Mask:
        """Whether something that `holds` for pairs of lines does for most of the pairs round each cell."""
        order = np.lexsort((self.boxes.bottom, self.stacks))
        stacks, places = self.stacks[order], np.arange(len(order))
        first = np.maximum(places - 4, np.searchsorted(stacks, stacks))
        last = np.minimum(places + 4, np.searchsorted(stacks, stacks, "right") - 1)
        totals = np.concatenate([[0], np.cumsum(np.isin(order, upper[holds]))])
        found = np.empty(len(order), np.bool_)
        found[order] = totals[last] - totals[first] >= np.maximum(2, 0.5 * (last - first))
        return found


def is_ruled(down: Boxes, left: Floats, right: Floats, y: Floats) -> Mask:
    """For each level gap, whether one of these rules runs through it."""
    ruled, order = np.zeros(len(y), np.bool_), np.argsort(y)
    spans = np.searchsorted(y[order], np.column_stack([down.top, down.bottom])).tolist()
    for (low, high), x in zip(spans, down.x.tolist(), strict=True):
        level = order[low:high]
        ruled[level] |= (left[level] <= x) & (right[level] >= x)
    return ruled


def facing(boxes: Boxes, overhang: float) -> tuple[Indices, Indices]:
    """The pairs of cells that are each other's nearest to the right and to the left."""
    lines = Boxes(boxes.left, boxes.top, boxes.right, boxes.bottom + 0.5 * boxes.height)
    first, second = neighbours(lines, band=quantile(boxes.height, 0.5) / 2, reach=1)
    a, b = lines[first], lines[second]
    gaps, shared = b.left - a.right, a.shared_height(b)
    faces = (gaps > -overhang) & (shared > 0)
    first, second, costs = first[faces], second[faces], (gaps - shared)[faces]
    nearest = cheapest(first, costs) & cheapest(second, costs)
    return first[nearest], second[nearest]


def with_labels_joined(text: Text, down: Boxes) -> list[list[Cell]]:
    """A stack of short cells close beside longer ones is their numbers, or their first words, lined up by chance."""
    left, right = facing(text.boxes, 0)
    a, b = text.boxes[left], text.boxes[right]
    gaps = (b.left - a.right) / b.height
    fits = (gaps < _CLOSE) & (np.abs(a.bottom - b.bottom) < 0.2 * b.height) & ~is_ruled(down, a.x, b.x, a.y)
    fits &= (np.abs(np.log(a.height / b.height)) < 0.15) | (text.lengths[left] <= _NUMBER)
    is_narrow = group_quantile(text.widths, text.stacks, 1)[text.stacks] < 0.7 * NARROW
    fits &= is_narrow[left] & (text.stack_sizes[left] >= 3) & ~is_narrow[right]
    room = np.full(len(text.cells), np.inf)
    room[right] = gaps
    fits &= (gaps < room[left]) | (text.lengths[left] > _NUMBER)  # or else it ends the line to its left
    groups = members(connected(len(text.cells), left[fits], right[fits]))
    return [sorted((text.cells[index] for index in group.tolist()), key=lambda cell: cell.left) for group in groups]


def are_columns(text: Text, left: Indices, right: Indices, has_rule: bool) -> bool:
    """`left` and `right` are the pairs of cells that face each other across the channel."""
    a, b = text.boxes[left], text.boxes[right]
    size = np.minimum(a.height, b.height)
    is_close = has_rule or quantile((b.left - a.right) / size, 0.3) < _CLOSE
    # Far apart, ragged lines of much the same length are as likely a glossary's.
    runs = text.is_prose & (is_close | text.is_justified | (text.widths >= WIDE))
    if (runs[left] & runs[right]).mean() >= 0.4:
        return True
    rows = min(len(np.unique(left)), len(np.unique(right)))
    narrower = quantile(np.minimum(text.widths[left], text.widths[right]), 0.5)
    if rows >= 2 and narrower >= (NARROW if has_rule else WIDE):  # verse, or the last lines of two columns
        return True
    offsets = (b.bottom - a.bottom) / size
    for prose, other in ((left, right), (right, left)):
        if runs[prose].mean() >= 0.5 and quantile(text.lengths[other], 0.5) > _NUMBER:
            is_smaller = quantile(text.boxes.height[other] / text.boxes.height[prose], 0.5) < _SMALLER
            is_body = quantile(text.widths[prose], 0.5) >= WIDE or text.is_justified[prose].mean() >= 0.5
            is_note = text.is_stacked[other].mean() > 0.8 and (is_smaller or narrower >= NARROW or has_rule)
            if is_body and (is_note or (np.abs(offsets) > 0.35).mean() > 0.4):
                return True
    for title, block in ((left, right), (right, left)):  # as in a masthead
        is_title = (text.boxes.height[title] > 2.5 * text.boxes.height[block]) & (text.lengths[title] > _NUMBER)
        if (is_title & (text.stack_sizes[block] >= 3)).any():
            return True
    if rows < 3 or min(quantile(text.lengths[side], 0.5) for side in (left, right)) <= _NUMBER:
        return False
    # The rows of a table keep step, even on a crooked page.
    are_blocks = min(text.is_stacked[left].mean(), text.is_stacked[right].mean()) > 0.7
    is_out_of_step = (np.abs(offsets - quantile(offsets, 0.5)) > 0.3).mean() > 0.4
    return bool(are_blocks and is_out_of_step) or _is_index(text, left, right)


def _is_index(text: Text, left: Indices, right: Indices) -> bool:
    """Whether the entries that are not indented are in alphabetical order, down one side and then the other."""
    initials = []
    for side in map(np.unique, (left, right)):
        boxes = text.boxes[side]
        is_entry = boxes.left < quantile(boxes.left, 0.1) + 0.5 * boxes.height
        entries = side[is_entry][np.argsort(boxes.bottom[is_entry])]
        initials.append([initial.casefold() for i in entries.tolist() if (initial := text.cells[i].initial).isalpha()])
    if min(map(len, initials)) < 6:
        return False
    steps = [before <= after for side in initials for before, after in pairwise(side)]
    return sum(steps) >= 0.9 * len(steps) and sorted(initials[0][-3:])[1] <= sorted(initials[1][:3])[1]
