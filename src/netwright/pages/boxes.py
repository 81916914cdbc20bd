"""Many upright boxes at once, as NumPy columns, and who stands next to whom."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Boxes:
    left: Floats
    top: Floats
    right: Floats
    bottom: Floats

    @classmethod
    def of(cls, rows: Iterable[Sequence[float]]) -> "Boxes":
        return cls(*np.array(list(rows), np.float64).reshape(-1, 4).T)

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, chosen: Any) -> "Boxes":
        return Boxes(self.left[chosen], self.top[chosen], self.right[chosen], self.bottom[chosen])

    def __add__(self, other: "Boxes") -> "Boxes":
        return Boxes(*map(np.concatenate, zip(self.sides, other.sides, strict=True)))

    @property
    def sides(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.left, self.top, self.right, self.bottom

    @property
    def width(self) -> Floats:
        return self.right - self.left

    @property
    def height(self) -> Floats:
        return self.bottom - self.top

    @property
    def x(self) -> Floats:
        return (self.left + self.right) / 2

    @property
    def y(self) -> Floats:
        return (self.top + self.bottom) / 2

    @property
    def transposed(self) -> "Boxes":
        return Boxes(self.top, self.left, self.bottom, self.right)

    @property
    def mirrored(self) -> "Boxes":
        return Boxes(-self.right, self.top, -self.left, self.bottom)

    def shared_height(self, other: "Boxes") -> Floats:
        """Negative where one is above the other."""
        return np.minimum(self.bottom, other.bottom) - np.maximum(self.top, other.top)

    def shared_width(self, other: "Boxes") -> Floats:
        return np.minimum(self.right, other.right) - np.maximum(self.left, other.left)


def neighbours(boxes: Boxes, band: float, reach: int = 3) -> tuple[Indices, Indices]:
    """Pairs in which the second is among the next `reach` boxes to the right of the first, in some level band.

    The work is linear in the boxes' summed heights.
    """
    first = (boxes.top // band).astype(np.intp)
    counts = (boxes.bottom // band).astype(np.intp) - first + 1
    by_left = np.argsort(boxes.left, kind="stable")
    owners = np.repeat(by_left, counts[by_left])
    bands = first[owners] + places_in_runs(counts[by_left])
    bands -= bands.min(initial=0)
    order = np.argsort(bands.astype(np.min_scalar_type(bands.max(initial=0))), kind="stable")  # by radix, if small
    owners, bands = owners[order], bands[order]
    keys = [(owners[:-k] * len(boxes) + owners[k:])[bands[:-k] == bands[k:]] for k in range(1, reach + 1)]
    ordered = np.sort(np.concatenate(keys))
    return np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], max(len(boxes), 1))


def places_in_runs(lengths: Indices) -> Indices:
    """0, 1, 2, ... for each run, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def cheapest(owners: Indices, costs: Floats) -> Mask:
    """Which entry costs least among those of the same owner."""
    order = np.lexsort((costs, owners))
    chosen = np.zeros(len(owners), np.bool_)
    chosen[order[np.diff(owners[order], prepend=-1) > 0]] = True
    return chosen


def connected(count: int, first: Indices, second: Indices) -> Indices:
    """For each of `count` items its group, numbered from 0, if each pair belongs together."""
    roots = np.arange(count)
    while (apart := roots[first] != roots[second]).any():
        ends = roots[first[apart]], roots[second[apart]]
        np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
        while ((above := roots[roots]) != roots).any():
            roots = above
    return np.unique(roots, return_inverse=True)[1]


def members(groups: Indices) -> Iterator[Indices]:
    """The items of each group in turn."""
    order = np.argsort(groups, kind="stable")
    return iter(np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(groups) else ())


def group_quantile(values: Floats, groups: Indices, share: float) -> Floats:
    """For groups that are numbered from 0 without a gap. A `share` of 0 gives each one's least value."""
    counts = np.bincount(groups)
    ranks = np.cumsum(counts) - counts + np.floor(share * (counts - 1) + 0.5).astype(np.intp)
    return values[np.lexsort((values, groups))[ranks]]


def quantile(values: NDArray[Any], share: float, weights: Floats | None = None) -> float:
    """One of the values themselves. NumPy's own takes far longer on a few of them."""
    if weights is None:
        rank = int(share * (len(values) - 1) + 0.5)
        if values.dtype == np.uint8:  # Grey levels are counted sooner than sorted.
            return float(np.bincount(values).cumsum().searchsorted(rank, "right"))
        return float(np.sort(values)[rank])
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])
