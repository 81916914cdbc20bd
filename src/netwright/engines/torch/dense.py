"""Dense layers through oneDNN, on processors where PyTorch's usual library, MKL, leaves AVX-512 unused: AMD's."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_PROCESSOR: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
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
