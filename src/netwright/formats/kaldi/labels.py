"""What an archive holds about each frame: alignments and posteriors."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.formats.kaldi.source import MAX_LINE_BYTES, Source, quoted
from netwright.graph.model import Array

# In binary, every number follows a byte that gives its size.
_CELL = np.dtype([("size", "u1"), ("value", "<i4")])
_WIDTH = _CELL.itemsize
_COLUMNS = ("counts", "ids", "weights")


@dataclass(frozen=True)
class Posterior:
    """Frame t has `counts[t]` pairs of an id and a weight."""

    counts: NDArray[np.int32]
    ids: NDArray[np.int32]
    weights: Array

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def _ends(self) -> NDArray[np.intp]:
        return np.cumsum(self.counts)

    def __getitem__(self, frames: NDArray[np.intp]) -> "Posterior":
        counts = self.counts[frames]
        pairs = np.repeat(self._ends[frames] - np.cumsum(counts), counts) + np.arange(counts.sum())
        return Posterior(counts, self.ids[pairs], self.weights[pairs])

    @staticmethod
    def joined(parts: "list[Posterior]") -> "Posterior":
        return Posterior(*(np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS))


def read_alignment(source: Source) -> NDArray[np.int32]:
    if source.binary:
        values = _cells(source, source.count("the number of frames"), "the alignment")
        is_posterior = source.peek(1) == b"\4"
    else:
        where, words = source.position, _line(source, "the alignment")
        if not (is_posterior := words[:1] == [b"["] and words.count(b"[") > 1):
            values = _numbers(source, [word for word in words if word not in b"[]"], np.int32, where)
    if is_posterior:
        raise source.failure("holds posteriors, but an alignment belongs here", "Give one whole number for each frame.")
    return values


def read_posterior(source: Source) -> Posterior:
    return _binary_posterior(source) if source.binary else _text_posterior(source)


def _binary_posterior(source: Source) -> Posterior:
    frames, what = source.count("the number of frames"), "the posterior"
    if not frames:
        return Posterior(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))
    ahead = source.peek(frames * _WIDTH + 1)
    # An alignment ends after one number for each frame. So does only a posterior with no pair at all.
    if len(ahead) >= frames * _WIDTH and ahead[frames * _WIDTH :] != b"\4":
        if np.frombuffer(ahead, _CELL, frames)["value"].any():
            raise _alignment_found(source, None)
    elif len(ahead) > frames * _WIDTH:
        # Nearly always every frame has as many pairs as the first, and all can be read at once.
        per_frame = 1 + 2 * max(int(np.frombuffer(ahead, _CELL, 1)["value"][0]), 0)
        if (size := frames * per_frame * _WIDTH) <= MAX_LINE_BYTES and len(ahead := source.peek(size)) == size:
            counts = np.frombuffer(ahead, _CELL)["value"][::per_frame]
            if (counts == per_frame // 2).all():
                table = _cells(source, frames * per_frame, what).reshape(frames, per_frame)
                return _paired(counts.copy(), table[:, 1:].ravel())
    pairs = [_cells(source, 2 * source.count("a frame's number of targets"), what) for _ in range(frames)]
    return _paired(np.array([len(cells) // 2 for cells in pairs], np.int32), np.concatenate(pairs))


def _paired(counts: NDArray[np.int32], cells: NDArray[np.int32]) -> Posterior:
    return Posterior(counts, cells[::2].copy(), cells[1::2].copy().view(np.float32))


def _text_posterior(source: Source) -> Posterior:
    where, words = source.position, _line(source, "the posterior")
    if words and words[0] != b"[":
        raise _alignment_found(source, where)
    *frames, rest = (frame.split() for frame in b" ".join(words).split(b"]"))
    if rest or any(frame[:1] != [b"["] or len(frame) % 2 == 0 for frame in frames):
        advice = "Write each frame as [ id weight ], or make the file again if it was cut short."
        raise source.failure("has a frame that is not pairs of an id and a weight in brackets", advice, where)
    cells = [word for frame in frames for word in frame[1:]]
    counts = np.array([len(frame) // 2 for frame in frames], np.int32)
    ids, weights = _numbers(source, cells[::2], np.int32, where), _numbers(source, cells[1::2], np.float32, where)
    return Posterior(counts, ids, weights)


def _alignment_found(source: Source, where: str | None) -> Exception:
    advice = 'Convert it, as in "ark:ali-to-post ark:FILE ark:- |".'
    return source.failure("holds an alignment, but the targets must be posteriors", advice, where)


def _line(source: Source, what: str) -> list[bytes]:
    return source.until(b"\n", MAX_LINE_BYTES, what)[0].split()


def _cells(source: Source, count: int, what: str) -> NDArray[np.int32]:
    cells = np.frombuffer(source.take(count * _WIDTH, what), _CELL)
    if (cells["size"] != 4).any():
        raise source.failure(f"{what} is not made of 32-bit numbers")
    return cells["value"].copy()


def _numbers(source: Source, words: list[bytes], dtype: type, where: str) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            return np.array(words, dtype)
    except (ValueError, OverflowError):
        if len(words) > 1:  # halving finds the word to blame
            _numbers(source, words[: len(words) // 2], dtype, where)
            _numbers(source, words[len(words) // 2 :], dtype, where)
        kind = "a 32-bit whole number" if dtype is np.int32 else "a number"
        raise source.failure(f"{quoted(os.fsdecode(words[0]))} is not {kind}", "Correct it.", where) from None
