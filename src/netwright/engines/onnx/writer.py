"""Collects ONNX nodes under fresh names."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from netwright.graph.model import Array, Graph, Node


def lengths_name(size: str) -> str:
    """The model input that holds each sample's length for a ragged size."""
    return f"{size}_lengths"


class Writer:
    """One for each graph, so that a scan's body has its own nodes. Constants all live in the outermost.

    Dense layers whose weight is among the `rounded_weights` compute in 8-bit integers. A `portable` model is for
    other runtimes too, and so gets the operators that most of them know, where ONNX Runtime would prefer others.
    """

    def __init__(self, graph: Graph, outer: "Writer | None" = None) -> None:
        self.graph = graph
        self.open_sizes: bool = outer.open_sizes if outer else graph.open_axes is not None
        self.rounded_weights: Mapping[str, Array] = outer.rounded_weights if outer else {}
        self.portable: bool = outer.portable if outer else False
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = outer.constants if outer else []
        self.read: set[str] = outer.read if outer else set()
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()

    def fresh(self) -> str:
        return f"~{next(self._numbers)}"

    def constant(self, values: ArrayLike, dtype: type = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), self.fresh()))
        return self.constants[-1].name

    def number(self, value: float) -> str:
        return self.constant(value, np.float32)

    def __call__(self, operator: str, *inputs: str | int | list[int], **attributes: Any) -> str:
        """Adds a node with one output. Numbers among the inputs become int64 constants."""
        return self.many(1, operator, *inputs, **attributes)[0]

    def many(self, count: int, operator: str, *inputs: str | int | list[int], **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.read.update(names)
        self.nodes.append(helper.make_node(operator, names, [self.fresh() for _ in range(count)], **attributes))
        return list(self.nodes[-1].output)

    def rename(self, values: Sequence[str], names: Sequence[str]) -> None:
        self.read.update(values)
        self.nodes += [helper.make_node("Identity", [old], [new]) for old, new in zip(values, names, strict=True)]

    def rank(self, node: Node) -> int:
        return len(self.graph.shapes[node.inputs[0]])

    def size(self, x: str, axis: int) -> str:
        """As a vector of one element."""
        return self("Shape", x, start=axis, end=axis + 1)

    def product(self, x: str, start: int, stop: int) -> str:
        """Of the sizes of these axes, as a vector of one element."""
        if stop - start < 2:
            return self.size(x, start) if stop > start else self.constant([1])
        return self("ReduceProd", self("Shape", x, start=start, end=stop))

    def positions(self, x: str, axis: int) -> str:
        return self("Range", 0, self("Squeeze", self.size(x, axis)), 1)

    def along(self, vector: str, axis: int, rank: int) -> str:
        return self("Reshape", vector, [-1 if index == axis else 1 for index in range(rank)])

    def lengths(self, node: Node, axis: int) -> str | None:
        """Each sample's length along an axis of the node's first input, shaped to broadcast; None if not ragged."""
        size = self.graph.ragged_axes(node.inputs[0]).get(axis)
        if size is None:
            return None
        return self.along(
            self("Div", self("Add", lengths_name(size.name), size.offset), size.divisor), 0, self.rank(node)
        )
