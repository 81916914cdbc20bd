"""A decoder's primitives in PyTorch."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from netwright.engines.torch.context import Site, moved
from netwright.graph import attention
from netwright.graph.ops import Op


def _lstm_cell(op: attention.LstmCell, site: Site, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, candidate, reveal = gates.chunk(4, -1)
    cell = torch.addcmul(keep.sigmoid() * cell, admit.sigmoid(), candidate.tanh())
    return reveal.sigmoid() * cell.tanh(), cell


def _attend(op: attention.Attend, site: Site, keys: Tensor, values: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    # For one query, the gradient of a batched product is an outer product, at which the CPU's library is slow.
    is_single, rows = queries.ndim == 2 and queries.is_cpu, queries.reshape(len(queries), -1, queries.shape[-1])
    scores = (rows * keys).sum(-1)[:, None] if is_single else rows @ keys.mT
    if (lengths := site.lengths().get(1)) is not None:
        scores = scores.masked_fill(moved(torch.arange(keys.shape[1]) >= lengths[:, None, None], scores), -math.inf)
    weights = scores.softmax(-1)
    context = (weights.mT * values).sum(1) if is_single else weights @ values
    return context.view(*queries.shape[:-1], -1), weights.detach().view(*queries.shape[:-1], -1)


PRIMITIVES: dict[type[Op], Callable[..., Any]] = {attention.LstmCell: _lstm_cell, attention.Attend: _attend}
