"""Takes minibatches through a network, and updates it as Kaldi does."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netwright.diagnostics.findings import failure
from netwright.engines.torch import kernels
from netwright.engines.torch.context import Pass, moved
from netwright.engines.torch.devices import limit_operator_caches, select_device
from netwright.engines.torch.module import GraphModule
from netwright.formats.kaldi.components import LSTM_KINDS, Network
from netwright.formats.kaldi.lowering import lower
from netwright.formats.kaldi.rules import Update
from netwright.graph.model import Array
from netwright.graph.sizes import resolved
from netwright.graph.streaming import carrying
from netwright.speech.nnet_train.batching import Batching, Buffered, Frames, Minibatch, Truncated, Whole
from netwright.speech.nnet_train.examples import Example, Tables
from netwright.speech.nnet_train.objectives import Objective, Totals
from netwright.speech.packed import run_packed
from netwright.speech.sgd import KaldiSgd
from netwright.training.gradients import thread_pool
from netwright.training.task import Execution

_FEWEST_STREAMS_PER_THREAD = 2  # each thread reads and writes all the weights, which one stream does not repay
# Sets a function to work on each item. Iterating over what it gives waits for the results.
_Start = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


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
class _Outcome:
    """Of a part of a minibatch. `figures` are its totals, and then a sum in which any NaN or infinity shows."""

    streams: Tensor
    figures: Tensor
    gradients: Sequence[Tensor]
    states: list[Tensor]


@contextmanager
def stepping(plan: Plan) -> Iterator["Steps"]:
    """Threads share each operator. The LSTM's kernel has only one, so there they share out the streams instead."""
    device, threads = select_device(plan.device), 1
    kernels.keep_freed_memory()
    limit_operator_caches(is_deep=True)
    has_kernel = kernels.native is not None and device.type == "cpu" and plan.network.first_of(*LSTM_KINDS)
    if has_kernel and not isinstance(plan.batching, Buffered):
        threads = max(min(torch.get_num_threads(), plan.batching.streams // _FEWEST_STREAMS_PER_THREAD), 1)
    with ExitStack() as stack:
        start = stack.enter_context(thread_pool(threads, Execution())).map if threads > 1 else _at_once
        torch.set_flush_denormal(True)
        stack.callback(torch.set_flush_denormal, False)
        yield Steps(plan, device, threads, start)


def _at_once(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
    return list(map(function, items))


class Steps:
    def __init__(self, plan: Plan, device: torch.device, parts: int, start: _Start) -> None:
        self.objective, self.device = Objective(plan.objective, plan.network), device
        self._plan, self._parts, self._start = plan, parts, start
        lowered = lower(plan.network, as_kaldi=bool(plan.update))
        graph = lowered.graph
        if isinstance(plan.batching, Truncated):
            graph = carrying(graph, lambda node: node.origin.layer.endswith("<LstmProjected>"))
        self.module = GraphModule(graph, lowered.weights).to(device)
        self._parameters = list(self.module.parameters())
        if plan.update and not self._parameters:
            raise failure(plan.network.path, None, "has nothing to train", "Give a layer a <LearnRateCoef> above 0.")
        self._sgd = plan.update and KaldiSgd(self.module, lowered.rules, plan.update, self._update)
        front = plan.transform and lower(plan.transform)
        self._front = front and GraphModule(front.graph, front.weights)
        # Each part draws from a generator of its own, so that it does not matter which thread is first.
        generators = (torch.Generator().manual_seed(plan.seed + part) for part in range(parts))
        self._runs = [Pass(training=bool(plan.update), generator=generator) for generator in generators]
        self._front_run = replace(self._runs[0], generator=torch.Generator().manual_seed(plan.seed + parts))
        self._gradients: dict[Tensor, Sequence[Tensor]] = {}
        self._on_device = torch.empty(0, device=device)
        streams = plan.batching.streams if isinstance(plan.batching, Truncated) else 0
        _, *shapes = graph.inputs.values()
        self._states = [torch.zeros(resolved(shape, {"batch": streams}), device=device) for shape in shapes]

    @torch.no_grad()
    def transformed(self, examples: Sequence[Example]) -> Array:
        features = np.concatenate([example.features for example in examples])
        if not self._front:
            return features
        lengths = [len(example.features) for example in examples]
        return run_packed(self._front, replace(self._front_run), torch.from_numpy(features), lengths)[0].numpy()

    def take(self, batches: Iterable[Minibatch]) -> Iterator[tuple[Minibatch, Totals | None]]:
        """Each minibatch is made while other threads, or a GPU, work on the one before.

        The totals are None if the step was not finite. It has then changed nothing but the states, which begin anew.
        """
        running = None
        for batch in batches:
            parts = batch.parts(self._parts)
            if running:
                yield running[0], self._finish(*running)
            running = batch, self._begin(batch, parts)
        if running:
            yield running[0], self._finish(*running)

    def _begin(self, batch: Minibatch, parts: list[tuple[list[int], Frames]]) -> Iterable[_Outcome]:
        self._states = [state * moved(torch.tensor(batch.continued), state)[:, None] for state in self._states]
        return self._start(lambda part: self._take_part(self._runs[part], *parts[part]), range(len(parts)))

    def _finish(self, batch: Minibatch, running: Iterable[_Outcome]) -> Totals | None:
        outcomes = list(running)
        # This is the one point where a GPU is waited for.
        figures = reduce(torch.add, (outcome.figures for outcome in outcomes)).cpu().numpy()
        if not np.isfinite(figures).all():
            self._states = [torch.zeros_like(state) for state in self._states]
            return None
        for outcome in outcomes:
            for state, last in zip(self._states, outcome.states, strict=True):
                state.index_copy_(0, outcome.streams, last)
        if self._sgd:
            by_parameter = zip(*(outcome.gradients for outcome in outcomes), strict=True)
            self._gradients = dict(zip(self._parameters, by_parameter, strict=True))
            self._sgd.frames = batch.rows
            self._sgd.step()
        return figures[:-1].reshape(len(self.objective.parts), -1).astype(np.float64)

    def _take_part(self, run: Pass, places: list[int], frames: Frames) -> _Outcome:
        features = moved(torch.from_numpy(frames.features), self._on_device)
        streams = moved(torch.tensor(places), features)
        lengths = frames.lengths() if self._plan.network.first_with_context() else None
        states = [state.index_select(0, streams) for state in self._states]
        run = replace(run, steady_shapes=not isinstance(self._plan.batching, Whole))
        with torch.set_grad_enabled(bool(self._sgd)):
            outputs, *last = run_packed(self.module, run, features, lengths, *states)
        difference, totals = self.objective(outputs, frames)
        gradients: Sequence[Tensor] = ()
        if self._sgd:
            # Handing `difference` to autograd as the gradient would make it import sympy, for half a second.
            pull = outputs.flatten() @ difference.flatten()
            gradients = torch.autograd.grad(pull, self._parameters, materialize_grads=True)
        witness = torch.stack([tensor.sum() for tensor in (difference, *gradients)]).sum()
        figures = torch.cat([totals.flatten(), witness[None]])
        return _Outcome(streams, figures, gradients, [state.detach() for state in last])

    def _update(self, step: Callable[[Any], None], groups: Sequence[Any]) -> list[None]:
        """The thread that updates a parameter first adds up the parts' gradients, which are then in its cache."""

        def sum_and_step(group: dict[str, Any]) -> None:
            (parameter,) = group["params"]
            first, *others = self._gradients.pop(parameter)
            parameter.grad = reduce(torch.add, others, first).contiguous()
            step(group)

        return list(self._start(sum_and_step, groups))
