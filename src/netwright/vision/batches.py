"""A batch through a net, one size at a time, in either engine."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import mul
from typing import Any

import numpy as np

from netwright.formats.caffe.layer import TINY_COUNT
from netwright.formats.caffe.lowering import Lowered
from netwright.graph.model import Graph
from netwright.graph.sizes import known
from netwright.vision.indices import require_indices
from netwright.vision.network import Network

# NumPy arrays or tensors, by the names that the graph has for them.
Values = Mapping[str, Any]
# Gives a graph's outputs. The values are its inputs, and may replace parameters.
Engine = Callable[[Graph, Values], Sequence[Any]]


@dataclass(frozen=True)
class BatchResult:
    """`parts` has the values of each size, and `samples` their number. `updates` are for the next pass."""

    lowered: Lowered
    parts: list[dict[str, Any]]
    samples: list[int]
    updates: dict[str, Any]

    def whole(self, value: str) -> Any:
        """A loss or metric over the whole batch. What has a row for each sample is that of the last part."""
        pieces, counts = [part[value] for part in self.parts], self.lowered.notes.counts
        if len(pieces) == 1 or not self._is_summary(value):
            return pieces[-1]
        if value not in counts:
            return sum(map(mul, pieces, self.samples)) / sum(self.samples)
        if (count := counts[value]) is None:
            return sum(pieces)
        shares: list[Any] = [part[count] for part in self.parts]
        return sum(map(mul, pieces, shares)) / (sum(shares) + TINY_COUNT)

    def pieces(self, value: str) -> list[Any]:
        """What adds up to the value's sum over the whole batch."""
        return [self.whole(value)] if self._is_summary(value) else [part[value] for part in self.parts]

    def loss(self) -> Any:
        """The weighted sum of those losses that were computed."""
        terms = []
        for value, weight in self.lowered.losses.items():
            if value in self.parts[0]:
                sums = [piece.sum() if piece.ndim else piece for piece in self.pieces(value)]
                terms += sums if weight == 1 else [piece * weight for piece in sums]
        return sum(terms[1:], terms[0]) if terms else 0.0

    def _is_summary(self, value: str) -> bool:
        return value in self.lowered.notes.counts or math.prod(known(self.lowered.graph.shapes[value])) == 1


def shapes_of(part: Values) -> dict[str, tuple[int, ...]]:
    return {name: tuple(values.shape) for name, values in part.items()}


def run_batch(
    network: Network,
    engine: Engine,
    parts: Sequence[Values],
    wanted: Iterable[str],
    updates: Values,
    layers: range | None = None,
) -> BatchResult:
    """`updates` come from the pass before: running statistics that are not yet in the weights, and carried states.

    Only the `layers` run. The parts then also hold the values that those take from the layers before.
    """
    lowered, updates, results = network.form(shapes_of(parts[0])), dict(updates), []
    notes, wanted = lowered.notes, tuple(wanted)
    besides = [*notes.updates.values(), *notes.effects, *network.indices.computed]
    if layers is not None and besides:
        nodes = lowered.graph.nodes[lowered.layers[layers[0]].nodes.start : lowered.layers[layers[-1]].nodes.stop]
        besides = [name for node in nodes for name in node.outputs if name in besides]
    counts = filter(None, map(notes.counts.get, wanted)) if len(parts) > 1 else ()
    outputs = tuple(dict.fromkeys((*wanted, *counts, *besides)))
    for part in parts:
        shapes = shapes_of(part)
        for name, shape in network.at(shapes).notes.carried.items() if notes.carried else ():
            if name not in updates or updates[name].shape != shape:
                updates[name] = np.zeros(shape, np.float32)
        computed = engine(network.program(shapes, outputs, layers), {**updates, **part})
        values = {**part, **dict(zip(outputs, computed, strict=True))}
        updates |= {name: values[value] for name, value in notes.updates.items() if value in values}
        _require_computed_indices(network, values)
        results.append(values)
    samples = [next((len(rows) for rows in part.values() if rows.ndim), 1) for part in parts]
    # Sizes at which the whole batch was declared tell a summary from a row for each sample.
    return BatchResult(network.first if len(parts) > 1 else lowered, results, samples, updates)


def _require_computed_indices(network: Network, values: Values) -> None:
    # ONNX counts a negative index from the end. PyTorch's engine looks before it uses them.
    for value, uses in network.indices.computed.items():
        for use in uses if isinstance(values.get(value), np.ndarray) else ():
            require_indices(use, values[value])
