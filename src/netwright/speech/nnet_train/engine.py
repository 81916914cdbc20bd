"""Trains or cross-validates a network for one pass."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netwright.diagnostics.findings import counted, failure, note, warning
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.lowering import with_weights
from netwright.formats.kaldi.tables import Say
from netwright.speech import compatibility
from netwright.speech.nnet_train.examples import Examples
from netwright.speech.nnet_train.objectives import Totals
from netwright.speech.nnet_train.steps import Plan, Steps, stepping
from netwright.training.guard import BAD_STREAK

_KEYS_SHOWN = 5


@dataclass(frozen=True)
class EpochResult:
    network: Network
    examples: Examples
    frames: int
    seconds: float
    report: str


def run_epoch(plan: Plan, say: Say, log: Callable[[str], None]) -> EpochResult:
    began = time.monotonic()
    with stepping(plan) as steps:
        return _run_epoch(plan, steps, began, say, log)


def _run_epoch(plan: Plan, steps: Steps, began: float, say: Say, log: Callable[[str], None]) -> EpochResult:
    log(f"{'TRAINING' if plan.update else 'CROSS-VALIDATION'} STARTED on {steps.device}")
    examples, objective = Examples(plan.tables, plan.network, plan.transform, say), steps.objective
    totals, progress = np.zeros((len(objective.parts), 4)), list[Totals]()
    reported, frames, streak = totals, 0, 0
    for number, (batch, batch_totals) in enumerate(steps.take(plan.batching(examples, steps.transformed)), 1):
        if batch_totals is None:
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
