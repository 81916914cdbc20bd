"""Writes Kaldi's tokens, numbers and arrays, byte for byte as Kaldi does."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.formats.kaldi.source import BINARY_MARK


class Sink:
    def __init__(self, binary: bool) -> None:
        self.binary = binary
        self._parts = [BINARY_MARK] if binary else []

    def __bytes__(self) -> bytes:
        return b"".join(self._parts)

    def token(self, token: str) -> None:
        self._parts.append(f"{token} ".encode())

    def newline(self) -> None:
        self._parts.append(b"" if self.binary else b"\n")

    def scalar(self, value: bool | int | float | str) -> None:
        if isinstance(value, str):
            self.token(value)
        elif isinstance(value, bool):
            self._parts.append((b"T" if value else b"F") + b" " * (not self.binary))
        elif self.binary:
            self._parts.append(struct.pack("<bi" if isinstance(value, int) else "<bf", 4, value))
        else:
            self.token(str(value) if isinstance(value, int) else f"{np.float32(value):.7g}")

    def integers(self, values: Sequence[int]) -> None:
        if self.binary:
            self._parts.append(struct.pack(f"<bi{len(values)}i", 4, len(values), *values))
        else:
            self._parts.append(f"[ {''.join(f'{value} ' for value in values)}]\n".encode())

    def array(self, values: NDArray[Any]) -> None:
        """A vector or a matrix."""
        if self.binary:
            double = values.dtype == np.float64
            self.token(("D" if double else "F") + ("V" if values.ndim == 1 else "M"))
            for size in values.shape:
                self.scalar(size if values.size else 0)  # Kaldi refuses a matrix with columns but no rows
            self._parts.append(values.astype("<f8" if double else "<f4", copy=False).tobytes())
        elif values.ndim == 1 or not values.size:
            self._parts.append(f" [ {row_text(values.ravel())}]\n".encode())
        else:
            self._parts += [b" [", *(f"\n  {row_text(row)}".encode() for row in values), b"]\n"]


def row_text(row: NDArray[Any], digits: int = 7) -> str:
    return f"%.{digits}g " * len(row) % tuple(row.tolist())
