"""The order in which a page is read.

Stacks of rows are cut into sections, one under the other, and those into columns, and so on inwards. Three things keep
that from going wrong. What the text flows round is set aside first. Bands that share a gutter stay one section, since
the columns' paragraphs may end level by chance. And columns of short, level cells are a table, which is read across.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from netwright.pages.layout.stacks import Cell, Stack, boxes_and_lengths, stacked

Lines = list[list[Cell]]

_DEEPEST = 40
_SHORT_CELL = 12  # characters
_PROSE = 16  # characters


def in_reading_order(cells: Sequence[Cell]) -> Lines:
    """For a page that is read from the right, give the cells mirrored."""
    stacks = stacked(cells)
    insets = _insets(stacks)
    lines = _arranged([stack for stack in stacks if stack not in insets], 0)
    places = {cell.row: place for place, line in enumerate(lines) for cell in line}
    following: dict[int, list[Stack]] = {}
    for inset, hosts in insets.items():
        place = max(places.get(cell.row, len(lines) - 1) for host in hosts for cell in host.cells)
        left, right = min(host.left for host in hosts) - inset.size, max(host.right for host in hosts) + inset.size
        while place + 1 < len(lines) and _runs_on(lines[place], lines[place + 1], left, right):
            place += 1
        following.setdefault(place, []).append(inset)
    ordered: Lines = []
    for place, line in enumerate(lines):
        ordered += [line, *_arranged(following.get(place, []), 0)]
    return ordered


def _runs_on(line: list[Cell], after: list[Cell], left: float, right: float) -> bool:
    """Whether a column between `left` and `right` has one more line."""
    is_close = 0 < after[0].base - line[0].base < 5 * line[0].size
    return is_close and left < after[0].left and after[-1].right < right


def _insets(stacks: list[Stack]) -> dict[Stack, list[Stack]]:
    """Each stack that reaches into the boxes of much longer ones, with those."""
    boxes, lengths = boxes_and_lengths(stacks)
    insets = {}
    for index, stack in enumerate(stacks):
        box = boxes[index]
        inside = (boxes.shared_width(box) > stack.size) & (boxes.shared_height(box) > 0.8 * box.height)
        if len(hosts := np.flatnonzero(inside & (lengths > 1.5 * stack.length))):
            insets[stack] = [stacks[host] for host in hosts]
    return insets


def _arranged(stacks: list[Stack], depth: int) -> Lines:
    if len(stacks) <= 1 or depth > _DEEPEST:
        return [line for stack in sorted(stacks, key=lambda stack: stack.top) for line in stack.lines]
    parts = _sections(_bands(stacks))
    if len(parts) == 1:
        parts = _columns(stacks)
        if len(parts) > 1:
            lines: Lines = []
            for group in _tables(parts):
                lines += _arranged(group[0], depth + 1) if len(group) == 1 else _whole(*group).lines
            return lines
        parts = _forced_apart(stacks)
    return [line for part in parts for line in _arranged(part, depth + 1)]


def _runs(stacks: list[Stack], span: Callable[[Stack], tuple[float, float]]) -> list[list[Stack]]:
    runs: list[list[Stack]] = []
    reached = -np.inf
    for stack in sorted(stacks, key=span):
        start, end = span(stack)
        if start > reached:
            runs.append([])
        runs[-1].append(stack)
        reached = max(reached, end)
    return runs


def _bands(stacks: list[Stack]) -> list[list[Stack]]:
    return _runs(stacks, lambda stack: (stack.top + 0.3 * stack.cells[0].size, stack.bottom))


def _columns(stacks: list[Stack]) -> list[list[Stack]]:
    return _runs(stacks, lambda stack: (stack.left, stack.right))


def _whole(*groups: list[Stack]) -> Stack:
    return Stack([cell for group in groups for stack in group for cell in stack.cells])


def _sections(bands: list[list[Stack]]) -> list[list[Stack]]:
    sections = [bands[0]]
    captions: list[list[Stack]] = []
    for band, below in pairwise([*bands[1:], []]):
        if _is_caption(band, sections[-1], below):
            captions.append(band)
        elif _goes_on(sections[-1], band, below):
            sections[-1] = sections[-1] + band
        else:
            sections += [*captions, band]
            captions = []
    return sections + captions


def _is_thin(band: list[Stack], rows: int = 1) -> bool:
    height = max(stack.bottom for stack in band) - min(stack.top for stack in band)
    return height < 1.8 * rows * max(stack.size for stack in band)


def _size(band: list[Stack]) -> float:
    return max(band, key=lambda stack: stack.length).size


def _gap(upper: list[Stack], lower: list[Stack]) -> float:
    return min(stack.top for stack in lower) - max(stack.bottom for stack in upper)


def _shares_gutter(upper: list[Stack], lower: list[Stack]) -> bool:
    """Whether the two together have columns, which one of them has too."""
    together = _columns(upper + lower)
    return len(together) > 1 and any(
        sum(not set(column).isdisjoint(part) for column in together) > 1 for part in (upper, lower)
    )


def _has_prose_columns(band: list[Stack]) -> bool:
    return sum(_is_prose(_whole(column)) for column in _columns(band)) > 1


def _goes_on(section: list[Stack], band: list[Stack], below: list[Stack]) -> bool:
    if not _shares_gutter(section, band):
        return False
    size = min(_size(section), _size(band))
    gap = _gap(section, band) / size
    if _is_thin(section):
        # A running head stands apart. The headings of columns stand close, one over each.
        has_one_per_column = len(section) == len(_columns(section + band)) == len(_columns(band))
        return has_one_per_column and gap < 2.5 and _has_prose_columns(band)
    if len(_columns(section)) == 1:
        # One column begins higher, as beside a picture. An address over the other's margin is not as wide as it.
        upper, columns = _whole(section), map(_whole, _columns(band))
        is_as_wide = any(abs(upper.left - lower.left) + abs(upper.right - lower.right) < 4 * size for lower in columns)
        return _has_prose_columns(band) and (is_as_wide or (not _is_thin(section, rows=3) and gap < 6))
    if not _is_thin(band):
        return _has_prose_columns(section + band)
    if below and not _is_thin(below) and len(_columns(below)) > 1:
        return len(band) > 1 or _size(band) < 1.15 * _size(section)  # or else it is the heading of new columns
    return gap < 2.5 or (len(band) == 1 and bool(below) and not _is_thin(below))


def _is_caption(band: list[Stack], above: list[Stack], below: list[Stack]) -> bool:
    """Text across the columns, no larger than theirs, with room for a picture on one side, and the columns going on."""
    if not below or len(band) > 1 or not _is_thin(band, rows=4) or _size(band) > 1.05 * _size(above):
        return False
    is_across = not _shares_gutter(above, band) and _shares_gutter(above, below)
    has_room = max(_gap(above, band), _gap(band, below)) > 8 * _size(above)
    return is_across and has_room and _has_prose_columns(above) and _has_prose_columns(below)


def _forced_apart(stacks: list[Stack]) -> list[list[Stack]]:
    """Where no straight cut is free, the one that crosses the least text. What it crosses comes first or last."""
    boxes, lengths = boxes_and_lengths(stacks)

    def sides(x: float) -> tuple[np.ndarray, np.ndarray]:
        return boxes.right - 0.1 * boxes.width <= x, boxes.left + 0.1 * boxes.width > x

    def worth(x: float) -> float:
        left, right = sides(x)
        return min(lengths[left].sum(), lengths[right].sum()) - lengths[~left & ~right].sum()

    best = max(boxes.right - 0.1 * boxes.width, key=worth)
    if worth(best) <= 0:
        first = min(stacks, key=lambda stack: stack.top)
        return [[first], [stack for stack in stacks if stack is not first]]
    left, right = sides(best)
    across = ~left & ~right
    is_first = across & (boxes.top < np.maximum(boxes.top[left].min(), boxes.top[right].min()))
    return [[stacks[index] for index in np.flatnonzero(part)] for part in (is_first, left, right, across & ~is_first)]


def _is_prose(column: Stack) -> bool:
    """Running text has long rows, and most of them are about as long as the next."""
    cells = column.cells
    if len(cells) < 2 or median(cell.length for cell in cells) < _PROSE:
        return False
    widths = [cell.right - cell.left for cell in cells]
    return 2 * sum(min(pair) > 0.8 * max(pair) for pair in pairwise(widths)) >= len(cells) - 2


def _tables(columns: list[list[Stack]]) -> list[list[list[Stack]]]:
    """The columns in groups that are read across: tables, lists with their numbers, and lines with wide spaces."""
    wholes = [_whole(column) for column in columns]
    is_short = [len(whole.lines) == 1 or median(cell.length for cell in whole.cells) < _SHORT_CELL for whole in wholes]
    if not any(is_short):
        return [[column] for column in columns]
    parted = {index for index, pair in enumerate(pairwise(wholes), 1) if not _are_level(*pair)}
    # In a table even long cells have short ones beside nearly all of them. Running text has a few numbers at most.
    prose = [index for index, whole in enumerate(wholes) if _is_prose(whole)]
    rows = max(len(whole.lines) for whole, short in zip(wholes, is_short, strict=True) if short)
    for before, after in pairwise(prose):
        if rows < 0.7 * min(len(wholes[before].lines), len(wholes[after].lines)):
            parted.add(max(range(before + 1, after + 1), key=lambda i: wholes[i].left - wholes[i - 1].right))
    return [columns[start:end] for start, end in pairwise([0, *sorted(parted), len(columns)])]


def _are_level(first: Stack, second: Stack) -> bool:
    """Whether most rows of the one with fewer stand on a level with a row of the other."""
    few, many = sorted((first, second), key=lambda stack: len(stack.cells))
    bases, wanted = (np.array([cell.base for cell in stack.cells]) for stack in (many, few))
    after = np.searchsorted(bases, wanted).clip(max=len(bases) - 1)
    distances = np.minimum(np.abs(bases[after] - wanted), np.abs(bases[(after - 1).clip(0)] - wanted))
    is_alike = max(few.size, many.size) < 1.7 * min(few.size, many.size)
    return bool(is_alike and (distances < 0.5 * many.size).mean() >= 0.7)
