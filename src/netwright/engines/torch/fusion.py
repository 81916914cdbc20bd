"""Joins convolutions with the rectifiers and max-pools that follow them, and with each other."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

from netwright.graph.model import Graph, Node
from netwright.graph.ops import Elementwise, Op
from netwright.graph.sizes import Shape
from netwright.graph.windows import Convolve, Pool

Operand = TypeVar("Operand")
_FUSED: dict[int, Graph] = {}


@dataclass(frozen=True)
class Block:
    """Takes a convolution's inputs. A rectifier gives the same before the pool and after it."""

    convolve: Convolve
    rectifies: bool = False
    pool: Pool | None = None

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        shapes = self.convolve.shapes(*inputs)
        return self.pool.shapes(*shapes) if self.pool else shapes


@dataclass(frozen=True)
class Chain(Op):
    """Blocks of which each is all that reads the one before. Takes the first one's input, and each one's `blobs`."""

    blocks: tuple[Block, ...]
    blobs: tuple[int, ...]

    def steps(self, operands: Sequence[Operand]) -> Iterator[tuple[Block, Sequence[Operand]]]:
        for block, count, end in zip(self.blocks, self.blobs, accumulate(self.blobs), strict=True):
            yield block, operands[end - count : end]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        shapes = inputs[:1]
        for block, blobs in self.steps(inputs[1:]):
            shapes = block.shapes(*shapes, *blobs)
        return shapes


def fused(graph: Graph) -> Graph:
    """Remembered for as long as the graph lives."""
    if id(graph) not in _FUSED:
        nodes: list[Node] = []
        for node in graph.nodes:
            op = Chain((Block(node.op),), (len(node.inputs) - 1,)) if isinstance(node.op, Convolve) else node.op
            if nodes and graph.feeds_only(nodes[-1], node) and (chain := _joined(nodes[-1].op, op)):
                inputs = nodes[-1].inputs + node.inputs[1:]
                nodes[-1] = replace(nodes[-1], op=chain, inputs=inputs, outputs=node.outputs)
            else:
                nodes.append(replace(node, op=op))
        _FUSED[id(graph)] = replace(graph, nodes=tuple(nodes))
        weakref.finalize(graph, _FUSED.pop, id(graph))
    return _FUSED[id(graph)]


def _joined(first: Op, second: Op) -> Chain | None:
    if not isinstance(first, Chain):
        return None
    if isinstance(second, Chain):
        return Chain(first.blocks + second.blocks, first.blobs + second.blobs)
    *earlier, last = first.blocks
    if second == Elementwise("relu"):
        return replace(first, blocks=(*earlier, replace(last, rectifies=True)))
    if (
        isinstance(second, Pool)
        and second.function == "max"
        and second.window
        and not (second.may_be_empty or last.pool)
    ):
        return replace(first, blocks=(*earlier, replace(last, pool=second)))
    return None
