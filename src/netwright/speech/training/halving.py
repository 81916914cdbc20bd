"""The schedule of Kaldi's `train_scheduler.sh`."""

from dataclasses import dataclass

from netwright.training.schedule import FittedSchedule
from netwright.training.state import RunState
from netwright.training.task import Evaluation

MAX_EPOCHS = 20
START_HALVING_GAIN, END_HALVING_GAIN = 0.01, 0.001


@dataclass(frozen=True)
class HalvingSchedule(FittedSchedule):
    """An epoch that does not lower the held-out loss is undone. Once one gains little, each halves the rate.

    A budget only ends the run early.
    """

    def rate(self, state: RunState) -> float:
        return self.peak_rate * state.rate_factor * 0.5**state.rate_cuts

    @property
    def last_position(self) -> int:
        return super().last_position or MAX_EPOCHS * self.epoch_size

    def fraction(self, state: RunState) -> float | None:
        return 1.0 if state.stalled_step else super().fraction(state)

    def evaluation_is_due(self, state: RunState) -> bool:
        return state.position % self.epoch_size == 0

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        before, state.progress_mark = state.progress_mark, state.best
        if before and state.best and self.evaluation_is_due(state):
            gain = 1 - state.best[1] / before[1] if before[1] else 0.0
            if state.rate_cuts and gain < END_HALVING_GAIN:
                state.stalled_step = state.step
            state.rate_cuts += bool(state.rate_cuts or gain < START_HALVING_GAIN)
        return True  # Kaldi also starts each epoch without momentum
