"""What one pass through a graph knows besides its values. Passes in different threads share nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from netwright.graph.model import Graph, Node


@dataclass
class Pass:
    """`lengths` holds each sample's size for the graph's ragged sizes, on the CPU; a missing one means no padding.

    A training pass leaves the batch's `statistics` here and never changes the module, so a rejected step has
    nothing to undo; with `frozen_statistics` it uses the running ones. `watch` is told of every result.

    With `pieces`, samples of these lengths lie end to end in the one row of a (1, time, features) batch, so that
    nothing is spent on padding. Of the operations along time, only `Splice` and `Memory` respect that.
    """

    lengths: Mapping[str, Tensor] = field(default_factory=dict)
    training: bool = False
    generator: torch.Generator | None = None
    watch: Callable[[Node, Tensor], None] | None = None
    frozen_statistics: bool = False
    statistics: dict[str, Tensor] = field(default_factory=dict)
    pieces: Tensor | None = None
    product_type: torch.dtype | None = None  # for dense layers to multiply in; their results keep full precision
    dropout_share: float = 1.0  # of each Dropout's own rate
    may_round: bool = False  # dense layers and LSTMs take the quickest kernels of one thread, even those in bfloat16
    steady_shapes: bool = False  # nearly all passes have the same, so kernels are worth compiling for them
    repeated: Mapping[str, Callable[..., Tensor]] = field(default_factory=dict)  # a scan's dense layers, by weight


@dataclass(frozen=True)
class Site:
    """A node in a pass."""

    graph: Graph
    node: Node
    run: Pass
    device: torch.device | None = None

    def lengths(self) -> dict[int, Tensor]:
        """For each ragged axis of the node's first input, each sample's length."""
        axes, given = self.graph.ragged_axes(self.node.inputs[0]).items(), self.run.lengths
        return {axis: torch.from_numpy(size.at(given[size.name].numpy())) for axis, size in axes if size.name in given}

    def segments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each sample's first row and length, when the batch and time axes of `x` are taken as one."""
        if (pieces := self.run.pieces) is not None:
            return pieces.cumsum(0) - pieces, pieces
        batch, time = x.shape[:2]
        return torch.arange(batch) * time, self.lengths().get(1, torch.full((batch,), time)).long().clamp(0, time)


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one axis."""
    return values.reshape([-1 if index == axis else 1 for index in range(rank)])


def real_rows(shape: torch.Size, lengths: Mapping[int, Tensor]) -> NDArray[np.bool_]:
    """True for each vector of features that is not padding.

    Such small sums are NumPy's, since each of PyTorch's operators hands Python's lock to any thread that waits for it.
    """
    mask = np.ones(shape[:-1], bool)
    for axis, length in lengths.items():
        places = np.arange(shape[axis]).reshape(-1, *[1] * (mask.ndim - 1 - axis))
        mask &= places < length.numpy().reshape(-1, *[1] * (mask.ndim - 1))
    return mask


def next_seed(run: Pass) -> int:
    return int(torch.randint(1 << 62, (), generator=run.generator))


def random_like(x: Tensor, run: Pass) -> Tensor:
    """Uniform in 0..1, from the pass's generator."""
    generator = run.generator
    if generator and not x.is_cpu:
        generator = torch.Generator(x.device).manual_seed(next_seed(run))
    return torch.rand(x.shape, generator=generator, device=x.device)


def moved(tensor: Tensor, like: Tensor) -> Tensor:
    """To the device of `like`, without waiting for it."""
    return tensor if like.is_cpu else tensor.contiguous().pin_memory().to(like.device, non_blocking=True)
