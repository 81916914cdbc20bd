"""Tesseract's layers as the graph's primitives, and the graph's weights back in those layers.

Values are (batch, height, width, depth). The graph ends in logits: the final softmax is left to its users.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from netwright.diagnostics.findings import NetwrightError, Pathish, failure
from netwright.formats.tesseract import cells
from netwright.formats.tesseract.layers import DENSE, FEEDBACK, MAX_INPUT_WIDTH, PARALLEL, RECURRENT, Layer
from netwright.formats.tesseract.matrix import Matrix
from netwright.formats.tesseract.naming import single_word, spec_of
from netwright.formats.tesseract.pixels import MAX_VARIABLE_HEIGHT
from netwright.graph import ops
from netwright.graph.builder import Builder
from netwright.graph.model import Array, Graph, Origin, Weights
from netwright.graph.sizes import Free

IMAGE, HEIGHT, WIDTH = "image", "height", "width"
_DEPTH_AXIS = 3
_ACTIVATIONS: dict[str, ops.Op] = {
    "Logistic": ops.Elementwise("sigmoid"),
    "Tanh": ops.Elementwise("tanh"),
    "Relu": ops.Elementwise("relu"),
    "LinLogistic": ops.Clip(0, 1),
    "LinTanh": ops.Clip(-1, 1),
    **dict.fromkeys(("Softmax", "SoftmaxNoCTC", *FEEDBACK), ops.Softmax(_DEPTH_AXIS)),
}
# Stored as cell input, input, forget, output; the primitive wants input, forget, cell input, output.
_GATE_ORDER = [1, 2, 0, 3]

Restore = Callable[[Mapping[str, Array]], list[Array]]
Axes = tuple[int, int]  # which axes a layer takes for y and x


@dataclass(frozen=True)
class Lowered:
    network: Layer
    graph: Graph
    weights: Weights
    restorers: Mapping[str, Restore]

    def network_with(self, weights: Mapping[str, Array]) -> Layer:
        """The tree with these weights, as floats."""

        def visit(layer: Layer, key: str) -> Layer:
            matrices = tuple(map(Matrix, self.restorers[key](weights))) if layer.matrices else ()
            children = tuple(visit(child, _child(key, index)) for index, child in enumerate(layer.children))
            return replace(layer, matrices=matrices, children=children)

        return visit(self.network, "")


def lower(network: Layer, path: Pathish | None, int8: bool = False) -> Lowered:
    """An `int8` network runs in floats, with the saturation at -1 and 1 that its integers would bring."""
    if network.first.kind != "Input":
        raise failure(path, network.position, "the network does not start with an input", "Get the model again.")
    lowering = _Lowering(path, network, int8)
    _, height, width, depth, _ = network.first.numbers
    image = lowering.build.input((Free("batch"), height or Free(HEIGHT), width or Free(WIDTH), depth), IMAGE)
    logits = lowering.layer(network, "", image, (1, 2))
    ragged = [name for name, size in ((HEIGHT, height), (WIDTH, width)) if not size]
    return Lowered(network, lowering.build.graph(logits, ragged=ragged), lowering.build.weights, lowering.restorers)


def _child(key: str, index: int) -> str:
    return f"{key}.{index}" if key else str(index)


def _name(key: str, role: str) -> str:
    return f"layer{key.replace('.', '_')}_{role}"


class _Lowering:
    def __init__(self, path: Pathish | None, network: Layer, int8: bool) -> None:
        self.build = Builder(path)
        self.network = network
        self.int8 = int8
        self.restorers: dict[str, Restore] = {}
        self.inside_word = False

    def layer(self, layer: Layer, key: str, x: str, axes: Axes) -> str:
        if self.inside_word:
            return self.nodes(layer, key, x, axes)
        outer = self.build.origin
        self.build.origin = Origin(key, spec_of(layer), layer.position)
        self.inside_word = single_word(layer) is not None
        result = self.nodes(layer, key, x, axes)
        self.build.origin, self.inside_word = outer, False
        return result

    def nodes(self, layer: Layer, key: str, x: str, axes: Axes) -> str:
        add, kind = self.build.add, layer.kind
        children = [(child, _child(key, index)) for index, child in enumerate(layer.children)]
        if kind == "Series":
            if layer.is_convolution:
                return self.convolution(layer.children[0], *children[1], x, axes)
            for child in children:
                x = self.layer(*child, x, axes)
            return x
        if kind in PARALLEL:
            return add(ops.Concat(_DEPTH_AXIS), *(self.layer(*child, x, axes) for child in children))
        if kind == "XYTranspose":
            return self.layer(*children[0], x, (axes[1], axes[0]))
        if kind == "RTLReversed" and _is_plain_lstm(layer.children[0]):
            return self.lstm(*children[0], x, axes, reverse=True)
        if kind in ("RTLReversed", "TTBReversed"):
            flip = ops.Flip(axes[kind == "RTLReversed"])
            return add(flip, self.layer(*children[0], add(flip, x), axes))
        if kind in ("Maxpool", "Reconfig"):
            return self.reduction(layer, x, axes)
        if kind in DENSE:
            return self.activated(layer, add(ops.Linear(), x, *self.dense(layer, key)[0]))
        if kind in RECURRENT:
            return self.lstm(layer, key, x, axes) if _is_plain_lstm(layer) else self.scanned(layer, key, x, axes)
        if layer is self.network.first:
            return add(ops.Clip(-1, 1), x) if self.int8 else x
        raise self.misplaced(layer)

    def reduction(self, layer: Layer, x: str, axes: Axes) -> str:
        window = layer.numbers[::-1] if axes == (1, 2) else layer.numbers
        y = self.build.add(ops.MaxPool(window) if layer.kind == "Maxpool" else ops.Fold(axes[::-1], layer.numbers), x)
        for size, most in zip(self.build.shapes[y][1:3], (MAX_VARIABLE_HEIGHT, MAX_INPUT_WIDTH), strict=True):
            if isinstance(size, Free) and size.divisor > most:
                message = f"by {spec_of(layer)} the {size.name} is divided by {size.divisor:,}, leaving nothing"
                advice = f"Use smaller windows: a {size.name} that varies is at most {most:,}."
                raise failure(self.build.path, layer.position, message, advice)
        return y

    def activated(self, layer: Layer, x: str) -> str:
        activation = _ACTIVATIONS.get(layer.kind)
        if activation and not (isinstance(activation, ops.Softmax) and layer is self.network.last):
            x = self.build.add(activation, x)
        return self.build.add(ops.Clip(-1, 1), x) if self.int8 and layer.kind in ("Relu", "Linear") else x

    def dense(self, layer: Layer, key: str) -> list[cells.Dense]:
        """Each of the layer's matrices as a weight and a bias."""
        pairs = []
        for index, matrix in enumerate(layer.matrices):
            values, number = matrix.values(), index or ""
            weight = self.build.parameter(_name(key, f"weight{number}"), values[:, :-1])
            pairs.append((weight, self.build.parameter(_name(key, f"bias{number}"), values[:, -1])))
        self.restorers[key] = lambda weights: [np.column_stack([weights[w], weights[b]]) for w, b in pairs]
        return pairs

    def convolution(self, window: Layer, dense: Layer, key: str, x: str, axes: Axes) -> str:
        half_x, half_y = window.numbers
        values = dense.matrices[0].values()
        stored_shape = (dense.outputs, 2 * half_x + 1, 2 * half_y + 1, window.inputs)
        if math.prod(stored_shape[1:]) != dense.inputs:
            raise self.misplaced(window)
        # Stored with the x offset outermost (convolve.cpp). Either order is its own inverse.
        order = (0, 2, 1, 3) if axes == (1, 2) else (0, 1, 2, 3)
        weight = self.build.parameter(_name(key, "weight"), values[:, :-1].reshape(stored_shape).transpose(order))
        bias = self.build.parameter(_name(key, "bias"), values[:, -1])
        self.restorers[key] = lambda weights: [
            np.column_stack([weights[weight].transpose(order).reshape(dense.outputs, -1), weights[bias]])
        ]
        amounts = (0, *(size // 2 for size in self.build.weights[weight].shape[1:3]), 0)
        return self.activated(dense, self.build.add(ops.Conv(), self.build.add(ops.NoisePad(amounts), x), weight, bias))

    def lstm(self, layer: Layer, key: str, x: str, axes: Axes, reverse: bool = False) -> str:
        values = np.concatenate([layer.matrices[gate].values() for gate in _GATE_ORDER])
        pieces = {"input": values[:, : layer.inputs], "recurrent": values[:, layer.inputs : -1], "bias": values[:, -1]}
        names = [self.build.parameter(_name(key, role), piece) for role, piece in pieces.items()]

        def restore(weights: Mapping[str, Array]) -> list[Array]:
            gates = np.split(np.column_stack([weights[name] for name in names]), 4)
            return [gates[index] for index in np.argsort(_GATE_ORDER)]

        self.restorers[key] = restore
        return self.build.add(ops.Lstm(axes[1], reverse, layer.kind == "SummLSTM", cells.CELL_LIMIT), x, *names)

    def scanned(self, layer: Layer, key: str, x: str, axes: Axes) -> str:
        gates = self.dense(layer, key)
        if layer.kind not in FEEDBACK:
            return cells.two_dimensional(self.build, x, axes[0], gates)
        (softmax,) = self.dense(layer.children[0], _child(key, 0))
        bits = layer.feedback if layer.kind == "LSTMBinarySoftmax" else 0
        return self.activated(layer, cells.with_feedback(self.build, x, axes[1], gates, softmax, bits))

    def misplaced(self, layer: Layer) -> NetwrightError:
        message = f"has a {layer.kind} layer in a place where no spec puts one"
        return failure(self.build.path, layer.position, message, "The file is damaged. Get the model again.")


def _is_plain_lstm(layer: Layer) -> bool:
    return layer.kind in ("LSTM", "SummLSTM") and len(layer.matrices) == 4
