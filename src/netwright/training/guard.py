"""Judges each step: whether it may reach the weights, who is to blame if not, and whether the run has diverged."""

from collections.abc import Callable, Sequence
from pathlib import Path

from torch import Tensor

from netwright.diagnostics.findings import Finding, NetwrightError, counted, error, plural, warning
from netwright.graph.model import Node
from netwright.training.gradients import Batch, Workers
from netwright.training.state import RunState
from netwright.training.task import Evaluation, Task, by_parameter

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

    def __init__(self, workers: Workers, state: RunState, say: Callable[[Finding], None]) -> None:
        self._workers = workers
        self._task = workers.task
        self._run = state
        self._state = state.guard
        self._say = say
        self._diagnosis = Diagnosis(workers)

    @property
    def has_diverged(self) -> bool:
        return self._state.bad_streak >= BAD_STREAK

    def is_spike(self, loss: float, lowest: float) -> bool:
        return _is_far_above(loss, lowest)

    def conclude(self, folder: Path) -> None:
        """Judges a run that has used up its budget."""
        if _has_failed(self._run):
            raise divergence(self._task, self._run, folder)
        if finding := _disappointment(self._task, self._run):
            self._say(finding)

    def accept(self, batch: Batch, loss: float, gradient: Tensor) -> None:
        state = self._state
        if state.smooth_loss is None or state.lowest_loss is None:
            state.smooth_loss = state.lowest_loss = loss
        if self.is_spike(loss, state.lowest_loss):
            state.bad_streak += 1
            state.cause = f"the loss rose from {state.lowest_loss:.3g} to {loss:.3g}"
        else:
            state.bad_streak = 0
        state.smooth_loss += _SMOOTHING * (loss - state.smooth_loss)
        state.lowest_loss = min(state.lowest_loss, state.smooth_loss)
        state.sound_sample = batch.samples[0]
        if state.without_gradient != []:
            self._watch_gradients(gradient)

    def reject(self, batch: Batch, gradient: Tensor) -> None:
        """Counts a step that was not finite, and tries its samples one by one to find the cause."""
        state, noun = self._state, self._task.terms.sample
        witnesses = [] if state.sound_sample is None else [state.sound_sample]
        tried = {
            sample: self._diagnosis.of_sample(sample, batch.start)
            for sample in (*self._workers.local_samples(batch), *witnesses * self._workers.ranks.leads)
        }
        verdicts = {sample: cause for part in self._workers.ranks.gather(tried) for sample, cause in part.items()}
        causes = {sample: cause for sample in sorted(batch.samples) if (cause := verdicts[sample])}
        # The weights are at fault if they fail on everything, or were already failing in the step before.
        culprits = [] if all(verdicts.values()) or state.bad_streak else list(causes)
        state.skipped_steps += 1
        state.bad_streak += not culprits
        gradients = by_parameter(gradient, self._workers.parameters)
        overall = self._diagnosis.of_gradients(gradients) or "the loss or the gradient was too large"
        state.cause = next(iter(causes.values()), overall)

        named = list(causes or batch.samples)
        names = ", ".join(map(self._task.sample_name, named[:_NAMES_SHOWN])) + ", ..." * (len(named) > _NAMES_SHOWN)
        which = f"{counted(len(named), noun)}{'' if causes else ', of which none fails alone'}"
        message = f"step {self._run.step:,} was skipped: {state.cause}. {which}: {names}"
        self._say(warning(None, None, message, "The weights are untouched, and training goes on."))
        for sample in culprits:
            state.strikes[str(sample)] = state.strikes.get(str(sample), 0) + 1
            if state.strikes[str(sample)] == STRIKES:
                state.set_aside.append(sample)
                message = f"this {noun} is set aside after failing {STRIKES} times: {causes[sample]}"
                self._say(warning(self._task.sample_name(sample), None, message, "Look at it, and mend or remove it."))

    def check_weights(self) -> bool:
        """A finite gradient at a huge rate can still overflow them. That is a divergence at once."""
        finite = all(values.isfinite().all() for values in self._task.module.state_dict().values())
        if not finite:
            self._state.bad_streak, self._state.cause = BAD_STREAK, "the weights overflowed"
        return finite

    def is_best(self, evaluation: Evaluation) -> bool:
        """A model that prints nonsense can score better than one that prints nothing, so the loss has a say."""
        best = self._run.best
        if best is None:
            return True
        self._state.evaluated_badly = _is_far_above(evaluation.loss, best[1])
        if self._state.evaluated_badly:
            self._state.cause = f"the held-out loss rose from {best[1]:.3g} to {evaluation.loss:.3g}"
            return False
        if (evaluation.usable or self._run.best_is_usable) and not evaluation.by_loss:
            return (evaluation.score, evaluation.loss) < best
        return (evaluation.loss, evaluation.score) < best[::-1]

    def review(self, evaluation: Evaluation) -> None:
        steps = self._run.step - self._run.fresh_step
        if steps >= STEPS_TO_START_LEARNING and not (self._run.best_is_usable or self._state.warned_of_stall):
            self._state.warned_of_stall = True
            terms, rate = self._task.terms, self._task.schedule.peak_rate * self._run.rate_factor
            message = f"the run is not learning: {terms.stated(evaluation.score)} after {steps:,} steps"
            advice = f"Check that each {terms.sample} has its own label, and the learning rate of {rate:g}."
            self._say(warning(None, None, message, advice))

    def _watch_gradients(self, gradient: Tensor) -> None:
        state, layers = self._state, self._diagnosis.layers
        gradients = dict(zip(layers, by_parameter(gradient, self._workers.parameters), strict=True))
        suspects = state.without_gradient or layers
        state.without_gradient = [name for name in suspects if not gradients[name].any()]
        if self._run.step >= STEPS_WATCHED_FOR_GRADIENTS:
            for layer in dict.fromkeys(layers[name] for name in state.without_gradient):
                names = ", ".join(name for name in state.without_gradient if layers[name] == layer)
                message = f"layer {layer} got no gradient in {self._run.step} steps for: {names}"
                self._say(warning(None, None, message, "Those weights cannot learn. The rest of the network trains."))
            state.without_gradient = []


def _is_far_above(loss: float, earlier: float) -> bool:
    return loss > BAD_FACTOR * abs(earlier) + BAD_MARGIN


def _has_failed(state: RunState) -> bool:
    """At the end of the budget, which can come before the guard has seen enough to give up."""
    gained = state.best_step and state.best_is_usable
    guard = state.guard
    # The held-out loss also climbs when a few samples are learnt by heart, which is no divergence.
    overfits = state.best is not None and guard.smooth_loss is not None and guard.smooth_loss < state.best[1] / 2
    # A good start that was merely not bettered, once the rate had been lowered, is a disappointment.
    never_recovered = guard.returns and not state.best_is_usable
    return not gained and bool(never_recovered or guard.never_stepped or (guard.evaluated_badly and not overfits))


def divergence(task: Task, state: RunState, folder: Path) -> NetwrightError:
    guard, rate = state.guard, task.schedule.peak_rate
    if guard.never_stepped:
        samples = plural(task.terms.sample)
        advice = f"No weight has changed, so the rate is not the cause. Check the {samples} and the network."
        return NetwrightError(error(None, None, f"no step could be taken: {guard.cause}", advice))
    message = f"training diverged with a learning rate of {rate:g}: {guard.cause}"
    if guard.returns:
        lowest = rate * state.rate_factor
        message += f". Lowering the rate {counted(guard.returns, 'time')}, to {lowest:g}, did not help"
    kept = folder / Path(task.terms.model_name).parts[0]
    advice = f"{task.terms.lowering_the_rate}, with --restart. The best weights so far are intact in {kept}."
    return NetwrightError(error(None, None, message, advice))


def _disappointment(task: Task, state: RunState) -> Finding | None:
    assert state.best is not None
    score = task.terms.stated(state.best[0])
    effort = f"{counted(state.step, 'step')} at a learning rate of {task.schedule.peak_rate:g}"
    if not state.best_is_usable:
        advice = f"Give a longer budget. If that does not help, check the rate and the {plural(task.terms.sample)}."
        return warning(None, None, f"the model is of no use yet: its {score} after {effort}", advice)
    if not state.best_step:
        message = f"{effort} did not improve on the starting weights, so those were written: their {score}"
        return warning(None, None, message, "Give a longer budget, more data, or a lower rate.")
    return None


class Diagnosis:
    """`layers` has each parameter's layer, in the order of the parameters."""

    def __init__(self, workers: Workers) -> None:
        module = workers.task.module
        users = {name: node.origin.layer for _, node in module.graph.all_nodes() for name in node.inputs}
        self.layers = {name: users.get(name, name) for name, _ in module.named_parameters()}
        self._workers = workers

    def of_sample(self, sample: int, position: int) -> str | None:
        """What goes wrong when this sample is taken alone, if anything."""
        batch = self._workers.task.load([sample], position)
        broken: list[Node] = []

        def watch(node: Node, result: Tensor) -> None:
            if not (broken or result.isfinite().all()):
                broken.append(node)

        loss, gradients = self._workers.gradients(batch, watch)
        if loss.total.isfinite():
            return self.of_gradients(gradients)
        if not broken:
            return "every layer's output was finite, but the loss was not"
        from_input = any(not tensor.isfinite().all() for tensor in batch.tensors.values())
        return f"the {'input' if from_input else 'output'} of layer {broken[0].origin.layer} was not finite"

    def of_gradients(self, gradients: Sequence[Tensor]) -> str | None:
        layers = zip(self.layers.values(), gradients, strict=True)
        bad = [layer for layer, gradient in layers if not gradient.isfinite().all()]
        # Gradients flow from the output down, so the last layer with a bad one is where it arose.
        return f"the gradient was not finite, first in layer {bad[-1]}" if bad else None
