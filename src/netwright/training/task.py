"""What a job gives the loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim import Optimizer

from netwright.engines.torch.module import GraphModule
from netwright.files.outputs import Outputs
from netwright.graph.model import Node, Weights
from netwright.training.state import RunState

# Applies a function to each item, in parallel, and gives the results in order.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
Watch = Callable[[Node, Tensor], None]


@dataclass(frozen=True)
class MicroBatch:
    """The loop moves `tensors` to the device. `host` is for sizes and the like, which a GPU should not be asked for."""

    tensors: dict[str, Tensor]
    host: Any = None


@dataclass(frozen=True)
class Loss:
    """A step follows the gradient of all its micro-batches' totals, divided by all their weights."""

    total: Tensor
    weight: float
    statistics: Mapping[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """Lower is better. `loss` decides between equal scores, or alone if `by_loss`. `details` is HTML for the report.

    `weights` are those that were judged, if they are not the module's own. `figures` go into the run's results if
    these weights are the best.
    """

    score: float
    loss: float
    usable: bool
    details: str = ""
    by_loss: bool = False
    weights: Weights | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Terms:
    """The job's own words, for messages and the report. A score is `shown` as users know it, which may be rising."""

    sample: str
    score: str
    model_name: str
    score_format: str = ".2%"
    lowering_the_rate: str = "Give a lower --learning-rate, or none"
    shown: Callable[[float], float] = float

    def stated(self, score: float) -> str:
        return f"{self.score} is {self.shown(score):{self.score_format.replace('2%', '1%')}}"


@dataclass(frozen=True)
class Execution:
    """How a task's micro-batches use the machine.

    `is_serial`: they run in turn on the loop's thread, where `operator_threads` share each operator.
    `prefetches`: false for data in memory, which is quicker to take than to hand over from another thread.
    `mixed_precision`: a GPU computes in bfloat16.
    """

    is_serial: bool = False
    operator_threads: int = 1
    prefetches: bool = True
    mixed_precision: bool = True


class Schedule(Protocol):
    """A function of the run's state alone, which it may add to after an evaluation."""

    @property
    def budget(self) -> list[float | None]:
        """A finished run goes on when this changes."""

    @property
    def last_position(self) -> int | None: ...

    @property
    def peak_rate(self) -> float: ...

    @property
    def guard_may_lower_rate(self) -> bool: ...

    def rate(self, state: RunState) -> float: ...

    def fraction(self, state: RunState) -> float | None:
        """How much of the run is done, if that is known. The run ends at 1."""

    def evaluation_is_due(self, state: RunState) -> bool: ...

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        """Whether training is to go on from the best weights so far, with a fresh optimiser."""


class Task(ABC):
    """Samples are numbers. `load`, and `loss` unless serial, run on several threads and must not change the task."""

    module: GraphModule
    schedule: Schedule
    terms: Terms
    execution = Execution()
    stop_signals: Sequence[int] | None = None  # None for the usual ones
    evaluation_fingerprint = ""  # for a task whose tests may change while a run goes on

    @property
    def _device(self) -> torch.device:
        return next(self.module.parameters()).device

    @abstractmethod
    def new_optimiser(self, parallel: Map) -> Optimizer: ...

    @abstractmethod
    def batch_at(self, position: int) -> list[int]:
        """The samples of the step that starts at this position in the stream."""

    @abstractmethod
    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        """Micro-batches of about equal cost: `parts` of them if there are enough samples, or more to save memory."""

    @abstractmethod
    def load(self, samples: Sequence[int], position: int) -> MicroBatch: ...

    @abstractmethod
    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss: ...

    @abstractmethod
    def evaluate(self, everywhere: Map) -> Evaluation | None:
        """None if the job has no test here. Until it has had one, the latest weights count as the best."""

    @abstractmethod
    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None: ...

    @abstractmethod
    def sample_name(self, sample: int) -> str: ...

    def direct_sums(self, batch: MicroBatch) -> Tensor | None:
        """A micro-batch's share of `Workers.sums`, if the task can work it out without autograd."""
        return None

    def running_statistics(self) -> dict[str, Tensor]:
        """The buffers that a pass may report new values for."""
        return dict(self.module.named_buffers())

    def set_gradient(self, gradient: Tensor, weight: float) -> None:
        """Hands the optimiser the finite gradient of all the parameters, which was divided by `weight`."""
        parameters = list(self.module.parameters())
        for parameter, piece in zip(parameters, by_parameter(gradient, parameters), strict=True):
            parameter.grad = piece

    def rescore(self, weights: Weights, step: int, everywhere: Map) -> Evaluation | None:
        """Evaluates the best weights, which are those of `step`, after `evaluation_fingerprint` has changed."""
        return None

    def follow(self, state: RunState) -> None:  # noqa: B027 (most tasks need not)
        """Called before the first step, and after each."""


def by_parameter(vector: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Views of a vector that holds a value for each of the parameters' values."""
    pieces = vector.split([parameter.numel() for parameter in parameters])
    return [piece.view_as(parameter) for parameter, piece in zip(parameters, pieces, strict=True)]
