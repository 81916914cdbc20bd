"""Readying a tree for training: fresh weights, more outputs, or a new top."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.diagnostics.findings import Pathish, failure
from netwright.diagnostics.flags import flag
from netwright.formats.tesseract.layers import DENSE, FEEDBACK, Layer, group
from netwright.formats.tesseract.lowering import lower
from netwright.formats.tesseract.matrix import Matrix
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.vgsl import Extent

_FORGET_GATES = (2, 4)


def initialised(network: Layer, random: np.random.Generator) -> Layer:
    """Small random weights, which the first steps soon outweigh, with the forget gates leaning open."""

    def fill(layer: Layer) -> Layer:
        matrices = []
        for gate, matrix in enumerate(layer.matrices):
            rows, columns = matrix.shape
            values = random.uniform(-1, 1, (rows, columns)).astype(np.float32)
            values[:, : layer.inputs] *= (0.5 / layer.inputs) ** 0.5
            values[:, layer.inputs : -1] *= rows**-0.5
            values[:, -1] = gate in _FORGET_GATES
            matrices.append(Matrix(values))
        return replace(layer, matrices=tuple(matrices))

    return network.mapped(fill)


def with_classes(network: Layer, classes: int) -> Layer:
    """Adds outputs after the old ones."""
    return with_outputs(network, [*range(network.last.outputs), *[None] * (classes - network.last.outputs)])


def with_outputs(network: Layer, sources: Sequence[int | None]) -> Layer:
    """`sources` has the old output for each new one. None starts as their mean, so that it is no likelier than they."""
    if network.kind in DENSE:
        values = network.matrices[0].values()
        rows = np.vstack([values, values.mean(axis=0)])[[-1 if source is None else source for source in sources]]
        return replace(network, outputs=len(sources), matrices=(Matrix(rows),))
    last = with_outputs(network.children[-1], sources)
    layer = replace(network, outputs=len(sources), children=(*network.children[:-1], last))
    if layer.kind not in FEEDBACK:
        return layer
    bits = [bit if bit < network.feedback else None for bit in range(layer.feedback)]
    old_columns = sources if layer.kind == "LSTMSoftmax" else bits
    fed_back = [-1 if column is None else network.inputs + column for column in old_columns]
    columns = [*range(network.inputs), *fed_back, *range(network.inputs + network.feedback, network.numbers[0] + 1)]
    matrices = tuple(Matrix(np.pad(matrix.values(), ((0, 0), (0, 1)))[:, columns]) for matrix in layer.matrices)
    return replace(layer, matrices=matrices, numbers=(len(columns) - 1,))


def cut(network: Layer, index: int, path: Pathish | None) -> tuple[Layer, Extent]:
    """Top-level layers 0 to `index`, and what they give."""
    if not 0 <= index < len(network.children) - 1:
        listed = ", ".join(f"{number} {spec_of(layer)}" for number, layer in enumerate(network.children))
        message = f"{flag('append_index')} {index} is not a layer below this model's output: {listed}"
        raise failure(path, None, message, "Give the number of the last layer to keep.")
    bottom = group("Series", "Series", *network.children[: index + 1])
    graph = lower(bottom, path).graph
    return bottom, Extent(*(size if isinstance(size, int) else 0 for size in graph.shapes[graph.outputs[0]][1:]))


def joined(bottom: Layer, top: Layer) -> Layer:
    return group("Series", "Series", *bottom.children, *top.children)
