"""Rewrites a graph into what the kernels run: fused layers and pools, NumPy's nodes, and stretches for ONNX Runtime."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.engines.native import arrays
from netwright.graph import axes, ops
from netwright.graph.hosting import part, pruned
from netwright.graph.model import Array, Graph, Node, Parameter, Weights
from netwright.graph.sizes import Shape
from netwright.graph.windows import ChannelNorm, Convolve, LocalResponse, Pool, Rectify

# The ranks whose values are kept with their channels last. Rank 3 is mostly rows of anchors or steps in time.
IMAGE_RANKS = (2, 4, 5)
# One number, or one for each channel.
ByChannel = float | NDArray[Any]

_USUAL_POWER = 0.75  # of a local response, and the only one that its kernel has
_UNCHANGED = ("identity", "stop_gradient", "with_gradient_of")


class Misfit(ops.ShapeProblem):
    """Sizes that the graph allows, but the kernels do not."""

    def __init__(self) -> None:
        super().__init__("does not fit the kernels", "Run it in ONNX Runtime.")


@dataclass(frozen=True, eq=False)
class Fused(ops.Op):
    """(x[, like][, addend]): a convolution or dense layer, or none, and what one pass can do to its result.

    That is, in this order: `crop` to `like`, `scale`, `shift`, add the addend, rectify with `slopes`, and clip.
    """

    convolve: Convolve | None = None
    weight: Array | None = None
    crop: axes.Crop | None = None
    scale: ByChannel = 1.0
    shift: ByChannel = 0.0
    adds: bool = False
    slopes: ByChannel | None = None
    clip: tuple[float, float] | None = None

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        """It checks all that the kernel takes for granted."""
        shape, op = inputs[0], self.convolve
        if op and self.weight is not None:
            sizes = self.weight.shape
            if len(shape) != len(sizes) or shape[1] != (sizes[0] if op.transposed else sizes[1] * op.groups):
                raise Misfit
            shape = op.shapes(shape, sizes)[0] if shape[2:] else (shape[0], sizes[0])
        if self.crop:
            (shape,) = self.crop.shapes(shape, inputs[1])
        lengths = (np.size(values) for values in (self.scale, self.shift, self.slopes))  # type: ignore[arg-type]
        if (self.adds and inputs[-1] != shape) or not {1, shape[1]}.issuperset(lengths):
            raise Misfit
        return (shape,)

    def then(self, after: "Fused") -> "Fused | None":
        """Both in one pass, if their order allows it. `after` does one thing only, and has no convolution."""
        if self.clip or (self.slopes is not None and not after.clip):
            return None
        if after.clip or after.slopes is not None:
            return replace(self, clip=after.clip) if after.clip else replace(self, slopes=after.slopes)
        if self.adds or (self.crop and after.crop):
            return None
        scale, shift = self.scale * after.scale, self.shift * after.scale + after.shift
        return replace(self, crop=self.crop or after.crop, scale=scale, shift=shift, adds=after.adds)


@dataclass(frozen=True, eq=False)
class Stretch(ops.Op):
    """Nodes for ONNX Runtime."""

    graph: Graph

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        sized = replace(self.graph, inputs=dict(zip(self.graph.inputs, inputs, strict=True)))
        return tuple(sized.shapes[name] for name in sized.outputs)


@dataclass(frozen=True)
class Program:
    """`fixed` are the constants, and the values that depend only on sizes. `shapes` are only an example."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    constants: Weights
    fixed: frozenset[str]
    shapes: Mapping[str, Shape]


def fused(graph: Graph, weights: Mapping[str, Array]) -> Program:
    graph, constants = _folded(graph, weights)
    fuser = _Fuser(graph, constants)
    nodes = tuple(fuser.with_images(fuser.fused(fuser.with_stretches())))
    return Program(tuple(graph.inputs), nodes, graph.outputs, constants, frozenset(fuser.fixed), fuser.shapes)


def _folded(graph: Graph, weights: Mapping[str, Array]) -> tuple[Graph, Weights]:
    """Without the nodes that change nothing. What depends only on parameters becomes one."""
    constants, sources, nodes = {name: weights[name] for name in graph.parameters}, dict[str, str](), []
    for node in graph.nodes:
        op, inputs = node.op, tuple(sources.get(name, name) for name in node.inputs)
        if isinstance(op, ops.Dropout | ops.ClipGradient) or (
            isinstance(op, ops.Elementwise) and op.function in _UNCHANGED
        ):
            sources[node.outputs[0]] = inputs[0]
        elif arrays.is_cheap(op) and all(name in constants for name in inputs):
            constants[node.outputs[0]] = arrays.evaluate(op, *(constants[name] for name in inputs))
        else:
            nodes.append(replace(node, inputs=inputs))
    outputs = tuple(sources.get(name, name) for name in graph.outputs)
    parameters = {name: Parameter(values.shape) for name, values in constants.items()}
    needed = pruned(replace(graph, nodes=tuple(nodes), parameters=parameters), outputs)
    return replace(needed, inputs=graph.inputs), {name: constants[name] for name in needed.parameters}


class _Fuser:
    def __init__(self, graph: Graph, constants: Weights) -> None:
        self._graph, self._constants = graph, constants
        self.shapes, self.fixed = dict(graph.shapes), set(constants)

    def with_stretches(self) -> Iterator[Node]:
        """Between two kernels, a stretch goes from the first node that needs ONNX Runtime to the last."""
        for _, group in groupby(self._graph.nodes, self._is_kernel):
            nodes = list(group)
            foreign = [index for index, node in enumerate(nodes) if self._is_foreign(node)]
            if foreign:
                nodes[foreign[0] : foreign[-1] + 1] = [self._stretch(nodes[foreign[0] : foreign[-1] + 1])]
            yield from nodes

    def fused(self, nodes: Iterator[Node]) -> list[Node]:
        """A fused node stands where its last part stood, so that its addend is ready."""
        found: dict[str, Node] = {}
        for node in nodes:
            if arrays.is_cheap(node.op) and self.fixed.issuperset(arrays.values_read(node)):
                self.fixed.update(node.outputs)
            elif layer := self._layer(node):
                node = layer
            elif step := self._elementwise(node):
                node = self._joined(step, found) or (node if isinstance(node.op, axes.Crop) else step)
            found[node.outputs[0]] = node
        return list(found.values())

    def with_images(self, nodes: list[Node]) -> Iterator[Node]:
        """Copies what a kernel reads, if that is a view or a constant, whose channels may lie anywhere."""
        scattered, names = set(self.fixed), (f"~image{number}" for number in count())
        for node in nodes:
            op, inputs = node.op, list(node.inputs)
            images = [0] if isinstance(op, Fused | Pool | LocalResponse) else []
            images += [-1] if isinstance(op, Fused) and op.adds else []
            for index in (index for index in images if inputs[index] in scattered):
                name = next(names)
                yield Node(ops.Elementwise("identity"), (inputs[index],), (name,), node.origin)
                self.shapes[name], inputs[index] = self.shapes[inputs[index]], name
            is_matrix = isinstance(op, axes.View) and len(op.sizes) == 2
            is_channels = isinstance(op, ops.Slice) and op.axis == 1 and inputs[0] not in scattered
            if isinstance(op, arrays.VIEWS) and not (is_matrix or is_channels):
                scattered.update(node.outputs)
            yield replace(node, inputs=tuple(inputs))

    def _stretch(self, nodes: list[Node]) -> Node:
        reads, uses = Counter(name for node in nodes for name in node.inputs), self._graph.uses
        graph = part(self._graph, nodes, (name for node in nodes for name in node.outputs if uses[name] > reads[name]))
        return Node(Stretch(graph), tuple(graph.inputs), graph.outputs, nodes[0].origin)

    def _is_kernel(self, node: Node) -> bool:
        if not node.inputs or len(self.shapes[node.inputs[0]]) not in IMAGE_RANKS:
            return False
        if isinstance(node.op, Pool):
            return node.op.function in ("max", "mean")
        if isinstance(node.op, LocalResponse):
            return node.op.beta == _USUAL_POWER
        is_dense = isinstance(node.op, ops.Linear) and len(self.shapes[node.inputs[0]]) == 2
        return (is_dense or isinstance(node.op, Convolve)) and all(name in self._constants for name in node.inputs[1:])

    def _is_foreign(self, node: Node) -> bool:
        return not (self._is_kernel(node) or arrays.is_cheap(node.op) or self._elementwise(node))

    def _layer(self, node: Node) -> Node | None:
        if isinstance(node.op, Pool | LocalResponse) or not self._is_kernel(node):
            return None
        weight, *bias = (self._constants[name] for name in node.inputs[1:])
        op = node.op if isinstance(node.op, Convolve) else Convolve((), (), ())
        return replace(node, op=Fused(op, weight, shift=bias[0] if bias else 0.0), inputs=node.inputs[:1])

    def _elementwise(self, node: Node) -> Node | None:
        """As a fused node without a convolution."""
        inputs = tuple(name for name in node.inputs if name not in self._constants)
        shape = self.shapes[node.outputs[0]]
        if not inputs or len(shape) not in IMAGE_RANKS:
            return None
        if isinstance(node.op, axes.Crop):
            return replace(node, op=Fused(crop=node.op)) if len(node.op.offsets) <= len(shape) - 2 else None
        if any(self.shapes[name] != shape for name in inputs):
            return None
        if len(inputs) > 1:
            return replace(node, op=Fused(adds=True)) if node.op == ops.Elementwise("add") else None
        op = self._by_channel(node, inputs[0] == node.inputs[0], len(shape))
        return replace(node, op=op, inputs=inputs) if op else None

    def _by_channel(self, node: Node, image_is_first: bool, rank: int) -> Fused | None:
        op, operands = node.op, [self._constants[name] for name in node.inputs if name in self._constants]
        if op == ops.Elementwise("relu") or isinstance(op, ops.Clip):
            return Fused(clip=(op.low, op.high) if isinstance(op, ops.Clip) else (0.0, math.inf))
        if isinstance(op, Rectify) and image_is_first:
            return Fused(slopes=operands[0].ravel() if operands else op.slope)
        if isinstance(op, ChannelNorm) and image_is_first and operands:
            mean, variance = (values.ravel().astype(float) for values in operands)
            scale = 1 / np.sqrt(variance + op.epsilon)
            return Fused(scale=scale, shift=-mean * scale)
        if op in (ops.Elementwise("add"), ops.Elementwise("multiply")):
            (operand,) = operands
            if operand.size == ((1,) * (rank - operand.ndim) + operand.shape)[1]:
                values = operand.ravel().astype(float)
                return Fused(shift=values) if op == ops.Elementwise("add") else Fused(scale=values)
        return None

    def _joined(self, step: Node, found: dict[str, Node]) -> Node | None:
        """With the fused node that makes its input, which leaves `found`."""
        assert isinstance(step.op, Fused)
        for x, *others in (step.inputs[::-1], step.inputs) if step.op.adds else (step.inputs,):
            maker = found.get(x)
            if maker and isinstance(maker.op, Fused) and self._graph.uses[x] == 1 and (op := maker.op.then(step.op)):
                del found[x]
                return replace(maker, op=op, inputs=(*maker.inputs, *others), outputs=step.outputs)
        return None
