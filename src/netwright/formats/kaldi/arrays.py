"""Reads matrices, vectors and lists of integers: text, binary and compressed."""

import math
import os
import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netwright.formats.kaldi.source import MAX_LINE_BYTES, MAX_OBJECT_BYTES, Source, quoted
from netwright.graph.model import Array

_PLAIN = {"FV": ("<f4", 1), "DV": ("<f8", 1), "FM": ("<f4", 2), "DM": ("<f8", 2)}
# A byte of a CM matrix lies between two of its column's four percentiles, which stand at these bytes.
_KNOTS = np.array([0, 64, 192, 255])
_LOWER = np.searchsorted(_KNOTS[1:], np.arange(256))
_SHARE = ((np.arange(256) - _KNOTS[_LOWER]) / np.diff(_KNOTS)[_LOWER]).astype(np.float32)


def read_array(source: Source, rank: int, what: str, text_type: DTypeLike = np.float32) -> NDArray[Any]:
    """Binary doubles stay doubles."""
    if not source.binary:
        rows = _text_rows(source, what, text_type)
        return rows.ravel() if rank == 1 else rows
    token = source.word(what)
    if rank == 2 and token in ("CM", "CM2", "CM3"):
        return _decompress(source, token, what)
    dtype, found_rank = _PLAIN.get(token, ("", 0))
    if found_rank != rank:
        message = f"{what} should be a {'vector' if rank == 1 else 'matrix'}, but begins with {quoted(token)}"
        raise source.failure(message, "Check that this is the right file, and any offset into it.")
    shape = [source.count(f"the size of {what}") for _ in range(rank)]
    return _values(source, dtype, shape, what)


def read_matrix(source: Source) -> Array:
    with np.errstate(over="ignore"):
        return read_array(source, 2, "the matrix").astype(np.float32, copy=False)


def read_vector(source: Source) -> NDArray[np.float64]:
    return read_array(source, 1, "the vector", np.float64).astype(np.float64)


def read_integers(source: Source, what: str) -> tuple[int, ...]:
    if source.binary:
        return tuple(_values(source, "<i4", [source.count(f"the size of {what}")], what).tolist())
    return tuple(source.parse_integer(word, what) for word in os.fsdecode(_bracketed(source, what)).split())


def _values(source: Source, dtype: str, shape: list[int], what: str) -> NDArray[Any]:
    values = np.frombuffer(source.take(math.prod(shape) * np.dtype(dtype).itemsize, what), dtype)
    return values.reshape(shape if values.size else [0] * len(shape))


def _decompress(source: Source, token: str, what: str) -> Array:
    least, span, rows, columns = struct.unpack("<ffii", source.take(16, what))
    if rows < 0 or columns < 0:
        raise source.failure(f"{what} has a negative size")
    with np.errstate(all="ignore"):  # whoever uses the values says if they are not finite
        if token != "CM":
            codes = _values(source, "<u2" if token == "CM2" else "u1", [rows, columns], what)
            return np.float32(least) + codes * np.float32(span / np.iinfo(codes.dtype).max)
        percentiles = np.float32(least) + _values(source, "<u2", [columns, 4], what) * np.float32(span / 65535)
        codes = _values(source, "u1", [columns, rows], what)
        if not codes.size:
            return np.zeros((0, 0), np.float32)
        lower = _LOWER.take(codes.T) + 4 * np.arange(columns)
        below = percentiles.take(lower)
        return below + (percentiles.take(lower + 1) - below) * _SHARE.take(codes.T)


def _bracketed(source: Source, what: str, limit: int = MAX_LINE_BYTES) -> bytes:
    if (word := source.peek_word()) and not word.startswith("["):
        raise source.failure(f"has {quoted(word)} where the [ of {what} belongs", "Check that this is the right file.")
    source.take(1, what)
    text, closed = source.until(b"]", limit, what)
    if not closed:
        raise source.cut_short(what)
    return text


def _text_rows(source: Source, what: str, dtype: DTypeLike) -> NDArray[Any]:
    source.skip_space()
    first_line, rows = source.line, list[NDArray[Any]]()
    for number, line in enumerate(_bracketed(source, what, MAX_OBJECT_BYTES).split(b"\n")):
        where = f"line {first_line + number}" if first_line else None
        for words in filter(None, map(bytes.split, line.split(b";"))):
            try:
                with np.errstate(over="ignore"):
                    rows.append(np.array(words, dtype))
            except ValueError:
                wrong = os.fsdecode(next((word for word in words if not _is_number(word)), words[0]))
                advice = "Correct it, or add the ] that is missing before it."
                raise source.failure(f"{what} has {quoted(wrong)}, which is not a number", advice, where) from None
            if len(words) != len(rows[0]):
                message = f"a row of {what} has {len(words):,} numbers, but its first has {len(rows[0]):,}"
                raise source.failure(message, "Put each row on one line.", where)
    return np.stack(rows) if rows else np.zeros((0, 0), dtype)


def _is_number(word: bytes) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
