"""Which layers run together, a band of lines at a time. An image between them then stays in the cache."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from netwright.engines.native.fusion import Fused, Program
from netwright.engines.native.kernels import suits_winograd
from netwright.engines.native.memory import Sizes
from netwright.graph import ops
from netwright.graph.model import Node
from netwright.graph.sizes import Shape

CACHED_FLOATS = 1 << 18  # for each thread. A smaller image stays in the cache anyway
_MOST_WEIGHTS = 1 << 14  # of a layer, since each band fetches them again


@dataclass(frozen=True, eq=False)
class Banded(ops.Op):
    """(x[, addend]): fused layers of which each reads the one before. Only the last may add."""

    layers: tuple[Node, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        shapes = inputs[:1]
        for node in self.layers[:-1]:
            shapes = node.op.shapes(*shapes)
        return self.layers[-1].op.shapes(*shapes, *inputs[1:])


def passable(program: Program) -> frozenset[str]:
    """The images that one layer could hand to the next in bands."""
    uses = Counter([*program.outputs, *(name for node in program.nodes for name in node.inputs)])
    layers = [node for node in program.nodes if _can_make_bands(node.op)]
    made = {node.outputs[0] for node in layers if len(node.inputs) == 1}
    return frozenset(node.inputs[0] for node in layers if node.inputs[0] in made and uses[node.inputs[0]] == 1)


def too_large(images: frozenset[str], shapes: Sizes, threads: int) -> frozenset[str]:
    return frozenset(name for name in images if math.prod(shapes[name][1:]) > CACHED_FLOATS * threads)


def in_bands(program: Program, passed: frozenset[str]) -> Program:
    """The images that are `passed` are gone from it. Layers that run together stand where the last one stood."""
    nodes, waiting = [], dict[str, tuple[Node, ...]]()
    for node in program.nodes:
        layers = (*waiting.pop(node.inputs[0], ()), node) if node.inputs else (node,)
        if node.outputs[0] in passed:
            waiting[node.outputs[0]] = layers
        elif len(layers) > 1:
            nodes.append(replace(node, op=Banded(layers), inputs=(layers[0].inputs[0], *node.inputs[1:])))
        else:
            nodes.append(node)
    return replace(program, nodes=tuple(nodes))


def _can_make_bands(op: ops.Op) -> bool:
    if not isinstance(op, Fused) or op.convolve is None or op.weight is None or op.weight.ndim != 4:
        return False
    has_line_of_padding = op.convolve.pads[0] > (op.weight.shape[2] - 1) * op.convolve.dilations[0]
    is_unusual = op.convolve.transposed or op.crop or has_line_of_padding or suits_winograd(op)
    return op.weight.size <= _MOST_WEIGHTS and not is_unusual
