"""What a job gives the loop."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor
from torch.optim import Optimizer

from netwright.engines.torch.module import GraphModule
from netwright.graph.model import Node, Weights
from netwright.training.signals import STOP_SIGNALS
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

    `weights` are those that were judged, if they are not the module's own.
    """

    score: float
    loss: float
    usable: bool
    details: str = ""
    by_loss: bool = False
    weights: Weights | None = None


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
class Conduct:
    """Where a job departs from the loop's usual ways.

    `is_serial`: micro-batches run in turn on the loop's own thread, where `operator_threads` share each operator.
    `loads_ahead`: false for data in memory, which is quicker to take than to hand over from another thread.
    `sets_grad`: false if the optimiser takes the one vector that `adjust_gradient` is given.
    `may_round`: a GPU computes in bfloat16.
    `constants` are the module's buffers that have no statistics.
    `trusts_user`: only what is not finite counts as a divergence, and the result is not judged.
    `follow` is called before the first step, and after each.
    """

    is_serial: bool = False
    operator_threads: int = 1
    loads_ahead: bool = True
    sets_grad: bool = True
    may_round: bool = True
    constants: Collection[str] = ()
    trusts_user: bool = False
    writes_output: bool = True
    stop_signals: tuple[int, ...] = STOP_SIGNALS
    follow: Callable[[RunState], None] | None = None


USUAL_CONDUCT = Conduct()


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


class Task(Protocol):
    """Samples are numbers. `load`, and `loss` unless serial, run on several threads and must not change the task."""

    @property
    def module(self) -> GraphModule: ...

    @property
    def schedule(self) -> Schedule: ...

    @property
    def terms(self) -> Terms: ...

    def new_optimiser(self, parallel: Map) -> Optimizer: ...

    def batch_at(self, position: int) -> list[int]:
        """The samples of the step that starts at this position in the stream."""

    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        """Micro-batches of about equal cost: `parts` of them if there are enough samples, or more to save memory."""

    def load(self, samples: Sequence[int], position: int) -> MicroBatch: ...

    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss: ...

    def adjust_gradient(self, gradient: Tensor, weight: float) -> None:
        """Clips or rescales, in place, the finite gradient of all the parameters, which was divided by `weight`."""

    def evaluate(self, everywhere: Map) -> Evaluation | None:
        """None if the job has no test here. Until it has had one, the latest weights count as the best."""

    def write_model(self, weights: Weights, path: Path) -> None: ...

    def sample_name(self, sample: int) -> str: ...
