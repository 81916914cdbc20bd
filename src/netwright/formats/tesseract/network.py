"""A model's lstm part and its tree of layers, to and from bytes (lstmrecognizer.cpp, network.cpp, lstm.cpp)."""

import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

from netwright.files.binary import Reader, sized
from netwright.formats.tesseract import layers
from netwright.formats.tesseract.layers import DENSE, FEEDBACK, KINDS, PLUMBING, RECURRENT, STOCK_RATE, Layer
from netwright.formats.tesseract.matrix import read_matrix
from netwright.formats.tesseract.recoder import Recoder, read_recoder
from netwright.formats.tesseract.unicharset import Unicharset, read_unicharset

INT8, RECODED = 1, 64
_NUMBERS = {"Input": 5, "Convolve": 2, "Maxpool": 2, "Reconfig": 2} | dict.fromkeys(RECURRENT, 1)


@dataclass(frozen=True)
class Recogniser:
    """The lstm part. `spec` is only a note; the tree is what runs. `trailer` is the rest of a checkpoint."""

    network: Layer
    spec: bytes
    null: int
    flags: int = RECODED
    iterations: tuple[int, int] = (0, 0)
    optimiser: bytes = struct.pack("<3f", 0.999, STOCK_RATE, 0.5)
    unicharset: Unicharset | None = None
    recoder: Recoder | None = None
    trailer: bytes = b""

    @property
    def is_int8(self) -> bool:
        return bool(self.flags & INT8)

    def as_int8(self) -> "Recogniser":
        def convert(layer: Layer) -> Layer:
            return replace(layer, state=0, matrices=tuple(matrix.as_int8() for matrix in layer.matrices))

        if self.is_int8:
            return self
        return replace(self, network=self.network.mapped(convert), flags=self.flags | INT8, trailer=b"")

    def as_float(self) -> "Recogniser":
        def convert(layer: Layer) -> Layer:
            return replace(layer, matrices=tuple(matrix.as_float() for matrix in layer.matrices))

        return replace(self, network=self.network.mapped(convert), flags=self.flags & ~INT8)

    def to_bytes(self) -> bytes:
        unicharset, recoder = (b"" if part is None else part.to_bytes() for part in (self.unicharset, self.recoder))
        counters = struct.pack("<4i", self.flags, *self.iterations, self.null)
        middle = sized(self.spec) + counters + self.optimiser
        return write_network(self.network) + unicharset + middle + recoder + self.trailer


def looks_like_network(head: bytes) -> bool:
    return head.startswith(b"\0" + sized(b"Series"))


def read_recogniser(reader: Reader) -> Recogniser:
    network = read_network(reader)
    embedded = re.match(rb"\d+\r?\nNULL", reader.data[reader.offset : reader.offset + 20])
    unicharset = read_unicharset(reader) if embedded else None
    spec = reader.sized_bytes("the spec")
    flags, trained, sampled, null = reader.unpack("4i", "the training counters")
    matrices = (matrix for layer in network.walk() for matrix in layer.matrices)
    if any((matrix.scales is None) == bool(flags & INT8) for matrix in matrices):
        raise reader.failure("the flags and the weights disagree on whether it is int8", offset=reader.offset - 16)
    optimiser = reader.take(12, "the optimiser's settings")
    recoder = read_recoder(reader) if embedded and flags & RECODED else None
    trailer = reader.take(reader.remaining, "the rest")
    return Recogniser(network, spec, null, flags, (trained, sampled), optimiser, unicharset, recoder, trailer)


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
