"""A solver as a task of the shared loop. A sample is one batch of the data layers, by its number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netwright.diagnostics.findings import NetwrightError, warning
from netwright.engines.torch.direct import DirectPass
from netwright.engines.torch.module import GraphModule
from netwright.files.outputs import Outputs, refuse_inputs
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.parameters import write_weights
from netwright.formats.caffe.solver import Solver
from netwright.graph.model import Parameter, Weights
from netwright.training.state import Listener, RunState
from netwright.training.task import Evaluation, Execution, Loss, Map, MicroBatch, Task, Terms, Watch
from netwright.vision.batches import BatchResult, run_batch, shapes_of
from netwright.vision.evaluation import (
    BatchOutputs,
    Log,
    OutputMeans,
    as_plain,
    checked_batch,
    output_lines,
    outputs_of,
    reported,
    run_test_batch,
)
from netwright.vision.solver_setup import SolverSetup
from netwright.vision.torch_engine import TorchEngine, as_array
from netwright.vision.training.display import Display
from netwright.vision.training.rules import SolverRule, grouped
from netwright.vision.training.snapshots import BEST_MODEL, write_snapshot

_PLACES_NAMED = 4


@dataclass(frozen=True)
class _Pass:
    """`parts` counts the batch's sizes. A micro-batch's tensors are named `PART/INPUT`."""

    number: int
    position: int
    parts: int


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
        return (
            self.solver.tests_at(iteration)
            if any(self.solver.message.test_iter)
            else self.solver.snapshots_at(iteration)
        )

    def observe(self, state: RunState, evaluation: Evaluation) -> bool:
        return False


class _Module(GraphModule):
    """Its buffers are also the recurrent states, so that checkpoints have them. A pass reports how it changes them."""

    def __init__(self, lowered: Lowered, weights: Weights, passes: int) -> None:
        graph, carried = lowered.graph, lowered.notes.carried
        # In the rule's order, which then takes the loop's gradient as it is.
        learning = {slot.name: graph.parameters[slot.name] for group in grouped(lowered.owners) for slot in group}
        parameters = {**learning, **graph.parameters, **{name: Parameter(shape, 0) for name, shape in carried.items()}}
        zeros = {name: np.zeros(shape, np.float32) for name, shape in carried.items()}
        super().__init__(replace(graph, parameters=parameters), weights | zeros)
        self._changing, self._passes = list(lowered.notes.updates), passes

    def track(self, statistics: Mapping[str, Tensor], momentum: float = 0.0) -> None:
        for name in self._changing:
            self.get_buffer(name).add_(statistics[name], alpha=self._passes)


class SolverTask(Task):
    """Its passes run one after another. With several `replicas`, each takes its own `iter_size` batches, as in Caffe.

    Only the process with `outputs` writes snapshots. `written` is the last, as its iteration and its weights' path.
    """

    schedule: SolverSchedule

    def __init__(
        self, setup: SolverSetup, replicas: int, log: Log, say: Listener, outputs: Outputs | None, operator_threads: int
    ) -> None:
        settings, first = setup.solver.message, setup.first_iteration
        self.module = _Module(setup.train.first, setup.weights, settings.iter_size)
        self.schedule = SolverSchedule(setup.solver, first, settings.iter_size * replicas)
        self.terms = _terms(setup)
        self.display = Display(setup, log)
        self.written: tuple[int, Path] | None = None
        self.wants_snapshot = False
        self.is_in_memory = all(source.is_in_memory for source in setup.train.feed.sources)
        # BatchNorm, recurrent states and Python layers depend on the order of the passes.
        self.execution = Execution(
            is_serial=True, operator_threads=operator_threads, prefetches=not self.is_in_memory, mixed_precision=False
        )
        self._setup, self._log, self._outputs = setup, log, outputs
        self._say = say
        self._state: RunState | None = None
        self._tested = -1
        self._carried: list[dict[str, Any]] = [{} for _ in setup.tests]
        # Of the iteration that is being computed.
        self._losses: dict[int, Tensor | float] = {}
        self._updates: dict[str, Any] = {}
        self._shown: BatchResult | None = None

    @property
    def iteration(self) -> int:
        return self.schedule.iteration_at(self._state.position if self._state else 0)

    def new_optimiser(self, parallel: Map) -> SolverRule:
        setup = self._setup
        self._tensors = self.module.state_dict(keep_vars=True)
        self._rule = SolverRule(setup.solver, setup.train.first.owners, self._tensors)
        self._direct = self._direct_pass()
        if setup.resumed:
            self._rule.set_history(setup.resumed.history)
        return self._rule

    def batch_at(self, position: int) -> list[int]:
        start = self.schedule.first * self.schedule.passes + position
        return list(range(start, start + self.schedule.passes))

    def split(self, samples: Sequence[int], parts: int) -> list[list[int]]:
        return [[number] for number in samples]

    def load(self, samples: Sequence[int], position: int) -> MicroBatch:
        network = self._setup.train
        # What is kept in memory is as the check found it.
        parts = network.feed.batch(samples[0]) if self.is_in_memory else checked_batch(network, samples[0])
        # Copied into torch's own aligned memory: sums can round differently at other alignments.
        tensors = {f"{index}/{name}": torch.tensor(part[name]) for index, part in enumerate(parts) for name in part}
        return MicroBatch(tensors, _Pass(samples[0], position, len(parts)))

    def loss(self, batch: MicroBatch, watch: Watch | None = None) -> Loss:
        network, batch_pass = self._setup.train, batch.host
        lowered, is_shown = network.first, self.display.is_due(self.schedule.iteration_at(batch_pass.position))
        indices = range(batch_pass.parts)
        parts = [{name: batch.tensors[f"{index}/{name}"] for name in lowered.inputs} for index in indices]
        engine = TorchEngine(network, self._tensors, self._device, self._generator(batch_pass.number), watch)
        before = {name: self._updates.get(name, self._tensors[name]) for name in lowered.notes.updates}
        wanted = reported(lowered) if is_shown or network.has_effects else lowered.losses
        result = run_batch(network, engine, parts, wanted, before)
        total = result.loss()
        if not total.requires_grad:
            total = total + 0 * next(self.module.parameters()).sum()  # the guard tells of layers without a gradient
        after = {name: result.updates[name].detach() for name in before}
        after = {name: values if values.shape == before[name].shape else before[name] for name, values in after.items()}
        if not watch:
            self._losses[batch_pass.number], self._updates = total.detach(), after
            self._shown = result if is_shown else None
        return Loss(total, 1, {name: values - before[name] for name, values in after.items()})

    def direct_sums(self, batch: MicroBatch) -> Tensor | None:
        network, batch_pass = self._setup.train, batch.host
        if (
            not self._direct
            or batch_pass.parts > 1
            or self.display.is_due(self.schedule.iteration_at(batch_pass.position))
        ):
            return None
        inputs = {name: batch.tensors[f"0/{name}"] for name in network.first.inputs}
        if (found := self._direct(network.program(shapes_of(inputs), tuple(network.first.losses)), inputs)) is None:
            return None
        self._losses[batch_pass.number], self._shown = found[0], None
        return found[1]

    def _direct_pass(self) -> DirectPass | None:
        network = self._setup.train
        if self._device.type != "cpu" or network.has_effects or network.indices.computed or self.running_statistics():
            return None
        return DirectPass(self._tensors, [name for name, _ in self.module.named_parameters()], network.first.losses)

    def running_statistics(self) -> dict[str, Tensor]:
        constants = self._setup.weights.keys() - self._setup.train.first.notes.updates.keys()
        return {name: buffer for name, buffer in self.module.named_buffers() if name not in constants}

    def set_gradient(self, gradient: Tensor, weight: float) -> None:
        self._rule.prepare(self.iteration, gradient)

    def follow(self, state: RunState) -> None:
        is_first, self._state = self._state is None, state
        solver, iteration = self._setup.solver, self.iteration
        if is_first:
            self.display.begin(iteration)
        if not self._losses:
            return
        losses, shown, self._losses, self._updates = self._losses, self._shown, {}, {}
        self.display.add(*losses.values())
        if shown:
            self.display.show(iteration - 1, outputs_of(shown, as_array))
        is_last = iteration == solver.message.max_iter
        if self.wants_snapshot or solver.snapshots_at(iteration) or (is_last and solver.message.snapshot_after_train):
            self.snapshot()
        if is_last:
            self.display.finish(iteration)

    def snapshot(self) -> None:
        self.wants_snapshot = False
        if self._outputs is None or (self.written and self.written[0] == self.iteration):
            return
        weights = self.module.weights()
        if not all(np.isfinite(values).all() for values in weights.values()):
            return  # the guard is about to end the run
        try:
            # A signal can ask for a snapshot at any iteration, so not every name was claimed.
            refuse_inputs(self._setup.solver.snapshot_paths(self.iteration), self._setup.start_files)
        except NetwrightError as problem:
            advice = "The run folder's checkpoints keep the training."
            self._say(warning(problem.findings[0].path, None, "is an input, so this snapshot is not written", advice))
            return
        path = write_snapshot(self._setup, self.iteration, weights, self._rule.history(), self._log, self._outputs)
        self.written = self.iteration, path
        for finding in self._outputs.take_findings():
            self._say(finding)

    def evaluate(self, everywhere: Map) -> Evaluation | None:
        iteration = self.iteration
        if self._tested == iteration or not (self._setup.solver.tests_at(iteration) or self._owes_a_test()):
            return None
        self._tested, tallies = iteration, []
        for index in range(len(self._setup.tests)):
            self.display.announce_test(iteration, index)
            batches = self._test_batches(index, self._tensors, iteration, self._carried[index], everywhere)
            tallies.append(self.display.show_test(index, batches))
        assert self._state is not None
        self._state.results = {
            f"{name}#{index}" if any(name in earlier.means for earlier in tallies[:index]) else name: values
            for index, tally in enumerate(tallies)
            for name, values in as_plain(tally.means).items()
        }
        return _evaluation(tallies, iteration)

    def rescore(self, weights: Weights, step: int, everywhere: Map) -> Evaluation | None:
        tensors = {name: torch.tensor(values, device=self._device) for name, values in weights.items()}
        iteration, tallies = self.schedule.first + step, [OutputMeans(test.network.first) for test in self._setup.tests]
        for index, tally in enumerate(tallies):
            for outputs, loss in self._test_batches(index, tensors, iteration, {}, everywhere):
                tally.add(outputs, loss)
        return _evaluation(tallies, iteration) if any(tally.batches for tally in tallies) else None

    def _owes_a_test(self) -> bool:
        """At the end of a run whose last test was passed before the tests changed."""
        solver, state = self._setup.solver, self._state
        if not self._setup.tests or self.iteration < solver.message.max_iter or (state and state.results):
            return False
        last_due = self.iteration - self.iteration % solver.message.test_interval
        return last_due >= self.schedule.first and solver.tests_at(last_due)

    def write_model(self, weights: Weights, path: Path, outputs: Outputs) -> None:
        network = self._setup.train
        write_weights(path, network.definition.message.name, network.first, weights, False, self._setup.document)

    def sample_name(self, sample: int) -> str:
        places = self._setup.train.feed.places(sample)
        named = "; ".join(map(str, places[:_PLACES_NAMED])) + "; ..." * (len(places) > _PLACES_NAMED)
        return f"batch {sample} ({named})" if places else f"batch {sample}"

    def _test_batches(
        self, index: int, trained: Mapping[str, Tensor], iteration: int, carried: dict[str, Any], everywhere: Map
    ) -> list[BatchOutputs]:
        test, settings = self._setup.tests[index], self._setup.solver.message
        tensors = {name: trained[trained_name] for name, trained_name in test.shared.items()}
        tensors |= {name: torch.tensor(values, device=self._device) for name, values in test.unshared.items()}
        generator = self._generator(iteration) if test.network.draws else None
        engine = TorchEngine(test.network, tensors, self._device, generator).detached
        # The data goes on from where the test before left it.
        earlier_tests = max(iteration // settings.test_interval - (not settings.test_initialization), 0)
        count = settings.test_iter[index]
        numbers = range(earlier_tests * count, (earlier_tests + 1) * count)
        return everywhere(partial(run_test_batch, test.network, engine, carried), numbers)

    def _generator(self, number: int) -> torch.Generator:
        return torch.Generator().manual_seed(hash((self._setup.seed, number)) % 2**63)


def _evaluation(tallies: Sequence[OutputMeans], iteration: int) -> Evaluation:
    """The first test net decides which weights are the best."""
    lines = (line for tally in tallies for line in output_lines(tally.lowered, tally.means))
    items = "".join(f"<li>{escape(line)}" for line in lines)
    details = f"<h2>Test outputs at iteration {iteration:,}</h2><ul>{items}</ul>"
    first, accuracy = tallies[0], _accuracy(tallies[0].lowered)
    return Evaluation(1 - float(first.means[accuracy][0]) if accuracy else first.loss, first.loss, True, details)


def _accuracy(lowered: Lowered) -> str | None:
    tops = (layer.definition.message.top[0] for layer in lowered.layers if layer.definition.type == "Accuracy")
    return next((top for top in tops if top in lowered.outputs), None)


def _terms(setup: SolverSetup) -> Terms:
    is_share = bool(setup.tests and _accuracy(setup.tests[0].network.first))
    score = "test error" if is_share else "test loss"
    return Terms("batch", score, BEST_MODEL, ".2%" if is_share else ".4g", "Give the solver a lower base_lr")
