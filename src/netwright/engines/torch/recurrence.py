"""A dense layer inside a scan, with one product for its weight's gradient instead of one for each step."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

Ledger = list[tuple[Tensor, Tensor]]


class RepeatedLinear:
    """It multiplies in `dtype`, if given, but takes and gives the weight's own."""

    def __init__(self, weight: Tensor, dtype: torch.dtype | None = None) -> None:
        self._ledger: Ledger = []
        self._weight = _Settle.apply(weight.to(dtype), self._ledger)

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        y = _Step.apply(x, self._weight, self._ledger)
        return y if bias is None else y + bias


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, ledger: Ledger) -> Tensor:
        ctx.save_for_backward(rounded := x.to(weight.dtype), weight)
        ctx.ledger = ledger
        return (rounded @ weight.T).to(x.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        dy = dy.to(weight.dtype)
        ctx.ledger.append((dy.flatten(0, -2), x.flatten(0, -2)))
        return dy @ weight if ctx.needs_input_grad[0] else None, None, None


class _Settle(torch.autograd.Function):
    """Every step takes its result, so its backward pass comes after all of theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, ledger: Ledger) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.ledger = ledger
        return weight.view_as(weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: None) -> tuple[Tensor, None]:
        dy, x = map(torch.cat, zip(*ctx.ledger, strict=True))
        ctx.ledger.clear()
        return dy.T @ x, None
