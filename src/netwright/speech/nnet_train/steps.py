"""Takes minibatches through a network, and updates it as Kaldi does."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import reduce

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
from netwright.training.task import Execution, Map

_FEWEST_STREAMS_PER_THREAD = 2  # each thread reads and writes all the weights, which one stream does not repay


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
        mapping = stack.enter_context(thread_pool(threads, Execution())).map if threads > 1 else map
        torch.set_flush_denormal(True)
        stack.callback(torch.set_flush_denormal, False)
        yield Steps(plan, device, threads, lambda function, items: list(mapping(function, items)))


class Steps:
    def __init__(self, plan: Plan, device: torch.device, parts: int, parallel: Map) -> None:
        self.objective, self.device = Objective(plan.objective, plan.network), device
        self._plan, self._parts, self._parallel = plan, parts, parallel
        lowered = lower(plan.network, as_kaldi=bool(plan.update))
        graph = lowered.graph
        if isinstance(plan.batching, Truncated):
            graph = carrying(graph, lambda node: node.origin.layer.endswith("<LstmProjected>"))
        self.module = GraphModule(graph, lowered.weights).to(device)
        self._parameters = list(self.module.parameters())
        if plan.update and not self._parameters:
            raise failure(plan.network.path, None, "has nothing to train", "Give a layer a <LearnRateCoef> above 0.")
        self._sgd = plan.update and KaldiSgd(self.module, lowered.rules, plan.update, parallel)
        front = plan.transform and lower(plan.transform)
        self._front = front and GraphModule(front.graph, front.weights)
        # Each part draws from a generator of its own, so that it does not matter which thread is first.
        generators = (torch.Generator().manual_seed(plan.seed + part) for part in range(parts))
        self._runs = [Pass(training=bool(plan.update), generator=generator) for generator in generators]
        streams = plan.batching.streams if isinstance(plan.batching, Truncated) else 0
        _, *shapes = graph.inputs.values()
        self._states = [torch.zeros(resolved(shape, {"batch": streams}), device=device) for shape in shapes]

    @torch.no_grad()
    def transformed(self, examples: Sequence[Example]) -> Array:
        features = np.concatenate([example.features for example in examples])
        if not self._front:
            return features
        lengths = [len(example.features) for example in examples]
        return run_packed(self._front, replace(self._runs[0]), torch.from_numpy(features), lengths)[0].numpy()

    def take(self, batch: Minibatch) -> Totals | None:
        """None if the step was not finite. It has then changed nothing but the states, which begin anew."""
        parts = batch.parts(self._parts)
        self._states = [state * moved(torch.tensor(batch.continued), state)[:, None] for state in self._states]
        outcomes = self._parallel(lambda part: self._take_part(self._runs[part], *parts[part]), range(len(parts)))
        # This is the one point where a GPU is waited for.
        figures = reduce(torch.add, (outcome.figures for outcome in outcomes)).cpu().numpy()
        if not np.isfinite(figures).all():
            self._states = [torch.zeros_like(state) for state in self._states]
            return None
        for (streams, _), outcome in zip(parts, outcomes, strict=True):
            for state, last in zip(self._states, outcome.states, strict=True):
                state.index_copy_(0, moved(torch.tensor(streams), state), last)
        if self._sgd:
            self._parallel(lambda index: self._set_gradient(index, outcomes), range(len(self._parameters)))
            self._sgd.frames = batch.rows
            self._sgd.step()
        return figures[:-1].reshape(len(self.objective.parts), -1).astype(np.float64)

    def _take_part(self, run: Pass, streams: list[int], frames: Frames) -> _Outcome:
        features = moved(torch.from_numpy(frames.features), torch.empty(0, device=self.device))
        lengths = frames.lengths() if self._plan.network.first_with_context() else None
        states = [state.index_select(0, moved(torch.tensor(streams), state)) for state in self._states]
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
        return _Outcome(torch.cat([totals.flatten(), witness[None]]), gradients, [state.detach() for state in last])

    def _set_gradient(self, index: int, outcomes: Sequence[_Outcome]) -> None:
        first, *others = (outcome.gradients[index] for outcome in outcomes)
        self._parameters[index].grad = reduce(Tensor.add_, others, first.contiguous())
