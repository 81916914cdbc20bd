"""Rows that have been read, placed on a level page, and stacked where one plainly follows the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from netwright.pages.boxes import Boxes, Indices, connected, members, neighbours, quantile
from netwright.pages.lines.dewarp import Shape

_WIDEST_PITCH = 2.6  # ascents from one baseline to the next
_WIDEST_ALIGNED_PITCH = 4.5
_SAME_SIZE = 1.35


@dataclass(frozen=True)
class Cell:
    """What layout knows of row number `row`. `length` counts its characters."""

    row: int
    left: float
    right: float
    base: float
    size: float
    length: int

    @property
    def top(self) -> float:
        return self.base - self.size

    def mirrored(self) -> "Cell":
        return Cell(self.row, -self.right, -self.left, self.base, self.size, self.length)

    def is_level_with(self, other: "Cell") -> bool:
        return abs(self.base - other.base) < 0.5 * min(self.size, other.size)

    def has_size_of(self, other: "Cell") -> bool:
        return max(self.size, other.size) < _SAME_SIZE * min(self.size, other.size)


class Stack:
    """Cells from top to bottom, and the box round them."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = sorted(cells, key=lambda cell: cell.base)
        self.left, self.right = min(cell.left for cell in cells), max(cell.right for cell in cells)
        self.top, self.bottom = min(cell.top for cell in cells), self.cells[-1].base
        self.length = sum(cell.length for cell in cells)

    @cached_property
    def size(self) -> float:
        return median(cell.size for cell in self.cells)

    @cached_property
    def lines(self) -> list[list[Cell]]:
        """Cells on one level make a line, from left to right."""
        lines: list[list[Cell]] = []
        for cell in self.cells:
            if lines and lines[-1][-1].is_level_with(cell) and not any(_overlap(cell, other) for other in lines[-1]):
                lines[-1].append(cell)
            else:
                lines.append([cell])
        return [sorted(line, key=lambda cell: cell.left) for line in lines]


def boxes_and_lengths(stacks: Sequence[Stack]) -> tuple[Boxes, Indices]:
    boxes = Boxes.of((stack.left, stack.top, stack.right, stack.bottom) for stack in stacks)
    return boxes, np.array([stack.length for stack in stacks])


def levelled(shapes: Sequence[Shape], lengths: Sequence[int]) -> list[Cell]:
    """Without the slight slope that the rows have in common."""
    widths = np.array([shape.right - shape.left for shape in shapes])
    slope = quantile(np.array([2 * shape.curve[1] for shape in shapes]) / widths, 0.5, widths**2) if shapes else 0
    return [
        Cell(
            row,
            shape.left + slope * shape.curve[0],
            shape.right + slope * shape.curve[0],
            shape.curve[0] - slope * (shape.left + shape.right) / 2,
            shape.ascent,
            length,
        )
        for row, (shape, length) in enumerate(zip(shapes, lengths, strict=True))
    ]


def above_and_below(cells: Sequence[Cell]) -> tuple[Indices, Indices]:
    """The pairs of which the second is close under the first, with nothing between."""
    boxes = Boxes.of((cell.left, cell.top, cell.right, cell.base) for cell in cells)
    upper, lower = neighbours(boxes.transposed, band=quantile(boxes.height, 0.5) / 2, reach=1)
    a, b = boxes[upper], boxes[lower]
    size, pitch = np.minimum(a.height, b.height), b.bottom - a.bottom
    is_aligned = np.minimum(np.abs(a.left - b.left), np.abs(a.right - b.right)) < size
    widest = np.where(is_aligned, _WIDEST_ALIGNED_PITCH, _WIDEST_PITCH) * size
    close = (a.shared_width(b) > 0) & (pitch > 0.6 * size) & (pitch < widest)
    return upper[close], lower[close]


def stacked(cells: Sequence[Cell]) -> list[Stack]:
    """A stack ends where the size changes, and where a row has two above or below it, as a heading over columns has."""
    upper, lower = above_and_below(cells)
    bases = np.array([cell.base for cell in cells])
    sizes = np.array([cell.size for cell in cells])
    pitches = bases[lower] - bases[upper]
    is_next = np.ones(len(upper), np.bool_)
    for ends in (upper, lower):
        # Past the end of a short row, a row also sees the one after it.
        least = np.full(len(cells), np.inf)
        np.minimum.at(least, ends, pitches)
        is_next &= pitches < least[ends] + 0.9 * sizes[ends]
    upper, lower = upper[is_next], lower[is_next]
    alone = (np.bincount(upper)[upper] == 1) & (np.bincount(lower)[lower] == 1)
    # The size of a short row is a rough guess.
    is_short = np.array([cell.length < 12 for cell in cells])
    ratios = np.maximum(sizes[upper] / sizes[lower], sizes[lower] / sizes[upper])
    alone &= ratios < np.where(is_short[upper] | is_short[lower], 1.6, _SAME_SIZE)
    groups = connected(len(cells), upper[alone], lower[alone])
    return _with_strays([Stack([cells[index] for index in group]) for group in members(groups)])


def _with_strays(stacks: list[Stack]) -> list[Stack]:
    """Cells inside a longer stack, and level with its own, are the rest of lines that very wide spaces have parted."""
    boxes, lengths = boxes_and_lengths(stacks)
    kept = dict(enumerate(stacks))
    for index in np.argsort(lengths).tolist():
        stray = kept[index]
        around = (boxes.left < stray.left + stray.size) & (boxes.right > stray.right - stray.size)
        around &= (lengths > lengths[index]) & (boxes.top < stray.bottom) & (boxes.bottom > stray.top)
        for host in np.flatnonzero(around).tolist():
            if all(any(_is_beside(cell, rest, len(stray.cells)) for cell in kept[host].cells) for rest in stray.cells):
                kept[host] = Stack([*kept[host].cells, *kept.pop(index).cells])
                break
    return list(kept.values())


def _is_beside(first: Cell, second: Cell, rows: int) -> bool:
    gap = max(first.left, second.left) - min(first.right, second.right)
    return first.is_level_with(second) and not _overlap(first, second) and (rows == 1 or gap < 3 * first.size)


def _overlap(first: Cell, second: Cell) -> bool:
    return min(first.right, second.right) - max(first.left, second.left) > min(first.size, second.size)
