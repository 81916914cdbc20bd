"""Rewrites for a runtime that keeps the channels of images in blocks from one convolution to the next.

It has to leave that layout for a slope per channel, and for any channels that do not fill their blocks. Copying there
and back takes longer than the convolutions of a small net.
"""

import itertools
import math
from dataclasses import replace

from netwright.graph import axes, ops
from netwright.graph.model import Graph, Node
from netwright.graph.sizes import known
from netwright.graph.windows import ChannelNorm, Convolve, Pool, Rectify

BLOCK = 16
_BY_CHANNEL = ("identity", "relu", "sigmoid", "tanh", "add", "multiply")


def in_blocks(graph: Graph) -> Graph:
    """The same results. What is added only works on constants, which the runtime folds."""
    return _Rewriter(_Rewriter(graph, "wide").widened(), "plain").without_slow_operators()


class _Rewriter:
    def __init__(self, graph: Graph, prefix: str) -> None:
        self._graph, self._nodes = graph, list[Node]()
        self._names = (f"~{prefix}{number}" for number in itertools.count())
        self._constants = set(graph.parameters)
        for node in graph.nodes:
            if self._constants.issuperset(node.inputs):
                self._constants.update(node.outputs)

    def widened(self) -> Graph:
        """With idle channels between convolutions, to which the later ones give no weight."""
        wide = self._widenable()
        for node in self._graph.nodes:
            if self._mixes_channels(node):
                x, weight, *bias = node.inputs
                filters, channels, *kernel = self._shape(weight)
                if x in wide:
                    weight, channels = self._wider(node, weight, (filters, channels, *kernel), 1), _filled(channels)
                if node.outputs[0] in wide:
                    weight = self._wider(node, weight, (filters, channels, *kernel), 0)
                    bias = [self._wider_operand(node, name) for name in bias]
                node = replace(node, inputs=(x, weight, *bias))
            elif node.outputs[0] in wide:
                inputs = tuple(name if name in wide else self._wider_operand(node, name) for name in node.inputs)
                op = replace(node.op, groups=_filled(node.op.groups)) if isinstance(node.op, Convolve) else node.op
                node = replace(node, op=op, inputs=inputs)
            self._nodes.append(node)
        return replace(self._graph, nodes=tuple(self._nodes))

    def without_slow_operators(self) -> Graph:
        for node in self._graph.nodes:
            op, shape = node.op, self._shape(node.outputs[0])
            is_sloped = isinstance(op, Rectify) and not self._constants.isdisjoint(node.inputs[1:])
            if is_sloped and len(shape) == 4 and not shape[1] % BLOCK:
                self._slope_by_convolutions(node, shape[1])
            elif isinstance(op, ops.Softmax) and op.axis < len(shape) - 1:
                self._spelled_out_softmax(node, op.axis)
            else:
                self._nodes.append(node)
        return replace(self._graph, nodes=tuple(self._nodes))

    def _slope_by_convolutions(self, node: Node, channels: int) -> None:
        """x + (1 - slope) * relu(-x)."""
        (x, slopes), each_channel = node.inputs, Convolve((1, 1), (0, 0), (1, 1), channels)
        minus_one = self._add(node, axes.Constant((-1.0,) * channels, (channels, 1, 1, 1)))
        below = self._add(node, ops.Elementwise("relu"), self._add(node, each_channel, x, minus_one))
        column = self._add(node, axes.View((-1, 1, 1, 1)), slopes)
        rest = self._add(node, ops.Elementwise("add"), column, minus_one)
        lift = self._add(node, each_channel, below, self._add(node, ops.Elementwise("multiply"), rest, minus_one))
        self._nodes.append(replace(node, op=ops.Elementwise("add"), inputs=(lift, x)))

    def _spelled_out_softmax(self, node: Node, axis: int) -> None:
        """The runtime's own moves the axis to the end and back."""
        largest = self._add(node, ops.Reduce("max", axis), *node.inputs)
        powers = self._add(
            node, ops.Elementwise("exp"), self._add(node, ops.Elementwise("subtract"), *node.inputs, largest)
        )
        total = self._add(node, ops.Reduce("sum", axis), powers)
        self._nodes.append(replace(node, op=ops.Elementwise("divide"), inputs=(powers, total)))

    def _widenable(self) -> set[str]:
        """Values that only convolutions make and read, with nothing between them that mixes channels."""
        graph, neighbours = self._graph, dict[str, set[str]]()
        fixed = {*graph.inputs, *graph.outputs}
        for node in graph.nodes:
            if self._mixes_channels(node):
                continue
            images = [name for name in (*node.inputs, *node.outputs) if name not in self._constants]
            if self._keeps_channels(node):
                for name in images:
                    neighbours.setdefault(name, set()).update(images)
            else:
                fixed.update(images)
        reached = list(fixed)
        for name in reached:
            reached += (new := neighbours.get(name, set()) - fixed)
            fixed |= new
        channels = {name: self._shape(name)[1] for name in graph.shapes.keys() - fixed - self._constants}
        return {name for name, count in channels.items() if count >= BLOCK // 2 and count % BLOCK}

    def _mixes_channels(self, node: Node) -> bool:
        return self._is_convolution(node) and isinstance(node.op, Convolve) and node.op.groups == 1

    def _is_convolution(self, node: Node) -> bool:
        is_plain = isinstance(node.op, Convolve) and not node.op.transposed and len(node.op.pads) == 2
        return is_plain and self._constants.intersection(node.inputs) == set(node.inputs[1:])

    def _keeps_channels(self, node: Node) -> bool:
        op, shape = node.op, self._shape(node.outputs[0])
        if len(shape) != 4 or len(node.outputs) > 1 or not node.inputs or node.inputs[0] in self._constants:
            return False
        if isinstance(op, Convolve):
            return self._is_convolution(node) and op.groups == shape[1] == self._shape(node.inputs[0])[1]
        if isinstance(op, ops.Elementwise):
            by_channel = ((), (shape[1], 1, 1))
            fitting = (self._shape(x) in (by_channel if x in self._constants else [shape]) for x in node.inputs)
            return op.function in _BY_CHANNEL and all(fitting)
        is_known = isinstance(op, Rectify | ChannelNorm | ops.Clip) or (isinstance(op, Pool) and not op.may_be_empty)
        return is_known and self._constants.issuperset(node.inputs[1:])

    def _wider_operand(self, node: Node, name: str) -> str:
        # A variance of 1 keeps an idle channel finite.
        shape = self._shape(name)
        return self._wider(node, name, shape, 0, float(isinstance(node.op, ChannelNorm))) if shape else name

    def _wider(self, node: Node, name: str, shape: tuple[int, ...], axis: int, value: float = 0.0) -> str:
        extra = (*shape[:axis], _filled(shape[axis]) - shape[axis], *shape[axis + 1 :])
        return self._add(
            node, ops.Concat(axis), name, self._add(node, axes.Constant((value,) * math.prod(extra), extra))
        )

    def _add(self, beside: Node, op: ops.Op, *inputs: str) -> str:
        self._nodes.append(Node(op, inputs, (next(self._names),), beside.origin))
        return self._nodes[-1].outputs[0]

    def _shape(self, name: str) -> tuple[int, ...]:
        return known(self._graph.shapes[name])


def _filled(channels: int) -> int:
    return -(-channels // BLOCK) * BLOCK
