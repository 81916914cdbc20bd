"""Judges each step: whether it may reach the weights, who is to blame if not, and whether the run has diverged."""

from collections.abc import Callable, Sequence

from torch import Tensor

from netwright.diagnostics.findings import Finding, counted, warning
from netwright.training.diagnosis import Diagnosis
from netwright.training.state import RunState
from netwright.training.task import Evaluation
from netwright.training.workers import Batch, Workers

STRIKES = 2
BAD_STREAK = 10
# A loss this far above an earlier one is bad. The margin keeps the noise of a loss near zero out of it.
BAD_FACTOR, BAD_MARGIN = 3.0, 1.0
STEPS_WATCHED_FOR_GRADIENTS = 20
STEPS_TO_START_LEARNING = 400
_SMOOTHING = 0.05
_NAMES_SHOWN = 8


class Guard:
    """It decides from sums over all ranks, so they agree without a vote."""

    def __init__(self, workers: Workers, state: RunState, say: Callable[[Finding], None], trusts_user: bool) -> None:
        self._trusts_user = trusts_user
        self._workers = workers
        self._task = workers.task
        self._run = state
        self._own = state.guard
        self._say = say
        self._diagnosis = Diagnosis(workers)

    @property
    def has_diverged(self) -> bool:
        return self._own.bad_streak >= BAD_STREAK

    @property
    def watches_gradients(self) -> bool:
        return self._own.without_gradient != []

    def accept(self, batch: Batch, loss: float) -> None:
        own = self._own
        if own.smooth_loss is None or own.lowest_loss is None:
            own.smooth_loss = own.lowest_loss = loss
        if _is_far_above(loss, own.lowest_loss) and not self._trusts_user:
            own.bad_streak += 1
            own.cause = f"the loss rose from {own.lowest_loss:.3g} to {loss:.3g}"
        else:
            own.bad_streak = 0
        own.smooth_loss += _SMOOTHING * (loss - own.smooth_loss)
        own.lowest_loss = min(own.lowest_loss, own.smooth_loss)
        own.sound_sample = batch.samples[0]
        self._watch_gradients()

    def reject(self, batch: Batch, gradients: Sequence[Tensor]) -> None:
        """Counts a step that was not finite, and tries its samples one by one to find the cause."""
        own, noun = self._own, self._task.terms.sample
        witnesses = [] if own.sound_sample is None else [own.sound_sample]
        tried = {
            sample: self._diagnosis.of_sample(sample, batch.start)
            for sample in (*self._workers.own_samples(batch), *witnesses * self._workers.ranks.leads)
        }
        verdicts = {sample: cause for part in self._workers.ranks.gather(tried) for sample, cause in part.items()}
        causes = {sample: cause for sample in sorted(batch.samples) if (cause := verdicts[sample])}
        # The weights are at fault if they fail on everything, or were already failing in the step before.
        culprits = [] if all(verdicts.values()) or own.bad_streak else list(causes)
        own.skipped_steps += 1
        own.bad_streak += not culprits
        overall = self._diagnosis.of_gradients(gradients) or "the loss or the gradient was too large"
        own.cause = next(iter(causes.values()), overall)

        named = list(causes or batch.samples)
        names = ", ".join(map(self._task.sample_name, named[:_NAMES_SHOWN])) + ", ..." * (len(named) > _NAMES_SHOWN)
        which = f"{counted(len(named), noun)}{'' if causes else ', of which none fails alone'}"
        message = f"step {self._run.step:,} was skipped: {own.cause}. {which}: {names}"
        self._say(warning(None, None, message, "The weights are untouched, and training goes on."))
        for sample in culprits:
            own.strikes[str(sample)] = own.strikes.get(str(sample), 0) + 1
            if own.strikes[str(sample)] == STRIKES:
                own.set_aside.append(sample)
                message = f"this {noun} is set aside after failing {STRIKES} times: {causes[sample]}"
                self._say(warning(self._task.sample_name(sample), None, message, "Look at it, and mend or remove it."))

    def check_weights(self) -> bool:
        """A finite gradient at a huge rate can still overflow them. That is a divergence at once."""
        finite = all(values.isfinite().all() for values in self._task.module.state_dict().values())
        if not finite:
            self._own.bad_streak, self._own.cause = BAD_STREAK, "the weights overflowed"
        return finite

    def is_best(self, evaluation: Evaluation) -> bool:
        """A model that prints nonsense can score better than one that prints nothing, so the loss has a say."""
        best = self._run.best
        if best is None:
            return True
        self._own.evaluated_badly = _is_far_above(evaluation.loss, best[1])
        if self._own.evaluated_badly:
            self._own.cause = f"the held-out loss rose from {best[1]:.3g} to {evaluation.loss:.3g}"
            return False
        if (evaluation.usable or self._run.best_is_usable) and not evaluation.by_loss:
            return (evaluation.score, evaluation.loss) < best
        return (evaluation.loss, evaluation.score) < best[::-1]

    def review(self, evaluation: Evaluation) -> None:
        steps = self._run.step - self._run.fresh_step
        if steps >= STEPS_TO_START_LEARNING and not (self._run.best_is_usable or self._own.warned_of_stall):
            self._own.warned_of_stall = True
            terms, rate = self._task.terms, self._task.schedule.peak_rate * self._run.rate_factor
            message = f"the run is not learning: {terms.stated(evaluation.score)} after {steps:,} steps"
            advice = f"Check that each {terms.sample} has its own label, and the learning rate of {rate:g}."
            self._say(warning(None, None, message, advice))

    def _watch_gradients(self) -> None:
        own, layers = self._own, self._diagnosis.layers
        if not self.watches_gradients:
            return
        gradients = {name: each.grad for name, each in zip(layers, self._workers.parameters, strict=True)}
        suspects = own.without_gradient or layers
        own.without_gradient = [name for name in suspects if (values := gradients[name]) is None or not values.any()]
        if self._run.step >= STEPS_WATCHED_FOR_GRADIENTS:
            for layer in dict.fromkeys(layers[name] for name in own.without_gradient):
                names = ", ".join(name for name in own.without_gradient if layers[name] == layer)
                message = f"layer {layer} got no gradient in {self._run.step} steps for: {names}"
                self._say(warning(None, None, message, "Those weights cannot learn. The rest of the network trains."))
            own.without_gradient = []


def _is_far_above(loss: float, earlier: float) -> bool:
    return loss > BAD_FACTOR * abs(earlier) + BAD_MARGIN
