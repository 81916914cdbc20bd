"""A training pass of a fully convolutional net without autograd, which would take as long as the kernels do."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from netwright.csrc.images import FEW_CLASSES
from netwright.engines.torch import convolution, kernels
from netwright.engines.torch.fusion import Chain, SummedLoss, fused
from netwright.graph import axes, ops
from netwright.graph.model import Graph, Node
from netwright.graph.sizes import known

_FLOAT_BYTES = 4
_MOST_SIZES = 1024
_SAME_GRADIENTS = (ops.Elementwise("identity"),)
_SAME_VALUES = (*_SAME_GRADIENTS, ops.Elementwise("stop_gradient"))


@dataclass(frozen=True)
class _Loss:
    """`weight` times the total, over the `divisor`. None stands for the labels that count, but at least `least`."""

    settings: tuple[object, ...]
    scores: int
    labels: str
    weight: float
    divisor: float | None
    least: float


@dataclass(frozen=True)
class _Program:
    """At one size. `gradients` has, by the number of each weight that learns, its offset in the gradient, in bytes."""

    plan: convolution.Plan
    names: tuple[str, ...]
    losses: list[_Loss]
    gradients: dict[int, int]


class DirectPass:
    """For a graph that is one chain of small convolutions, and softmax losses on its results.

    `learning` names the tensors that get a gradient, in its order. The tensors must stay where they are.
    """

    def __init__(
        self, tensors: Mapping[str, Tensor], learning: Sequence[str], loss_weights: Mapping[str, float]
    ) -> None:
        self._tensors, self._loss_weights = tensors, loss_weights
        *starts, self._size = accumulate((tensors[name].numel() for name in learning), initial=0)
        self._starts = dict(zip(learning, starts, strict=True))
        self._addresses = {name: values.data_ptr() for name, values in tensors.items() if values.is_contiguous()}
        self._programs: dict[object, tuple[Graph, _Program | None]] = {}
        self._memory, self._total_and_count = torch.empty(0), np.zeros(2, np.float32)

    def __call__(self, graph: Graph, inputs: Mapping[str, Tensor]) -> tuple[float, Tensor] | None:
        """The loss, and one vector: the gradient, the loss and 1. None if the graph or a label does not suit."""
        # The graph is kept with its program, so that its id stays its own.
        key = (id(graph), *[x.shape for x in inputs.values()])
        if key not in self._programs:
            if len(self._programs) == _MOST_SIZES:
                self._programs.clear()
            self._programs[key] = graph, self._program(graph, inputs)
        program = self._programs[key][1]
        return self._run(program, inputs) if program else None

    def _run(self, program: _Program, inputs: Mapping[str, Tensor]) -> tuple[float, Tensor] | None:
        plan, sums = program.plan, torch.empty(self._size + 2)
        size = plan.offsets[-1]
        if len(self._memory) * _FLOAT_BYTES < 2 * size:
            self._memory = torch.empty(2 * size // _FLOAT_BYTES)
        start, first = self._memory.data_ptr(), sums.data_ptr()
        at, d_at = plan.addresses(start), plan.addresses(start + size)
        images = []
        for number, (name, layout) in enumerate(zip(program.names, plan.layouts, strict=True)):
            if name in inputs and layout is not None:
                images.append(inputs[name].contiguous(memory_format=layout))
                at[number] = images[-1].data_ptr()
            else:
                at[number] = self._addresses.get(name, 0)
            d_at[number] = first + program.gradients[number] if number in program.gradients else 0
        plan.forward(at)

        loss, results = np.float32(0), self._total_and_count.ctypes.data
        for term in program.losses:
            labels = inputs[term.labels].contiguous()
            arrays = at[term.scores], labels.data_ptr(), results, results + _FLOAT_BYTES, d_at[term.scores]
            if not kernels.native.cross_entropy(term.settings, *arrays):
                return None
            total, count = self._total_and_count
            divisor = np.float32(max(float(count), term.least) if term.divisor is None else term.divisor)
            offset = (d_at[term.scores] - start) // _FLOAT_BYTES
            d_scores = self._memory.numpy()[offset : offset + math.prod(plan.shapes[term.scores])]
            with np.errstate(all="ignore"):  # the guard looks for what is not finite
                d_scores *= term.weight / divisor
                loss += total / divisor * term.weight
        plan.backward(at, d_at, {term.scores for term in program.losses}, {})
        sums.numpy()[-2:] = loss, 1
        return float(loss), sums

    def _program(self, graph: Graph, inputs: Mapping[str, Tensor]) -> _Program | None:
        graph = replace(fused(graph), inputs={name: tuple(inputs[name].shape) for name in graph.inputs})
        chains = [node for node in graph.nodes if isinstance(node.op, Chain)]
        values = {**{name: self._tensors[name] for name in self._addresses}, **inputs}
        if len(chains) != 1 or not values.keys() >= set(chains[0].inputs) or not kernels.accept(*values.values()):
            return None
        chain, names = chains[0].op, chains[0].inputs
        assert isinstance(chain, Chain)
        # Without results, all its values lie in the workspace.
        plan = convolution.plan_for(replace(chain, results=()), [values[name] for name in names])
        if plan is None:
            return None
        scores = dict(zip(chains[0].outputs, chain.results, strict=True))
        terms = [_loss(graph, name, weight, scores) for name, weight in self._loss_weights.items()]
        losses = [term for term in terms if term]
        gradients = {
            number: self._starts[name] * _FLOAT_BYTES for number, name in enumerate(names) if name in self._starts
        }
        # Each result has one loss, and each tensor that learns is the weight or bias of one block.
        blobs = [number for step in plan.steps for number in (step.weight, step.bias) if number in gradients]
        images = {number for step in plan.steps for number in (step.x, step.addend)}
        has_one_each = len(losses) == len(terms) and sorted(term.scores for term in losses) == sorted(chain.results)
        reaches_all = sorted(blobs) == list(gradients) and len(gradients) == len(self._starts)
        if not (has_one_each and reaches_all and plan.reads_every_block(chain.results)):
            return None
        if any(number in images for number, name in enumerate(names) if name not in inputs):
            return None
        return _Program(plan, names, losses, gradients)


def _loss(graph: Graph, name: str, weight: float, scores: Mapping[str, int]) -> _Loss | None:
    """If this value is a summed loss on one of the `scores`, alone or divided by a count."""
    makers = {output: node for node in graph.nodes for output in node.outputs}

    def source(value: str, through: tuple[ops.Op, ...] = _SAME_GRADIENTS) -> str:
        while (node := makers.get(value)) and (isinstance(node.op, axes.View) or node.op in through):
            value = node.inputs[0]
        return value

    node, count = makers.get(total := source(name)), None
    if node and node.op == ops.Elementwise("divide"):
        total, divisor = node.inputs
        node, count = makers.get(total), makers.get(divisor)
        if not (count and isinstance(count.op, ops.Clip) and count.op.high == math.inf):
            return None
    if not (node and isinstance(node.op, SummedLoss) and total == node.outputs[0]):
        return None
    x, labels = source(node.inputs[0]), source(node.inputs[1], _SAME_VALUES)
    batch, classes, pixels = known(graph.shapes[node.inputs[0]])
    suits = x in scores and graph.shapes[x][:2] == (batch, classes) and classes <= FEW_CLASSES
    if not (suits and labels in graph.inputs and graph.shapes[node.inputs[1]] == (batch, pixels)):
        return None
    ignored = math.nan if node.op.loss.ignored is None else node.op.loss.ignored
    settings = (batch, classes, pixels, (classes * pixels, 1, classes), ignored, node.op.loss.limit)
    if count is None:
        return _Loss(settings, scores[x], labels, weight, 1.0, 0.0)
    assert isinstance(count.op, ops.Clip)
    if count.inputs[0] == node.outputs[1]:
        return _Loss(settings, scores[x], labels, weight, None, count.op.low)
    size = _size_counted(graph, makers.get(count.inputs[0]))
    return _Loss(settings, scores[x], labels, weight, size, 0.0) if size else None


def _size_counted(graph: Graph, node: Node | None) -> int | None:
    if node is None or not isinstance(node.op, axes.Count):
        return None
    return math.prod(known(graph.shapes[node.inputs[0]])[node.op.start : node.op.stop])
