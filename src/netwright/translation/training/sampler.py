"""Batches of about so many tokens, shuffled anew each epoch, of pairs so alike in length that little is padding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.training.sampler import keep_recent

# Each batch comes from several runs of alike pairs, which the threads take apart again. A step on only short or only
# long sentences would teach the model that length.
_RUNS_PER_BATCH = 2
_RUNS_PER_POOL = 64

Epoch = tuple[NDArray[np.int64], NDArray[np.int64]]


@dataclass
class TokenOrder:
    """A function of the seed and a position. Tokens are counted in the target, with its `</s>`."""

    source_lengths: NDArray[np.int32]
    target_lengths: NDArray[np.int32]
    tokens: int
    seed: int

    def __post_init__(self) -> None:
        self._kept_epoch = keep_recent(self._epoch)

    def batch_at(self, position: int) -> list[int]:
        epoch, offset = divmod(position, len(self.target_lengths))
        order, ends = self._kept_epoch(epoch)
        return order[offset : ends[np.searchsorted(ends, offset, side="right")]].tolist()

    def _epoch(self, epoch: int) -> Epoch:
        """The order of the pairs, and where each batch ends."""
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(len(self.target_lengths))
        total = int(self.target_lengths.sum()) + len(order)
        run_size = total / (_RUNS_PER_BATCH * max(round(total / self.tokens), 1))
        pools = self._tokens_before(order) // (run_size * _RUNS_PER_POOL)
        order = order[np.lexsort((self.source_lengths[order], self.target_lengths[order], pools))]
        runs = np.split(order, np.flatnonzero(np.diff(self._tokens_before(order) // run_size)) + 1)
        runs = [runs[at] for at in random.permutation(len(runs))]
        ends = np.cumsum([len(run) for run in runs])
        return np.concatenate(runs), ends[::-1][::_RUNS_PER_BATCH][::-1]

    def _tokens_before(self, order: NDArray[np.int64]) -> NDArray[np.int64]:
        tokens = self.target_lengths[order].astype(np.int64) + 1
        return np.cumsum(tokens) - tokens
