"""The order of samples: shuffled anew each epoch, with each batch of similar size so that little is padding."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

_BATCHES_PER_POOL = 16


@dataclass
class SampleOrder:
    """A function of the seed and a position, so that resuming needs nothing else."""

    sizes: NDArray[np.uint32]
    batch_size: int
    seed: int
    _epochs: dict[int, NDArray[np.uint32]] = field(default_factory=dict, init=False)

    def batch_at(self, position: int) -> list[int]:
        epoch, offset = divmod(position, len(self.sizes))
        if epoch not in self._epochs:
            # The epoch before is kept, since looking ahead crosses the boundary before training does.
            self._epochs = {old: order for old, order in self._epochs.items() if old == epoch - 1}
            self._epochs[epoch] = self._order(epoch)
        return self._epochs[epoch][offset : offset + self.batch_size].tolist()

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
