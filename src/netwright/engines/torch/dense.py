"""Faster dense layers: through oneDNN, in bfloat16, and inside scans."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_PROCESSOR: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
# On AMD's processors, PyTorch's usual library, MKL, leaves AVX-512 unused, and oneDNN does not.
IS_FASTER = bool(
    "AMD" in _PROCESSOR.get("cpu_name", "")
    and _PROCESSOR.get("avx512_f")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
_HAS_BFLOAT16 = bool(_PROCESSOR.get("avx512_bf16") or _PROCESSOR.get("amx_bf16"))


def quick_type(device: torch.device) -> torch.dtype | None:
    """bfloat16 where the hardware multiplies in it. On a GPU, the loop has decided that."""
    is_quick = _HAS_BFLOAT16 if device.type == "cpu" else torch.is_autocast_enabled(device.type)
    return torch.bfloat16 if is_quick else None


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """For matrices of shapes that come again and again."""
    return _product(left, right.T) if IS_FASTER and left.is_cpu else left @ right


def multiply_roughly(left: Tensor, right: Tensor) -> Tensor:
    """In bfloat16, on a processor where that is quicker."""
    return (left.bfloat16() @ right.bfloat16()).float() if _HAS_BFLOAT16 and left.is_cpu else multiply(left, right)


class Dense(torch.autograd.Function):
    """oneDNN compiles a kernel for each shape, so this is only for batches that keep theirs."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), rows = ctx.saved_tensors, dy.flatten(0, -2)
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        return (
            _product(dy, weight.T) if wants_x else None,
            _product(rows.T, x.flatten(0, -2).T) if wants_weight else None,
            rows.sum(0) if wants_bias else None,
        )


Ledger = list[tuple[Tensor, Tensor]]


class RepeatedLinear:
    """A dense layer inside a scan, with one product for its weight's gradient instead of one for each step.

    It multiplies in `dtype`, if given, but takes and gives the weight's type.
    """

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
