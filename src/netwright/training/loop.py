"""The training loop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from netwright.diagnostics.findings import NetwrightError, counted, error, note, warning
from netwright.graph.model import Weights
from netwright.training.checkpoints import Checkpoint
from netwright.training.guard import Guard
from netwright.training.journal import Journal
from netwright.training.ranks import PeerLost
from netwright.training.signals import StopRequest, stop_requests
from netwright.training.snapshots import restore, snapshot
from netwright.training.state import Progress, RunState
from netwright.training.workers import Batch, Workers

MAX_RETURNS = 3
RETURN_RATE_FACTOR = 0.25
STEPS_PER_RECORD = 20


class Diverged(NetwrightError):
    pass


class _Interrupted(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    """`signal` is what stopped the run before its end, or 0."""

    state: RunState
    signal: int


class Trainer:
    """Every rank runs the same steps and reaches the same decisions; only the clock, the leader's, is passed round."""

    def __init__(self, workers: Workers, journal: Journal, output: Path, started: float) -> None:
        self.task, self.ranks, self.module = workers.task, workers.ranks, workers.task.module
        self.workers, self.journal, self.output = workers, journal, output
        self.optimiser = self.task.new_optimiser(workers.map)
        self.state, self.best = RunState(), self.module.weights()
        if checkpoint := self.ranks.from_leader(lambda: journal.open(output)):
            self.state, self.best = checkpoint.state, restore(checkpoint, self.module, self.optimiser, journal.folder)
        self.say = partial(journal.say, self.state)
        self.guard = Guard(workers, self.state, self.say)
        self._request, self._signal = StopRequest(), 0
        self._zero = started - self.state.seconds
        self._recorded = (self.state.position, self.state.training_seconds)

    def run(self) -> Outcome:
        state, schedule = self.state, self.task.schedule
        if state.finished_budget == schedule.budget:
            advice = "Give a longer budget to train on, or --restart to begin anew."
            self.journal.listener(note(self.journal.folder, None, "this run has already finished", advice))
            self._write_output()
            return Outcome(state, 0)
        if state.step:
            self.say(note(self.journal.folder, None, f"continuing from step {state.step:,}", "--restart begins anew."))
        state.finished_budget = None
        with stop_requests() as self._request:
            try:
                self._train()
                state.finished_budget = schedule.budget
            except _Interrupted:
                self.say(note(None, None, f"stopped at step {state.step:,}", "The same command continues the run."))
            except (Diverged, PeerLost) as problem:
                state.events.append((state.step, "error", str(problem)))
                self.journal.save(self._snapshot(), self.best, "failed")
                if state.best_is_usable and state.best_step:
                    self._write_output()
                raise
            self.journal.save(self._snapshot(), self.best, "finished" if state.finished_budget else "stopped")
            self._write_output()
        return Outcome(state, 0 if state.finished_budget else self._signal)

    def step(self) -> None:
        state, size = self.state, self.workers.gradient_size
        batch, *upcoming = self._batches(1 + self.workers.batches_ahead)
        own = self.workers.sums(batch, upcoming)
        notices = [self._request.signal != 0, (time.monotonic() - self._zero - state.seconds) * self.ranks.leads]
        sums = torch.cat([own, own.new_tensor(notices)])
        self.ranks.add_up(sums)
        # The one point in a step where a GPU is waited for. Any NaN or infinity shows in the norm.
        norm, loss, weight, stops, elapsed = torch.cat([sums[:-4].norm()[None], sums[-4:]]).tolist()

        if not (math.isfinite(norm) and math.isfinite(loss)):
            self.guard.reject(batch)
        elif weight:
            means = sums[:-4] / weight
            self._update(means[:size], means[size:])
            self.guard.accept(loss / weight)
        state.step, state.position = state.step + 1, batch.end
        state.seconds, state.training_seconds = state.seconds + elapsed, state.training_seconds + elapsed
        if stops:
            self._signal = max(self.ranks.gather(self._request.signal))

    def _train(self) -> None:
        state, schedule = self.state, self.task.schedule
        state.seconds = self.ranks.from_leader(lambda: time.monotonic() - self._zero)
        if state.best is None:
            self._evaluate()
            self.journal.save(self._snapshot(), self.best, "training")
        while True:
            if self.guard.has_diverged:
                self._go_back()
            if self._signal:
                raise _Interrupted
            ending = state.step > 0 and schedule.fraction(state) == 1
            if state.evaluated_step < state.step and (ending or schedule.evaluation_is_due(state)):
                self._evaluate()
            if ending:
                break
            self.journal.save_if_due(self._snapshot, self.best)
            self.step()
            self._tell_progress()
        if not state.best_step and (state.guard.returns or state.guard.bad_streak):
            raise self._divergence()

    def _batches(self, count: int) -> list[Batch]:
        batches, start, last = [], self.state.position, self.task.schedule.last_position
        set_aside = set(self.state.guard.set_aside)
        for _ in range(count):
            samples = self.task.batch_at(start)[: None if last is None else max(last - start, 0)]
            batches.append(Batch(start, start + len(samples), tuple(each for each in samples if each not in set_aside)))
            start += len(samples)
        return batches

    def _update(self, gradient: torch.Tensor, statistics: torch.Tensor) -> None:
        self.task.adjust_gradient(gradient)
        parameters = self.workers.parameters
        for parameter, own in zip(parameters, gradient.split([each.numel() for each in parameters]), strict=True):
            parameter.grad = own.view_as(parameter)
        for group in self.optimiser.param_groups:
            group["lr"] = self.task.schedule.rate(self.state) * group.get("rate_multiplier", 1.0)
        self.optimiser.step()
        self.module.track(self.workers.statistics(statistics))

    def _evaluate(self) -> None:
        state, began = self.state, time.monotonic()
        evaluation = self.task.evaluate(self._everywhere)
        state.evaluated_step = state.step
        state.evaluation_seconds = max(self.ranks.gather(time.monotonic() - began))
        result, weights = (evaluation.score, evaluation.loss), self.module.weights()
        sound = math.isfinite(evaluation.loss) and _all_finite(weights)
        if state.best is None or (sound and result < state.best):
            state.best, state.best_step, state.best_is_usable = result, state.step, evaluation.usable
            self.best, self.journal.details = weights, evaluation.details
        self.task.schedule.observe(state, evaluation)
        self.guard.review(evaluation)
        self.journal.record(state, held_out_score=evaluation.score, held_out_loss=evaluation.loss)

    def _everywhere(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Shares items among all ranks' threads. A signal cuts it short, and the resumed run evaluates again."""
        own = items[self.ranks.rank :: self.ranks.size]
        results = self.workers.map(lambda item: None if self._request.signal else function(item), own)
        shares = self.ranks.gather((self._request.signal, results))
        self._signal = max(signal for signal, _ in shares)
        if self._signal:
            raise _Interrupted
        return [shares[index % self.ranks.size][1][index // self.ranks.size] for index in range(len(items))]

    def _go_back(self) -> None:
        """To the best weights, with a fresh optimiser. The stream goes on, so that no sample is repeated."""
        state = self.state
        self.module.set_weights(self.best)
        if state.guard.returns == MAX_RETURNS or not self.task.schedule.guard_may_lower_rate:
            raise self._divergence()
        self.optimiser = self.task.new_optimiser(self.workers.map)
        state.guard.returns += 1
        state.guard.bad_streak, state.guard.smooth_loss = 0, None
        state.rate_factor *= RETURN_RATE_FACTOR
        state.fresh_step = state.progress_step = state.step
        rate = self.task.schedule.peak_rate * state.rate_factor
        message = f"training diverged at step {state.step:,}; going back to the weights of step {state.best_step:,}"
        self.say(warning(None, None, message, f"The learning rate is lowered to {rate:g}."))

    def _divergence(self) -> Diverged:
        state, rate = self.state, self.task.schedule.peak_rate
        message = f"training diverged with a learning rate of {rate:g}"
        if state.guard.returns:
            lowest = rate * state.rate_factor
            message += f", and lowering it {counted(state.guard.returns, 'time')}, to {lowest:g}, did not help"
        kept = self.journal.folder / self.task.terms.model_name
        advice = f"Give a lower --learning-rate, or none, with --restart. The best model so far is intact in {kept}."
        return Diverged(error(None, None, message, advice))

    def _tell_progress(self) -> None:
        state, schedule = self.state, self.task.schedule
        if state.step % STEPS_PER_RECORD == 0 and state.guard.smooth_loss is not None:
            position, seconds = self._recorded
            speed = (state.position - position) / (state.training_seconds - seconds)
            self.journal.record(
                state, loss=state.guard.smooth_loss, rate=schedule.rate(state), samples_per_second=speed
            )
            self._recorded = (state.position, state.training_seconds)
        fraction = schedule.fraction(state)
        steps_in_fraction = state.step - (state.stalled_step or 0)
        left = state.training_seconds * steps_in_fraction / state.step * (1 / fraction - 1) if fraction else None
        speed, score = state.position / state.training_seconds, state.best[0] if state.best else None
        progress = Progress(
            state.step, state.position, speed, state.seconds, fraction, left, state.guard.smooth_loss, score
        )
        self.journal.listener(progress)

    def _snapshot(self) -> Checkpoint:
        return snapshot(self.state, self.module, self.optimiser, self.best)

    def _write_output(self) -> None:
        if self.ranks.leads:
            self.task.write_model(self.best, self.output)


def _all_finite(weights: Weights) -> bool:
    return all(torch.from_numpy(values).isfinite().all() for values in weights.values())
