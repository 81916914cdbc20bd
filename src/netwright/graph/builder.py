"""Builds a graph node by node, checking shapes on the way."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import Pathish, failure
from netwright.graph.model import Graph, Node, Origin, Parameter, PeepholeCell, Scan, Weights
from netwright.graph.ops import Op, ShapeProblem
from netwright.graph.sizes import Shape

# Takes a builder, the states and the slices; gives the new states and then the results.
Cell = Callable[["Builder", Sequence[str], Sequence[str]], Sequence[str]]


class Builder:
    """Nodes belong to the layer in `origin`, which a reader sets before it lowers each one."""

    def __init__(self, path: Pathish | None, outer: "Builder | None" = None, prefix: str = "value") -> None:
        self._prefix: str = outer._prefix if outer else prefix
        self.path = path
        self.origin: Origin = outer.origin if outer else Origin("", "")
        self.shapes: dict[str, Shape] = outer.shapes if outer else {}
        self.weights: Weights = outer.weights if outer else {}
        self._parameters: dict[str, Parameter] = outer._parameters if outer else {}
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()
        self._inputs: dict[str, Shape] = {}
        self._nodes: list[Node] = []

    @property
    def input_count(self) -> int:
        return len(self._inputs)

    @property
    def node_count(self) -> int:
        return len(self._nodes)

    def input(self, shape: Shape, name: str | None = None) -> str:
        name = name or self._new_name()
        self._inputs[name] = self.shapes[name] = shape
        return name

    def parameter(self, name: str, values: ArrayLike, rate: float = 1.0) -> str:
        self.weights[name] = np.array(values, np.float32, order="C")
        return self.declare(name, self.weights[name].shape, rate)

    def declare(self, name: str, shape: tuple[int, ...], rate: float = 1.0) -> str:
        """A parameter whose values are kept elsewhere."""
        self.shapes[name], self._parameters[name] = shape, Parameter(shape, rate)
        return name

    def add(self, op: Op, *inputs: str) -> str:
        (output,) = self.add_many(op, *inputs)
        return output

    def scan(
        self,
        axis: int,
        cell: Cell,
        state_features: Sequence[int],
        *inputs: str,
        initial: Sequence[str] = (),
        whole: Sequence[str] = (),
        ragged: Sequence[str] = (),
        known_as: PeepholeCell | None = None,
    ) -> tuple[str, ...]:
        """With `initial` states, the last ones follow the results. The cell gets `whole` before its slices."""
        body = Builder(self.path, self)
        sliced = [self.shapes[name][:axis] + self.shapes[name][axis + 1 :] for name in inputs]
        states = [body.input((*sliced[0][:-1], features)) for features in state_features]
        outputs = cell(body, states, [body.input(shape) for shape in (*map(self.shapes.__getitem__, whole), *sliced)])
        scan = Scan(axis, body.graph(*outputs, ragged=ragged), len(states), bool(initial), len(whole), known_as)
        return self.add_many(scan, *initial, *whole, *inputs)

    def graph(self, *outputs: str, ragged: Sequence[str] = ()) -> Graph:
        return Graph(self._inputs, tuple(self._nodes), outputs, self._parameters, tuple(ragged))

    def add_many(self, op: Op, *inputs: str) -> tuple[str, ...]:
        try:
            shapes = op.shapes(*(self.shapes[name] for name in inputs))
        except ShapeProblem as problem:
            message = f"{self.origin.layer} {problem.message}"
            raise failure(self.path, self.origin.position, message, problem.advice) from None
        outputs = tuple(self._new_name() for _ in shapes)
        self.shapes.update(zip(outputs, shapes, strict=True))
        self._nodes.append(Node(op, inputs, outputs, self.origin))
        return outputs

    def _new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"
