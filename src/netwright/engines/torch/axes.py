"""The primitives that rearrange, index or measure, and host nodes, in PyTorch."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netwright.engines.torch.context import Site, along
from netwright.engines.torch.fusion import SummedLoss
from netwright.engines.torch.losses import pixel_loss
from netwright.graph import axes
from netwright.graph.hosting import Host
from netwright.graph.ops import Op

_NO_LABEL = -(1 << 62)


class _Hosted(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Host, device: torch.device, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.op, ctx.device, ctx.arrays = op, device, [x.detach().cpu().numpy() for x in inputs]
        return tuple(torch.tensor(result, device=device) for result in op.routine.forward(ctx.arrays))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        arrays = [gradient.cpu().numpy() for gradient in gradients]
        results = ctx.op.routine.backward(ctx.arrays, arrays, ctx.needs_input_grad[2:])
        return None, None, *(None if dx is None else torch.tensor(dx, device=ctx.device) for dx in results)


def _constant(op: axes.Constant, site: Site) -> Tensor:
    if not op.shape:
        return torch.full((), op.values[0], dtype=torch.float32, device=site.device)
    return torch.tensor(op.values, dtype=torch.float32, device=site.device).view(op.shape)


def crop(op: axes.Crop, site: Site, x: Tensor, like: Tensor) -> Tensor:
    # One operation for all axes, also on the way back.
    sizes = list(zip(reversed(op.offsets), reversed(x.shape), reversed(like.shape), strict=False))
    if any(offset + wanted > size for offset, size, wanted in sizes):
        raise ValueError(f"{list(like.shape)} does not lie within {list(x.shape)}")
    return torch.constant_pad_nd(
        x, [cut for offset, size, wanted in sizes for cut in (-offset, offset + wanted - size)]
    )


def _take(op: axes.Take, site: Site, table: Tensor, indices: Tensor) -> Tensor:
    return table.index_select(0, indices.flatten().long()).view(indices.shape + table.shape[1:])


def _largest(op: axes.Largest, site: Site, x: Tensor) -> tuple[Tensor, Tensor]:
    if op.count == 1:
        values, indices = x.max(op.axis, True)
    else:
        values, indices = x.topk(op.count, op.axis) if op.any_tie else x.sort(dim=op.axis, descending=True, stable=True)
    return values.narrow(op.axis, 0, op.count), indices.narrow(op.axis, 0, op.count).to(x.dtype)


def _positions(op: axes.Positions, site: Site, x: Tensor) -> Tensor:
    return along(torch.arange(x.shape[op.axis], dtype=torch.float32, device=x.device), op.axis, x.ndim)


def _cross_entropy(op: axes.CrossEntropy, site: Site, scores: Tensor, labels: Tensor) -> Tensor:
    ignored = _NO_LABEL if op.ignored is None else op.ignored
    losses = functional.cross_entropy(scores, labels.long(), ignore_index=ignored, reduction="none")
    losses.detach().clamp_(max=op.limit)
    return losses


def _differs(op: axes.Differs, site: Site, x: Tensor) -> Tensor:
    return x.detach().trunc().ne_(op.number)


def _summed_loss(op: SummedLoss, site: Site, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    quick = pixel_loss(scores, labels, op.loss.ignored, op.loss.limit)
    return quick or (_cross_entropy(op.loss, site, scores, labels).sum(), _differs(op.counted, site, labels).sum())


PRIMITIVES: dict[type[Op], Callable[..., Any]] = {
    axes.Constant: _constant,
    axes.View: lambda op, site, *x: x[0].reshape(op.resolved(*(tensor.shape for tensor in x))),
    axes.Transpose: lambda op, site, x: x.permute(op.order),
    axes.Crop: crop,
    axes.Take: _take,
    axes.Select: lambda op, site, x, flags: x[flags != 0],
    axes.Largest: _largest,
    axes.Positions: _positions,
    axes.Count: lambda op, site, x: x.new_full((), math.prod(x.shape[op.start : op.stop]), dtype=torch.float32),
    axes.Total: lambda op, site, x: x.sum(),
    axes.Differs: _differs,
    axes.CrossEntropy: _cross_entropy,
    SummedLoss: _summed_loss,
    Host: lambda op, site, *inputs: _Hosted.apply(op, site.device, *inputs),
}
