"""Joins convolutions with the rectifiers and max-pools that follow them."""

import weakref
from dataclasses import dataclass, replace

from netwright.graph.model import Graph, Node
from netwright.graph.ops import Elementwise, Op
from netwright.graph.sizes import Shape
from netwright.graph.windows import Convolve, Pool

_FUSED: dict[int, Graph] = {}


@dataclass(frozen=True)
class Block(Op):
    """Takes a convolution's inputs. A rectifier gives the same before the pool and after it."""

    convolve: Convolve
    rectifies: bool = False
    pool: Pool | None = None

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        shapes = self.convolve.shapes(*inputs)
        return self.pool.shapes(*shapes) if self.pool else shapes


def fused(graph: Graph) -> Graph:
    """Remembered for as long as the graph lives."""
    if id(graph) not in _FUSED:
        nodes: list[Node] = []
        for node in graph.nodes:
            if nodes and graph.feeds_only(nodes[-1], node) and (block := _joined(nodes[-1].op, node.op)):
                nodes[-1] = replace(nodes[-1], op=block, outputs=node.outputs)
            else:
                nodes.append(replace(node, op=Block(node.op)) if isinstance(node.op, Convolve) else node)
        _FUSED[id(graph)] = replace(graph, nodes=tuple(nodes))
        weakref.finalize(graph, _FUSED.pop, id(graph))
    return _FUSED[id(graph)]


def _joined(first: Op, second: Op) -> Block | None:
    if not isinstance(first, Block):
        return None
    if second == Elementwise("relu"):
        return replace(first, rectifies=True)
    is_maximum = isinstance(second, Pool) and second.function == "max" and second.window and not second.may_be_empty
    return replace(first, pool=second) if isinstance(second, Pool) and is_maximum and not first.pool else None
