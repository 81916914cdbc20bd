"""Operations along an axis whose length differs from sample to sample. None looks past a sample's ends."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from netwright.engines.torch import kernels
from netwright.engines.torch.context import Site, along, moved, real_rows
from netwright.graph.ops import Lstm, Memory, Splice

# cuDNN copies the weights into its own layout for each call. They are small beside a batch's activations.
warnings.filterwarnings("ignore", message="RNN module weights are not part of single contiguous chunk")


class Packing(NamedTuple):
    """The real rows of a (batch, time, features) array, step after step, with the longest samples first.

    `places` are those rows when batch and time are taken as one. `unsorted` undoes `order`. All are on the CPU.
    """

    places: Tensor
    batch_sizes: Tensor
    order: Tensor
    unsorted: Tensor

    @classmethod
    def of(cls, x: Tensor, lengths: Tensor | None) -> "Packing":
        batch, time = x.shape[:2]
        counts = np.full(batch, time) if lengths is None else lengths.numpy().clip(0, time)
        order, steps = (-counts).argsort(kind="stable"), np.arange(counts.max(initial=0))[:, None]
        is_real = steps < counts[order]
        arrays = (order * time + steps)[is_real], is_real.sum(1, np.int64), order, order.argsort()
        return cls(*map(torch.from_numpy, arrays))

    def packed(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, moved(self.places, x))

    def padded(self, rows: Tensor, time: int) -> Tensor:
        zeros = rows.new_zeros(len(self.order) * time, rows.shape[1])
        return zeros.index_copy_(0, moved(self.places, rows), rows).view(len(self.order), time, rows.shape[1])


def flip(x: Tensor, axis: int, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return x.flip(axis)
    index = (along(lengths, 0, x.ndim) - 1 - along(torch.arange(x.shape[axis]), axis, x.ndim)) % x.shape[axis]
    return x.gather(axis, moved(index, x).expand_as(x))


def splice(op: Splice, site: Site, x: Tensor) -> Tensor:
    starts, lengths = site.segments(x)
    rows = torch.arange(x.shape[0] * x.shape[1])
    sample = torch.searchsorted(starts, rows, right=True) - 1
    first, last = starts[sample, None], (starts + (lengths - 1).clamp(min=0))[sample, None]
    index = (rows[:, None] + torch.tensor(op.offsets)).clamp(first, last)
    return x.flatten(0, 1).index_select(0, moved(index.flatten(), x)).view(*x.shape[:2], -1)


def memory(op: Memory, site: Site, x: Tensor, *filters: Tensor) -> Tensor:
    starts, lengths = site.segments(x)
    offsets, rows = op.offsets(*map(len, filters)), x.flatten(0, 1)
    if kernels.accept(x, *filters):
        return kernels.Taps.apply(rows, torch.cat(filters), torch.tensor(offsets), starts, lengths).view(x.shape)
    # The library's convolution knows no ends, so the samples are laid out with zeros between them.
    gap, real = max(map(abs, offsets)), torch.arange(int(lengths.sum()))
    sample = torch.repeat_interleave(lengths)
    source = moved(real + (starts - lengths.cumsum(0) + lengths)[sample], x)
    target = moved(real + sample * gap, x)
    spaced = rows.new_zeros(len(real) + len(lengths) * gap, x.shape[-1]).index_copy(0, target, rows[source]).T[None]
    y = _depthwise(functional.pad(spaced, (-min(offsets), 0)), filters[0].flip(0), op.left_stride)
    for right in filters[1:]:
        y = y + _depthwise(functional.pad(spaced, (-op.right_stride, max(offsets))), right, op.right_stride)
    return rows.index_add(0, source, y[0].T[target].to(x.dtype)).view(x.shape)


def _depthwise(x: Tensor, taps: Tensor, dilation: int) -> Tensor:
    return functional.conv1d(x, taps.T[:, None], dilation=dilation, groups=x.shape[1])


def lstm(op: Lstm, site: Site, x: Tensor, *weights: Tensor) -> Tensor | tuple[Tensor, ...]:
    lengths = site.lengths()
    # Rounding adds up from step to step, so bfloat16 stops here. cuDNN may still multiply in TF32.
    x = x.to(weights[0].dtype)
    outer, steps, inner = x.shape[: op.axis], x.shape[op.axis], x.shape[op.axis + 1 : -1]
    if not kernels.accept(x, *weights):
        with torch.autocast(x.device.type, enabled=False):
            return (_library_state if op.with_state else _library_lstm)(op, x, lengths.get(op.axis), *weights)
    # A sequence that lies wholly in another axis's padding gets length 0, and costs nothing.
    sequence_lengths = torch.from_numpy(real_rows(x.shape, lengths).sum(op.axis).ravel())
    grouped = x.reshape(math.prod(outer), steps, math.prod(inner), -1)
    settings = op.reverse, op.last_only, op.cell_limit, op.with_state, kernels.level(site.run.may_round)
    if not torch.is_grad_enabled():  # so that the kernel saves nothing
        weights = tuple(map(Tensor.detach, weights))
    y, cell = kernels.Lstm.apply(grouped, *weights, sequence_lengths, *settings)
    y = y.view(*outer, y.shape[1], *inner, -1)
    return (y, y[torch.arange(len(y)), sequence_lengths - 1, None], cell[:, None]) if op.with_state else y


def _library_state(op: Lstm, x: Tensor, lengths: Tensor | None, *weights: Tensor) -> tuple[Tensor, ...]:
    """The library gives a sample's own last cell only if the batch is packed. Its own packing waits for a GPU."""
    packing = Packing.of(x, lengths)
    zeros, parameters = x.new_zeros(1, len(x), weights[1].shape[1]), [*weights, torch.zeros_like(weights[2])]
    rows, *state = torch.lstm(
        packing.packed(x), packing.batch_sizes, (zeros, zeros), parameters, True, 1, 0.0, torch.is_grad_enabled(), False
    )
    unsorted = moved(packing.unsorted, x)
    return packing.padded(rows, x.shape[1]), *(last[0].index_select(0, unsorted)[:, None] for last in state)


def _library_lstm(
    op: Lstm, x: Tensor, lengths: Tensor | None, input_weight: Tensor, recurrent_weight: Tensor, bias: Tensor
) -> Tensor:
    # Padding stays behind each sample, where it cannot reach the sample's steps: no packing is needed.
    time_first = (flip(x, op.axis, lengths) if op.reverse else x).movedim(op.axis, 0)
    sequences = time_first.flatten(1, -2)
    zeros = x.new_zeros(1, sequences.shape[1], recurrent_weight.shape[1])
    parameters = [input_weight, recurrent_weight, bias, torch.zeros_like(bias)]
    # One layer with biases, no dropout, one direction, time first: nn.LSTM's own operator.
    y = torch.lstm(sequences, (zeros, zeros), parameters, True, 1, 0.0, torch.is_grad_enabled(), False, False)[0]
    y = y.unflatten(1, time_first.shape[1:-1]).movedim(0, op.axis)
    if not op.last_only:
        return flip(y, op.axis, lengths) if op.reverse else y
    last = y.narrow(op.axis, y.shape[op.axis] - 1, 1)
    if lengths is None:
        return last
    return y.gather(op.axis, moved(along((lengths - 1).clamp(min=0), 0, y.ndim), y).expand_as(last))
