"""The compiled CPU kernels of `csrc` as differentiable functions. They use one thread and release the GIL."""

import math
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from netwright import csrc
from netwright.diagnostics.findings import failure

native: Any = None if csrc.missing_kernels() else csrc.extension()
# The levels of the kernels that are mostly matrix products. The first is NEON's on ARM. The last rounds the products'
# operands, as a GPU does, and keeps sums and weights in float32.
LEVELS = ("avx2", "avx512", "bfloat16")


def _quickest_level() -> int:
    most = os.environ.get("NETWRIGHT_KERNELS") or LEVELS[-1]
    if most not in LEVELS:
        raise failure(None, None, f"NETWRIGHT_KERNELS is {most!r}", f"Give one of {', '.join(LEVELS)}, or unset it.")
    return min(native.layer_levels() - 1, LEVELS.index(most)) if native else 0


QUICKEST_LEVEL = _quickest_level()


def level(may_round: bool) -> int:
    return QUICKEST_LEVEL if may_round else min(QUICKEST_LEVEL, LEVELS.index("avx512"))


def accept(*tensors: Tensor) -> bool:
    """Whether the kernels are built and can work on these tensors."""
    return native is not None and all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def keep_freed_memory() -> None:
    if native is not None:
        native.keep_freed_memory()


def addresses(*tensors: Tensor | None) -> tuple[int, ...]:
    return tuple(map(_address, tensors))


def _address(tensor: Tensor | None) -> int:
    assert tensor is None or tensor.is_contiguous()
    return 0 if tensor is None else tensor.data_ptr()


class Lstm(torch.autograd.Function):
    """`x` is (outer, steps, inner, inputs), and `lengths` has one entry for each (outer, inner).

    The second result is each sequence's last cell if `with_cell`, and else None.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        input_weight: Tensor,
        recurrent_weight: Tensor,
        bias: Tensor,
        lengths: Tensor,
        reverse: bool,
        last_only: bool,
        cell_limit: float,
        with_cell: bool,
        level: int,
    ) -> tuple[Tensor, Tensor | None]:
        outer, steps, inner, inputs = x.shape
        units = recurrent_weight.shape[1]
        assert input_weight.shape == (4 * units, inputs) and lengths.shape == (outer * inner,)
        counts = np.minimum(np.maximum(lengths.numpy(), 0, dtype=np.int64), steps)
        order = (-counts).argsort(kind="stable")
        is_learning = any(ctx.needs_input_grad)
        saved = x.new_empty(int(counts.sum()), native.lstm_saved_width(level, units)) if is_learning else None
        sequences = torch.from_numpy(order), torch.from_numpy(counts[order])
        arrays = (*sequences, input_weight.contiguous(), recurrent_weight.contiguous(), saved)
        x, bias, y = x.contiguous(), bias.contiguous(), x.new_zeros(outer, 1 if last_only else steps, inner, units)
        ctx.level, ctx.sizes = level, (outer, steps, inner, inputs, units, reverse, last_only, cell_limit)
        ctx.save_for_backward(x, *arrays)
        cell = x.new_zeros(outer * inner, units) if with_cell else None
        native.lstm_forward(level, ctx.sizes + addresses(*arrays, cell), *addresses(x, bias, y))
        return y, cell

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, d_cell: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs, units = ctx.sizes[3:5]
        x, *arrays = ctx.saved_tensors
        dy, d_cell = dy.contiguous(), None if d_cell is None else d_cell.contiguous()
        dx = dy.new_zeros(ctx.sizes[:4]) if ctx.needs_input_grad[0] else None
        gradients = (dx, dy.new_empty(4 * units, inputs), dy.new_empty(4 * units, units), dy.new_empty(4 * units))
        native.lstm_backward(ctx.level, ctx.sizes + addresses(*arrays, d_cell), *addresses(x, dy, *gradients))
        return *gradients, *[None] * 6


class Dense(torch.autograd.Function):
    """As `linear`. Unlike the libraries' products, it is as quick for each new number of rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, level: int) -> Tensor:
        assert weight.shape == (len(bias), x.shape[-1])
        x, weight, bias = x.contiguous(), weight.contiguous(), bias.contiguous()
        ctx.level, ctx.sizes = level, (math.prod(x.shape[:-1]), x.shape[-1], len(bias))
        ctx.save_for_backward(x, weight)
        y = x.new_empty(*x.shape[:-1], len(bias))
        native.dense_forward(level, ctx.sizes + addresses(x, weight), *addresses(bias, y))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), dy = ctx.saved_tensors, dy.contiguous()
        dx = torch.empty_like(x) if ctx.needs_input_grad[0] else None
        gradients = (dx, torch.empty_like(weight), dy.new_empty(len(weight)))
        native.dense_backward(ctx.level, ctx.sizes + addresses(x, weight), *addresses(dy, *gradients))
        return *gradients, None


class Standardize(torch.autograd.Function):
    """By `mean` and `variance`. With `shares`, one for each row, those are first filled with the batch's own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, shares: Tensor | None, mean: Tensor, variance: Tensor, epsilon: float) -> Tensor:
        ctx.sizes = (math.prod(x.shape[:-1]), x.shape[-1], epsilon)
        assert mean.shape == variance.shape == x.shape[-1:] and (shares is None or len(shares) == ctx.sizes[0])
        ctx.save_for_backward(x := x.contiguous(), shares, mean, variance)
        y = torch.empty_like(x)
        native.standardize_forward(ctx.sizes + addresses(x, shares, mean, variance), *addresses(y))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dx = torch.empty_like(dy := dy.contiguous())
        native.standardize_backward(ctx.sizes + addresses(*ctx.saved_tensors), *addresses(dy, dx))
        return dx, None, None, None, None


class Dropout(torch.autograd.Function):
    """It keeps no mask: the seed makes it again."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: int, rate: float) -> Tensor:
        ctx.noise = (x.numel(), seed, rate)
        y = torch.empty_like(x := x.contiguous())
        native.dropout(ctx.noise, *addresses(x, y))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        dx = torch.empty_like(dy := dy.contiguous())
        native.dropout(ctx.noise, *addresses(dy, dx))
        return dx, None, None


def uniform_noise(shape: tuple[int, ...], seed: int) -> Tensor:
    """Between -1 and 1."""
    noise = torch.empty(shape, dtype=torch.float32)
    native.uniform_noise((noise.numel(), seed, 0), *addresses(noise))
    return noise


class PooledConv(torch.autograd.Function):
    """`x` is (batch, height, width, channels), and `weight` is (filters, kernel y, kernel x, channels).

    If it `squashes`, a tanh follows the pool.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, pool: tuple[int, int], squashes: bool) -> Tensor:
        batch, height, width, channels = x.shape
        filters, kernel_y, kernel_x, weight_channels = weight.shape
        assert channels == weight_channels
        y = x.new_empty(batch, (height - kernel_y + 1) // pool[0], (width - kernel_x + 1) // pool[1], filters)
        winners = torch.empty_like(y, dtype=torch.int32)
        arrays = (x.contiguous(), weight.contiguous(), winners, y)
        ctx.sizes = (*x.shape, filters, kernel_y, kernel_x, *pool, squashes)
        ctx.save_for_backward(*arrays)
        bias = bias.contiguous()
        native.conv_forward(level(may_round=False), ctx.sizes + addresses(*arrays), *addresses(bias))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, *_ = arrays = ctx.saved_tensors
        dy = dy.contiguous()
        dx = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        gradients = (dx, torch.empty_like(weight), dy.new_empty(len(weight)))
        native.conv_backward(level(may_round=False), ctx.sizes + addresses(*arrays), *addresses(dy, *gradients))
        return *gradients, None, None


class Taps(torch.autograd.Function):
    """`x` (rows, channels), plus its rows at `offsets` times those of `weight`, within each segment of the rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, offsets: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
        assert weight.shape == (len(offsets), x.shape[1]) and int((starts + lengths).max()) <= len(x)
        x, weight = x.contiguous(), weight.contiguous()
        y, ctx.sizes = x.clone(), (x.shape[1], len(offsets), len(starts))
        ctx.save_for_backward(x, weight, offsets, starts, lengths)
        native.taps_add(ctx.sizes + addresses(offsets, starts, lengths), *addresses(weight, x, y))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, offsets, starts, lengths = ctx.saved_tensors
        dy = dy.contiguous()
        dx, d_weight, mirrored = dy.clone(), torch.zeros_like(weight), -offsets
        native.taps_add(ctx.sizes + addresses(mirrored, starts, lengths), *addresses(weight, dy, dx))
        native.taps_correlate(ctx.sizes + addresses(offsets, starts, lengths), *addresses(dy, x, d_weight))
        return dx, d_weight, None, None, None


class Ctc(torch.autograd.Function):
    """The loss of each sample. `logits` is (batch, steps, classes), and `labels` is (batch, longest)."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, steps: list[int], labels: Tensor, counts: list[int], blank: int) -> Tensor:
        batch, longest, classes = logits.shape
        labels, logits = labels.long().contiguous(), logits.contiguous()
        assert 0 <= labels.numpy().min(initial=blank) <= labels.numpy().max(initial=blank) < classes
        assert 0 < min(steps) <= max(steps) <= longest and max(counts) <= labels.shape[1]
        assert len(steps) == len(counts) == len(labels) == batch
        arrays = (torch.tensor(steps), labels, torch.tensor(counts))
        losses, gradient = logits.new_empty(batch), torch.empty_like(logits)
        sizes = (*logits.shape, labels.shape[1], blank)
        native.ctc_losses(sizes + addresses(*arrays), *addresses(logits, losses, gradient))
        ctx.save_for_backward(gradient)
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_losses: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * d_losses[:, None, None], None, None, None, None
