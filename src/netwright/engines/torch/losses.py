"""CTC, and cross-entropy over a large vocabulary or over the pixels of an image."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from netwright.csrc.images import FEW_CLASSES
from netwright.engines.torch import dense, kernels

_LOGITS_AT_ONCE_ON_CPU, _LOGITS_AT_ONCE_ON_GPU = 1 << 21, 1 << 28
_FEWEST_STEPS = 4  # each part adds to all of the weight's gradient, which few rows do not repay
_FEWEST_PIXELS = 8  # of a sample, to fill the kernel's vectors
_ROW_STEP = 64  # oneDNN compiles a kernel for each shape, so rows are rounded up to few


def ctc_losses(logits: Tensor, steps: list[int], labels: Tensor, counts: list[int], blank: int) -> Tensor:
    """Each sample's negative log-likelihood; infinite for one that has too few steps for its labels.

    `logits` is (batch, steps, classes) and `labels` is (batch, longest). The lengths are lists, which PyTorch
    copies to a GPU itself.
    """
    if kernels.accept(logits):
        return kernels.Ctc.apply(logits, steps, labels, counts, blank)
    log_probs = logits.float().log_softmax(-1).transpose(0, 1)
    # `functional.ctc_loss` would first fetch the labels from the GPU, to see whether a vendor's library takes them.
    return torch._ctc_loss(log_probs, labels.to(torch.long), steps, counts, blank)[0]


def projected_loss(x: Tensor, weight: Tensor, labels: Tensor, smoothing: float, dtype: torch.dtype | None) -> Tensor:
    """The summed loss of `x` (rows, features). Only its gradient has the label `smoothing`."""
    with torch.autocast(x.device.type, enabled=False):
        return _ProjectedLoss.apply(x.float(), weight, labels, smoothing, dtype or torch.float32)


class _ProjectedLoss(torch.autograd.Function):
    """The dense layer onto the vocabulary and its cross-entropy, in one pass that keeps no logits."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, labels: Tensor, smoothing: float, dtype: torch.dtype) -> Tensor:
        multiply = dense.multiply if dtype == torch.float32 else torch.matmul
        most = (_LOGITS_AT_ONCE_ON_CPU if x.is_cpu else _LOGITS_AT_ONCE_ON_GPU) // len(weight)
        at_once = max(most // _ROW_STEP, _FEWEST_STEPS) * _ROW_STEP
        rounded, total, dx = weight.to(dtype), x.new_zeros(()), []
        # Smoothing takes the same from every word's probability, which need not pass through the products.
        d_weight = (x.sum(0) * (-smoothing / len(weight))).repeat(len(weight), 1)
        for rows, wanted in zip(x.to(dtype).split(at_once), labels.split(at_once), strict=True):
            filled = functional.pad(rows, (0, 0, 0, -len(rows) % _ROW_STEP))
            errors = multiply(filled, rounded.T)
            torch.softmax(errors, 1, out=errors)
            # Not `gather` and `scatter_`, which copy all of a bfloat16 matrix.
            places = torch.arange(len(rows), device=x.device), wanted
            probabilities = errors[places].float()
            total -= probabilities.clamp(min=torch.finfo(dtype).tiny).log().sum()
            errors[places] = (probabilities - (1 - smoothing)).to(dtype)
            dx.append(multiply(errors, rounded)[: len(rows)])
            d_weight += multiply(errors.T, filled)
        ctx.save_for_backward(torch.cat(dx) - smoothing * weight.mean(0), d_weight)
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        dx, d_weight = ctx.saved_tensors
        return dx * d_total, d_weight * d_total, None, None, None


def pixel_loss(scores: Tensor, labels: Tensor, ignored: int | None, limit: float) -> tuple[Tensor, Tensor] | None:
    """The summed cross-entropy of `scores` (batch, classes, pixels), and the number of labels that count.

    None if the kernel cannot take them, or for the library to refuse a label.
    """
    batch, classes, pixels = scores.shape
    suits = batch and 0 < classes <= FEW_CLASSES and pixels >= _FEWEST_PIXELS and labels.shape == (batch, pixels)
    if not (suits and kernels.accept(scores, labels)):
        return None
    try:
        return _PixelLoss.apply(scores, labels.contiguous(), math.nan if ignored is None else ignored, limit)
    except IndexError:
        return None


class _PixelLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, labels: Tensor, ignored: float, limit: float) -> tuple[Tensor, Tensor]:
        gradient, total, count = torch.empty_like(scores), scores.new_empty(()), scores.new_empty(())
        if gradient.stride() != scores.stride():
            scores = torch.empty_like(gradient).copy_(scores)
        arrays = [x.data_ptr() for x in (scores, labels, total, count, gradient)]
        if not kernels.native.cross_entropy((*scores.shape, gradient.stride(), ignored, limit), *arrays):
            raise IndexError
        ctx.save_for_backward(gradient)
        ctx.mark_non_differentiable(count)
        return total, count

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_total: Tensor, d_count: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * d_total, None, None, None
