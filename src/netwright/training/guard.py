"""Judges each step: whether it may reach the weights, who is to blame if not, and whether the run has diverged."""

from collections.abc import Callable

from torch import Tensor

from netwright.diagnostics.findings import Finding, counted, warning
from netwright.graph.model import Node
from netwright.training.state import RunState
from netwright.training.task import Evaluation
from netwright.training.workers import Batch, Workers

STRIKES = 2
BAD_STREAK = 10
# A loss this far above the lowest running mean is bad. The margin keeps the noise of a loss near zero out of it.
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
        self._own = state.guard
        self._say = say
        self._names = [name for name, _ in workers.task.module.named_parameters()]
        self._layers = {
            name: node.origin.layer for _, node in self._task.module.graph.all_nodes() for name in node.inputs
        }

    @property
    def has_diverged(self) -> bool:
        return self._own.bad_streak >= BAD_STREAK

    def accept(self, loss: float) -> None:
        own = self._own
        if own.smooth_loss is None or own.lowest_loss is None:
            own.smooth_loss = own.lowest_loss = loss
        own.bad_streak = own.bad_streak + 1 if loss > BAD_FACTOR * own.lowest_loss + BAD_MARGIN else 0
        own.smooth_loss += _SMOOTHING * (loss - own.smooth_loss)
        own.lowest_loss = min(own.lowest_loss, own.smooth_loss)
        self._watch_gradients()

    def reject(self, batch: Batch) -> None:
        """Counts a step that was not finite, and tries its samples one by one to find the cause."""
        own, noun = self._own, self._task.terms.sample
        mine = {sample: self._diagnose(sample, batch.start) for sample in self._workers.own_samples(batch)}
        causes = {sample: cause for part in self._workers.ranks.gather(mine) for sample, cause in part.items() if cause}
        own.skipped_steps += 1
        # When every sample fails, the weights are at fault.
        culprits = sorted(causes) if len(causes) < len(batch.samples) or len(batch.samples) == 1 else []
        own.bad_streak += not culprits
        cause = next(iter(causes.values()), f"the gradient was not finite, although no single {noun} shows it")
        named = sorted(causes) or list(batch.samples)
        names = ", ".join(map(self._task.sample_name, named[:_NAMES_SHOWN])) + ", ..." * (len(named) > _NAMES_SHOWN)
        message = f"step {self._run.step:,} was skipped: {cause}. {counted(len(named), noun)}: {names}"
        self._say(warning(None, None, message, "The weights are untouched, and training goes on."))
        for sample in culprits:
            own.strikes[str(sample)] = own.strikes.get(str(sample), 0) + 1
            if own.strikes[str(sample)] == STRIKES:
                own.set_aside.append(sample)
                message = f"this {noun} is set aside after failing {STRIKES} times: {causes[sample]}"
                self._say(warning(self._task.sample_name(sample), None, message, "Look at it, and mend or remove it."))

    def review(self, evaluation: Evaluation) -> None:
        steps = self._run.step - self._run.fresh_step
        if steps >= STEPS_TO_START_LEARNING and not (self._run.best_is_usable or self._own.warned_of_stall):
            self._own.warned_of_stall = True
            terms, rate = self._task.terms, self._task.schedule.peak_rate * self._run.rate_factor
            message = f"the run is not learning: {terms.score} is {evaluation.score:.1%} after {steps:,} steps"
            advice = f"Check that each {terms.sample} has its own label, and the learning rate of {rate:g}."
            self._say(warning(None, None, message, advice))

    def _watch_gradients(self) -> None:
        own = self._own
        if own.without_gradient == []:
            return
        gradients = {name: each.grad for name, each in zip(self._names, self._workers.parameters, strict=True)}
        suspects = own.without_gradient or self._names
        own.without_gradient = [name for name in suspects if (values := gradients[name]) is None or not values.any()]
        if self._run.step >= STEPS_WATCHED_FOR_GRADIENTS:
            for layer in dict.fromkeys(self._layers[name] for name in own.without_gradient):
                names = ", ".join(name for name in own.without_gradient if self._layers[name] == layer)
                message = f"layer {layer} got no gradient in {self._run.step} steps for: {names}"
                self._say(warning(None, None, message, "Those weights cannot learn. The rest of the network trains."))
            own.without_gradient = []

    def _diagnose(self, sample: int, position: int) -> str | None:
        batch = self._task.load([sample], position)
        broken: list[Node] = []

        def watch(node: Node, result: Tensor) -> None:
            if not (broken or result.isfinite().all()):
                broken.append(node)

        loss, gradients = self._workers.gradients(batch, watch)
        if loss.total.isfinite():
            # Gradients flow from the output down, so the last layer with a bad one is where it arose.
            bad = [name for name, values in zip(self._names, gradients, strict=True) if not values.isfinite().all()]
            return f"the gradient was not finite, first in layer {self._layers[bad[-1]]}" if bad else None
        if not broken:
            return "every layer's output was finite, but the loss was not"
        from_input = any(not tensor.isfinite().all() for tensor in batch.tensors.values())
        return f"the {'input' if from_input else 'output'} of layer {broken[0].origin.layer} was not finite"
