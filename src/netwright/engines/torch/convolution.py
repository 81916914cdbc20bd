"""Convolution of small images and volumes in the compiled kernels.

PyTorch's CPU library generates code for every new size, which takes longer than such a convolution itself.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from netwright.engines.torch import kernels
from netwright.engines.torch.fusion import Block
from netwright.graph.ops import ShapeProblem
from netwright.graph.sizes import known

# Above this many multiplications for each thread, the library's set-up pays.
_MOST_WORK = 200_000_000
_LANES = 8
_TEAM = ContextVar("team", default=1)
LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}

native: Any = None
if kernels.native is not None:  # which also says that the processor suits
    with suppress(ImportError):
        native = import_module("netwright.engines.torch._native_convolution")


@dataclass(frozen=True)
class _Plan:
    """`block` is that of block.h. `work` counts the idle lanes of vectors too."""

    block: tuple[Any, ...]
    result: tuple[int, ...]
    pools: bool
    layout: torch.memory_format
    work: int


@lru_cache(4096)
def _plan(block: Block, x: tuple[int, ...], weight: tuple[int, ...]) -> _Plan | None:
    op, pool = block.convolve, block.pool
    if len(x) not in LAYOUTS or len(x) != len(weight) or not min(x):
        return None
    if x[1] != (weight[0] if op.transposed else weight[1] * op.groups):
        return None  # for the library to report

    def in_three(sizes: tuple[int, ...], missing: int = 1) -> tuple[int, ...]:
        return (missing,) * (3 - len(sizes)) + tuple(sizes)

    try:
        convolved, result = (known(each.shapes(x, weight)[0]) for each in (op, block))
    except ShapeProblem:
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
    return _Plan(fields, result, pool is not None, LAYOUTS[len(x)], work)


def convolve_if_small(block: Block, x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor | None:
    plan = _plan(block, x.shape, weight.shape) if native and kernels.accept(x, weight, *bias) else None
    if plan is None or plan.work > _MOST_WORK * _TEAM.get() or (bias and bias[0].numel() != plan.result[1]):
        return None
    return _Convolution.apply(plan, x.contiguous(memory_format=plan.layout), weight.contiguous(), *bias)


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


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        y = torch.empty(plan.result, dtype=torch.float32, device="cpu", memory_format=plan.layout)
        ctx.plan, ctx.winners = plan, torch.empty_like(y, dtype=torch.int32) if plan.pools else None
        bias = None if bias is None else bias.contiguous()
        native.forward(plan.block, _TEAM.get(), _addresses(ctx.winners, x, weight, bias, y))
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("for gradients of gradients, set NETWRIGHT_NO_KERNELS=1")
        plan, (x, weight, y), (_, wants_x, wants_weight, *wants_bias) = (
            ctx.plan,
            ctx.saved_tensors,
            ctx.needs_input_grad,
        )
        dy = dy.contiguous(memory_format=plan.layout)
        dx = torch.empty_like(x, memory_format=plan.layout) if wants_x else None
        d_weight = weight.new_empty(weight.shape) if wants_weight else None
        d_bias = weight.new_empty(plan.result[1]) if any(wants_bias) else None
        addresses = _addresses(ctx.winners, x, weight, y, dy, dx, d_weight, d_bias)
        native.backward(plan.block, _TEAM.get(), addresses)
        return None, dx, d_weight, d_bias
