"""Caffe's six ways from a gradient to an update, with its clipping and weight decay."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from netwright.engines.torch import kernels
from netwright.formats.caffe.layer import Slot
from netwright.formats.caffe.schema import Message
from netwright.formats.caffe.solver import Solver
from netwright.graph.model import Array
from netwright.training.optimiser import QuickOptimizer

_HISTORIES = ("first", "second")


def grouped(slots: Sequence[Slot]) -> list[list[Slot]]:
    """Those that learn, by their multipliers."""
    groups: dict[tuple[float, float], list[Slot]] = {}
    for slot in (slot for slot in slots if slot.rate):
        groups.setdefault((slot.rate, slot.decay), []).append(slot)
    return list(groups.values())


class SolverRule(QuickOptimizer):
    """The weights that learn are moved into one vector, so that a step takes a few operations however many they are.

    `prepare` each step. Afterwards the gradient holds what was subtracted, as Caffe's `diff` does.
    """

    def __init__(self, solver: Solver, slots: Sequence[Slot], tensors: Mapping[str, Tensor]) -> None:
        groups = grouped(slots)
        self._learning = [tensors[slot.name] for group in groups for slot in group]
        super().__init__([{"params": self._learning}], {})
        self._solver, self._keys = solver, _HISTORIES[: solver.histories]
        self._slots = [(slot, tensors[slot.name]) for slot in slots]
        weights = torch.cat([values.detach().flatten() for values in self._learning])
        histories = [torch.zeros_like(weights) for _ in self._keys]
        self._views = [self._shaped(vector) for vector in histories]
        for index, (values, view) in enumerate(zip(self._learning, self._shaped(weights), strict=True)):
            values.data = view
            self.state[values] = {key: views[index] for key, views in zip(self._keys, self._views, strict=True)}
        self._sizes = [sum(math.prod(slot.shape) for slot in group) for group in groups]
        pieces = (vector.split(self._sizes) for vector in (weights, *histories))
        self._groups = list(zip((group[0] for group in groups), *pieces, strict=True))
        self._prepared: tuple[int, Tensor] | None = None
        self.step = self._step  # type: ignore[assignment, method-assign]

    def is_over(self, tensors: Mapping[str, Tensor]) -> bool:
        return all(tensors[slot.name] is values for slot, values in self._slots)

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

    def prepare(self, iteration: int, gradient: Tensor) -> None:
        """`gradient` is the mean over `iter_size` passes, in the order of `grouped`. The limit holds for their sum."""
        settings = self._solver.message
        if (limit := settings.clip_gradients / settings.iter_size) >= 0:
            norm = gradient.norm()  # which stays on the device, so that nothing waits for it
            gradient *= torch.where(norm > limit, limit / norm, 1.0)
        if self._prepared is None:  # a checkpoint may have put tensors of its own in the history's place
            for key, views in zip(self._keys, self._views, strict=True):
                for values, view in zip(self._learning, views, strict=True):
                    self.state[values][key] = view.copy_(self.state[values][key])
        self._prepared = iteration, gradient

    def _step(self) -> None:
        """As `step`, it would be wrapped in hooks for profilers, which take as long as it does."""
        assert self._prepared is not None
        (iteration, gradient), settings, rule = self._prepared, self._solver.message, _RULES[self._solver.type]
        rate = self._solver.rate(iteration)
        has_kernel = rule is _sgd and settings.regularization_type != "L1" and kernels.accept(gradient)
        updates = gradient.split_with_sizes(self._sizes)
        for (slot, weights, *histories), update in zip(self._groups, updates, strict=True):
            decay = settings.weight_decay * slot.decay
            if has_kernel:
                numbers = (update.numel(), rate * slot.rate, settings.momentum, decay)
                kernels.native.momentum_step(numbers, *kernels.addresses(weights, update, *histories))
                continue
            if decay:
                update.add_(weights.sign() if settings.regularization_type == "L1" else weights, alpha=decay)
            rule(settings, iteration + 1, rate * slot.rate, update, *histories)
            weights -= update

    def step_on_sums(self, iteration: int) -> bool:
        """From each `grad`, which `iter_size` passes have added to. Does nothing and gives False if not finite."""
        sums = [torch.zeros_like(values) if values.grad is None else values.grad for values in self._learning]
        gradient = torch.cat([total.flatten() for total in sums]) / self._solver.message.iter_size
        if not gradient.norm().isfinite():
            return False
        self.prepare(iteration, gradient)
        self.step()
        for values, update in zip(self._learning, self._shaped(gradient), strict=True):
            values.grad = update
        return True

    def _shaped(self, vector: Tensor) -> list[Tensor]:
        pieces = vector.split([values.numel() for values in self._learning])
        return [piece.view_as(values) for piece, values in zip(pieces, self._learning, strict=True)]


def _sgd(settings: Message, count: int, rate: float, gradient: Tensor, velocity: Tensor) -> None:
    """The rate is inside the velocity, which is where PyTorch's own SGD differs."""
    gradient.copy_(velocity.mul_(settings.momentum).add_(gradient, alpha=rate))


def _nesterov(settings: Message, count: int, rate: float, gradient: Tensor, velocity: Tensor) -> None:
    velocity.mul_(settings.momentum).add_(gradient.mul_(rate))
    gradient.add_(velocity, alpha=settings.momentum)


def _adagrad(settings: Message, count: int, rate: float, gradient: Tensor, squares: Tensor) -> None:
    _divide_by_root(settings, rate, gradient, squares.addcmul_(gradient, gradient))


def _rmsprop(settings: Message, count: int, rate: float, gradient: Tensor, squares: Tensor) -> None:
    _divide_by_root(settings, rate, gradient, _average_squares(squares, gradient, settings.rms_decay))


def _adadelta(settings: Message, count: int, rate: float, gradient: Tensor, squares: Tensor, moves: Tensor) -> None:
    _average_squares(squares, gradient, settings.momentum)
    gradient *= ((moves + settings.delta) / (squares + settings.delta)).sqrt_()
    _average_squares(moves, gradient, settings.momentum)
    gradient *= rate


def _adam(settings: Message, count: int, rate: float, gradient: Tensor, means: Tensor, squares: Tensor) -> None:
    _average_squares(squares, gradient, settings.momentum2)
    gradient.copy_(means.lerp_(gradient, 1 - settings.momentum))
    corrected_rate = rate * math.sqrt(1 - settings.momentum2**count) / (1 - settings.momentum**count)
    _divide_by_root(settings, corrected_rate, gradient, squares)


def _average_squares(average: Tensor, values: Tensor, kept: float) -> Tensor:
    return average.mul_(kept).addcmul_(values, values, value=1 - kept)


def _divide_by_root(settings: Message, rate: float, gradient: Tensor, squares: Tensor) -> None:
    gradient.div_(squares.sqrt().add_(settings.delta)).mul_(rate)


_RULES: dict[str, Callable[..., None]] = {
    "SGD": _sgd,
    "Nesterov": _nesterov,
    "AdaGrad": _adagrad,
    "RMSProp": _rmsprop,
    "AdaDelta": _adadelta,
    "Adam": _adam,
}
