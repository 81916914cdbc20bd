"""Nodes that neither engine expresses, which run in NumPy, and the parts of a graph around them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from netwright.graph.model import Array, Graph, Node, Scan
from netwright.graph.ops import Op
from netwright.graph.sizes import Shape


class Routine(Protocol):
    def forward(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """It leaves the inputs as they are."""

    def backward(
        self, inputs: Sequence[Array], gradients: Sequence[Array], wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        """A gradient for each input. `inputs` is the very object that `forward` was given."""


@dataclass(frozen=True)
class Host(Op):
    """`results` are the shapes to expect. The routine may give other sizes."""

    routine: Routine
    results: tuple[Shape, ...] = field(compare=False)

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return self.results


def reads(node: Node) -> list[str]:
    """Its inputs, and the parameters that a scan's body takes from around it."""
    if not isinstance(node.op, Scan):
        return list(node.inputs)
    body = node.op.body
    return [*node.inputs, *(name for inner in body.nodes for name in reads(inner) if name in body.parameters)]


def part(graph: Graph, nodes: Sequence[Node], outputs: Iterable[str]) -> Graph:
    """These nodes as a graph of their own, whose inputs are what they take from the rest."""
    outputs, made = tuple(outputs), {name for node in nodes for name in node.outputs}
    taken = dict.fromkeys(name for name in (*(name for node in nodes for name in reads(node)), *outputs))
    inputs = {name: graph.shapes[name] for name in taken if name not in made and name not in graph.parameters}
    parameters = {name: graph.parameters[name] for name in taken if name in graph.parameters}
    return replace(graph, inputs=inputs, nodes=tuple(nodes), outputs=outputs, parameters=parameters)


def pruned(graph: Graph, outputs: Iterable[str]) -> Graph:
    """Only what these values need. The inputs that are left keep their order."""
    outputs = tuple(outputs)
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    cut = part(graph, nodes[::-1], outputs)
    return replace(cut, inputs={name: shape for name, shape in graph.inputs.items() if name in cut.inputs})


def stages(graph: Graph) -> list[Graph | Node]:
    """The host nodes, and as graphs the stretches between them."""
    found: list[Graph | Node] = []
    start = 0
    for index, node in enumerate((*graph.nodes, None)):
        if node is None or isinstance(node.op, Host):
            stretch = graph.nodes[start:index]
            later = {*graph.outputs, *(name for reader in graph.nodes[index:] for name in reader.inputs)}
            if outputs := [name for maker in stretch for name in maker.outputs if name in later]:
                found.append(part(graph, stretch, outputs))
            found += [node] if node else []
            start = index + 1
    return found
