"""The training loop."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from torch.optim import Optimizer

from netwright.diagnostics.findings import NetwrightError, failure, note, warning
from netwright.engines.torch.context import moved
from netwright.engines.torch.module import GraphModule
from netwright.graph.model import Weights
from netwright.training.checkpoints import Checkpoint, Tensors
from netwright.training.gradients import Batch, Workers
from netwright.training.guard import Guard, divergence
from netwright.training.journal import Journal
from netwright.training.signals import StopRequest, stop_requests
from netwright.training.state import Progress, RunState

MAX_RETURNS = 3
RETURN_RATE_FACTOR = 0.25
STEPS_PER_RECORD = 20
_ITEMS_PER_THREAD_AND_ROUND = 5


class _Interrupted(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    """`signal` is what stopped the run before its end, or 0."""

    state: RunState
    signal: int
    wrote_output: bool
    set_aside: tuple[str, ...]


class Trainer:
    """Every rank runs the same steps and reaches the same decisions; only the clock, the leader's, is passed round."""

    def __init__(self, workers: Workers, journal: Journal, guard_type: type[Guard], started: float) -> None:
        self.task, self.ranks, self.module = workers.task, workers.ranks, workers.task.module
        self.workers, self.journal = workers, journal
        self.optimiser = self.task.new_optimiser(workers.map)
        self.state, self.best = RunState(), self.module.weights()
        if checkpoint := self.ranks.from_leader(journal.open):
            self.state, self.best = checkpoint.state, restore(checkpoint, self.module, self.optimiser, journal.folder)
        self.say = partial(journal.say, self.state)
        self.guard = guard_type(workers, self.state, self.say)
        self._request, self._signal = StopRequest(), 0
        self._zero = started - self.state.seconds
        self._recorded = (self.state.position, self.state.training_seconds)

    def run(self) -> Outcome:
        state, schedule = self.state, self.task.schedule
        self.task.follow(state)
        if state.finished_budget == schedule.budget and not self._evaluation_has_changed():
            advice = "Give a longer budget to train on, or --restart to begin anew."
            self.journal.listener(note(self.journal.folder, None, "this run has already finished", advice))
            # A kill may have come between the last checkpoint and these.
            self.journal.write_output(self.best)
            self.journal.publish(state, self.best, "finished")
            return self._outcome(0, wrote_output=True)
        if state.step:
            self.say(note(self.journal.folder, None, f"continuing from step {state.step:,}", "--restart begins anew."))
        if state.finished_budget is not None:
            state.finished_budget, state.fresh_step = None, state.step  # the rate has fallen to zero
        with stop_requests(self.task.stop_signals) as self._request:
            try:
                self._train()
                state.finished_budget = schedule.budget
            except _Interrupted:
                self.say(note(None, None, f"stopped at step {state.step:,}", "The same command continues the run."))
            except NetwrightError as problem:
                self.journal.remember(state, problem.findings[-1])
                with suppress(NetwrightError):  # the first cause is the one to report
                    self._close("failed", with_output=state.best_is_usable and state.best_step > 0)
                raise
            # A run that is stopped before it has gained anything does not replace a model that is there.
            has_older = self.journal.model_file is not None and self.journal.model_file.exists()
            with_output = bool(state.finished_budget or state.best_step) or not has_older
            self._close("finished" if state.finished_budget else "stopped", with_output)
        return self._outcome(0 if state.finished_budget else self._signal, with_output)

    def step(self) -> None:
        state, size = self.state, self.workers.gradient_size
        batch, *upcoming = self._batches(1 + self.workers.batches_ahead)
        parts = self.workers.parts
        local_sums = self.workers.sums(batch, upcoming)
        if self.workers.parts != parts:
            message = f"memory ran out, so each batch is now taken in {self.workers.parts} pieces"
            self.say(note(None, None, message, "The steps stay the same, but may be slower."))
        notices = [self._request.signal != 0, (time.monotonic() - self._zero - state.seconds) * self.ranks.leads]
        sums, end = local_sums, len(local_sums) - 2
        if self.ranks.size > 1:
            sums = self.ranks.add_up(torch.cat([local_sums, moved(torch.tensor(notices), local_sums)]))
        # Any NaN or infinity shows in the norm. This is the step's one wait for a GPU.
        norm, loss, weight, *totals = torch.cat([torch.linalg.vector_norm(sums[:end])[None], sums[end:]]).tolist()
        stops, elapsed = totals or notices

        if not (math.isfinite(norm) and math.isfinite(loss)):
            self.guard.reject(batch, sums[:size])
            self.guard.check_weights()
        elif weight:
            means = sums[:end] if weight == 1 else sums[:end] / weight
            self._update(means[:size], means[size:], weight)
            self.guard.accept(batch, loss / weight, means[:size])
        state.step, state.position = state.step + 1, batch.end
        state.seconds, state.training_seconds = state.seconds + elapsed, state.training_seconds + elapsed
        if stops:
            self._signal = max(self.ranks.gather(self._request.signal))
        self.task.follow(state)

    def _outcome(self, signal: int, wrote_output: bool) -> Outcome:
        return Outcome(self.state, signal, wrote_output, tuple(map(self.task.sample_name, self.state.guard.set_aside)))

    def _train(self) -> None:
        state, schedule = self.state, self.task.schedule
        state.seconds = self.ranks.from_leader(lambda: time.monotonic() - self._zero)
        if self._evaluation_has_changed():
            self._rescore_best()
        if state.evaluated_step < 0:
            self._evaluate()
            self.journal.save(self._snapshot(), self.best, "training")
        while True:
            if self.guard.has_diverged:
                self._go_back()
            if self._signal:
                raise _Interrupted
            ending = state.step > 0 and schedule.fraction(state) == 1
            if state.evaluated_step < state.step and (ending or schedule.evaluation_is_due(state)):
                if not self.guard.check_weights():
                    continue
                self._evaluate()
                ending = ending or schedule.fraction(state) == 1
            if ending:
                break
            self.journal.save_if_due(self._snapshot, self.best)
            self.step()
            self._tell_progress()
        self.guard.conclude(self.journal.folder)

    def _close(self, status: str, with_output: bool) -> None:
        try:
            self.journal.save(self._snapshot(), self.best, status)
        finally:  # the output may be on a disk that is not full
            if with_output:
                self.journal.write_output(self.best)

    def _batches(self, count: int) -> list[Batch]:
        batches, start, last = [], self.state.position, self.task.schedule.last_position
        set_aside = set(self.state.guard.set_aside)
        for _ in range(count):
            samples = self.task.batch_at(start)[: None if last is None else max(last - start, 0)]
            usable = tuple(sample for sample in samples if sample not in set_aside)
            batches.append(Batch(start, start + len(samples), usable))
            start += len(samples)
        return batches

    def _update(self, gradient: torch.Tensor, statistics: torch.Tensor, weight: float) -> None:
        self.task.set_gradient(gradient, weight)
        for group in self.optimiser.param_groups:
            group["lr"] = self.task.schedule.rate(self.state) * group.get("rate_multiplier", 1.0)
        self.optimiser.step()
        self.module.track(self.workers.statistics(statistics))

    def _evaluate(self) -> None:
        state, began = self.state, time.monotonic()
        evaluation = self.task.evaluate(self._everywhere)
        if evaluation is None:
            state.evaluated_step = state.step
            if state.best is None:
                state.best_step, self.best = state.step, self.module.weights()
            return
        if math.isnan(evaluation.loss):
            evaluation = replace(evaluation, loss=math.inf)  # which can be compared
        # The state changes only after the last exchange, so that a lost rank leaves no evaluation half counted.
        state.evaluation_seconds = max(self.ranks.gather(time.monotonic() - began))
        state.evaluated_step = state.step
        if self.guard.is_best(evaluation):
            state.best, state.best_step = (evaluation.score, evaluation.loss), state.step
            state.best_is_usable, state.best_details = evaluation.usable, evaluation.details
            state.results.update(evaluation.figures)
            self.best = evaluation.weights or self.module.weights()
        if self.task.schedule.observe(state, evaluation):
            self._begin_at_best()
        self.guard.review(evaluation)
        self.journal.record(
            state, held_out_score=self.task.terms.shown(evaluation.score), held_out_loss=evaluation.loss
        )

    def _evaluation_has_changed(self) -> bool:
        return self.state.evaluation_fingerprint != self.task.evaluation_fingerprint

    def _rescore_best(self) -> None:
        """Old scores cannot be compared with new ones. The training is kept, and so are its best weights."""
        state = self.state
        if state.evaluated_step >= 0:
            self.say(note(self.journal.folder, None, "its tests may have changed", "They are run again."))
            state.results, state.evaluated_step = {}, min(state.evaluated_step, state.step - 1)
        if state.best and (evaluation := self.task.rescore(self.best, state.best_step, self._everywhere)):
            loss = math.inf if math.isnan(evaluation.loss) else evaluation.loss
            state.best, state.best_details = (evaluation.score, loss), evaluation.details
        else:
            state.best, state.best_details = None, ""
        state.evaluation_fingerprint = self.task.evaluation_fingerprint

    def _everywhere(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Shares items among all ranks' threads. A signal cuts it short, and the resumed run evaluates again."""
        size, results = self.ranks.size, []
        # In rounds, since a signal may reach only one rank.
        for start in range(0, len(items), per_round := size * self.workers.parts * _ITEMS_PER_THREAD_AND_ROUND):
            shared = items[start : start + per_round]
            local_results = self.workers.map(function, shared[self.ranks.rank :: size])
            shares = self.ranks.gather((self._request.signal, local_results))
            self._signal = max(signal for signal, _ in shares)
            if self._signal:
                raise _Interrupted
            results += [shares[index % size][1][index // size] for index in range(len(shared))]
        return results

    def _begin_at_best(self) -> None:
        self.module.set_weights(self.best)
        self.optimiser = self.task.new_optimiser(self.workers.map)

    def _go_back(self) -> None:
        """After a divergence. The stream goes on, so that no sample is repeated."""
        state = self.state
        self._begin_at_best()
        hopeless = state.guard.returns >= MAX_RETURNS or state.guard.never_stepped
        if hopeless or not self.task.schedule.guard_may_lower_rate:
            raise divergence(self.task, state, self.journal.folder)
        state.guard.returns += 1
        state.guard.bad_streak, state.guard.smooth_loss = 0, None
        state.rate_factor *= RETURN_RATE_FACTOR
        state.fresh_step = state.progress_step = state.step
        rate = self.task.schedule.peak_rate * state.rate_factor
        message = f"training diverged at step {state.step:,}: {state.guard.cause}"
        message += f". It goes back to the weights of step {state.best_step:,}, at a learning rate of {rate:g}"
        self.say(warning(None, None, message, "Nothing needs to be done, unless it keeps happening."))

    def _tell_progress(self) -> None:
        state, schedule = self.state, self.task.schedule
        if state.step % STEPS_PER_RECORD == 0 and state.guard.smooth_loss is not None:
            position, seconds = self._recorded
            speed = (state.position - position) / max(state.training_seconds - seconds, 1e-6)
            self.journal.record(
                state, loss=state.guard.smooth_loss, rate=schedule.rate(state), samples_per_second=speed
            )
            self._recorded = (state.position, state.training_seconds)
        fraction = schedule.fraction(state)
        steps_in_fraction = state.step - (0 if any(schedule.budget) else state.stalled_step or 0)
        left = state.training_seconds * steps_in_fraction / state.step * (1 / fraction - 1) if fraction else None
        score = self.task.terms.shown(state.best[0]) if state.best else None
        progress = Progress(
            state.step,
            state.position,
            state.samples_per_second,
            state.seconds,
            fraction,
            left,
            state.guard.smooth_loss,
            score,
        )
        self.journal.listener(progress)

    def _snapshot(self) -> Checkpoint:
        return snapshot(self.state, self.module, self.optimiser, self.best)


def snapshot(state: RunState, module: GraphModule, optimiser: Optimizer, best: Weights) -> Checkpoint:
    tensors: Tensors = {f"model/{name}": values for name, values in module.weights().items()}
    tensors |= {f"best/{name}": values for name, values in best.items()}
    for name, parameter in module.named_parameters():
        for key, value in optimiser.state.get(parameter, {}).items():
            tensors[f"optimiser/{name}/{key}"] = value.cpu().contiguous().numpy()
    return Checkpoint(state, tensors)


def restore(checkpoint: Checkpoint, module: GraphModule, optimiser: Optimizer, folder: Path) -> Weights:
    """Gives the best weights."""
    weights = cast(Weights, checkpoint.section("model"))
    expected = {name: parameter.shape for name, parameter in module.graph.parameters.items()}
    if {name: values.shape for name, values in weights.items()} != expected:
        raise failure(folder, None, "its checkpoint belongs to another network", "Add --restart to begin anew.")
    module.set_weights(weights)
    for path, values in checkpoint.section("optimiser").items():
        name, key = path.rsplit("/", 1)
        parameter = module.get_parameter(name)
        # As in torch.optim, step counts stay on the CPU.
        optimiser.state[parameter][key] = torch.tensor(values, device="cpu" if key == "step" else parameter.device)
    return cast(Weights, checkpoint.section("best"))
