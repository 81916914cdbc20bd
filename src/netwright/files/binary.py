"""A little-endian cursor that checks every size against the bytes that are left before it allocates."""

import mmap
import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.diagnostics.findings import NetwrightError, Pathish, failure

DAMAGED = "The file is damaged or of another kind. Copy or download it again."


class Reader:
    """`base` is where `data` starts in the file, so that positions in findings are the file's own."""

    def __init__(self, data: bytes | mmap.mmap, path: Pathish | None, base: int = 0) -> None:
        self.data = data
        self.path = path
        self.base = base
        self.offset = 0

    @property
    def remaining(self) -> int:
        return len(self.data) - self.offset

    def failure(self, message: str, advice: str = DAMAGED, offset: int | None = None) -> NetwrightError:
        return failure(self.path, f"byte {self.base + (self.offset if offset is None else offset)}", message, advice)

    def skip(self, size: int, what: str) -> None:
        if size < 0:
            raise self.failure(f"{what} has a negative size")
        if size > self.remaining:
            raise self.failure(f"is cut short: {what} needs {size:,} bytes, and {self.remaining:,} are left")
        self.offset += size

    def take(self, size: int, what: str) -> bytes:
        self.skip(size, what)
        return self.data[self.offset - size : self.offset]

    def unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def integer(self, code: str, what: str) -> int:
        """One integer, by its `struct` code."""
        return self.unpack(code, what)[0]

    def array(self, dtype: DTypeLike, count: int, what: str) -> NDArray[Any]:
        return np.frombuffer(self.take(count * np.dtype(dtype).itemsize, what), dtype)

    def sized_bytes(self, what: str) -> bytes:
        """A uint32 count, then that many bytes."""
        return self.take(self.integer("I", what), what)


def sized(data: bytes) -> bytes:
    """The inverse of `Reader.sized_bytes`."""
    return struct.pack("<I", len(data)) + data
