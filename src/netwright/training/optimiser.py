"""Adam in the eigenbasis of each layer's inputs: the one-sided form of SOAP (Vyas et al., 2024).

A layer's inputs, its own last output and the 1 of its bias are strongly correlated. Plain Adam scales each weight on
its own, and so crawls along the directions in which they differ. Here a layer's parameters are one matrix, turned so
that the columns of its gradient are uncorrelated, and Adam runs on that.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from netwright.engines.torch.module import GraphModule
from netwright.graph import ops
from netwright.graph.model import Weights
from netwright.training.task import Map

WIDEST_ROTATED = 1100  # columns; beyond that the rotation costs more than it gains, and plain Adam runs


@dataclass(frozen=True)
class Tuning:
    """The inputs' correlations move slowly, except in the `first_steps`, which all count."""

    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = 0.01
    first_steps: int = 10
    steps_per_covariance: int = 4
    steps_per_basis: int = 20
    multiply: Callable[[Tensor, Tensor], Tensor] = torch.matmul


USUAL_TUNING = Tuning()


def limit_norm(gradient: Tensor, limit: float) -> None:
    gradient *= limit / gradient.norm().clamp(min=limit)


def layer_groups(module: GraphModule) -> list[dict[str, Any]]:
    """A group for each dense layer, whose parameters are the columns of one matrix, and for each other parameter."""
    unclaimed, groups = dict(module.named_parameters()), []
    for _, node in module.graph.all_nodes():
        names = [name for name in dict.fromkeys(node.inputs) if name in unclaimed]
        is_dense = isinstance(node.op, ops.Linear | ops.Conv | ops.Lstm)
        for members in [names] if names and is_dense else [[name] for name in names]:
            rate = module.graph.parameters[members[0]].rate
            parameters = [unclaimed.pop(name) for name in members]
            groups.append({"params": parameters, "rate_multiplier": rate, "dense": is_dense})
    return groups


class QuickOptimizer(Optimizer):
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        # The inherited method imports torch's compiler, which takes as long again as torch itself.
        self.param_groups.append(self.defaults | param_group)


class WhitenedAdam(QuickOptimizer):
    """Groups come from `layer_groups`. `parallel` spreads them over threads.

    A group's `pull_to_start` is a weight decay towards the weights that the optimiser began with.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], parallel: Map, tuning: Tuning = USUAL_TUNING) -> None:
        super().__init__(groups, {"lr": 0.0, "betas": tuning.betas, "eps": 1e-8, "weight_decay": tuning.weight_decay})
        self._parallel, self._tuning = parallel, tuning

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        largest_first = sorted(self.param_groups, key=lambda group: -sum(map(Tensor.numel, group["params"])))
        self._parallel(self._update, largest_first)

    @torch.no_grad()
    def _update(self, group: dict[str, Any]) -> None:
        parameters, (beta1, beta2), tuning = group["params"], group["betas"], self._tuning
        gradient = _as_matrix([parameter.grad for parameter in parameters])
        state = self.state[parameters[0]]
        if not state:
            state.update(
                step=torch.zeros((), dtype=torch.int64),
                mean=torch.zeros_like(gradient),
                square=torch.zeros_like(gradient),
            )
            if group.get("pull_to_start"):
                state["start"] = _as_matrix(parameters)
            if group.get("dense", True) and gradient.shape[1] <= WIDEST_ROTATED:
                state["covariance"] = gradient.T @ gradient * (1 - beta2)
                state["basis"] = torch.linalg.eigh(state["covariance"].double())[1].flip(1).float().contiguous()
                return  # in its own basis, this gradient would give a degenerate step
        step, basis = int(state["step"].add_(1)), state.get("basis")

        turned = gradient if basis is None else tuning.multiply(gradient, basis)
        state["mean"].lerp_(turned, 1 - beta1)
        state["square"].mul_(beta2).addcmul_(turned, turned, value=1 - beta2)
        correction = (1 - beta2**step) ** 0.5
        change = state["mean"] / state["square"].sqrt().add_(group["eps"] * correction)
        change = change if basis is None else tuning.multiply(change, basis.T)
        if pull := group.get("pull_to_start"):
            change.add_(_as_matrix(parameters) - state["start"], alpha=pull * (1 - beta1**step) / correction)
        pieces = change.split([parameter[0].numel() for parameter in parameters], dim=1)
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.mul_(1 - group["lr"] * group["weight_decay"] * (parameter.ndim > 1))
            parameter.add_(piece.reshape(parameter.shape), alpha=-group["lr"] * correction / (1 - beta1**step))

        is_early = step < tuning.first_steps
        if basis is not None and (is_early or step % tuning.steps_per_covariance == 0):
            kept = beta2 ** (1 if is_early else tuning.steps_per_covariance)
            state["covariance"].addmm_(gradient.T, gradient, beta=kept, alpha=1 - kept)
            if is_early or step % tuning.steps_per_basis == 0:
                _refresh_basis(state)


def _as_matrix(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(len(tensor), -1) for tensor in tensors], dim=1)


def _refresh_basis(state: dict[str, Tensor]) -> None:
    """One step of power iteration, which follows the slowly moving eigenvectors at a third of the cost of `eigh`."""
    old = state["basis"]
    stretched = state["covariance"] @ old
    order = (stretched * old).sum(dim=0).argsort(descending=True, stable=True)
    # Scaled first: the squares of a tiny gradient's covariance would underflow inside the factorisation.
    stretched = stretched[:, order] / stretched.abs().max().clamp(min=1e-30)
    state["basis"] = torch.linalg.qr(stretched)[0].contiguous()
    state["square"] = state["square"][:, order].contiguous()
    state["mean"] = state["mean"] @ (old.T @ state["basis"])


class AveragingAdam(WhitenedAdam):
    """Also keeps a running average of the weights, in which step t counts as t to the power `recency`.

    The averages are part of the first parameter's state, so that checkpoints hold them.
    """

    def __init__(self, module: GraphModule, parallel: Map, tuning: Tuning, recency: float) -> None:
        super().__init__(layer_groups(module), parallel, tuning)
        self._module, self._recency = module, recency

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        super().step()
        state = self.state[self.param_groups[0]["params"][0]]
        share = (self._recency + 1) / (self._recency + max(int(state["step"]), 1))
        for name, values in self._module.state_dict().items():
            if (key := f"average_{name}") in state:
                state[key].lerp_(values, share)
            else:
                state[key] = values.clone()

    def averaged(self) -> Weights:
        state = self.state.get(self.param_groups[0]["params"][0], {})
        current = self._module.state_dict().items()
        return {name: state.get(f"average_{name}", values).cpu().numpy().copy() for name, values in current}
