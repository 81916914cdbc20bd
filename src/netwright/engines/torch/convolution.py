"""Convolution of small images and volumes in the compiled kernels.

PyTorch's CPU library generates code for every new size, which takes longer than such a convolution itself.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from netwright.engines.torch import kernels
from netwright.engines.torch.fusion import Block, Chain
from netwright.graph.ops import ShapeProblem
from netwright.graph.sizes import known

# Above this many multiplications for each thread, the library's set-up pays.
_MOST_WORK = 200_000_000
_LANES = 8
_TEAM = ContextVar("team", default=1)
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclass(frozen=True)
class _Plan:
    """`block` is that of conv_block.h, less its last two fields. `work` counts the idle lanes of vectors too."""

    block: tuple[Any, ...]
    result: tuple[int, ...]
    pools: bool
    has_bias: bool
    layout: torch.memory_format
    work: int


def _plan(block: Block, x: tuple[int, ...], weight: tuple[int, ...], *bias: tuple[int, ...]) -> _Plan | None:
    op, pool = block.convolve, block.pool
    if len(x) not in LAYOUTS or len(x) != len(weight) or not min(x):
        return None
    if x[1] != (weight[0] if op.transposed else weight[1] * op.groups):
        return None  # for the library to report

    def in_three(sizes: tuple[int, ...], missing: int = 1) -> tuple[int, ...]:
        return (missing,) * (3 - len(sizes)) + tuple(sizes)

    try:
        convolved, result = (known(step.shapes(x, weight)[0]) for step in (op, block))
    except ShapeProblem:
        return None
    if bias and bias[0] != result[1:2]:
        return None
    large, small = (convolved, x) if op.transposed else (x, convolved)
    windows = (
        *map(in_three, (large[2:], small[2:], weight[2:], op.strides)),
        in_three(op.pads, 0),
        in_three(op.dilations),
    )
    window, strides, pads = (pool.window, pool.strides, pool.pads) if pool else ((), (), ())
    pooling = (*map(in_three, (result[2:], window, strides)), in_three(pads, 0))
    fields = (x[0], large[1], small[1], op.groups, *windows, op.transposed, block.rectifies, *pooling)
    lanes = math.prod(max(count // op.groups, _LANES) for count in (large[1], small[1])) * op.groups
    work = lanes * x[0] * max(math.prod((*small[2:], *weight[2:])), math.prod(large[2:]))
    return _Plan(fields, result, pool is not None, bool(bias), LAYOUTS[len(x)], work)


@lru_cache(1024)
def _plans(chain: Chain, threads: int, x: tuple[int, ...], *blobs: tuple[int, ...]) -> tuple[_Plan, ...]:
    """None unless every block is small."""
    plans = []
    for block, shapes in chain.steps(blobs):
        if (plan := _plan(block, x, *shapes)) is None or plan.work > _MOST_WORK * threads:
            return ()
        plans.append(plan)
        x = plan.result
    return tuple(plans)


def convolve_if_small(chain: Chain, x: Tensor, *blobs: Tensor) -> Tensor | None:
    if not kernels.accept(x, *blobs):
        return None
    if not (plans := _plans(chain, _TEAM.get(), x.shape, *(blob.shape for blob in blobs))):
        return None
    x = x.contiguous(memory_format=plans[0].layout)
    return _Convolutions.apply(plans, x, *(blob.contiguous() for blob in blobs))


@contextmanager
def kernel_threads(count: int) -> Iterator[None]:
    """For while PyTorch has only one, since its own would compete with them."""
    token = _TEAM.set(count)
    try:
        yield
    finally:
        _TEAM.reset(token)


def _addresses(*tensors: Tensor | None) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


def _struct(plan: _Plan, winners: Tensor | None) -> tuple[Any, ...]:
    return *plan.block, _TEAM.get(), *_addresses(winners)


class _Convolutions(torch.autograd.Function):
    """One function for a whole chain, since each costs as much as a small convolution does."""

    @staticmethod
    def forward(ctx: Any, plans: tuple[_Plan, ...], x: Tensor, *blobs: Tensor) -> Tensor:
        values, rest, ctx.plans, ctx.winners = [x], iter(blobs), plans, []
        for plan in plans:
            y = torch.empty(plan.result, dtype=torch.float32, device="cpu", memory_format=plan.layout)
            winners = torch.empty_like(y, dtype=torch.int32) if plan.pools else None
            weight, bias = next(rest), next(rest) if plan.has_bias else None
            kernels.native.block_forward(_struct(plan, winners), *_addresses(values[-1], weight, bias, y))
            values.append(y)
            ctx.winners.append(winners)
        ctx.save_for_backward(*values, *blobs)
        return values[-1]

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("for gradients of gradients, set NETWRIGHT_NO_KERNELS=1")
        saved, count, wanted = ctx.saved_tensors, len(ctx.plans), list(ctx.needs_input_grad[1:])
        values, blobs, found = saved[: count + 1], list(saved[count + 1 :]), list[Tensor | None]()
        dx: Tensor | None = dy.contiguous(memory_format=ctx.plans[0].layout)
        for index, plan in reversed(list(enumerate(ctx.plans))):
            popped = [(blobs.pop(), wanted.pop()) for _ in range(1 + plan.has_bias)]
            *d_bias, d_weight = gradients = [blob.new_empty(blob.shape) if wants else None for blob, wants in popped]
            found += gradients
            x, y, after = values[index], values[index + 1], dx
            dx = torch.empty_like(x, memory_format=plan.layout) if any(wanted) else None
            if after is not None:
                tensors = (x, popped[-1][0], y, after, dx, d_weight, *(d_bias or [None]))
                kernels.native.block_backward(_struct(plan, ctx.winners[index]), *_addresses(*tensors))
        return None, dx, *reversed(found)
