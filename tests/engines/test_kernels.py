"""The compiled kernels against PyTorch's own operators in float64: results and every gradient."""

import math
from functools import partial

import pytest
import torch
from torch.nn import functional

from netwright.engines.torch import kernels

pytestmark = pytest.mark.skipif(kernels.native is None, reason="the C extension is not built")


def drawn(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


@pytest.fixture(params=kernels.LEVELS)
def level(request):
    if kernels.LEVELS.index(request.param) > kernels.QUICKEST_LEVEL:
        pytest.skip(f"this processor lacks {request.param}")
    return kernels.LEVELS.index(request.param)


def tolerance_of(level):
    return 1e-2 if kernels.LEVELS[level] == "bfloat16" else 1e-4


def assert_same_gradients(kernel, reference, inputs, tolerance=1e-4):
    results = []
    for function, dtype in ((kernel, torch.float32), (reference, torch.float64)):
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
        y = function(*leaves)
        gradients = torch.autograd.grad(y, leaves, drawn(y.shape)[0].to(dtype))
        results.append([each.detach().float() for each in (y, *gradients)])
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance * max(1, float(theirs.abs().max())))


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


def fused_lstm(level, *arguments):
    return kernels.Lstm.apply(*arguments, False, level)[0]


def assert_lstm_matches(level, inputs, *options):
    assert_same_gradients(
        lambda *each: fused_lstm(level, *each, *options),
        lambda *each: stepwise_lstm(*each, *options),
        inputs,
        tolerance_of(level),
    )


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1, 1), (3, 7, 1, 5, 3), (2, 5, 3, 17, 33), (3, 12, 19, 16, 48), (7, 61, 1, 9, 7)], ids=str
)
def test_lstm(level, sizes, ragged, reverse, last_only):
    outer, steps, inner, *_ = sizes
    lengths = (steps - torch.arange(outer * inner) * 5 * ragged) % (steps + 1)
    if ragged and len(lengths) > 1:
        lengths[1] = 0
    assert_lstm_matches(level, lstm_inputs(*sizes), lengths, reverse, last_only, math.inf)


def test_lstm_without_any_step(level):
    assert_lstm_matches(level, lstm_inputs(2, 3, 1, 4, 5), torch.zeros(2, dtype=torch.long), False, False, math.inf)


def test_lstm_clips_its_cell(level):
    inputs, lengths = lstm_inputs(3, 9, 1, 4, 5), torch.tensor([9, 6, 9])
    if kernels.LEVELS[level] != "bfloat16":  # whose rounding takes some cells across the limit
        assert_lstm_matches(level, inputs, lengths, False, False, 0.25)
    assert fused_lstm(level, *inputs, lengths, False, False, 0.25).abs().max() <= math.tanh(0.25) + 1e-5


def test_lstm_saturates_without_overflow(level):
    x, *weights = lstm_inputs(2, 4, 1, 3, 5)
    options = (torch.tensor([4, 4]), False, False, 100.0)
    expected = stepwise_lstm(x * 1e6, *weights, *options)
    torch.testing.assert_close(fused_lstm(level, x * 1e6, *weights, *options), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("spoilt", range(4))
def test_lstm_passes_nan_on(level, spoilt):
    inputs = lstm_inputs(2, 4, 1, 3, 5)
    inputs[spoilt].view(-1)[0] = math.nan
    y = fused_lstm(level, *(each.requires_grad_() for each in inputs), torch.tensor([4, 4]), False, False, 100.0)
    y.sum().backward()
    assert y[0, -1].isnan().all()
    assert inputs[1].grad.isnan().any()


def test_lstm_reads_the_same_when_it_saves_nothing(level):
    inputs, options = lstm_inputs(3, 9, 2, 4, 21), (torch.tensor([9, 6, 9, 1, 0, 4]), True, False, 100.0)
    y = fused_lstm(level, *inputs, *options)
    assert torch.equal(y, fused_lstm(level, *(each.requires_grad_() for each in inputs), *options))


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 1, 1), (5, 17, 3), (144, 16, 48), (301, 290, 101)])
def test_dense(level, rows, inputs, outputs):
    operands = drawn((1, rows, inputs), (outputs, inputs), outputs)
    assert_same_gradients(
        lambda *each: kernels.Dense.apply(*each, level), functional.linear, operands, tolerance_of(level)
    )


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (130, 16), (200, 29)], ids=str)
def test_standardize(shape):
    x, mean, variance = drawn(shape, shape[1], shape[1])
    x, variance, real = 3 * x + 10, variance.abs(), torch.arange(len(x)) % 3 < 2
    assert_same_gradients(
        lambda x: kernels.Standardize.apply(x, None, mean, variance, 1e-3),
        lambda x: (x - mean) / (variance + 1e-3).sqrt(),
        [x],
    )
    assert_same_gradients(
        lambda x: kernels.Standardize.apply(x, real / real.sum(), mean, variance, 1e-3),
        lambda x: (x - x[real].mean(0)) / (x[real].var(0, correction=0) + 1e-3).sqrt(),
        [x],
    )
    torch.testing.assert_close((mean, variance), (x[real].mean(0), x[real].var(0, correction=0)))


def test_dropout_drops_its_share_and_the_same_of_the_gradient():
    x = torch.ones(301, 333, requires_grad=True)
    y = kernels.Dropout.apply(x, 5, 0.2)
    y.sum().backward()
    assert y.unique().tolist() == [0, 1.25] and torch.equal(x.grad, y)
    assert float(y.detach().mean()) == pytest.approx(1, abs=0.01)


def test_noise_is_uniform_and_unrelated_between_places_and_seeds():
    seeds = (7 << 32, 8 << 32, (9 << 32) + 12345)
    noises = [kernels.uniform_noise((100_003,), seed) for seed in seeds]
    assert (noises[0].histc(10, -1, 1) - 10_000).abs().max() < 400
    shifted = [noises[0].roll(places) for places in (1, 2, 8, 16, 192)]
    assert (torch.stack(noises + shifted).corrcoef() - torch.eye(8)).abs().max() < 0.015


def pooled_conv(x, weight, bias, pool):
    return functional.max_pool2d(functional.conv2d(x.movedim(3, 1), weight.movedim(3, 1), bias), pool).movedim(1, 3)


@pytest.mark.parametrize(
    ("x", "weight", "pool"),
    [
        ((1, 1, 1, 1), (1, 1, 1, 1), (1, 1)),
        ((2, 14, 41, 1), (16, 3, 3, 1), (3, 3)),
        ((3, 9, 23, 3), (5, 5, 3, 3), (2, 3)),
        ((1, 11, 30, 2), (20, 3, 3, 2), (4, 2)),
        ((2, 8, 19, 17), (35, 1, 5, 17), (3, 1)),
    ],
)
@pytest.mark.parametrize("squashes", [False, True])
def test_pooled_conv(level, monkeypatch, x, weight, pool, squashes):
    monkeypatch.setattr(kernels, "QUICKEST_LEVEL", level)
    image, *weights = drawn(x, weight, weight[0])

    def fused(x, *weights):
        return kernels.PooledConv.apply(x, *weights, pool, squashes)

    def plain(x, *weights):
        y = pooled_conv(x.to(weights[0].dtype), *weights, pool)
        return y.tanh() if squashes else y

    assert_same_gradients(fused, plain, [image / 4, *weights])
    assert_same_gradients(partial(fused, image / 4), partial(plain, image / 4), weights)


@pytest.mark.parametrize(("spoilt", "index"), [(0, 0), (0, 9), (0, 63), (1, 0), (2, 0)])
def test_pooled_conv_passes_nan_on(spoilt, index):
    inputs = drawn((1, 8, 8, 1), (4, 3, 3, 1), 4)
    inputs[spoilt].view(-1)[index] = math.nan
    assert torch.equal(kernels.PooledConv.apply(*inputs, (3, 3), True).isnan(), pooled_conv(*inputs, (3, 3)).isnan())
