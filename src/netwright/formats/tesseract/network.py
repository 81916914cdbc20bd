"""The tree of layers to and from bytes (network.cpp, plumbing.cpp, lstm.cpp)."""

import itertools
import struct
from collections.abc import Iterator
from dataclasses import replace

from netwright.files.binary import Reader, sized
from netwright.formats.tesseract import layers
from netwright.formats.tesseract.layers import DENSE, FEEDBACK, KINDS, PLUMBING, RECURRENT, Layer
from netwright.formats.tesseract.matrix import read_matrix

_NUMBERS = {"Input": 5, "Convolve": 2, "Maxpool": 2, "Reconfig": 2} | dict.fromkeys(RECURRENT, 1)


def looks_like_network(head: bytes) -> bool:
    return head.startswith(b"\0" + sized(b"Series"))


def read_network(reader: Reader) -> Layer:
    return _read_layer(reader, 0, itertools.count(1))


def write_network(layer: Layer) -> bytes:
    kind = bytes([KINDS.index(layer.kind)]) if layer.kind_as_number else b"\0" + sized(layer.kind.encode())
    fields = (layer.state, layer.backprop, layer.flags, layer.inputs, layer.outputs, layer.weight_count)
    pieces = [kind, struct.pack("<bb4i", *fields), sized(layer.name)]
    pieces.append(struct.pack(f"<{len(layer.numbers)}i", *layer.numbers))
    pieces += [matrix.to_bytes() for matrix in layer.matrices]
    if layer.kind in PLUMBING:
        pieces.append(struct.pack("<I", len(layer.children)))
    pieces += map(write_network, layer.children)
    if layer.kind in PLUMBING and layer.flags & layers.LAYER_RATES:
        pieces.append(struct.pack(f"<I{len(layer.rates)}f", len(layer.rates), *layer.rates))
    return b"".join(pieces)


def _read_layer(reader: Reader, depth: int, counter: Iterator[int]) -> Layer:
    start = reader.offset
    if depth > layers.MAX_DEPTH or next(counter) > layers.MAX_LAYERS:
        raise reader.failure(f"the network is over {layers.MAX_DEPTH} deep or has over {layers.MAX_LAYERS} layers")
    number = reader.integer("B", "a layer")
    kind = str(number) if number >= len(KINDS) else KINDS[number]
    if not number:
        kind = reader.sized_bytes("a layer's type").decode("latin-1")
    if kind not in KINDS[1:]:
        raise reader.failure(f"has a layer of the unknown type {kind[:40]!r}", offset=start)
    state, backprop, flags, inputs, outputs, weight_count = reader.unpack("bb4i", "a layer")
    name = reader.sized_bytes("a layer's name")
    numbers = reader.unpack(f"{_NUMBERS.get(kind, 0)}i", "a layer's sizes")
    layer = Layer(kind, name, inputs, outputs, numbers, state=state, backprop=backprop, flags=flags)
    layer = replace(
        layer, weight_count=weight_count, kind_as_number=bool(number), position=f"byte {reader.base + start}"
    )

    in_training = state == layers.IN_TRAINING
    matrices = [read_matrix(reader, in_training)] if kind in DENSE | RECURRENT else []
    if kind in RECURRENT:
        two_dimensional = numbers[0] - layer.feedback == inputs + 2 * matrices[0].shape[0]
        matrices += [read_matrix(reader, in_training) for _ in range(3 + two_dimensional)]
    count = reader.integer("I", "a group of layers") if kind in PLUMBING else kind in FEEDBACK
    children = tuple(_read_layer(reader, depth + 1, counter) for _ in range(count))
    rates = []
    if kind in PLUMBING and flags & layers.LAYER_RATES:
        rates = reader.array("<f4", reader.integer("I", "the layers' rates"), "the layers' rates").tolist()
    layer = replace(layer, matrices=tuple(matrices), children=children, rates=tuple(rates))
    if not _is_consistent(layer):
        raise reader.failure(f"the sizes of a {kind} layer contradict each other", offset=start)
    return layer


def _is_consistent(layer: Layer) -> bool:
    if layer.kind in DENSE:
        return layer.matrices[0].shape == (layer.outputs, layer.inputs + 1)
    if layer.kind in RECURRENT:
        units, directions = layer.matrices[0].shape[0], len(layer.matrices) - 3
        columns = layer.inputs + layer.feedback + directions * units
        ends = [(child.kind, child.inputs, child.outputs) for child in layer.children]
        gives = ends == [("Softmax", units, layer.outputs)] if ends else units == layer.outputs
        plain_or_flat = directions == 1 or layer.kind == "LSTM"
        shaped = {matrix.shape for matrix in layer.matrices} == {(units, columns + 1)}
        return gives and plain_or_flat and shaped and layer.inputs > 0 and layer.numbers == (columns,)
    if layer.kind in PLUMBING:
        return len(layer.children) == 1 if layer.kind in layers.WRAPPERS else bool(layer.children)
    if layer.kind == "Input":
        _, height, width, depth, _ = layer.numbers
        fits = 0 <= height <= layers.MAX_INPUT_HEIGHT and 0 <= width <= layers.MAX_INPUT_WIDTH
        return fits and (depth in (1, 3) or (height == 1 and 0 < depth <= layers.MAX_INPUT_HEIGHT))
    return min(layer.numbers) >= (0 if layer.kind == "Convolve" else 1)
