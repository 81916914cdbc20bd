"""The primitives over images and volumes, in PyTorch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netwright.engines.torch.axes import crop
from netwright.engines.torch.context import Site, random_like
from netwright.engines.torch.convolution import LAYOUTS, convolve_if_small
from netwright.engines.torch.fusion import Block, Chain
from netwright.graph import windows
from netwright.graph.ops import Op

_LOWEST, _TINY = torch.finfo(torch.float32).min, torch.finfo(torch.float32).tiny
_MAXIMA: dict[int, Any] = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}
_MEANS: dict[int, Any] = {1: functional.avg_pool1d, 2: functional.avg_pool2d, 3: functional.avg_pool3d}
_LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}


def _chain(chain: Chain, site: Site, *inputs: Tensor) -> tuple[Tensor, ...]:
    if results := convolve_if_small(chain, *inputs):
        return results
    values: list[Any] = list(inputs)
    last_reads = {number: index for index, sources in enumerate(chain.sources) for number in sources}
    for index, (block, sources) in enumerate(zip(chain.blocks, chain.sources, strict=True)):
        values.append(_block(block, site, *(values[number] for number in sources)))
        for number in sources:
            if last_reads[number] == index and number not in chain.results:
                values[number] = None
    return tuple(values[number] for number in chain.results)


def _convolve(op: windows.Convolve, site: Site, x: Tensor, *blobs: Tensor) -> Tensor:
    return _block(Block(op, has_bias=len(blobs) > 1), site, x, *blobs)


@lru_cache(1024)
def _alone(block: Block, inputs: int) -> Chain:
    return Chain((block,), (tuple(range(inputs)),), (inputs,))


def _block(block: Block, site: Site, x: Tensor, *others: Tensor) -> Tensor:
    if results := convolve_if_small(_alone(block, 1 + len(others)), x, *others):
        return results[0]
    if op := block.convolve:
        # With the channels innermost, the libraries convolve and pool without rearranging anything.
        x = x.contiguous(memory_format=LAYOUTS.get(x.ndim, torch.contiguous_format))
        geometry = (op.strides, op.pads, op.dilations, op.transposed, [0] * len(op.pads), op.groups)
        x = torch.convolution(x, others[0], others[1] if block.has_bias else None, *geometry)
    if block.crop:
        x = crop(block.crop, site, x, others[1 + block.has_bias])
    if block.adds:
        x = x + others[-1]
    if block.pool:
        x = _pool(block.pool, site, x)
    return x.relu_() if block.rectifies else x


def _pool(op: windows.Pool, site: Site, x: Tensor) -> Tensor:
    if not op.window:
        if op.function == "mean":
            return x.mean(tuple(range(2, x.ndim)), keepdim=True)
        none = (0,) * (x.ndim - 2)
        op = windows.Pool(op.function, tuple(x.shape[2:]), tuple(x.shape[2:]), none, none)
    if op.function == "mean":
        return _mean(op, x)
    if op.function == "argmax":
        return _places(op, x).to(x.dtype)
    if op.function == "draw":
        return _draw(op, site, x)
    if (ceil_mode := _library_rounding(op, x)) is not None:
        return _MAXIMA[x.ndim - 2](x, op.window, op.strides, op.pads, ceil_mode=ceil_mode)
    return _MAXIMA[x.ndim - 2](_padded(x, op.pads, op.ends, _LOWEST), op.window, op.strides)


def _library_rounding(op: windows.Pool, x: Tensor) -> bool | None:
    """The `ceil_mode` with which PyTorch's own padding gives these windows, if there is one."""
    axes = list(zip(op.window, op.strides, op.pads, x.shape[2:], strict=True))
    if any(2 * pad > window or size < window for window, _, pad, size in axes):
        return None
    if op.overhang == tuple(min(stride - 1, window - 1 - pad) for window, stride, pad, _ in axes):
        return True
    return None if any(op.overhang) else False


def _padded(x: Tensor, before: Sequence[int], after: Sequence[int], value: float = 0.0) -> Tensor:
    margins = [amount for pair in zip(reversed(before), reversed(after), strict=True) for amount in pair]
    return functional.pad(x, margins, value=value)


def _mean(op: windows.Pool, x: Tensor) -> Tensor:
    pool = _MEANS[x.ndim - 2]
    if (ceil_mode := _library_rounding(op, x)) is not None:
        return pool(x, op.window, op.strides, op.pads, ceil_mode=ceil_mode)
    counted = x.new_ones(1, 1, *(size + 2 * pad for size, pad in zip(x.shape[2:], op.pads, strict=True)))
    share = pool(_padded(counted, [0] * len(op.pads), op.overhang), op.window, op.strides)
    return pool(_padded(x, op.pads, op.ends), op.window, op.strides) / share.where(share > 0, 1)


def _places(op: windows.Pool, x: Tensor) -> Tensor:
    padded = _padded(x.detach(), op.pads, op.ends, -math.inf)
    _, places = _MAXIMA[x.ndim - 2](padded, op.window, op.strides, return_indices=True)
    indices = torch.arange(math.prod(x.shape[2:]), device=x.device).view(x.shape[2:])
    return _padded(indices, op.pads, op.ends, -1).flatten()[places]


def _draw(op: windows.Pool, site: Site, x: Tensor) -> Tensor:
    if not site.run.training:
        mean = replace(op, function="mean")
        return _mean(mean, x * x) / (_mean(mean, x) + _TINY)
    # Of values that are each divided by exponential noise, each is the largest in proportion to its size.
    places = _places(op, x / -random_like(x, site.run).log())
    return x.flatten(2).gather(2, places.clamp(min=0).flatten(2)).view(places.shape) * (places >= 0)


def _scaled(scalings: Sequence[windows.Scaling], x: Tensor) -> list[int]:
    return [scaling.at(size) for scaling, size in zip(scalings, x.shape[2:], strict=True)]


def _resize(op: windows.Resize, site: Site, x: Tensor, *like: Tensor) -> Tensor:
    sizes = like[0].shape[2:] if like else _scaled(op.scalings, x)
    if op.method == "nearest":
        return functional.interpolate(x, sizes, mode="nearest-exact")
    return functional.interpolate(x, sizes, mode=_LINEAR[x.ndim], align_corners=True)


def _unpool(op: windows.Unpool, site: Site, x: Tensor, places: Tensor) -> Tensor:
    sizes = _scaled(op.scalings, x)
    empty = x.new_zeros(*x.shape[:2], math.prod(sizes))
    return empty.scatter(2, places.flatten(2).long(), x.flatten(2)).unflatten(2, sizes)


def _region_pool(op: windows.RegionPool, site: Site, x: Tensor, boxes: Tensor) -> Tensor:
    boxes = boxes.detach().cpu()
    scaled = boxes[:, 1:] * op.scale
    corners = (scaled + 0.5 * scaled.sign()).trunc()
    rows = _bins(corners[:, 1], corners[:, 3], op.bins[0], x.shape[2])
    columns = _bins(corners[:, 0], corners[:, 2], op.bins[1], x.shape[3])
    regions = [x.new_zeros(0, x.shape[1], *op.bins)]
    for image, own_rows, own_columns in zip(boxes[:, 0].long().tolist(), rows, columns, strict=True):
        regions.append(_bin_maxima(_bin_maxima(x[image], 1, own_rows), 2, own_columns)[None])
    return torch.cat(regions)


def _bins(first: Tensor, last: Tensor, count: int, size: int) -> list[list[list[int]]]:
    """For each box, the start and end of each bin."""
    edges = torch.arange(count + 1) * ((last - first + 1).clamp(min=1) / count)[:, None]
    pairs = torch.stack([edges[:, :-1].floor(), edges[:, 1:].ceil()], 2) + first[:, None, None]
    return pairs.clamp(0, size).long().tolist()


def _bin_maxima(x: Tensor, axis: int, bins: list[list[int]]) -> Tensor:
    nothing = torch.zeros_like(x.select(axis, 0))
    maxima = [x.narrow(axis, start, end - start).max(axis).values if end > start else nothing for start, end in bins]
    return torch.stack(maxima, axis)


def _channel_norm(op: windows.ChannelNorm, site: Site, x: Tensor, *stored: Tensor) -> Tensor | tuple[Tensor, ...]:
    mean, variance = [moment.detach() for moment in stored] or (x.new_zeros(x.shape[1]), x.new_zeros(x.shape[1]))
    y = torch.batch_norm(x, None, None, mean, variance, not stored, 1.0, op.epsilon, True)
    if stored:
        return y
    return y, mean, variance if x.numel() > x.shape[1] else torch.zeros_like(variance)


def _rectify(op: windows.Rectify, site: Site, x: Tensor, *slopes: Tensor) -> Tensor:
    return functional.prelu(x, slopes[0].flatten()) if slopes else functional.leaky_relu(x, op.slope)


PRIMITIVES: dict[type[Op], Callable[..., Any]] = {
    Chain: _chain,
    windows.Convolve: _convolve,
    windows.Pool: _pool,
    windows.Resize: _resize,
    windows.Unpool: _unpool,
    windows.RegionPool: _region_pool,
    windows.ChannelNorm: _channel_norm,
    windows.LocalResponse: lambda op, site, x: functional.local_response_norm(x, op.size, op.alpha, op.beta, op.bias),
    windows.Rectify: _rectify,
}
