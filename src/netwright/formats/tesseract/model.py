"""A whole model: a .traineddata file, or its lstm part alone."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from netwright.diagnostics.findings import failure
from netwright.files.binary import Reader
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.files.reading import HEAD_BYTES, read_bytes
from netwright.files.signatures import likeness
from netwright.formats.tesseract import container
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.checkpoint import embedded_alphabet
from netwright.formats.tesseract.network import RECODED, Recogniser, looks_like_network, read_recogniser
from netwright.formats.tesseract.recoder import read_recoder
from netwright.formats.tesseract.unicharset import read_unicharset

MAX_BYTES = 1 << 30
# The names that `combine_tessdata -u` gives these parts.
_SIBLINGS = {container.UNICHARSET: ".lstm-unicharset", container.RECODER: ".lstm-recoder"}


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
        recogniser = read_recogniser(Reader(data, path))
        parts = _siblings(path) if recogniser.unicharset is None else {}
        model = _from_parts(recogniser, parts, container.SLOTS, path)
        alphabet = None if model.alphabet else embedded_alphabet(recogniser, path)
        return replace(Model.assemble(recogniser, alphabet, {}), path=path) if alphabet else model
    if not container.looks_like_container(data):
        raise failure(path, "byte 0", *_what_else(data))
    slots, parts = container.read_container(Reader(data, path))
    # Tesseract takes an empty part for an absent one.
    filled = container.LSTM in parts and parts[container.LSTM].remaining
    return _from_parts(read_recogniser(parts.pop(container.LSTM)) if filled else None, parts, slots, path)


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
