"""Operations that look at neighbouring frames, and never past the ends of a sample."""

import torch
from torch import Tensor
from torch.nn import functional

from netwright.engines.torch import kernels
from netwright.engines.torch.context import Site, moved
from netwright.graph.ops import Memory, Splice


def splice(op: Splice, site: Site, x: Tensor) -> Tensor:
    starts, lengths = site.segments(x)
    rows = torch.arange(x.shape[0] * x.shape[1])
    own = torch.searchsorted(starts, rows, right=True) - 1
    first, last = starts[own, None], (starts + (lengths - 1).clamp(min=0))[own, None]
    index = (rows[:, None] + torch.tensor(op.offsets)).clamp(first, last)
    return x.flatten(0, 1).index_select(0, moved(index.flatten(), x)).view(*x.shape[:2], -1)


def memory(op: Memory, site: Site, x: Tensor, *filters: Tensor) -> Tensor:
    starts, lengths = site.segments(x)
    offsets, rows = op.offsets(*map(len, filters)), x.flatten(0, 1)
    if kernels.accept(x, *filters):
        return kernels.Taps.apply(rows, torch.cat(filters), torch.tensor(offsets), starts, lengths).view(x.shape)
    # The library's convolution knows no ends, so the samples are laid out with zeros between them.
    gap, real = max(map(abs, offsets)), torch.arange(int(lengths.sum()))
    own = torch.repeat_interleave(lengths)
    source = moved(real + (starts - lengths.cumsum(0) + lengths)[own], x)
    target = moved(real + own * gap, x)
    spaced = rows.new_zeros(len(real) + len(lengths) * gap, x.shape[-1]).index_copy(0, target, rows[source]).T[None]
    y = _depthwise(functional.pad(spaced, (-min(offsets), 0)), filters[0].flip(0), op.left_stride)
    for right in filters[1:]:
        y = y + _depthwise(functional.pad(spaced, (-op.right_stride, max(offsets))), right, op.right_stride)
    return rows.index_add(0, source, y[0].T[target].to(x.dtype)).view(x.shape)


def _depthwise(x: Tensor, taps: Tensor, dilation: int) -> Tensor:
    return functional.conv1d(x, taps.T[:, None], dilation=dilation, groups=x.shape[1])
