"""Grouping lines that are in reading order into blocks and paragraphs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from netwright.pages.layout.stacks import Cell, as_one

_BLOCK_GAP = 2.6  # times the usual distance between baselines
_PARAGRAPH_GAP = 1.3
_INDENT = 0.8  # ascents


def grouped(lines: Sequence[Sequence[Cell]]) -> list[list[range]]:
    """For each block its paragraphs, as the numbers of their lines. Right-to-left lines come mirrored."""
    wholes = [as_one(line) for line in lines]
    pitches = [(b.base - a.base) / a.size for a, b in pairwise(wholes) if _is_under(a, b)]
    usual = sorted(pitches)[len(pitches) // 3] if pitches else 0
    starts = [
        number
        for number, (a, b) in enumerate(pairwise(wholes), 1)
        if not _is_under(a, b) or b.base - a.base > _BLOCK_GAP * min(usual, 3.5) * a.size
    ]
    return [
        [range(start + first, start + end) for first, end in pairwise([0, *_breaks(wholes[start:stop]), stop - start])]
        for start, stop in pairwise([0, *starts, len(lines)])
        if lines
    ]


def _is_under(a: Cell, b: Cell) -> bool:
    is_alike = a.has_size_of(b) or (min(a.length, b.length) < 12 and max(a.size, b.size) < 1.6 * min(a.size, b.size))
    return b.base > a.base and min(a.right, b.right) > max(a.left, b.left) - 4 * a.size and is_alike


def _breaks(lines: Sequence[Cell]) -> Iterator[int]:
    """A paragraph begins after a wider gap, and at an indent that follows a short line or that the next line lacks."""
    if len(lines) < 2:
        return
    pitches = [b.base - a.base for a, b in pairwise(lines)]
    pitch, size = sorted(pitches)[(len(pitches) - 1) // 2], median(line.size for line in lines)
    for number, (before, line) in enumerate(pairwise(lines), 1):
        near = lines[max(number - 3, 0) : number + 3]
        after = lines[min(number + 1, len(lines) - 1)]
        is_centred = abs(before.left + before.right - line.left - line.right) < size < abs(before.left - line.left)
        is_indented = line.left - min(before.left, after.left) > _INDENT * size
        ends_short = before.right < line.right - 2 * size
        is_justified = sum(abs(other.right - line.right) < 0.5 * size for other in near) >= 4
        right_margin = max(other.right for other in lines[max(number - 3, 0) : number])
        follows_last_line = ends_short and (is_indented or (is_justified and before.right < right_margin - 2 * size))
        indent = line.left - max(before.left, after.left)
        is_first_line = _INDENT * size < indent < 6 * size and line.right > after.right - 2 * size
        has_gap = pitches[number - 1] > _PARAGRAPH_GAP * pitch
        if has_gap or (not is_centred and (follows_last_line or is_first_line)):
            yield number
