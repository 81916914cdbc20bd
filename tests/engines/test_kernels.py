"""The compiled kernels against PyTorch's own operators in float64: results and every gradient."""

import math

import pytest
import torch
from torch.nn import functional

from netwright.engines.torch import kernels

pytestmark = pytest.mark.skipif(kernels.native is None, reason="the C extension is not built")


def drawn(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def assert_same_gradients(kernel, reference, inputs):
    results = []
    for function, dtype in ((kernel, torch.float32), (reference, torch.float64)):
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
        y = function(*leaves)
        gradients = torch.autograd.grad(y, leaves, drawn(y.shape)[0].to(dtype))
        results.append([each.detach().float() for each in (y, *gradients)])
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4 * max(1, float(theirs.abs().max())))


def stepwise_lstm(x, input_weight, recurrent_weight, bias, lengths, reverse, last_only, limit):
    outer, steps, inner, _ = x.shape
    output = cell = x.new_zeros(outer, inner, recurrent_weight.shape[1])
    outputs = [None] * steps
    for step in range(steps)[:: -1 if reverse else 1]:
        admit, forget, candidate, show = (x[:, step] @ input_weight.T + output @ recurrent_weight.T + bias).chunk(4, -1)
        new = (forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()).clamp(-limit, limit)
        real = (step < lengths).view(outer, inner, 1)
        cell, output = new.where(real, cell), (show.sigmoid() * new.tanh()).where(real, output)
        outputs[step] = output * real
    return output[:, None] if last_only else torch.stack(outputs, 1)


def lstm_inputs(outer, steps, inner, inputs, units):
    x, weight, recurrent, bias = drawn(
        (outer, steps, inner, inputs), (4 * units, inputs), (4 * units, units), 4 * units
    )
    return [x, weight / inputs**0.5, recurrent / units**0.5, bias]


def fused_lstm(*arguments):
    return kernels.Lstm.apply(*arguments, False)[0]


def assert_lstm_matches(inputs, *options):
    assert_same_gradients(
        lambda *each: fused_lstm(*each, *options), lambda *each: stepwise_lstm(*each, *options), inputs
    )


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1, 1), (3, 7, 1, 5, 3), (2, 5, 3, 17, 33), (3, 12, 19, 16, 48), (7, 61, 1, 9, 7)], ids=str
)
def test_lstm(sizes, ragged, reverse, last_only):
    outer, steps, inner, *_ = sizes
    lengths = (steps - torch.arange(outer * inner) * 5 * ragged) % (steps + 1)
    if ragged and len(lengths) > 1:
        lengths[1] = 0
    assert_lstm_matches(lstm_inputs(*sizes), lengths, reverse, last_only, math.inf)


def test_lstm_without_any_step():
    assert_lstm_matches(lstm_inputs(2, 3, 1, 4, 5), torch.zeros(2, dtype=torch.long), False, False, math.inf)


def test_lstm_clips_its_cell():
    inputs, lengths = lstm_inputs(3, 9, 1, 4, 5), torch.tensor([9, 6, 9])
    assert_lstm_matches(inputs, lengths, False, False, 0.3)
    assert fused_lstm(*inputs, lengths, False, False, 0.3).abs().max() <= math.tanh(0.3) + 1e-5


def test_lstm_saturates_without_overflow():
    x, *weights = lstm_inputs(2, 4, 1, 3, 5)
    options = (torch.tensor([4, 4]), False, False, 100.0)
    expected = stepwise_lstm(x * 1e6, *weights, *options)
    torch.testing.assert_close(fused_lstm(x * 1e6, *weights, *options), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("spoilt", range(4))
def test_lstm_passes_nan_on(spoilt):
    inputs = lstm_inputs(2, 4, 1, 3, 5)
    inputs[spoilt].view(-1)[0] = math.nan
    y = fused_lstm(*(each.requires_grad_() for each in inputs), torch.tensor([4, 4]), False, False, 100.0)
    y.sum().backward()
    assert y[0, -1].isnan().all()
    assert inputs[1].grad.isnan().any()


def pooled_conv(x, weight, bias, pool):
    return functional.max_pool2d(functional.conv2d(x.movedim(3, 1), weight.movedim(3, 1), bias), pool).movedim(1, 3)


@pytest.mark.parametrize(
    ("x", "weight", "pool"),
    [
        ((1, 1, 1, 1), (1, 1, 1, 1), (1, 1)),
        ((2, 14, 41, 1), (16, 3, 3, 1), (3, 3)),
        ((3, 9, 23, 3), (5, 5, 3, 3), (2, 3)),
        ((2, 8, 19, 17), (35, 1, 5, 17), (3, 1)),
    ],
)
def test_pooled_conv(x, weight, pool):
    assert_same_gradients(
        lambda *each: kernels.PooledConv.apply(*each, pool),
        lambda *each: pooled_conv(*each, pool),
        drawn(x, weight, weight[0]),
    )


@pytest.mark.parametrize(("spoilt", "index"), [(0, 0), (0, 9), (0, 63), (1, 0), (2, 0)])
def test_pooled_conv_passes_nan_on(spoilt, index):
    inputs = drawn((1, 8, 8, 1), (4, 3, 3, 1), 4)
    inputs[spoilt].view(-1)[index] = math.nan
    assert torch.equal(kernels.PooledConv.apply(*inputs, (3, 3)).isnan(), pooled_conv(*inputs, (3, 3)).isnan())
