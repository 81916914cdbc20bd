"""A solver's rate and length, as the loop asks for them."""

from dataclasses import dataclass

from netwright.formats.caffe.solver import Solver
from netwright.training.state import RunState
from netwright.training.task import Evaluation


@dataclass(frozen=True)
class SolverSchedule:
    """The run begins at the iteration `first`, and each iteration takes `passes` batches."""

    solver: Solver
    first: int
    passes: int
    guard_may_lower_rate: bool = False

    @property
    def budget(self) -> list[float | None]:
        return [self.solver.message.max_iter]

    @property
    def last_position(self) -> int:
        return max(self.solver.message.max_iter - self.first, 0) * self.passes

    @property
    def peak_rate(self) -> float:
        return self.solver.message.base_lr

    def iteration_at(self, position: int) -> int:
        return self.first + position // self.passes

    def rate(self, state: RunState) -> float:
        return self.solver.rate(self.iteration_at(state.position))

    def fraction(self, state: RunState) -> float:
        return min(state.position / self.last_position, 1.0) if self.last_position else 1.0

    def evaluation_is_due(self, state: RunState) -> bool:
        iteration = self.iteration_at(state.position)
        # Without tests, the run folder's model is that of the last snapshot.
        return self.solver.tests_at(iteration) if self.solver.message.test_iter else self.solver.snapshots_at(iteration)

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        return False
