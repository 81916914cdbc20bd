import pytest
import torch

from netwright.engines.torch import kernels
from netwright.training.optimiser import WIDEST_ROTATED, Tuning, WhitenedAdam


def one_by_one(function, items):
    return [function(item) for item in items]


def fitted_loss(make_optimiser, inputs, steps):
    """A linear fit whose inputs are strongly correlated and far from centred."""
    torch.manual_seed(0)
    x = torch.randn(256, 1) + 0.05 * torch.randn(256, inputs) + 2
    y = (x - x.mean(1, keepdim=True)) @ torch.randn(inputs, 4)
    weight, bias = torch.zeros(4, inputs, requires_grad=True), torch.zeros(4, requires_grad=True)
    optimiser = make_optimiser([weight, bias])
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / steps)
        loss = (x @ weight.T + bias - y).square().mean()
        weight.grad, bias.grad = torch.autograd.grad(loss, [weight, bias])
        optimiser.step()
    return loss.item(), weight


def whitened(parameters):
    return WhitenedAdam([{"params": parameters}], one_by_one)


def adam(parameters):
    groups = [{"params": parameters, "weight_decay": 0.0}]
    return torch.optim.Adam(groups, betas=(0.9, 0.99))


def test_correlated_inputs_are_fitted_better_than_by_adam():
    assert fitted_loss(whitened, 16, 150)[0] < fitted_loss(adam, 16, 150)[0] / 2


def test_a_layer_too_wide_to_rotate_follows_adam():
    def without_decay(parameters):
        return WhitenedAdam([{"params": parameters, "weight_decay": 0.0}], one_by_one)

    ours, theirs = (fitted_loss(make, WIDEST_ROTATED, 5)[1] for make in (without_decay, adam))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_weights_without_a_gradient_stay_finite():
    weight = torch.ones(3, 5, requires_grad=True)
    optimiser = whitened([weight])
    optimiser.param_groups[0].update(lr=0.1, weight_decay=0.0)
    for _ in range(25):
        weight.grad = torch.zeros_like(weight)
        optimiser.step()
    assert torch.equal(weight, torch.ones(3, 5))


@pytest.mark.skipif(kernels.native is None, reason="the C extension is not built")
@pytest.mark.parametrize("level", range(kernels.QUICKEST_LEVEL + 1))
def test_the_kernels_take_the_steps_that_torch_takes(level, monkeypatch):
    def trained():
        torch.manual_seed(0)
        parameters = [torch.randn(shape, requires_grad=True) for shape in ((401, 3, 2), (401, 17), (401,))]
        start = torch.column_stack([parameter.detach().flatten(1) for parameter in parameters[:2]])
        group = {"params": parameters, "lr": 0.01, "weight_decay": 1.0, "pull_to_start": 2.0}
        optimiser = WhitenedAdam([group], one_by_one, Tuning(may_round=True))
        for _ in range(25):
            gradient = torch.randn(401, 24) * 1.2 ** torch.arange(24)
            for parameter, piece in zip(parameters, gradient.split([6, 17, 1], 1), strict=True):
                parameter.grad = piece.reshape(parameter.shape)
            optimiser.step()
        return torch.column_stack([parameter.detach().flatten(1) for parameter in parameters[:2]]) - start

    monkeypatch.setattr(kernels, "QUICKEST_LEVEL", level)
    change = trained()
    monkeypatch.setattr(kernels, "native", None)
    assert (change - trained()).norm() / change.norm() < (0.02 if kernels.LEVELS[level] == "bfloat16" else 1e-4)
