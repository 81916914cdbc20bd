"""Joins convolutions with the crops, sums, rectifiers and max-pools that follow them, and with each other.

It also joins a cross-entropy with its sums.
"""

import weakref
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from netwright.graph.axes import Count, Crop, CrossEntropy, Differs, Total
from netwright.graph.model import Graph, Node
from netwright.graph.ops import Elementwise, Op, ShapeProblem
from netwright.graph.sizes import Shape
from netwright.graph.windows import Convolve, Pool

_FUSED: dict[int, Graph] = {}


@dataclass(frozen=True)
class Block(Op):
    """(x, weight[, bias][, like][, addend]), in the order of the fields. Or (x), for only a pool.

    A rectifier gives the same before the pool and after it.
    """

    convolve: Convolve | None
    has_bias: bool = False
    crop: Crop | None = None
    adds: bool = False
    rectifies: bool = False
    pool: Pool | None = None

    def before_pool(self, *inputs: Shape) -> Shape:
        (shape,) = self.convolve.shapes(*inputs) if self.convolve else inputs
        return self.crop.shapes(shape, inputs[2 + self.has_bias])[0] if self.crop else shape

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        shape = self.before_pool(*inputs)
        if self.adds and inputs[-1] != shape:
            raise ShapeProblem("adds a value of another size", "Run its parts one by one.")
        return self.pool.shapes(shape) if self.pool else (shape,)

    def then(self, op: Op) -> "Block | None":
        """With this after it, if the order of its parts allows that."""
        if not self.convolve:
            return None
        if op == Elementwise("relu"):
            return replace(self, rectifies=True)
        if _is_max_pool(op) and isinstance(op, Pool) and not self.pool:
            return replace(self, pool=op)
        if self.adds or self.rectifies or self.pool:
            return None
        if isinstance(op, Crop) and not self.crop and len(op.offsets) <= len(self.convolve.pads):
            return replace(self, crop=op)
        return replace(self, adds=True) if op == Elementwise("add") else None


@dataclass(frozen=True, eq=False)
class Chain(Op):
    """Blocks in a row. Its values are numbered: first its inputs, then each block's result."""

    blocks: tuple[Block, ...]
    sources: tuple[tuple[int, ...], ...]
    results: tuple[int, ...]

    @cached_property
    def read_inside(self) -> frozenset[int]:
        return frozenset(number for numbers in self.sources for number in numbers)

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        shapes = list(inputs)
        for block, sources in zip(self.blocks, self.sources, strict=True):
            shapes += block.shapes(*(shapes[number] for number in sources))
        return tuple(shapes[number] for number in self.results)


@dataclass(frozen=True)
class SummedLoss(Op):
    """(scores, labels): the total of the losses, and the number of labels that count."""

    loss: CrossEntropy

    @cached_property
    def counted(self) -> Differs:
        # No label is negative, so that number stands for none.
        return Differs(-1 if self.loss.ignored is None else self.loss.ignored)

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (), ()


def fused(graph: Graph) -> Graph:
    """Remembered for as long as the graph lives."""
    if id(graph) not in _FUSED:
        nodes, chained = _with_summed_losses(graph, _in_blocks(graph)), list[Node]()
        for is_block, group in groupby(nodes, lambda node: isinstance(node.op, Block)):
            run = list(group)
            chained += [_chained(graph, run)] if is_block else run
        _FUSED[id(graph)] = replace(graph, nodes=tuple(chained))
        weakref.finalize(graph, _FUSED.pop, id(graph))
    return _FUSED[id(graph)]


def _in_blocks(graph: Graph) -> list[Node]:
    """A block stands where its last part stood, so that all its inputs are ready."""
    found: dict[str, Node] = {}
    for node in graph.nodes:
        if joined := _joined(graph, node, found):
            node = joined
        elif isinstance(node.op, Convolve):
            node = replace(node, op=Block(node.op, len(node.inputs) > 2))
        elif _is_max_pool(node.op) and isinstance(node.op, Pool):
            node = replace(node, op=Block(None, pool=node.op))
        found[node.outputs[0]] = node
    return list(found.values())


def _joined(graph: Graph, node: Node, found: dict[str, Node]) -> Node | None:
    """With the block that makes its input, which leaves `found`."""
    is_sum = node.op == Elementwise("add")
    if not node.inputs or (is_sum and len({graph.shapes[name] for name in node.inputs}) > 1):
        return None
    for x, *others in (node.inputs[::-1], node.inputs) if is_sum else (node.inputs,):
        maker = found.get(x)
        if maker and isinstance(maker.op, Block) and graph.uses[x] == 1 and (block := maker.op.then(node.op)):
            del found[x]
            return replace(maker, op=block, inputs=(*maker.inputs, *others), outputs=node.outputs)
    return None


def _with_summed_losses(graph: Graph, nodes: list[Node]) -> list[Node]:
    # The losses have the sizes of the labels, so those can be counted instead.
    labels = {node.outputs: node.inputs[1:] for node in nodes if isinstance(node.op, CrossEntropy)}
    nodes = [
        replace(node, inputs=labels.get(node.inputs, node.inputs)) if isinstance(node.op, Count) else node
        for node in nodes
    ]
    uses = Counter([*graph.outputs, *(name for node in nodes for name in node.inputs)])
    totals = {node.inputs[0]: node for node in nodes if node.op == Total() and uses[node.inputs[0]] == 1}
    changes: dict[int, Node | None] = {}
    for index, node in enumerate(nodes):
        if isinstance(node.op, CrossEntropy) and (total := totals.get(node.outputs[0])):
            op, count = SummedLoss(node.op), f"{node.outputs[0]}~count"
            for later in nodes[index:]:
                if later.op == op.counted and later.inputs == node.inputs[1:] and later.outputs[0] in totals:
                    counting = totals.pop(later.outputs[0])
                    changes[id(later)], changes[id(counting)], (count,) = None, None, counting.outputs
                    break
            changes[id(node)], changes[id(total)] = replace(node, op=op, outputs=(*total.outputs, count)), None
    return [changed for node in nodes if (changed := changes.get(id(node), node))]


def _chained(graph: Graph, blocks: list[Node]) -> Node:
    made = dict.fromkeys(node.outputs[0] for node in blocks)
    reads = Counter(name for node in blocks for name in node.inputs)
    inputs = tuple(name for name in reads if name not in made)
    numbers = {name: number for number, name in enumerate((*inputs, *made))}
    results = tuple(name for name in made if graph.uses[name] > reads[name] or not reads[name])
    chain = Chain(
        tuple(node.op for node in blocks if isinstance(node.op, Block)),
        tuple(tuple(numbers[name] for name in node.inputs) for node in blocks),
        tuple(numbers[name] for name in results),
    )
    return Node(chain, inputs, results, blocks[0].origin)


def _is_max_pool(op: Op) -> bool:
    return isinstance(op, Pool) and op.function == "max" and bool(op.window) and not op.may_be_empty
