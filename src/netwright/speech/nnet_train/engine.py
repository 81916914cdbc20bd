"""Trains or cross-validates a network for one pass."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from netwright.diagnostics.findings import counted, failure, note, warning
from netwright.engines.torch import kernels
from netwright.engines.torch.context import Pass, moved
from netwright.engines.torch.devices import limit_operator_caches, select_device
from netwright.engines.torch.module import GraphModule
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.lowering import lower, with_weights
from netwright.formats.kaldi.rules import Update
from netwright.formats.kaldi.tables import Say
from netwright.graph.model import Array
from netwright.graph.sizes import resolved
from netwright.graph.streaming import carrying
from netwright.speech import compatibility
from netwright.speech.nnet_train.batching import Batching, Minibatch, Truncated, Whole
from netwright.speech.nnet_train.examples import Example, Examples, Tables
from netwright.speech.nnet_train.objectives import Objective, Totals
from netwright.speech.packed import run_packed
from netwright.speech.sgd import KaldiSgd
from netwright.training.guard import BAD_STREAK

_KEYS_SHOWN = 5


@dataclass(frozen=True)
class Plan:
    """Without `update`, the pass only cross-validates."""

    network: Network
    transform: Network | None
    tables: Tables
    batching: Batching
    objective: str
    update: Update | None
    device: str
    report_frames: int
    seed: int


@dataclass(frozen=True)
class EpochResult:
    network: Network
    examples: Examples
    frames: int
    seconds: float
    report: str


def run_epoch(plan: Plan, say: Say, log: Callable[[str], None]) -> EpochResult:
    torch.set_flush_denormal(True)
    try:
        return _run_epoch(plan, say, log)
    finally:
        torch.set_flush_denormal(False)


def _run_epoch(plan: Plan, say: Say, log: Callable[[str], None]) -> EpochResult:
    began, steps = time.monotonic(), _Steps(plan)
    log(f"{'TRAINING' if plan.update else 'CROSS-VALIDATION'} STARTED on {steps.device}")
    examples, objective = Examples(plan.tables, plan.network, plan.transform, say), steps.objective
    totals, progress = np.zeros((len(objective.parts), 4)), list[Totals]()
    reported, frames, streak = totals, 0, 0
    for number, batch in enumerate(plan.batching(examples, steps.transformed), 1):
        if (batch_totals := steps.take(batch)) is None:
            keys = ", ".join(list(dict.fromkeys(batch.frames.keys))[:_KEYS_SHOWN])
            message = f"minibatch {number:,} gave a loss or gradient that is not finite; it has frames of {keys}"
            # A cross-validation that left out its worst frames would flatter the model.
            if (streak := streak + 1) == BAD_STREAK or not plan.update:
                raise failure(plan.network.path, None, message, _blame(plan, has_stepped=frames > 0))
            say(warning(None, None, message, "It is skipped, and the weights are untouched."))
            continue
        totals, frames, streak = totals + batch_totals, frames + len(batch.frames), 0
        if 0 < plan.report_frames < (totals - reported)[:, 0].max():
            progress.append(totals - reported)
            reported = totals
            log(f"ProgressLoss[after {frames:,} frames]: {objective.loss(progress[-1]):g}")
    if not totals[:, 0].any():
        if streak:
            raise failure(plan.network.path, None, "no minibatch gave a finite loss", _blame(plan, has_stepped=False))
        raise examples.lack(plan.batching.option)
    if examples.trimmed:
        message = f"{counted(examples.trimmed, 'utterance')} differed from its targets by a few frames"
        say(note(plan.tables.features, None, message, "The longer of the two was cut."))
    network, loss = with_weights(plan.network, steps.module.weights()), objective.loss(totals)
    if plan.objective == "xent" and compatibility.is_far_above_guessing(loss, network):
        message = f"the loss is {loss:.3g}, but guessing would give {math.log(network.outputs):.3g}"
        say(warning(plan.network.path, None, message, _blame(plan, has_stepped=True)))
    if not all(np.isfinite(values).all() for component in network.walk() for values in component.tensors.values()):
        raise failure(plan.network.path, None, "the weights overflowed", _blame(plan, has_stepped=True))
    return EpochResult(network, examples, frames, time.monotonic() - began, objective.report(totals, progress))


def _blame(plan: Plan, has_stepped: bool) -> str:
    if plan.update and has_stepped:
        return f"Lower --learn-rate from {plan.update.rate:g}. Gradients are summed, so large minibatches need less."
    return "Check the scale of the features, the feature transform, and whether the model's training diverged."


class _Steps:
    def __init__(self, plan: Plan) -> None:
        self.objective, self.device = Objective(plan.objective, plan.network), select_device(plan.device)
        kernels.keep_freed_memory()
        limit_operator_caches(is_deep=True)
        lowered, self._plan = lower(plan.network, as_kaldi=bool(plan.update)), plan
        graph = lowered.graph
        if isinstance(plan.batching, Truncated):
            graph = carrying(graph, lambda node: node.origin.layer.endswith("<LstmProjected>"))
        self.module = GraphModule(graph, lowered.weights).to(self.device)
        self._parameters = list(self.module.parameters())
        if plan.update and not self._parameters:
            raise failure(plan.network.path, None, "has nothing to train", "Give a layer a <LearnRateCoef> above 0.")
        self._sgd = plan.update and KaldiSgd(self.module, lowered.rules, plan.update, lambda *job: list(map(*job)))
        front = plan.transform and lower(plan.transform)
        self._front = front and GraphModule(front.graph, front.weights)
        self._run = Pass(training=bool(plan.update), generator=torch.Generator().manual_seed(plan.seed))
        streams = plan.batching.streams if isinstance(plan.batching, Truncated) else 0
        _, *shapes = graph.inputs.values()
        self._states = [torch.zeros(resolved(shape, {"batch": streams}), device=self.device) for shape in shapes]

    @torch.no_grad()
    def transformed(self, examples: Sequence[Example]) -> Array:
        features = np.concatenate([example.features for example in examples])
        if not self._front:
            return features
        lengths = [len(example.features) for example in examples]
        return run_packed(self._front, replace(self._run), torch.from_numpy(features), lengths)[0].numpy()

    def take(self, batch: Minibatch) -> Totals | None:
        """None if the step was not finite. It has then changed nothing but the states, which begin anew."""
        frames, sgd = batch.frames, self._sgd
        features = torch.from_numpy(frames.features).to(self.device)
        lengths = frames.lengths() if self._plan.network.first_with_context() else None
        states = [state * moved(torch.tensor(batch.continued), state)[:, None] for state in self._states]
        run = replace(self._run, steady_shapes=not isinstance(self._plan.batching, Whole))
        with torch.set_grad_enabled(bool(sgd)):
            outputs, *last = run_packed(self.module, run, features, lengths, *states)
        difference, totals = self.objective(outputs, frames)
        gradients: Sequence[torch.Tensor] = ()
        if sgd:
            # Handing `difference` to autograd as the gradient would make it import sympy, for half a second.
            pull = outputs.flatten() @ difference.flatten()
            gradients = torch.autograd.grad(pull, self._parameters, materialize_grads=True)
        # Any NaN or infinity shows in the sum. This is the one point where a GPU is waited for.
        witness = torch.stack([tensor.sum() for tensor in (difference, *gradients)]).sum()
        figures = torch.cat([totals.flatten(), witness[None]]).cpu().numpy()
        if not np.isfinite(figures).all():
            self._states = [torch.zeros_like(state) for state in last]
            return None
        self._states = [state.detach() for state in last]
        if sgd:
            for parameter, gradient in zip(self._parameters, gradients, strict=True):
                parameter.grad = gradient.contiguous()
            sgd.frames = batch.rows
            sgd.step()
        return figures[:-1].reshape(totals.shape).astype(np.float64)
