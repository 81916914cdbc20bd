"""Adam in the eigenbasis of each layer's inputs: the one-sided form of SOAP (Vyas et al., 2024).

A layer's inputs, its own last output and the 1 of its bias are strongly correlated. Plain Adam scales each weight on
its own, and so crawls along the directions in which they differ. Here a layer's parameters are one matrix, turned so
that the columns of its gradient are uncorrelated, and Adam runs on that.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from netwright.engines.torch import kernels
from netwright.engines.torch.module import GraphModule
from netwright.graph import ops
from netwright.graph.model import Weights
from netwright.training.task import Map

WIDEST_ROTATED = 1100  # columns; beyond that the rotation costs more than it gains, and plain Adam runs
_MOST_PIECES = 3  # parameters of one layer, in the kernel
_ROWS_PER_PART = 384  # enough to repay packing the basis


@dataclass(frozen=True)
class Tuning:
    """The inputs' correlations move slowly, except in the `first_steps`, which all count."""

    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = 0.01
    first_steps: int = 10
    steps_per_covariance: int = 4
    steps_per_basis: int = 20
    multiply: Callable[[Tensor, Tensor], Tensor] = torch.matmul
    may_round: bool = False  # the rotations, to bfloat16


USUAL_TUNING = Tuning()


class _Numbers(NamedTuple):
    """Of one step, in the order of `Adam` in csrc/training.h."""

    beta1: float
    beta2: float
    epsilon: float
    rate: float
    pull: float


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
        layers = [_Layer(group, self.state[group["params"][0]], self._tuning) for group in self.param_groups]
        self._parallel(_Layer.begin, fresh := [layer for layer in layers if not layer.state])
        # In its own basis, the first gradient would give a degenerate step.
        layers = [layer for layer in layers if not (layer in fresh and "basis" in layer.state)]
        layers.sort(key=lambda layer: -layer.state["mean"].numel())
        self._parallel(operator.call, [part for layer in layers for part in layer.next_step()])
        self._parallel(_refresh_basis, [layer.state for layer in layers if layer.basis_is_due])


class _Layer:
    """A group of parameters and its state, during one step."""

    def __init__(self, group: dict[str, Any], state: dict[str, Tensor], tuning: Tuning) -> None:
        self.state, self.basis_is_due = state, False
        self._group, self._parameters, self._tuning = group, group["params"], tuning

    @torch.no_grad()
    def begin(self) -> None:
        state, gradient = self.state, self._gradient()
        state["step"] = torch.zeros((), dtype=torch.int64)
        state["mean"], state["square"] = torch.zeros_like(gradient), torch.zeros_like(gradient)
        if self._group.get("pull_to_start"):
            state["start"] = _as_matrix(self._parameters)
        if self._group.get("dense", True) and gradient.shape[1] <= WIDEST_ROTATED:
            state["covariance"] = gradient.T @ gradient * (1 - self._group["betas"][1])
            state["basis"] = torch.linalg.eigh(state["covariance"].double())[1].flip(1).float().contiguous()

    def next_step(self) -> list[Callable[[], None]]:
        """Its work, in parts that may run side by side."""
        group, state, tuning, (beta1, beta2) = self._group, self.state, self._tuning, self._group["betas"]
        state["step"].numpy()[...] += 1
        step, is_rotated = int(state["step"]), "basis" in state
        of_mean, of_root = 1 - beta1**step, (1 - beta2**step) ** 0.5  # Adam's corrections for the first steps
        pull = group.get("pull_to_start", 0.0) * of_mean / of_root
        numbers = _Numbers(beta1, beta2, group["eps"] * of_root, group["lr"] * of_root / of_mean, pull)
        is_early, kept = step < tuning.first_steps, None
        if is_rotated and (is_early or step % tuning.steps_per_covariance == 0):
            kept = beta2 ** (1 if is_early else tuning.steps_per_covariance)
            self.basis_is_due = is_early or step % tuning.steps_per_basis == 0
        if is_rotated and kernels.accept(*self._parameters) and len(self._parameters) <= _MOST_PIECES:
            return self._in_kernels(numbers, kept)
        return [partial(self._in_torch, numbers, kept)]

    def _in_kernels(self, numbers: _Numbers, kept: float | None) -> list[Callable[[], None]]:
        state, rows, level = self.state, len(self._parameters[0]), kernels.level(self._tuning.may_round)
        pieces = []
        for parameter in self._parameters:
            parameter.grad = parameter.grad.contiguous()
            places = kernels.addresses(parameter, parameter.grad)
            pieces.append((parameter.numel() // rows, self._decayed(parameter), *places))
        adam = (*numbers, *kernels.addresses(*map(state.get, ("mean", "square", "basis", "start"))), *pieces)
        starts = range(0, rows, _ROWS_PER_PART)
        parts = [partial(kernels.native.adam_step, level, adam, at, min(at + _ROWS_PER_PART, rows)) for at in starts]
        if kept is not None:
            # Never rounded: the weakest directions of the inputs would drown.
            covariance, exact = kernels.addresses(state["covariance"]), kernels.level(may_round=False)
            parts.insert(0, partial(kernels.native.follow_covariance, exact, adam, rows, kept, *covariance))
        return list(parts)

    @torch.no_grad()
    def _in_torch(self, numbers: _Numbers, kept: float | None) -> None:
        state, parameters, multiply = self.state, self._parameters, self._tuning.multiply
        gradient, basis = self._gradient(), state.get("basis")
        turned = gradient if basis is None else multiply(gradient, basis)
        state["mean"].lerp_(turned, 1 - numbers.beta1)
        state["square"].mul_(numbers.beta2).addcmul_(turned, turned, value=1 - numbers.beta2)
        change = state["mean"] / state["square"].sqrt().add_(numbers.epsilon)
        change = change if basis is None else multiply(change, basis.T)
        if numbers.pull:
            change.add_(_as_matrix(parameters) - state["start"], alpha=numbers.pull)
        pieces = change.split([parameter[0].numel() for parameter in parameters], dim=1)
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.mul_(self._decayed(parameter)).add_(piece.reshape(parameter.shape), alpha=-numbers.rate)
        if kept is not None:
            state["covariance"].addmm_(gradient.T, gradient, beta=kept, alpha=1 - kept)

    def _gradient(self) -> Tensor:
        return _as_matrix([parameter.grad for parameter in self._parameters])

    def _decayed(self, parameter: Tensor) -> float:
        return 1 - self._group["lr"] * self._group["weight_decay"] * (parameter.ndim > 1)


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
        current = {f"average_{name}": values for name, values in self._module.tensors().items()}
        state.update({key: values.clone() for key, values in current.items() if key not in state})
        torch._foreach_lerp_([state[key] for key in current], list(current.values()), share)

    def averaged(self) -> Weights:
        state = self.state.get(self.param_groups[0]["params"][0], {})
        current = self._module.state_dict().items()
        return {name: state.get(f"average_{name}", values).cpu().numpy().copy() for name, values in current}
