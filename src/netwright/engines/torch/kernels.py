"""The compiled CPU kernels of `csrc` as differentiable functions. They use one thread and release the GIL."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from netwright import csrc

native: Any = None if csrc.missing_kernels() else csrc.extension()


def accept(*tensors: Tensor) -> bool:
    """Whether the kernels are built and can work on these tensors."""
    return native is not None and all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def keep_freed_memory() -> None:
    if native is not None:
        native.keep_freed_memory()


def _addresses(*tensors: Tensor | None) -> tuple[int, ...]:
    assert all(tensor is None or tensor.is_contiguous() for tensor in tensors)
    return tuple(0 if tensor is None else tensor.data_ptr() for tensor in tensors)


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
    ) -> tuple[Tensor, Tensor | None]:
        outer, steps, inner, inputs = x.shape
        units = recurrent_weight.shape[1]
        assert input_weight.shape == (4 * units, inputs) and lengths.shape == (outer * inner,)
        lengths, order = lengths.long().clamp(0, steps).sort(descending=True, stable=True)
        saved = x.new_empty(int(lengths.sum()), native.lstm_saved_width(inputs, units))
        arrays = (order, lengths, input_weight.contiguous(), recurrent_weight.contiguous(), saved)
        ctx.sizes = (outer, steps, inner, inputs, units, reverse, last_only, cell_limit)
        ctx.save_for_backward(*arrays)
        x, bias, y = x.contiguous(), bias.contiguous(), x.new_zeros(outer, 1 if last_only else steps, inner, units)
        cell = x.new_zeros(outer * inner, units) if with_cell else None
        native.lstm_forward(ctx.sizes + _addresses(*arrays, cell), *_addresses(x, bias, y))
        return y, cell

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, d_cell: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs, units = ctx.sizes[3:5]
        dy, arrays = dy.contiguous(), (*ctx.saved_tensors, None if d_cell is None else d_cell.contiguous())
        dx = dy.new_zeros(ctx.sizes[:4]) if ctx.needs_input_grad[0] else None
        gradients = (dx, dy.new_empty(4 * units, inputs), dy.new_empty(4 * units, units), dy.new_empty(4 * units))
        native.lstm_backward(ctx.sizes + _addresses(*arrays), *_addresses(dy, *gradients))
        return *gradients, None, None, None, None, None


class PooledConv(torch.autograd.Function):
    """`x` is (batch, height, width, channels), and `weight` is (filters, kernel y, kernel x, channels)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, pool: tuple[int, int]) -> Tensor:
        batch, height, width, channels = x.shape
        filters, kernel_y, kernel_x, weight_channels = weight.shape
        assert channels == weight_channels
        y = x.new_empty(batch, (height - kernel_y + 1) // pool[0], (width - kernel_x + 1) // pool[1], filters)
        winners = torch.empty_like(y, dtype=torch.int32)
        arrays = (x.contiguous(), weight.contiguous(), winners)
        ctx.sizes = (*x.shape, filters, kernel_y, kernel_x, *pool)
        ctx.save_for_backward(*arrays)
        bias = bias.contiguous()
        native.conv_forward(ctx.sizes + _addresses(*arrays), *_addresses(bias, y))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, winners = ctx.saved_tensors
        dy = dy.contiguous()
        dx = torch.zeros_like(x) if ctx.needs_input_grad[0] else None
        gradients = (dx, torch.empty_like(weight), dy.new_empty(len(weight)))
        native.conv_backward(ctx.sizes + _addresses(x, weight, winners), *_addresses(dy, *gradients))
        return *gradients, None


class Taps(torch.autograd.Function):
    """`x` (rows, channels), plus its rows at `offsets` times those of `weight`, within each segment of the rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, offsets: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
        assert weight.shape == (len(offsets), x.shape[1]) and int((starts + lengths).max()) <= len(x)
        x, weight = x.contiguous(), weight.contiguous()
        y, ctx.sizes = x.clone(), (x.shape[1], len(offsets), len(starts))
        ctx.save_for_backward(x, weight, offsets, starts, lengths)
        native.taps_add(ctx.sizes + _addresses(offsets, starts, lengths), *_addresses(weight, x, y))
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, offsets, starts, lengths = ctx.saved_tensors
        dy = dy.contiguous()
        dx, d_weight, mirrored = dy.clone(), torch.zeros_like(weight), -offsets
        native.taps_add(ctx.sizes + _addresses(mirrored, starts, lengths), *_addresses(weight, dy, dx))
        native.taps_correlate(ctx.sizes + _addresses(offsets, starts, lengths), *_addresses(dy, x, d_weight))
        return dx, d_weight, None, None, None


class Ctc(torch.autograd.Function):
    """The loss of each sample. `logits` is (batch, steps, classes), and `labels` is (batch, longest)."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, steps: list[int], labels: Tensor, counts: list[int], blank: int) -> Tensor:
        batch, longest, classes = logits.shape
        labels = labels.long().contiguous()
        assert 0 <= min(blank, int(labels.min())) <= max(blank, int(labels.max())) < classes
        assert 0 < min(steps) <= max(steps) <= longest and max(counts) <= labels.shape[1]
        log_probs = logits.log_softmax(-1).contiguous()
        gradient, losses = log_probs.exp(), logits.new_empty(batch)
        for sample in range(batch):
            probs, sample_labels, *results = _addresses(
                log_probs[sample], labels[sample], losses[sample], gradient[sample]
            )
            native.ctc_sample(probs, steps[sample], classes, sample_labels, counts[sample], blank, *results)
            gradient[sample, steps[sample] :] = 0
        ctx.save_for_backward(gradient)
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_losses: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * d_losses[:, None, None], None, None, None, None
