"""A whole model: a .traineddata file, or its lstm part alone (lstmrecognizer.cpp)."""

import os
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from netwright.diagnostics.findings import failure
from netwright.files.binary import Reader, sized
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.files.reading import HEAD_BYTES, read_bytes
from netwright.files.signatures import likeness
from netwright.formats.tesseract import container
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.checkpoint import own_alphabet
from netwright.formats.tesseract.layers import STOCK_RATE, Layer
from netwright.formats.tesseract.network import looks_like_network, read_network, write_network
from netwright.formats.tesseract.recoder import Recoder, read_recoder
from netwright.formats.tesseract.unicharset import Unicharset, read_unicharset

MAX_BYTES = 1 << 30
INT8, RECODED = 1, 64
# The names that `combine_tessdata -u` gives these parts.
_SIBLINGS = {container.UNICHARSET: ".lstm-unicharset", container.RECODER: ".lstm-recoder"}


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


@dataclass(frozen=True)
class Model:
    """A starter has no recogniser, and a lone .lstm file may have no alphabet. `parts` holds all but the lstm part."""

    recogniser: Recogniser | None
    alphabet: Alphabet | None
    parts: Mapping[int, bytes] = field(default_factory=dict)
    slots: int = container.SLOTS
    path: Path | None = None

    @classmethod
    def assemble(cls, recogniser: Recogniser | None, alphabet: Alphabet, parts: Mapping[int, bytes]) -> "Model":
        unicharset, recoder = alphabet.unicharset.to_bytes(), alphabet.recoder.to_bytes()
        if recogniser:
            # With both parts there, Tesseract would misread a character set inside the lstm part.
            recogniser = replace(recogniser, flags=recogniser.flags | RECODED, unicharset=None, recoder=None)
        return cls(recogniser, alphabet, {**parts, container.UNICHARSET: unicharset, container.RECODER: recoder})

    def require_recogniser(self) -> Recogniser:
        if self.recogniser:
            return self.recogniser
        if self.alphabet:
            advice = "Use the finished model (tesstrain's is data/NAME.traineddata), or train from this one."
            raise failure(self.path, None, "is a starter: it has a character set but no network", advice)
        advice = "Use a model from tessdata_best or tessdata_fast."
        raise failure(self.path, None, "has no LSTM network; it is for Tesseract's legacy engine alone", advice)

    def require_alphabet(self) -> Alphabet:
        if self.alphabet:
            return self.alphabet
        advice = "Use the .traineddata file, or put its .lstm-unicharset and .lstm-recoder files beside this one."
        raise failure(self.path, None, "has a network but no character set", advice)

    def to_bytes(self) -> bytes:
        lstm = {container.LSTM: self.recogniser.to_bytes()} if self.recogniser else {}
        return container.write_container(self.slots, {**self.parts, **lstm})


def looks_like_model(head: bytes) -> bool:
    return container.looks_like_container(head) or looks_like_network(head)


def read_model(path: Path) -> Model:
    data = read_bytes(path, MAX_BYTES)
    if looks_like_network(data):
        recogniser = _read_recogniser(Reader(data, path))
        parts = _siblings(path) if recogniser.unicharset is None else {}
        model = _from_parts(recogniser, parts, container.SLOTS, path)
        alphabet = None if model.alphabet else own_alphabet(model)
        return replace(Model.assemble(recogniser, alphabet, {}), path=path) if alphabet else model
    if not container.looks_like_container(data):
        raise failure(path, "byte 0", *_what_else(data))
    slots, parts = container.read_container(Reader(data, path))
    # Tesseract takes an empty part for an absent one.
    filled = container.LSTM in parts and parts[container.LSTM].remaining
    return _from_parts(_read_recogniser(parts.pop(container.LSTM)) if filled else None, parts, slots, path)


def model_files(path: Path) -> list[Path]:
    """`path`, and for a .lstm file the two beside it: all that `write_model` may write."""
    if path.suffix.lower() != ".lstm":
        return [path]
    return [path, *(path.with_suffix(suffix) for suffix in _SIBLINGS.values())]


def write_model(model: Model, path: Path, outputs: Outputs = ALWAYS_REPLACE) -> None:
    """A path that ends in .lstm gets the network alone, with the character set in files beside it."""
    if path.suffix.lower() != ".lstm":
        if model.recogniser:
            model.require_alphabet()
        outputs.write(path, model.to_bytes())
        return
    recogniser = model.require_recogniser()
    for slot, suffix in _SIBLINGS.items():
        if slot in model.parts:
            outputs.write(path.with_suffix(suffix), model.parts[slot])
    outputs.write(path, recogniser.to_bytes())


def _what_else(data: bytes) -> tuple[str, str]:
    if not data:
        return "is empty", "Copy or download the model again."
    advice = "Name a .traineddata or .lstm file."
    if found := likeness(data[:HEAD_BYTES]):
        return f"looks like {found.what}, not a Tesseract model", found.advice or advice
    return "is not a Tesseract model", advice


def _siblings(path: Path) -> dict[int, Reader]:
    files = {slot: path.with_suffix(suffix) for slot, suffix in _SIBLINGS.items()}
    present = {slot: file for slot, file in files.items() if os.path.exists(file)}  # noqa: PTH110 (never raises)
    return {slot: Reader(read_bytes(file, MAX_BYTES), file) for slot, file in present.items()}


def _from_parts(recogniser: Recogniser | None, parts: dict[int, Reader], slots: int, path: Path) -> Model:
    filled = {slot: reader for slot, reader in parts.items() if reader.remaining}
    unicharset, recoder = (recogniser.unicharset, recogniser.recoder) if recogniser else (None, None)
    if unicharset is None and container.UNICHARSET in filled:
        unicharset = read_unicharset(filled[container.UNICHARSET])
        if not recogniser or recogniser.flags & RECODED:
            if container.RECODER not in filled:
                raise failure(path, None, "has a character set but no recoder", "Copy or download the model again.")
            recoder = read_recoder(filled[container.RECODER])
    null = recogniser.null if recogniser else None
    alphabet = None if unicharset is None else Alphabet.of(unicharset, recoder, null, path)
    if recogniser and alphabet and recogniser.network.last.outputs != alphabet.classes:
        message = f"the network has {recogniser.network.last.outputs} outputs, but its recoder has {alphabet.classes}"
        advice = "Its parts come from different models. Pack the network with the starter that it was trained with."
        raise failure(path, recogniser.network.last.position, message, advice)
    return Model(recogniser, alphabet, {slot: bytes(reader.data) for slot, reader in parts.items()}, slots, path)


def _read_recogniser(reader: Reader) -> Recogniser:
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
