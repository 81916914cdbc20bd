"""The graph: named values, each assigned once, in an order in which they can be computed."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from netwright.graph.ops import Op
from netwright.graph.sizes import Free, Shape, Size

Array = NDArray[np.float32]
Weights = dict[str, Array]


@dataclass(frozen=True)
class Origin:
    """The layer in the user's own file that a node stands for. `key` tells equal layers apart."""

    key: str
    layer: str
    position: str | None = None


@dataclass(frozen=True)
class Node:
    op: Op
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origin: Origin


@dataclass(frozen=True)
class Parameter:
    """`rate` multiplies the learning rate; 0 marks a constant or a running statistic."""

    shape: tuple[int, ...]
    rate: float = 1.0


@dataclass(frozen=True)
class Graph:
    """`ragged` names the free sizes that differ within a batch. An engine takes each sample's length for them.

    With `open_axes`, the sizes of the inputs are an example: the axes that it names, by input, may have any other.
    """

    inputs: Mapping[str, Shape]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    parameters: Mapping[str, Parameter]
    ragged: tuple[str, ...] = ()
    open_axes: Mapping[str, Mapping[int, str]] | None = None

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {name: parameter.shape for name, parameter in self.parameters.items()}
        shapes.update(self.inputs)
        for node in self.nodes:
            shapes.update(zip(node.outputs, node.op.shapes(*(shapes[name] for name in node.inputs)), strict=True))
        return shapes

    @cached_property
    def uses(self) -> Counter[str]:
        return Counter([*self.outputs, *(name for node in self.nodes for name in node.inputs)])

    def feeds_only(self, first: Node, second: Node) -> bool:
        """Whether nothing but `second` sees the result of `first`, so that the two may be fused or swapped."""
        return first.outputs == second.inputs[:1] and self.uses[first.outputs[0]] == 1

    def ragged_axes(self, name: str) -> dict[int, Free]:
        sizes = enumerate(self.shapes[name])
        return {axis: size for axis, size in sizes if isinstance(size, Free) and size.name in self.ragged}

    def all_nodes(self) -> Iterator[tuple["Graph", Node]]:
        """Every node with the graph that holds it, those inside scans included."""
        for node in self.nodes:
            yield self, node
            if isinstance(node.op, Scan):
                yield from node.op.body.all_nodes()


@dataclass(frozen=True)
class PeepholeCell:
    """An LSTM cell with peepholes and a projection, by the names of its parameters.

    Its states are the cell and the projected output, which is also its result. Its slices are the input's share of
    the gates: candidate, input, forget and output. The last three have peepholes.
    """

    recurrent: str
    projection: str
    peepholes: tuple[str, ...]
    cell_limit: float = math.inf
    gate_gradient_limit: float = math.inf
    cell_gradient_limit: float = math.inf
    gradient_ignores_cell_limit: bool = False


@dataclass(frozen=True)
class Scan(Op):
    """Runs `body` on each slice of the inputs along `axis`, forwards, and stacks its results there.

    The body takes the states, which start at zero, and then the slices. It gives the new states and then its
    results. It sees the parameters of the graph around it. If the states are `carried`, the first ones come before
    the other inputs, and the last ones after the results. The next `whole` inputs are not sliced: each step sees
    all of them, after its states.

    `known_as` says what the body computes, so that an engine may run a kernel instead. Whoever changes the body
    must drop it.
    """

    axis: int
    body: Graph
    states: int
    carried: bool = False
    whole: int = 0
    known_as: PeepholeCell | None = None

    @property
    def state_features(self) -> list[Size]:
        return [shape[-1] for shape in list(self.body.inputs.values())[: self.states]]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        results = (self.body.shapes[name] for name in self.body.outputs[self.states :])
        stacked = ((*shape[: self.axis], inputs[-1][self.axis], *shape[self.axis :]) for shape in results)
        return (*stacked, *inputs[: self.states * self.carried])
