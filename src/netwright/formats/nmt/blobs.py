"""One of the files in `weights/`: a float32 payload, then its metadata, their count and a footer."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import failure
from netwright.files.reading import read_head, unreadable
from netwright.formats.nmt.names import FOOTER
from netwright.graph.model import Array

MAX_VALUES, MAX_LAYERS = 500_000_000, 64
_FLOAT32, _FLOAT16 = 0, 1
_LONGEST_TAIL = 4 * 5 + len(FOOTER)
_AGAIN = "Copy or download the file again."


@dataclass(frozen=True)
class Blob:
    """`sizes` are a matrix's rows and columns, or an LSTM's kind, layers and units."""

    sizes: tuple[int, ...]
    payload: Array

    @property
    def matrix(self) -> Array:
        return self.payload.reshape(self.sizes)

    def __bytes__(self) -> bytes:
        metadata = (_FLOAT32, *self.sizes)
        tail = struct.pack(f"<{len(metadata) + 1}i", *metadata, len(metadata))
        return b"".join((np.ascontiguousarray(self.payload, "<f4").data, tail, FOOTER))


def lstm_values(layers: int, units: int, is_decoder: bool) -> int:
    """The decoder's first layer also takes the attention."""
    return layers * (8 * units * units + 8 * units) + 4 * units * units * is_decoder


def read_blob(path: Path) -> Blob:
    """Nothing large is read until the metadata and the file's size agree."""
    try:
        if path.exists() and not path.is_file():
            raise failure(path, None, "is not a file", "Put the weights there.")
        with path.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(max(size - _LONGEST_TAIL, 0))
            sizes, values = _sizes(path, file.read(), size)
            file.seek(0)
            payload = np.fromfile(file, "<f4", values).astype(np.float32, copy=False)
    except OSError as problem:
        raise unreadable(path, problem) from None
    if not np.isfinite(payload).all():
        bad = np.flatnonzero(~np.isfinite(payload))
        message = f"holds values that are NaN or infinite: {len(bad):,} of {values:,}"
        raise failure(path, f"byte {4 * bad[0]}", message, "Convert a checkpoint from before the training diverged.")
    return Blob(sizes, payload)


def _sizes(path: Path, tail: bytes, size: int) -> tuple[tuple[int, ...], int]:
    if not tail.endswith(FOOTER) or size < 16 + len(FOOTER):
        cause = "is cut short, or is not one of sampleNMT's weight files" if size else "is empty"
        if read_head(path).startswith(b"version https://git-lfs"):
            cause = "is a Git LFS pointer, not the weights"
        raise failure(path, f"byte {size}", f"{cause}: it does not end in {FOOTER.decode()!r}", _AGAIN)
    count = int.from_bytes(tail[-len(FOOTER) - 4 : -len(FOOTER)], "little", signed=True)
    expected = (4,) if path.stem.endswith("rnn") else (3,) if path.stem.startswith(("enc", "dec")) else (3, 4)
    start = size - len(FOOTER) - 4 * (count + 1)
    if count not in expected or start < 0:
        message = f"has {count:,} numbers of metadata, where {expected[0]} belong"
        raise failure(path, f"byte {size - len(FOOTER) - 4}", message, "Check that the files have not changed names.")
    number_type, *sizes = struct.unpack_from(f"<{count}i", tail, start - size)
    position = f"byte {start}"
    if number_type != _FLOAT32:
        kind = "float16, which the sample refuses too" if number_type == _FLOAT16 else f"the unknown type {number_type}"
        raise failure(path, position, f"holds {kind}", "Convert the checkpoint again, to float32.")
    if count == 4 and sizes[0]:
        advice = "Train with encoder_type=uni: the sample would ignore this, and cannot run such a model."
        raise failure(path, position, "holds a bidirectional LSTM", advice)
    if count == 4:
        encoder, decoder = (lstm_values(sizes[1], sizes[2], is_decoder) for is_decoder in (False, True))
        values = {"encrnn": encoder, "decrnn": decoder}.get(path.stem, decoder if start > 4 * encoder else encoder)
        shape = "{1:,} layers of {2:,} units".format(*sizes)
    else:
        values, shape = math.prod(sizes), "{:,} x {:,}".format(*sizes)
    if min(sizes[-2:]) < 1 or (count == 4 and sizes[1] > MAX_LAYERS) or values > MAX_VALUES:
        limits = f"the limits are {MAX_VALUES:,} values in a file and {MAX_LAYERS} layers"
        raise failure(path, position, f"claims {shape}; {limits}", _AGAIN)
    if start != 4 * values:
        message = f"has a payload of {start:,} bytes, but its metadata say {shape}, which take {4 * values:,}"
        raise failure(path, position, message, "Convert the checkpoint again: the sample would read out of bounds.")
    return tuple(sizes), values
