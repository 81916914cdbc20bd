"""Checks an OpenFst file from end to end, because a decoder trusts its every label and index."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.files.binary import Reader
from netwright.files.reading import unreadable

MAGIC = (2125659606).to_bytes(4, "little")
_ARC = np.dtype([("input", "<u4"), ("output", "<u4"), ("weight", "<f4"), ("target", "<u4")])
_STATE = np.dtype([("weight", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("epsilons", "<u4", 2)])
_INPUT_SYMBOLS, _OUTPUT_SYMBOLS, _ALIGNED = 1, 2, 4
_ARCS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Labels:
    highest_input: int
    highest_output: int


def read_labels(path: Path) -> Labels:
    try:
        with path.open("rb") as file:
            if file.read(4) != MAGIC:
                raise failure(path, "byte 0", "is not a compiled FST", "Make it with utils/mkgraph.sh or fstcompile.")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _labels(Reader(data, path))
    except OSError as problem:
        raise unreadable(path, problem) from None


def _labels(reader: Reader) -> Labels:
    reader.skip(4, "the header")
    kind, arc_kind = reader.sized_bytes("the kind of FST"), reader.sized_bytes("the kind of arc")
    if kind not in (b"const", b"vector") or arc_kind != b"standard":
        raise reader.failure("is not a const or vector FST of standard arcs", "Convert it with fstconvert.", 4)
    version, flags, _, start, states, arcs = reader.unpack("iiQqqq", "the header")
    for _ in range(bool(flags & _INPUT_SYMBOLS) + bool(flags & _OUTPUT_SYMBOLS)):
        _skip_symbols(reader)
    if kind == b"const":
        highest = _const_arcs(reader, states, arcs, aligned=bool(flags & _ALIGNED) or version == 1)
    else:
        states, highest = _vector_arcs(reader, states)
    if not 0 <= start < states or highest[2] >= states:
        raise reader.failure("has no start state, or an arc to a state that is not there", offset=0)
    return Labels(int(highest[0]), int(highest[1]))


def _skip_symbols(reader: Reader) -> None:
    reader.skip(4, "a symbol table")
    reader.sized_bytes("a symbol table's name")
    for _ in range(reader.unpack("qq", "a symbol table")[1]):
        reader.sized_bytes("a symbol")
        reader.skip(8, "a symbol")


def _highest(arcs: NDArray[Any]) -> NDArray[np.uint32]:
    return np.array([arcs[field].max(initial=0) for field in ("input", "output", "target")])


def _const_arcs(reader: Reader, states: int, arcs: int, aligned: bool) -> NDArray[np.uint32]:
    alignment = 16 if aligned else 1
    reader.skip(-reader.offset % alignment, "the states")
    table = reader.array(_STATE, states, "the states")
    if (table["first"].astype(np.int64) + table["arcs"]).max(initial=0) > arcs:
        raise reader.failure("has a state whose arcs are not there")
    reader.skip(-reader.offset % alignment, "the arcs")
    parts = (reader.array(_ARC, min(arcs - at, _ARCS_AT_ONCE), "the arcs") for at in range(0, arcs + 1, _ARCS_AT_ONCE))
    return np.max([_highest(part) for part in parts], axis=0)


def _vector_arcs(reader: Reader, states: int) -> tuple[int, NDArray[np.uint32]]:
    """A count of -1 means that the states run to the end of the file."""
    count, highest, waiting = 0, np.zeros(3, np.uint32), bytearray()
    while count < states or (states < 0 and reader.remaining):
        waiting += reader.take(reader.unpack("fq", "a state")[1] * _ARC.itemsize, "a state's arcs")
        count += 1
        if len(waiting) > _ARCS_AT_ONCE:
            highest, waiting = np.maximum(highest, _highest(np.frombuffer(waiting, _ARC))), bytearray()
    return count, np.maximum(highest, _highest(np.frombuffer(waiting, _ARC)))
