"""Where a program's values lie. That does not depend on their sizes."""

import math
from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from netwright.engines.native.arrays import VIEWS
from netwright.engines.native.fusion import IMAGE_RANKS, Program
from netwright.graph.axes import View
from netwright.graph.model import Array, Node
from netwright.graph.ops import Concat

Sizes = Mapping[str, tuple[int, ...]]
_LINE_FLOATS = 16


def aligned_floats(count: int) -> Array:
    """They begin on a cache line, and are not initialised."""
    memory = np.empty(count + _LINE_FLOATS, np.float32)
    start = -memory.ctypes.data // memory.itemsize % _LINE_FLOATS
    return memory[start : start + count]


def channels_last(memory: Array, shape: tuple[int, ...]) -> Array:
    last = len(shape) - 1
    return memory.reshape(shape[0], *shape[2:], shape[1]).transpose(0, last, *range(1, last))


def joins_channels(node: Node, program: Program) -> bool:
    return node.op == Concat(1) and len(program.shapes[node.outputs[0]]) in IMAGE_RANKS[1:]


class Layout:
    """Values share a few slots of one arena. What is `joined` by a concatenation is written straight into that."""

    def __init__(self, program: Program) -> None:
        nodes = [node for node in program.nodes if node.outputs[0] not in program.fixed]
        views = {node.outputs[0]: node for node in nodes if isinstance(node.op, VIEWS)}
        # A reshape copies what is not contiguous, and so has memory of its own.
        self._reshaped = {name for name, node in views.items() if isinstance(node.op, View)}
        self.joined: dict[str, tuple[Node, int]] = {}
        owners: dict[str, str] = {}
        for node in (node for node in reversed(nodes) if joins_channels(node, program)):
            for index, name in enumerate(node.inputs):
                if name not in self.joined and name not in views and name not in program.fixed:
                    self.joined[name], owners[name] = (node, index), owners.get(node.outputs[0], node.outputs[0])

        steps = [((), program.inputs), *((node.inputs, node.outputs) for node in nodes), (program.outputs, ())]
        memories: dict[str, list[str]] = {}
        last_uses: dict[str, int] = {}
        for index, (read, made) in enumerate(steps):
            for name in made:
                own = [owners.get(name, name)] if name not in views or name in self._reshaped else []
                memories[name] = own + (memories[read[0]] if name in views else [])
            last_uses.update((memory, index) for name in (*read, *made) for memory in memories.get(name, ()))

        # The slot that was freed last is still in the cache.
        self._slots: dict[str, int] = {}
        self._count, free = 0, list[int]()
        for index, (read, made) in enumerate(steps):
            for memory in (memory for name in made for memory in memories[name] if memory not in self._slots):
                self._slots[memory], self._count = (free.pop(), self._count) if free else (self._count, self._count + 1)
            used = dict.fromkeys(memory for name in (*read, *made) for memory in memories.get(name, ()))
            free += [self._slots[memory] for memory in used if last_uses[memory] == index]

    def starts(self, shapes: Sizes) -> list[int]:
        """Of each slot, and then the arena's size."""
        lines = [0] * self._count
        for name, slot in self._slots.items():
            lines[slot] = max(lines[slot], -(-math.prod(shapes[name]) // _LINE_FLOATS))
        return [0, *(total * _LINE_FLOATS for total in accumulate(lines))]

    def arrays(self, shapes: Sizes, starts: list[int], arena: Array) -> dict[str, Array]:
        """Each has the graph's order of axes, however it lies in memory. Views of other values are left out."""
        found = {}
        for name, slot in self._slots.items():
            shape = shapes[name]
            memory = arena[starts[slot] : starts[slot] + math.prod(shape)]
            is_image = len(shape) in IMAGE_RANKS[1:] and name not in self._reshaped
            found[name] = channels_last(memory, shape) if is_image else memory.reshape(shape)
        for name, (node, index) in self.joined.items():
            first = sum(shapes[earlier][1] for earlier in node.inputs[:index])
            found[name] = found[node.outputs[0]][:, first : first + shapes[name][1]]
        return found
