"""The connected pieces of a page's ink. They are kept as level runs, which are far fewer than the pixels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from netwright import csrc
from netwright.pages.boxes import Boxes, Floats, Mask, quantile

Runs = NDArray[np.int32]
"""For each its row, its first column, the column after its last, and its mark. They are ordered as the pixels are."""


@dataclass(frozen=True)
class Marks:
    """`shape` is the image's."""

    boxes: Boxes
    areas: Floats
    runs: Runs
    shape: tuple[int, ...]

    @classmethod
    def of(cls, ink: Mask) -> "Marks":
        runs, extents = (_by_kernels if csrc.extension() else _by_opencv)(np.ascontiguousarray(ink, np.bool_))
        left, top, right, bottom, areas = np.ascontiguousarray(extents.T)
        return cls(Boxes(left, top, right, bottom), areas, runs, ink.shape)

    @cached_property
    def labels(self) -> NDArray[np.integer[Any]]:
        """The pixels of mark i are i + 1, and the paper's are 0."""
        count = len(self.areas)
        return self._painted(np.arange(1, count + 1, dtype=np.uint16 if count < 0xFFFF else np.int32))

    def place(self, index: int, margin: int = 0) -> tuple[slice, slice]:
        """The rows and columns of a mark's box."""
        left, top, right, bottom = (int(side[index]) for side in self.boxes.sides)
        return np.s_[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]

    def window(self, left: int, top: int, right: int, bottom: int) -> "Marks":
        """The same marks and boxes, with just the pixels in this part of the image. It may reach past the edges."""
        first, last = (self._first_runs[min(max(row, 0), self.shape[0])] for row in (top, bottom))
        runs = self.runs[first:last]
        runs = runs.compress((runs[:, 1] < right) & (runs[:, 2] > left), axis=0)
        runs -= np.array([top, left, left, 0], np.int32)
        np.maximum(runs[:, 1], 0, out=runs[:, 1])
        np.minimum(runs[:, 2], right - left, out=runs[:, 2])
        return Marks(self.boxes, self.areas, runs, (bottom - top, right - left))

    @cached_property
    def _first_runs(self) -> list[int]:
        return list(np.searchsorted(self.runs[:, 0], np.arange(self.shape[0] + 1)).tolist())

    @cached_property
    def stroke(self) -> float:
        """The usual thickness of an upright stroke. There must be some ink."""
        some = self.runs[:: len(self.runs) // 5000 + 1]
        return quantile(some[:, 2] - some[:, 1], 0.4)

    @property
    def ink(self) -> Mask:
        return self.mask(np.ones(len(self.areas), np.bool_))

    def mask(self, chosen: Mask) -> Mask:
        """The pixels of some marks."""
        return self._painted(np.ascontiguousarray(chosen, np.bool_))

    def maxima(self, values: NDArray[Any]) -> Floats:
        """For each mark, the largest of an image's values, which are not negative."""
        largest = np.zeros(len(self.areas), values.dtype)
        if len(self.runs):
            ends = self._ends()
            of_runs = np.maximum.reduceat(values.ravel()[: ends[-1]], ends[:-1])[::2]
            np.maximum.at(largest, self.runs[:, 3], of_runs)
        return largest.astype(np.float64)

    def _ends(self) -> NDArray[np.intp]:
        """Where each run starts and ends in the flattened image."""
        return (self.runs[:, :1].astype(np.intp) * self.shape[1] + self.runs[:, 1:3]).ravel()

    def _painted(self, values: NDArray[Any]) -> NDArray[Any]:
        assert values.shape == self.areas.shape
        if not (native := csrc.extension()):
            tones = np.zeros(2 * len(self.runs) + 1, values.dtype)
            tones[1::2] = values[self.runs[:, 3]]
            lengths = np.diff(self._ends(), prepend=0, append=self.shape[0] * self.shape[1])
            return np.repeat(tones, lengths).reshape(self.shape)
        image = np.zeros(self.shape, values.dtype)
        runs = self.runs.ctypes.data, len(self.runs)
        native.paint_runs(*runs, values.ctypes.data, values.itemsize, self.shape[1], image.ctypes.data)
        return image


def _by_kernels(ink: Mask) -> tuple[Runs, Floats]:
    """Also gives each mark's left, top, right, bottom and area."""
    native, image = csrc.extension(), (ink.ctypes.data, *ink.shape)
    runs = np.empty((native.count_runs(*image), 4), np.int32)
    extents = np.zeros((native.label_runs(*image, runs.ctypes.data), 5))
    native.measure_marks(runs.ctypes.data, len(runs), extents.ctypes.data)
    return runs, extents


def _by_opencv(ink: Mask) -> tuple[Runs, Floats]:
    # OpenCV's statistics visit every pixel, and take longer than these from the runs.
    count, labels = cv2.connectedComponents(ink.view(np.uint8), connectivity=8)
    padded = np.pad(ink, ((0, 0), (1, 1))).ravel()
    changes = np.flatnonzero(padded[1:] != padded[:-1])
    rows, starts = np.divmod(changes[::2], ink.shape[1] + 2)
    owners, lengths = labels[rows, starts].astype(np.intp) - 1, changes[1::2] - changes[::2]
    sides = np.full((4, count - 1), ink.size)
    for side, values in zip(sides, (starts, rows, -starts - lengths, -rows - 1), strict=True):
        np.minimum.at(side, owners, values)
    extents = np.column_stack([*np.abs(sides), np.bincount(owners, lengths, count - 1)]).astype(np.float64)
    return np.column_stack([rows, starts, starts + lengths, owners]).astype(np.int32), extents


def grown(mask: Mask, height: int, width: int) -> Mask:
    kernel = np.ones((height, width), np.uint8)
    return cv2.dilate(np.ascontiguousarray(mask).view(np.uint8), kernel).view(np.bool_)
