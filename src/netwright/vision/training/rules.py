"""Caffe's six ways from a gradient to an update, with its clipping and weight decay."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netwright.formats.caffe.layer import Slot
from netwright.formats.caffe.schema import Message
from netwright.formats.caffe.solver import Solver
from netwright.graph.model import Array
from netwright.training.optimiser import QuickOptimizer

_HISTORIES = ("first", "second")
Tensors = list[Tensor]


def clip(solver: Solver, mean_gradients: Sequence[Tensor]) -> None:
    """The limit holds for the sum over `iter_size` passes, not for their mean."""
    if (limit := solver.message.clip_gradients / solver.message.iter_size) >= 0:
        norm = torch.stack(torch._foreach_norm(list(mean_gradients))).norm()
        torch._foreach_mul_(list(mean_gradients), torch.where(norm > limit, limit / norm, 1.0))


class SolverRule(QuickOptimizer):
    """Set `iteration` before each step. Afterwards each `grad` holds what was subtracted, as Caffe's `diff` does."""

    def __init__(self, solver: Solver, slots: Sequence[Slot], tensors: Mapping[str, Tensor]) -> None:
        groups: dict[tuple[float, float], Tensors] = {}
        for slot in (slot for slot in slots if slot.rate):
            groups.setdefault((slot.rate, slot.decay), []).append(tensors[slot.name])
        super().__init__(
            [{"params": own, "rate_multiplier": rate, "decay": decay} for (rate, decay), own in groups.items()], {}
        )
        self.iteration = 0
        self._solver, self._keys = solver, _HISTORIES[: solver.histories]
        self._slots = [(slot, tensors[slot.name]) for slot in slots]
        for values in (values for own in groups.values() for values in own):
            self.state[values] = {key: torch.zeros_like(values) for key in self._keys}

    def is_over(self, tensors: Mapping[str, Tensor]) -> bool:
        return all(tensors[slot.name] is values for slot, values in self._slots)

    def step_on_sums(self) -> bool:
        """For gradients that `iter_size` passes have added up. Does nothing and gives False unless all is finite."""
        gradients = []
        for values in (values for group in self.param_groups for values in group["params"]):
            values.grad = torch.zeros_like(values) if values.grad is None else values.grad
            gradients.append(values.grad)
        if not torch.stack(torch._foreach_norm(gradients)).isfinite().all():
            return False
        torch._foreach_div_(gradients, self._solver.message.iter_size)
        clip(self._solver, gradients)
        self.step()
        return True

    def history(self) -> list[Array]:
        """As a solverstate has it, where blobs that do not learn have their place too."""
        return [
            self.state[values][key].cpu().numpy() if slot.rate else np.zeros(slot.shape, np.float32)
            for key in self._keys
            for slot, values in self._slots
        ]

    def set_history(self, history: Sequence[Array]) -> None:
        places = [(key, slot, values) for key in self._keys for slot, values in self._slots]
        for (key, slot, values), stored in zip(places, history, strict=True):
            if slot.rate:
                self.state[values][key].copy_(torch.tensor(stored).view_as(values))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        own = self._solver.message
        for group in self.param_groups:
            weights: list[Any] = group["params"]
            updates = [values.grad for values in weights]
            if decay := own.weight_decay * group["decay"]:
                penalties = torch._foreach_sign(weights) if own.regularization_type == "L1" else weights
                torch._foreach_add_(updates, penalties, alpha=decay)
            rate = self._solver.rate(self.iteration) * group["rate_multiplier"]
            histories = ([self.state[values][key] for values in weights] for key in self._keys)
            _RULES[self._solver.type](own, self.iteration + 1, rate, updates, *histories)
            torch._foreach_sub_(weights, updates)


def _sgd(own: Message, count: int, rate: float, gradients: Tensors, velocities: Tensors) -> None:
    _accelerate(own, rate, gradients, velocities)
    torch._foreach_copy_(gradients, velocities)


def _nesterov(own: Message, count: int, rate: float, gradients: Tensors, velocities: Tensors) -> None:
    _accelerate(own, rate, gradients, velocities)
    torch._foreach_add_(gradients, velocities, alpha=own.momentum)


def _accelerate(own: Message, rate: float, gradients: Tensors, velocities: Tensors) -> None:
    """The rate is inside the velocity, which is where PyTorch's own SGD differs."""
    torch._foreach_mul_(gradients, rate)
    torch._foreach_mul_(velocities, own.momentum)
    torch._foreach_add_(velocities, gradients)


def _adagrad(own: Message, count: int, rate: float, gradients: Tensors, squares: Tensors) -> None:
    torch._foreach_addcmul_(squares, gradients, gradients)
    _divide_by_root(own, rate, gradients, squares)


def _rmsprop(own: Message, count: int, rate: float, gradients: Tensors, squares: Tensors) -> None:
    _average_squares(squares, gradients, own.rms_decay)
    _divide_by_root(own, rate, gradients, squares)


def _adadelta(own: Message, count: int, rate: float, gradients: Tensors, squares: Tensors, moves: Tensors) -> None:
    _average_squares(squares, gradients, own.momentum)
    ratios = torch._foreach_div(torch._foreach_add(moves, own.delta), torch._foreach_add(squares, own.delta))
    torch._foreach_mul_(gradients, torch._foreach_sqrt(ratios))
    _average_squares(moves, gradients, own.momentum)
    torch._foreach_mul_(gradients, rate)


def _adam(own: Message, count: int, rate: float, gradients: Tensors, means: Tensors, squares: Tensors) -> None:
    torch._foreach_lerp_(means, gradients, 1 - own.momentum)
    _average_squares(squares, gradients, own.momentum2)
    torch._foreach_copy_(gradients, means)
    _divide_by_root(own, rate * math.sqrt(1 - own.momentum2**count) / (1 - own.momentum**count), gradients, squares)


def _average_squares(average: Tensors, values: Tensors, kept: float) -> None:
    torch._foreach_mul_(average, kept)
    torch._foreach_addcmul_(average, values, values, 1 - kept)


def _divide_by_root(own: Message, rate: float, gradients: Tensors, squares: Tensors) -> None:
    roots = torch._foreach_sqrt(squares)
    torch._foreach_add_(roots, own.delta)
    torch._foreach_div_(gradients, roots)
    torch._foreach_mul_(gradients, rate)


_RULES: dict[str, Any] = {
    "SGD": _sgd,
    "Nesterov": _nesterov,
    "AdaGrad": _adagrad,
    "RMSProp": _rmsprop,
    "AdaDelta": _adadelta,
    "Adam": _adam,
}
