"""Each primitive in PyTorch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from netwright.engines.torch import axes, dense, kernels, sequences, windows
from netwright.engines.torch.context import Site, moved, next_seed, random_like, real_rows
from netwright.graph import ops
from netwright.graph.noise import PERIOD, noise_pattern, pattern_shape


class _Detour(torch.autograd.Function):
    """Gives `value`, and sends its gradient, kept within +-`limit` if there is one, to `source`."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, source: Tensor, limit: float | None) -> Tensor:
        ctx.limit = limit
        return value.view_as(value)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, gradient if ctx.limit is None else gradient.clamp(-ctx.limit, ctx.limit), None


_ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "identity": lambda x: x.view_as(x),  # a tensor of its own has a gradient of its own
    "abs": torch.abs,
    "floor": torch.floor,
    "power": torch.pow,
    "softplus": functional.softplus,
    "where_less": lambda a, b, x, y: torch.where(a < b, x, y),
    "stop_gradient": torch.detach,
    "with_gradient_of": lambda value, source: _Detour.apply(value.detach(), source, None),
}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}
_CONVOLUTIONS: dict[int, Callable[..., Tensor]] = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_POOLS = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}


def _linear(op: ops.Linear, site: Site, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if repeated := site.run.repeated.get(site.node.inputs[1]):
        return repeated(x, bias)
    if dtype := site.run.product_type:
        y = functional.linear(x.to(dtype), weight.to(dtype)).to(weight.dtype)
        return y if bias is None else y + bias
    if site.run.may_round and bias is not None and kernels.accept(x, weight):
        return kernels.Dense.apply(x, weight, bias, kernels.level(may_round=True))
    if site.run.steady_shapes and dense.IS_FASTER and x.is_cpu:
        return dense.Dense.apply(x, weight, bias)
    return functional.linear(x, weight, bias)


def _hardmax(op: ops.Hardmax, site: Site, x: Tensor) -> Tensor:
    return torch.zeros_like(x).scatter(op.axis, x.argmax(op.axis, keepdim=True), 1.0)


def _dropout(op: ops.Dropout, site: Site, x: Tensor) -> Tensor:
    rate = op.rate * site.run.dropout_share
    if not (site.run.training and rate):
        return x
    if kernels.accept(x):
        return kernels.Dropout.apply(x, next_seed(site.run), rate)
    return x * random_like(x, site.run).ge_(rate).div_(1 - rate)


def _reduce(op: ops.Reduce, site: Site, x: Tensor) -> Tensor:
    if (lengths := site.lengths().get(op.axis)) is not None:
        x = x.where(moved(torch.from_numpy(real_rows(x.shape, {op.axis: lengths})[..., None]), x), 0)
    return _REDUCTIONS[op.function](x, op.axis, keepdim=True)


def _noise_pad(op: ops.NoisePad, site: Site, x: Tensor) -> Tensor:
    margins = [(amount, amount) for amount in op.amounts]
    real = torch.from_numpy(np.pad(real_rows(x.shape, site.lengths())[..., None], margins))
    padded = functional.pad(x, [amount for pair in reversed(margins) for amount in pair])
    if not site.run.training:
        pattern = noise_pattern(pattern_shape(x.ndim, x.shape[-1]))
        for axis in range(1, x.ndim - 1):
            pattern = pattern.take(np.arange(padded.shape[axis]) % PERIOD, axis)
        noise = moved(torch.from_numpy(pattern), x)
    elif kernels.accept(x):
        noise = kernels.uniform_noise(padded.shape, next_seed(site.run))
    else:
        noise = random_like(padded, site.run) * 2 - 1
    return padded.where(moved(real, x), noise.to(x.dtype))


def _conv(op: ops.Conv, site: Site, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _CONVOLUTIONS[x.ndim - 2](x.movedim(-1, 1), weight.movedim(-1, 1), bias).movedim(1, -1)


def _max_pool(op: ops.MaxPool, site: Site, x: Tensor) -> Tensor:
    return _POOLS[x.ndim - 2](x.movedim(-1, 1), op.window).movedim(1, -1)


def _fold(op: ops.Fold, site: Site, x: Tensor) -> Tensor:
    features = x.ndim - 1
    for axis, block in zip(op.axes, op.blocks, strict=True):
        x = x.unfold(axis, block, block)
    return x.movedim(features, -1).flatten(features)


def _lstm_cell(op: ops.LstmCell, site: Site, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, candidate, reveal = gates.chunk(4, -1)
    cell = torch.addcmul(keep.sigmoid() * cell, admit.sigmoid(), candidate.tanh())
    return reveal.sigmoid() * cell.tanh(), cell


def _attend(op: ops.Attend, site: Site, keys: Tensor, values: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    # For one query, the gradient of a batched product is an outer product, at which the CPU's library is slow.
    is_single = queries.ndim == 2 and queries.is_cpu
    rows = queries.reshape(len(queries), -1, queries.shape[-1])
    scores = (rows * keys).sum(-1)[:, None] if is_single else rows @ keys.mT
    if (lengths := site.lengths().get(1)) is not None:
        scores = scores.masked_fill(moved(torch.arange(keys.shape[1]) >= lengths[:, None, None], scores), -math.inf)
    weights = scores.softmax(-1)
    context = (weights.mT * values).sum(1) if is_single else weights @ values
    return context.view(*queries.shape[:-1], -1), weights.detach().view(*queries.shape[:-1], -1)


def _standardize(op: ops.Standardize, site: Site, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    if not site.run.training or site.run.frozen_statistics:
        if site.lengths() and kernels.accept(x):
            return kernels.Standardize.apply(x, None, mean, variance, op.epsilon)
        scale = (variance + op.epsilon).rsqrt()
        return torch.addcmul(-mean * scale, x, scale)
    if not (lengths := site.lengths()):
        rows = x.float().flatten(0, -2)
        y, mean, scale = torch.native_batch_norm(rows, None, None, None, None, True, 0.0, op.epsilon)
        variance = (scale.detach() ** -2 - op.epsilon).clamp_(min=0)
        site.run.statistics.update(zip(site.node.inputs[1:], (mean.detach(), variance), strict=True))
        return y.view(x.shape)
    real = real_rows(x.shape, lengths).ravel()
    shares = moved(torch.from_numpy(real / np.float32(np.count_nonzero(real))), x)
    if kernels.accept(x):
        mean, variance = torch.empty_like(mean), torch.empty_like(variance)
        y = kernels.Standardize.apply(x, shares, mean, variance, op.epsilon)
    else:
        with torch.autocast(x.device.type, enabled=False):
            rows = x.float().flatten(0, -2)
            mean = shares @ rows
            centred = rows - mean
            variance = shares @ centred.square()
        y = (centred * (variance + op.epsilon).rsqrt()).view(x.shape)
    site.run.statistics.update(zip(site.node.inputs[1:], (mean.detach(), variance.detach()), strict=True))
    return y


PRIMITIVES: dict[type[ops.Op], Callable[..., Any]] = {
    **axes.PRIMITIVES,
    **windows.PRIMITIVES,
    ops.Elementwise: lambda op, site, *inputs: _ELEMENTWISE[op.function](*inputs),
    ops.Clip: lambda op, site, *x: x[0].clamp(op.low, op.high),
    ops.ClipGradient: lambda op, site, *x: _Detour.apply(x[0].detach(), x[0], op.limit),
    ops.Dropout: _dropout,
    ops.Slice: lambda op, site, *x: x[0][(slice(None),) * op.axis + (slice(op.start, op.stop),)],
    ops.Gather: lambda op, site, *x: x[0].index_select(op.axis, moved(torch.tensor(op.indices), x[0])),
    ops.Reshape: lambda op, site, *x: x[0].reshape(*x[0].shape[: op.axis], *op.sizes),
    ops.Reduce: _reduce,
    ops.Splice: sequences.splice,
    ops.Memory: sequences.memory,
    ops.Softmax: lambda op, site, *x: x[0].log_softmax(op.axis) if op.log else x[0].softmax(op.axis),
    ops.Hardmax: _hardmax,
    ops.Flip: lambda op, site, *x: sequences.flip(x[0], op.axis, site.lengths().get(op.axis)),
    ops.Concat: lambda op, site, *inputs: torch.cat(inputs, op.axis),
    ops.Linear: _linear,
    ops.NoisePad: _noise_pad,
    ops.Conv: _conv,
    ops.MaxPool: _max_pool,
    ops.Fold: _fold,
    ops.Lstm: sequences.lstm,
    ops.LstmCell: _lstm_cell,
    ops.Attend: _attend,
    ops.Standardize: _standardize,
}
