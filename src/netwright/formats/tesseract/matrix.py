"""A weight matrix as stored: outputs x (inputs + 1), with the bias last (weightmatrix.cpp)."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.files.binary import Reader

_INT8, _ADAM, _DOUBLE = 1, 4, 128
_LARGEST_INT = 127


@dataclass(frozen=True, eq=False)
class Matrix:
    """`scales` is there for int8, and may be longer than the rows. `optimiser` is a checkpoint's, as stored."""

    stored: NDArray[Any]
    scales: NDArray[np.float64] | None = None
    mode: int = _DOUBLE | _ADAM
    filler: bytes = bytes(8)
    optimiser: bytes = b""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def values(self) -> NDArray[np.float32]:
        with np.errstate(over="ignore", invalid="ignore"):  # non-finite weights are reported where they are used
            scaled = self.stored if self.scales is None else self.stored * self.scales[: len(self.stored), None]
            return scaled.astype(np.float32)

    def as_int8(self) -> "Matrix":
        if self.scales is not None:
            return self
        values = self.values()
        scales = np.abs(values).max(axis=1) / np.float32(_LARGEST_INT)
        ratios = values / np.where(scales == 0, np.float32(1), scales)[:, None]
        rounded = np.trunc(ratios + np.copysign(np.float32(0.5), ratios))
        return Matrix(rounded.astype(np.int8), scales.astype(np.float64), self.mode | _INT8, bytes(1))

    def as_float(self) -> "Matrix":
        return self if self.scales is None else Matrix(self.values().astype(np.float64), mode=self.mode & ~_INT8)

    def to_bytes(self) -> bytes:
        values = self.stored.astype("<f8" if self.scales is None else "i1").tobytes()
        scales = b"" if self.scales is None else struct.pack("<I", len(self.scales)) + self.scales.tobytes()
        return struct.pack("<Bii", self.mode, *self.shape) + self.filler + values + scales + self.optimiser


def ready_for_adam(matrix: Matrix) -> Matrix:
    """With the arrays of a checkpoint: no momentum, and second moments so large that the steps begin gently."""
    header = struct.pack("<ii", *matrix.shape) + bytes(8)
    arrays = (header + np.full(matrix.shape, value, "<f8").tobytes() for value in (0, 1))
    return Matrix(matrix.stored, optimiser=b"".join(arrays))


def read_matrix(reader: Reader, in_training: bool) -> Matrix:
    mode = reader.integer("B", "a weight matrix")
    if not mode & _DOUBLE:
        advice = "Tesseract 5 cannot load it either. Use a model made with Tesseract 4.0 or later."
        raise reader.failure("a weight matrix is damaged, or in the form used before 4.0", advice, reader.offset - 1)
    filler, stored = _read_array(reader, "i1" if mode & _INT8 else "<f8")
    if mode & _INT8:
        scales = reader.array("<f8", reader.integer("I", "a matrix's scales"), "a matrix's scales")
        if len(scales) < len(stored):
            raise reader.failure(f"a matrix has {len(stored)} rows but {len(scales)} scales")
        return Matrix(stored, scales, mode, filler)
    start = reader.offset
    for _ in range(in_training * (2 if mode & _ADAM else 1)):
        _read_array(reader, "<f8")
    return Matrix(stored, None, mode, filler, reader.data[start : reader.offset])


def _read_array(reader: Reader, dtype: str) -> tuple[bytes, NDArray[Any]]:
    rows, columns = reader.unpack("ii", "a weight matrix")
    if rows <= 0 or columns <= 0:
        raise reader.failure(f"a weight matrix claims {rows} rows and {columns} columns", offset=reader.offset - 8)
    filler = reader.take(np.dtype(dtype).itemsize, "a weight matrix")
    return filler, reader.array(dtype, rows * columns, "a weight matrix").reshape(rows, columns)
