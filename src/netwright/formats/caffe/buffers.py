"""Blobs as pycaffe shows them."""

import math
import weakref
from collections.abc import Callable

import numpy as np

from netwright.graph.model import Array

# Gives the current values, or None for zeros.
Source = Callable[[], Array | None]


class Buffer:
    """An array that is made, and filled from `source`, only when somebody looks at it."""

    __slots__ = ("array", "source", "was_read")

    def __init__(self, source: Source | None) -> None:
        self.array: Array | None = None
        self.source = source
        self.was_read = False

    def read(self, shape: tuple[int, ...]) -> Array:
        if self.array is None:
            values = self.source() if self.source else None
            self.array = np.zeros(shape, np.float32) if values is None else np.array(values, np.float32, order="C")
        self.was_read = True
        return self.array

    def release(self) -> bool:
        """Drops the array, unless it was read since the last time or is held elsewhere. Gives whether it stays."""
        if self.array is not None and not self.was_read:
            alive, self.array = weakref.ref(self.array), None
            self.array = alive()
        self.was_read = False
        return self.array is not None

    def refresh(self) -> None:
        """After the source has changed."""
        if self.array is not None:
            values = self.source() if self.source else None
            if values is None or values.shape == self.array.shape:
                self.array[...] = 0 if values is None else values
            else:
                self.array = None


class Blob:
    """`data` and `diff` are arrays to read and to write into. They last until the blob gets another size."""

    __slots__ = ("_data", "_diff", "_shape")

    def __init__(self, shape: tuple[int, ...] = (0,), data: Source | None = None, diff: Source | None = None) -> None:
        self._shape, self._data, self._diff = shape, Buffer(data), Buffer(diff)

    @property
    def data(self) -> Array:
        return self._read(self._data)

    @property
    def diff(self) -> Array:
        return self._read(self._diff)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def count(self) -> int:
        return math.prod(self._shape)

    @property
    def num(self) -> int:
        return self._size(0)

    @property
    def channels(self) -> int:
        return self._size(1)

    @property
    def height(self) -> int:
        return self._size(2)

    @property
    def width(self) -> int:
        return self._size(3)

    def reshape(self, *sizes: int) -> None:
        """The first values stay, unless the blob grows."""
        if (shape := tuple(map(int, sizes))) != self._shape:
            for buffer in (self._data, self._diff):
                if buffer.array is not None:
                    flat, count = buffer.array.reshape(-1), math.prod(shape)
                    buffer.array = flat[:count].reshape(shape) if count <= len(flat) else None
            self._shape = shape

    def _read(self, buffer: Buffer) -> Array:
        if (values := buffer.read(self._shape)).shape != self._shape:  # the source is from before a reshape
            values = buffer.array = np.resize(values, self._shape) * np.float32(values.size == self.count)
        return values

    def _size(self, axis: int) -> int:
        return self._shape[axis] if axis < len(self._shape) else 1


class BlobList(list[Blob]):
    def add_blob(self, *sizes: int) -> None:
        self.append(Blob(tuple(map(int, sizes))))


# What a net does to its blobs. They are functions, so that a blob has only pycaffe's names.


def assign(blob: Blob, values: Array) -> None:
    blob.reshape(*values.shape)
    blob.data[...] = values


def buffers(blob: Blob) -> tuple[Buffer, Buffer]:
    """Of its data and its diff."""
    return blob._data, blob._diff
