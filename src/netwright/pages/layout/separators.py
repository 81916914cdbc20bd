"""What parts two columns: a rule, or a white channel, which unlike a space has text lined up along it."""

from collections.abc import Iterator

import numpy as np

from netwright.pages.boxes import Boxes, Floats, Indices, Mask, quantile

_ALIGNED = 0.45  # letter heights by which the edges of a column may differ
_CHANNEL = 0.55  # letter heights that must be free beyond that
_LOOK = 22  # letter heights up and down
_PAST = 7  # letter heights that a gutter runs on: to an indented line, but not to a heading
_SURE_ROWS = 7
_LEAST_ROWS = 3


class Gutters:
    """From a page's words, the pairs of them that are neighbours in a row, its rules, and the height of a letter."""

    def __init__(self, words: Boxes, first: Indices, second: Indices, rules: Floats, size: float) -> None:
        gaps = words.left[second] - words.right[first]
        spaces = gaps[gaps > 0.6 * size]
        notable = max(1.5 * size, 1.7 * quantile(spaces, 0.4)) if len(spaces) else np.inf
        mirrored = words.mirrored
        ends = [(-x1, y0, -x0, y1, gap) for x0, y0, x1, y1, gap in _before_edges(mirrored, first, gaps, size, notable)]
        self._channels = np.array([*_before_edges(words, second, gaps, size, notable), *ends]).reshape(-1, 5)
        self._size, self._rules = size, rules

    def cross(self, left: Floats, right: Floats, y: Floats) -> Mask:
        """For each level gap, whether a gutter runs through it."""
        crossed = np.zeros(len(y), np.bool_)
        (wide,) = np.nonzero(right - left >= _CHANNEL * self._size)
        wide = wide[np.argsort(y[wide])]
        spans = np.searchsorted(y[wide], self._channels[:, [1, 3]]).tolist()
        for (low, high), (x0, _, x1, _, least) in zip(spans, self._channels.tolist(), strict=True):
            level = wide[low:high]
            crossed[level] |= (left[level] <= x0) & (right[level] >= x1) & (right[level] - left[level] >= least)
        return crossed | self.is_ruled(left, right, y)

    def is_ruled(self, left: Floats, right: Floats, y: Floats) -> Mask:
        return is_ruled(self._rules, left, right, y)


def is_ruled(rules: Floats, left: Floats, right: Floats, y: Floats) -> Mask:
    """For each level gap, whether one of these rules runs down through it."""
    ruled, order = np.zeros(len(y), np.bool_), np.argsort(y)
    spans = np.searchsorted(y[order], rules[:, 1::2]).tolist()
    for (low, high), (x0, y0, x1, y1) in zip(spans, rules.tolist(), strict=True):
        level = order[low:high]
        x = x0 + (x1 - x0) * (y[level] - y0) / max(y1 - y0, 1)
        ruled[level] |= (left[level] <= x) & (right[level] >= x)
    return ruled


def _before_edges(
    words: Boxes, following: Indices, gaps: Floats, size: float, notable: float
) -> Iterator[tuple[float, ...]]:
    """The channels along the left edges of columns: a box, and the least width that tells each from a space.

    The words in `following` have these `gaps` to their left.
    """
    room = np.full(len(words), np.inf)
    np.minimum.at(room, following, gaps)
    order = np.argsort(words.y)
    words, room = words[order], room[order]
    y = words.y
    (starts,) = np.nonzero(room > (_ALIGNED + _CHANNEL) * size)
    starts = starts[_company(words[starts], size) >= _LEAST_ROWS]
    windows = np.searchsorted(y, y[starts, None] + np.array([-_LOOK, _LOOK]) * size)
    done = np.zeros(len(words), np.bool_)
    for index, (low, high) in zip(starts.tolist(), windows.tolist(), strict=True):
        if done[index]:
            continue
        edge = words.left[index]
        inner, outer = edge - _ALIGNED * size, edge - (_ALIGNED + _CHANNEL) * size
        blocking = low + np.flatnonzero((words.left[low:high] < inner) & (words.right[low:high] > outer))
        place = int(np.searchsorted(blocking, index))
        top = y[blocking[place - 1]] + size if place else y[index] - _LOOK * size
        bottom = y[blocking[place]] - size if place < len(blocking) else y[index] + _LOOK * size
        free = np.arange(*np.searchsorted(y, (top, bottom)))
        aligned = free[np.abs(words.left[free] - edge) <= _ALIGNED * size]
        count = 1 + np.count_nonzero(np.diff(y[aligned]) > size)
        width = quantile(room[aligned], 0.3) if count >= _LEAST_ROWS else 0
        if count >= _SURE_ROWS or width >= notable * max(1, 2.1 - 0.22 * count):
            done[aligned[y[aligned] < y[index] + _LOOK / 2 * size]] = True
            top, bottom = max(top, y[aligned[0]] - _PAST * size), min(bottom, y[aligned[-1]] + _PAST * size)
            yield outer, top, inner, bottom, min(notable, 0.65 * width)


def _company(starts: Boxes, size: float) -> Indices:
    """How many rows begin near each, at most. This spares most spaces the full test."""
    cells = (starts.left // size).astype(np.intp) * (1 << 20) + (starts.y // (_LOOK * size)).astype(np.intp)
    ordered = np.sort(cells)
    columns = cells + (np.array([[-1], [0], [1]]) << 20)
    return (np.searchsorted(ordered, columns + 1, "right") - np.searchsorted(ordered, columns - 1)).sum(axis=0)
