"""Readying a tree for training: fresh weights, more outputs, or a new top."""

from dataclasses import replace

import numpy as np

from netwright.diagnostics.findings import Pathish, failure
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
    """Adds outputs after the old ones. Each starts as the mean of the old rows, so that it is no likelier than they."""
    if network.kind in DENSE:
        values = network.matrices[0].values()
        grown = np.vstack([values, *[values.mean(axis=0)] * (classes - len(values))])
        return replace(network, outputs=classes, matrices=(Matrix(grown),))
    layer = replace(
        network, outputs=classes, children=(*network.children[:-1], with_classes(network.children[-1], classes))
    )
    if layer.kind not in FEEDBACK:
        return layer
    new_columns = [network.inputs + network.feedback] * (layer.feedback - network.feedback)
    matrices = tuple(Matrix(np.insert(matrix.values(), new_columns, 0, axis=1)) for matrix in layer.matrices)
    return replace(layer, matrices=matrices, numbers=(layer.numbers[0] + len(new_columns),))


def cut(network: Layer, index: int, path: Pathish | None) -> tuple[Layer, Extent]:
    """Top-level layers 0 to `index`, and what they give."""
    if not 0 <= index < len(network.children) - 1:
        listed = ", ".join(f"{number} {spec_of(layer)}" for number, layer in enumerate(network.children))
        message = f"--append-index {index} is not a layer below this model's output: {listed}"
        raise failure(path, None, message, "Give the number of the last layer to keep.")
    bottom = group("Series", "Series", *network.children[: index + 1])
    graph = lower(bottom, path).graph
    return bottom, Extent(*(size if isinstance(size, int) else 0 for size in graph.shapes[graph.outputs[0]][1:]))


def joined(bottom: Layer, top: Layer) -> Layer:
    return group("Series", "Series", *bottom.children, *top.children)
