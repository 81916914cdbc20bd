"""Rows that have been read, placed on a level page, and stacked where one plainly follows the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netwright.pages.boxes import Boxes, Floats, Indices, neighbours, quantile
from netwright.pages.lines.dewarp import Shape

_WIDEST_PITCH = 2.6  # ascents from one baseline to the next
_WIDEST_ALIGNED_PITCH = 4.5
_SAME_SIZE = 1.35
_SHORT = 12  # characters, below which a row's size is a rough guess


@dataclass(frozen=True)
class Cell:
    """What layout knows of row number `row`. `length` counts its characters, and `initial` is the first."""

    row: int
    left: float
    right: float
    base: float
    size: float
    length: int
    initial: str = ""

    @property
    def top(self) -> float:
        return self.base - self.size

    def mirrored(self) -> "Cell":
        return replace(self, left=-self.right, right=-self.left)

    def is_level_with(self, other: "Cell") -> bool:
        """On one baseline, or the smaller well within the height of the larger."""
        shared = min(self.base, other.base) - max(self.top, other.top)
        smaller, larger = sorted((self.size, other.size))
        return abs(self.base - other.base) < 0.5 * smaller or (shared > 0.6 * smaller and larger < 2.4 * smaller)

    def has_size_of(self, other: "Cell") -> bool:
        return max(self.size, other.size) < _SAME_SIZE * min(self.size, other.size)


def row_by_row(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Cells on one level make a line, from left to right."""
    lines: list[list[Cell]] = []
    for cell in sorted(cells, key=lambda cell: cell.base - cell.size / 2):
        if lines and lines[-1][-1].is_level_with(cell) and not any(_overlap(cell, other) for other in lines[-1][-8:]):
            lines[-1].append(cell)
        else:
            lines.append([cell])
    return [sorted(line, key=lambda cell: cell.left) for line in lines]


def as_one(line: Sequence[Cell]) -> Cell:
    """From the cells of a line, from left to right."""
    if len(line) == 1:
        return line[0]
    longest, length = max(line, key=lambda cell: cell.length), sum(cell.length for cell in line)
    return replace(longest, left=line[0].left, right=line[-1].right, length=length, initial=line[0].initial)


def common_slope(shapes: Sequence[Shape]) -> float:
    widths = np.array([shape.right - shape.left for shape in shapes])
    return quantile(np.array([2 * shape.curve[1] for shape in shapes]) / widths, 0.5, widths**2) if shapes else 0


def levelled(shapes: Sequence[Shape], lengths: Sequence[int], initials: Sequence[str] = ()) -> list[Cell]:
    """Without the slight slope that the rows have in common."""
    slope = common_slope(shapes)
    return [
        Cell(
            row,
            shape.left + slope * shape.curve[0],
            shape.right + slope * shape.curve[0],
            shape.curve[0] - slope * (shape.left + shape.right) / 2,
            shape.ascent,
            length,
            initials[row] if initials else "",
        )
        for row, (shape, length) in enumerate(zip(shapes, lengths, strict=True))
    ]


def levelled_rules(rules: Floats, slope: float) -> Boxes:
    """Where these rules lie among the levelled cells."""
    x, y = rules[:, ::2] + slope * rules[:, 1::2], rules[:, 1::2] - slope * rules[:, ::2]
    return Boxes(x.min(axis=1), y.min(axis=1), x.max(axis=1), y.max(axis=1))


def boxes_of(cells: Sequence[Cell]) -> Boxes:
    """From the top of the tall letters to the baseline."""
    return Boxes.of((cell.left, cell.top, cell.right, cell.base) for cell in cells)


def above_and_below(boxes: Boxes) -> tuple[Indices, Indices]:
    """The pairs of cells of which the second is close under the first, with nothing between."""
    upper, lower = neighbours(boxes.transposed, band=quantile(boxes.height, 0.5) / 2, reach=1)
    a, b = boxes[upper], boxes[lower]
    size, pitch = np.minimum(a.height, b.height), b.bottom - a.bottom
    is_aligned = np.minimum(np.abs(a.left - b.left), np.abs(a.right - b.right)) < size
    widest = np.where(is_aligned, _WIDEST_ALIGNED_PITCH, _WIDEST_PITCH) * size
    close = (a.shared_width(b) > 0) & (pitch > 0.6 * size) & (pitch < widest)
    return upper[close], lower[close]


def stacked(boxes: Boxes, lengths: Indices) -> tuple[Indices, Indices]:
    """The pairs that follow each other in a stack.

    A stack ends where the size changes, and where a row has two above or below it, as a heading over columns has.
    """
    upper, lower = above_and_below(boxes)
    sizes, pitches = boxes.height, boxes.bottom[lower] - boxes.bottom[upper]
    is_next = np.ones(len(upper), np.bool_)
    for ends in (upper, lower):
        # Past the end of a short row, a row also sees the one after it.
        least = np.full(len(boxes), np.inf)
        np.minimum.at(least, ends, pitches)
        is_next &= pitches < least[ends] + 0.9 * sizes[ends]
    upper, lower = upper[is_next], lower[is_next]
    alone = (np.bincount(upper)[upper] == 1) & (np.bincount(lower)[lower] == 1)
    ratios = np.maximum(sizes[upper] / sizes[lower], sizes[lower] / sizes[upper])
    alone &= ratios < np.where(np.minimum(lengths[upper], lengths[lower]) < _SHORT, 1.6, _SAME_SIZE)
    return upper[alone], lower[alone]


def _overlap(first: Cell, second: Cell) -> bool:
    return min(first.right, second.right) - max(first.left, second.left) > min(first.size, second.size)
