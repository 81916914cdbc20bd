"""A lower frame rate: each frame is stacked with its neighbours, and only every few of the stacks are kept."""

from dataclasses import dataclass

import numpy as np

from netwright.graph.model import Array

MAX_STACKED = 100


@dataclass(frozen=True)
class Stacking:
    """The first frame stands in for those before it. So does the last for those after it, if `pads_end`.

    FunASR pads the end. wekws leaves out the stacks that would reach beyond it.
    """

    left: int = 0
    right: int = 0
    skip: int = 1
    pads_end: bool = True

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple(range(-self.left, self.right + 1))

    @property
    def size(self) -> int:
        return self.left + 1 + self.right

    def stacks_in(self, frames: int) -> int:
        return -(-max(frames - (0 if self.pads_end else self.right), 0) // self.skip)

    def apply(self, features: Array) -> Array:
        """(frames, width) to (stacks, size * width)."""
        return self.around(features, np.arange(self.stacks_in(len(features))) * self.skip)

    def around(self, features: Array, centres: "np.ndarray") -> Array:
        stacks = features.take(centres[:, None] + self.offsets, axis=0, mode="clip")
        return stacks.reshape(len(centres), self.size * features.shape[1])


class StackingStream:
    """The same, a chunk at a time, for one utterance."""

    def __init__(self, stacking: Stacking, width: int) -> None:
        self._stacking = stacking
        self._held = np.zeros((0, width), np.float32)
        self._centre = 0  # of the next stack, within what is held

    def push(self, features: Array) -> Array:
        self._held = np.concatenate([self._held, features])
        return self._take(len(self._held) - self._stacking.right)

    def finish(self) -> Array:
        return self._take(len(self._held) if self._stacking.pads_end else 0)

    def _take(self, end: int) -> Array:
        centres = np.arange(self._centre, end, self._stacking.skip)
        stacks = self._stacking.around(self._held, centres)
        self._centre += len(centres) * self._stacking.skip
        done = min(max(self._centre - self._stacking.left, 0), len(self._held))
        self._held, self._centre = self._held[done:], self._centre - done
        return stacks
