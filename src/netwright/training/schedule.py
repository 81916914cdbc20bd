"""A learning rate that warms up, holds, and falls to zero just as the run ends."""

from dataclasses import dataclass

from netwright.training.state import RunState
from netwright.training.task import Evaluation

WARM_UP_STEPS = 20
HELD_SHARE = 0.3  # of a budget, before the rate starts to fall
COOL_DOWN_SHARE = 0.5  # of the steps before a stall
SIGNIFICANT_GAIN = 0.03
# So that there is soon a trained model to stop with or go back to, however long the regular interval is.
EARLY_EVALUATIONS = (50, 200, 800)


@dataclass(frozen=True)
class FittedSchedule:
    """With a budget, the fall is fitted to whichever limit is nearer.

    Without one, the rate holds until the score has stalled for `patience` steps and a third of the run so far.
    Then it falls, which reliably brings a last gain, and the run ends. The score has stalled unless it falls by the
    share `significant_gain` of itself, and by `least_gain`.
    """

    peak_rate: float
    epoch_size: int
    epochs: float | None
    max_minutes: float | None
    evaluation_steps: int
    patience: int
    guard_may_lower_rate: bool = True
    warm_up_steps: int = WARM_UP_STEPS
    significant_gain: float = SIGNIFICANT_GAIN
    least_gain: float = 0.0
    closing_seconds: float = 2.0  # for the last checkpoint, the model and the interpreter's exit

    @property
    def budget(self) -> list[float | None]:
        return [self.epochs, self.max_minutes]

    @property
    def last_position(self) -> int | None:
        return max(round(self.epochs * self.epoch_size), 1) if self.epochs else None

    def rate(self, state: RunState) -> float:
        held = HELD_SHARE if any(self.budget) else 0.0
        falling = (1 - (self.fraction(state) or 0.0)) / (1 - held)
        rising = (state.step - state.fresh_step + 1) / self.warm_up_steps
        return self.peak_rate * state.rate_factor * max(min(rising, falling, 1.0), 0.0)

    def fraction(self, state: RunState) -> float | None:
        fractions = []
        if self.last_position:
            fractions.append(state.position / self.last_position)
        if self.max_minutes:
            available = 60 * self.max_minutes - 1.5 * state.evaluation_seconds - self.closing_seconds
            # Start-up and preparation come off the budget, not off the schedule's beginning.
            fractions.append(state.training_seconds / max(available - state.seconds + state.training_seconds, 1e-9))
        if not fractions and state.stalled_step:
            fractions.append((state.step - state.stalled_step) / (COOL_DOWN_SHARE * state.stalled_step))
        return min(max(fractions), 1.0) if fractions else None

    def evaluation_is_due(self, state: RunState) -> bool:
        early = state.step in EARLY_EVALUATIONS and 2 * state.step <= self.evaluation_steps
        return early or state.step % self.evaluation_steps == 0

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        result = (evaluation.score, evaluation.loss)
        # Until a model is of any use its score is flat, and only the loss shows that it is on its way.
        judged = 0 if evaluation.usable and not evaluation.by_loss else 1
        mark = state.progress_mark[judged] if state.progress_mark else None
        if mark is None or result[judged] < min(mark * (1 - self.significant_gain), mark - self.least_gain):
            state.progress_mark, state.progress_step = result, state.step
        stalled = state.step - state.progress_step >= max(self.patience, state.step / 3)
        if any(self.budget):
            state.stalled_step = None
        elif stalled and not state.stalled_step:
            state.stalled_step = state.step
        return False
