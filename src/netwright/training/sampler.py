"""The order of samples: shuffled anew each epoch, with each batch of similar size so that little is padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_BATCHES_PER_POOL = 16

# The order before the current one is kept too, since looking ahead crosses their boundary before training does.
keep_recent = lru_cache(maxsize=2)


def micro_batch_seed(seed: int, position: int, samples: Sequence[int]) -> int:
    return int(np.random.SeedSequence([seed, position, samples[0]]).generate_state(1)[0])


@dataclass
class SampleOrder:
    """A function of the seed and a position, so that resuming needs nothing else."""

    sizes: NDArray[np.uint32]
    batch_size: int
    seed: int

    def __post_init__(self) -> None:
        self._kept_order = keep_recent(self._order)

    def batch_at(self, position: int) -> list[int]:
        epoch, offset = divmod(position, len(self.sizes))
        return self._kept_order(epoch)[offset : offset + self.batch_size].tolist()

    def _order(self, epoch: int) -> NDArray[np.uint32]:
        random = np.random.default_rng([self.seed, epoch])
        order = np.arange(len(self.sizes), dtype=np.uint32)
        random.shuffle(order)
        whole = order[: len(order) - len(order) % self.batch_size]
        for start in range(0, len(whole), _BATCHES_PER_POOL * self.batch_size):
            pool = whole[start : start + _BATCHES_PER_POOL * self.batch_size]
            pool[:] = pool[np.argsort(self.sizes[pool], kind="stable")]
        random.shuffle(whole.reshape(-1, self.batch_size))
        return order
