"""The other ways to a dense layer's gradients, beside autograd's own."""

import pytest
import torch
from torch.nn import functional

from netwright.engines.torch.dense import Dense, RepeatedLinear


def results(layer, shape, with_bias):
    """Of three steps, each on the result of the one before."""
    random = torch.Generator().manual_seed(0)
    sizes = (shape, (7, 7), (7,))[: 2 + with_bias]
    x, weight, *bias = inputs = [torch.randn(size, generator=random).requires_grad_() for size in sizes]
    step = layer(weight)
    for _ in range(3):
        x = step(x, bias[0] if bias else None).tanh()
    return x, *torch.autograd.grad(x.square().sum(), inputs)


def with_weight(function):
    return lambda weight: lambda x, bias: function(x, weight, bias)


@pytest.mark.parametrize("with_bias", [False, True])
@pytest.mark.parametrize("shape", [(1, 7), (5, 7), (2, 3, 7)])
@pytest.mark.parametrize("layer", [with_weight(Dense.apply), RepeatedLinear], ids=["oneDNN", "repeated"])
def test_results_and_gradients(layer, shape, with_bias):
    expected = results(with_weight(functional.linear), shape, with_bias)
    torch.testing.assert_close(results(layer, shape, with_bias), expected, atol=1e-4, rtol=1e-4)
