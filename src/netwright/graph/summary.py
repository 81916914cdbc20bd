"""A graph in the user's terms: one row for each layer of their file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from netwright.diagnostics.findings import Finding
from netwright.graph.model import Graph, Node, Origin, Scan
from netwright.graph.ops import Conv, Linear, Lstm, Memory
from netwright.graph.sizes import Shape, resolved
from netwright.graph.windows import Convolve


@dataclass(frozen=True)
class LayerSummary:
    """`shape` leaves out the batch. `multiplications` is the cost of one sample of the sizes given.

    `sources` are the keys of the layers that it reads, if that is not just the one before.
    """

    key: str
    name: str
    shape: Shape
    parameters: int
    multiplications: int
    sources: tuple[str, ...] | None = None
    kind: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.kind})" if self.kind else self.name


@dataclass(frozen=True)
class Description:
    """What `show` prints: some facts about the file, its layers, and warnings."""

    facts: Mapping[str, str]
    layers: list[LayerSummary]
    findings: tuple[Finding, ...] = ()

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)


def summarise(graph: Graph, sizes: Mapping[str, int]) -> list[LayerSummary]:
    layers: dict[Origin, list[Node]] = {}
    for node in graph.nodes:
        layers.setdefault(node.origin, []).append(node)
    owned = {origin: set[str]() for origin in layers}
    for node in graph.nodes:
        body = [inner for _, inner in node.op.body.all_nodes()] if isinstance(node.op, Scan) else []
        for reader in (node, *body):
            owned[node.origin].update(name for name in reader.inputs if name in graph.parameters)
    return [
        LayerSummary(
            origin.key,
            origin.layer,
            graph.shapes[nodes[-1].outputs[0]][1:],
            sum(math.prod(graph.parameters[name].shape) for name in owned[origin] if graph.parameters[name].rate),
            sum(multiplications(graph, node, sizes) for node in nodes),
        )
        for origin, nodes in layers.items()
    ]


def multiplications(graph: Graph, node: Node, sizes: Mapping[str, int]) -> int:
    """For one entry of the first axis."""
    if isinstance(node.op, Convolve):
        visited = node.inputs[0] if node.op.transposed else node.outputs[0]
        return math.prod(resolved((*graph.shapes[node.inputs[1]], *graph.shapes[visited][2:]), sizes))
    if isinstance(node.op, Scan):
        (steps,) = resolved((graph.shapes[node.inputs[-1]][node.op.axis],), sizes)
        return steps * sum(multiplications(node.op.body, inner, sizes) for inner in node.op.body.nodes)
    if not isinstance(node.op, Conv | Linear | Lstm | Memory):
        return 0
    visited = node.outputs[0] if isinstance(node.op, Conv) else node.inputs[0]
    weights = sum(math.prod(resolved(shape, sizes)) for name in node.inputs[1:] if len(shape := graph.shapes[name]) > 1)
    return weights * math.prod(resolved(graph.shapes[visited][1:-1], sizes))
