import math

import pytest
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from netwright.engines.torch.losses import ctc_losses

pytestmark = pytest.mark.usefixtures("either_path")
CLASSES = 7


def problem(steps, texts):
    logits = 3 * torch.randn(len(steps), max(steps), CLASSES, generator=torch.Generator().manual_seed(0))
    labels = pad_sequence([torch.tensor(text, dtype=torch.long) for text in texts], batch_first=True)
    return logits.requires_grad_(), steps, labels, [len(text) for text in texts]


@pytest.mark.parametrize("blank", [2, 6])
@pytest.mark.parametrize(
    ("steps", "texts"),
    [
        ([1], [[0]]),
        ([5, 9, 1], [[1, 1, 1], [3, 3, 0, 3], [4]]),
        ([4, 6], [[], [5, 0]]),
        ([150, 97], [[0, 1, 1, 3, 4, 5, 5] * 7, [5, 4, 3] * 11]),
    ],
    ids=["one step", "repeats", "no label", "long"],
)
def test_loss_and_gradient_are_pytorchs(steps, texts, blank):
    logits, steps, labels, counts = problem(steps, texts)
    ours = ctc_losses(logits, steps, labels, counts, blank)
    theirs = functional.ctc_loss(logits.double().log_softmax(-1).transpose(0, 1), labels, steps, counts, blank, "none")
    torch.testing.assert_close(ours, theirs.float(), atol=1e-4, rtol=1e-5)
    shares = torch.arange(1.0, len(steps) + 1)
    gradients = [torch.autograd.grad((losses * shares).sum(), logits)[0] for losses in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


def test_too_few_steps_give_an_infinite_loss():
    losses = ctc_losses(*problem([2, 3, 2], [[1, 1], [1, 1], [1, 2, 3]]), 6)
    assert (losses == math.inf).tolist() == [True, False, True]


@pytest.mark.parametrize("step", [0, 2, 4])
def test_nan_is_never_taken_for_a_loss(step):
    logits, *rest = problem([5, 5], [[1, 2], [3]])
    logits.data[0, step, 0] = math.nan
    assert ctc_losses(logits, *rest, 6).isfinite().tolist() == [False, True]


def test_half_precision_logits_give_a_full_precision_loss():
    logits, *rest = problem([9], [[1, 2]])
    with torch.autocast("cpu", torch.bfloat16):
        losses = ctc_losses(logits.bfloat16(), *rest, 6)
    torch.testing.assert_close(losses, ctc_losses(logits.bfloat16().float(), *rest, 6))
