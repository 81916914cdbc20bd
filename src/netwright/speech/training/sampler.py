"""The order of frames: utterances are shuffled into pools, and each pool's frames among themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from netwright.speech.training.cache import FrameStore, Rows

# Three hours of speech: enough to mix speakers well, and few enough to stay in the system's cache of any disk.
FRAMES_PER_POOL = 1 << 20


def balanced(utterances: Sequence[int], sizes: Rows, parts: int, most: int) -> list[list[int]]:
    """Micro-batches of about equal size: `parts` of them, or a multiple where one would have over `most` frames."""
    parts = min(parts * -(-int(sizes.sum()) // (parts * most)), len(utterances))
    pieces, loads = [list[int]() for _ in range(parts)], np.zeros(parts)
    for index in np.argsort(-sizes, kind="stable"):
        pieces[lightest := loads.argmin()].append(utterances[index])
        loads[lightest] += sizes[index]
    return pieces


@dataclass
class FrameOrder:
    """A function of the seed and a position, so that resuming needs nothing else."""

    store: FrameStore
    batch_size: int
    seed: int
    _epochs: dict[int, tuple[Rows, Rows]] = field(default_factory=dict, init=False)
    _pools: dict[tuple[int, int], Rows] = field(default_factory=dict, init=False)

    def batch_at(self, position: int) -> list[int]:
        epoch, offset = divmod(position, self.store.frames)
        # Pools are whole batches, and a last small one joins the one before.
        size = -(-FRAMES_PER_POOL // self.batch_size) * self.batch_size
        last = max(self.store.frames // size - 1, 0)
        pool = min(offset // size, last)
        if (epoch, pool) not in self._pools:
            # The one before is kept, since looking ahead crosses the boundary before training does.
            self._pools = dict(list(self._pools.items())[-1:])
            end = self.store.frames if pool == last else (pool + 1) * size
            self._pools[epoch, pool] = self._rows(epoch, pool * size, end)
            self.store.release()
        return self._pools[epoch, pool][offset - pool * size :][: self.batch_size].tolist()

    def _rows(self, epoch: int, start: int, end: int) -> Rows:
        if epoch not in self._epochs:
            order = np.random.default_rng([self.seed, epoch]).permutation(len(self.store.lengths))
            self._epochs = {epoch: (order, np.concatenate([[0], np.cumsum(self.store.lengths[order])]))}
        order, starts = self._epochs[epoch]
        first, stop = np.searchsorted(starts, start, side="right") - 1, np.searchsorted(starts, end)
        rows = self.store.rows_of(order[first:stop])[start - starts[first] : end - starts[first]]
        return np.random.default_rng([self.seed, epoch, start]).permutation(rows)
