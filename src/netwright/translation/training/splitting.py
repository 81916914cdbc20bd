"""Which pairs are held out for validation when no files are named for it."""

import hashlib
import math
import zlib

import numpy as np
from numpy.typing import NDArray

from netwright.translation.training.corpus import Side

HELD_OUT_SHARE = 0.02
MOST_HELD_OUT = 2000
_FEWEST_HELD_OUT = 200  # or a tenth of the pairs, if that is fewer


def held_out_pairs(source: Side, usable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A pair's side depends on its source sentence, not on its line, on the seed, or on the pairs added later.

    Only the floor for little text, and the cap for much, move the boundary between the sides. A sentence that comes
    more than once would flatter the score, so it is taken only if there are too few others.
    """
    lines = np.flatnonzero(usable)
    keys, first, copies = np.unique(_keys(source, lines), return_index=True, return_counts=True)
    share = int(((keys < HELD_OUT_SHARE * 2**64) & (copies == 1)).sum())
    count = min(max(share, min(_FEWEST_HELD_OUT, math.ceil(len(lines) / 10))), MOST_HELD_OUT, len(lines) // 2)
    held_out = np.zeros(len(source), np.bool_)
    held_out[lines[first[np.argsort(copies > 1, kind="stable")[:count]]]] = True
    return held_out


def _keys(side: Side, lines: NDArray[np.intp]) -> NDArray[np.uint64]:
    words = np.array([zlib.crc32(word.lower().encode()) for word in side.words], "<u4")
    digests = (hashlib.blake2b(words[side[line]].tobytes(), digest_size=8).digest() for line in lines)
    return np.fromiter(map(int.from_bytes, digests), np.uint64, len(lines))
