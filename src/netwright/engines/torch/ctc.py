"""The CTC loss."""

import torch
from torch import Tensor
from torch.nn import functional

from netwright.engines.torch import kernels


def ctc_losses(logits: Tensor, steps: list[int], labels: Tensor, counts: list[int], blank: int) -> Tensor:
    """Each sample's negative log-likelihood; infinite for one that has too few steps for its labels.

    `logits` is (batch, steps, classes) and `labels` is (batch, longest). The lengths are lists, so that a GPU is
    not waited for.
    """
    if kernels.accept(logits):
        return kernels.Ctc.apply(logits, steps, labels, counts, blank)
    log_probs = logits.float().log_softmax(-1).transpose(0, 1)
    return functional.ctc_loss(log_probs, labels.to(torch.long), steps, counts, blank, "none")  # type: ignore[arg-type]
