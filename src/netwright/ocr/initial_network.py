"""The network that training starts from: a spec, a model, or a model's lower layers under a new top."""

from dataclasses import dataclass, replace

import numpy as np

from netwright.diagnostics.findings import Finding, failure, note
from netwright.diagnostics.flags import flag
from netwright.formats.tesseract import surgery
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.layers import DENSE, Layer
from netwright.formats.tesseract.lowering import Lowered
from netwright.formats.tesseract.model import Model
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.vgsl import parse_spec, with_excerpt
from netwright.graph.model import Node
from netwright.ocr.network_check import checked

DEFAULT_SPEC = "[1,36,0,1 Ct3,3,16 Mp3,3 Lfys48 Lfx96 Lrx96 Lfx192 O1c]"
_FEWEST_CLASSES = 2  # the space and the null, which is what a spec without a count gets


@dataclass(frozen=True)
class StartingNetwork:
    """The first `trained_layers` top-level layers have trained weights, and the others random ones."""

    lowered: Lowered
    alphabet: Alphabet
    spec: str
    trained_layers: int
    findings: tuple[Finding, ...]

    @property
    def has_new_output(self) -> bool:
        return self.trained_layers < len(self.lowered.network.children)

    def is_new(self, node: Node) -> bool:
        return int(node.origin.key.partition(".")[0] or 0) >= self.trained_layers


@dataclass(frozen=True)
class Start:
    """`spec` is the whole network, or with `append_index` the new top, or None to keep all of the model."""

    model: Model | None
    spec: str | None
    append_index: int | None

    @classmethod
    def of(cls, model: Model | None, spec: str | None, append_index: int | None) -> "Start":
        if append_index is not None:
            if not model or not spec:
                advice = f"Give {flag('from')} MODEL and the new top as {flag('spec')}, such as '[Lfx192 O1c]'."
                message = f"{flag('append_index')} needs a model to cut and a spec to put on it"
                raise failure(None, None, message, advice)
            model.require_recogniser()
        elif model and model.recogniser:
            if spec:
                advice = "Leave out --spec to fine-tune it, or add --append-index K to replace the layers above K."
                raise failure(model.path, None, "has a network of its own, so --spec would be ignored", advice)
        else:
            if model and not model.alphabet:
                model.require_recogniser()
            spec = DEFAULT_SPEC if spec is None else spec
        return cls(model, spec, append_index)

    def network_for(self, characters: set[str], seed: int) -> StartingNetwork:
        """With no `characters`, as before the data is read, the class count is left unchecked."""
        model, random = self.model, np.random.default_rng(seed)
        # A model's own character set only grows, so that its outputs and dictionaries keep their meaning.
        alphabet = model.alphabet.extended(characters) if model and model.alphabet else Alphabet.build(characters)
        classes = alphabet.classes if characters or (model and model.alphabet) else None
        path, findings = model.path if model else flag("spec"), []
        bottom = model.recogniser.network if model and model.recogniser else None
        if bottom:
            checked(bottom, path)

        if self.spec is not None:
            below = None
            if bottom and self.append_index is not None:
                bottom, below = surgery.cut(bottom, self.append_index, path)
            parsed = parse_spec(self.spec, classes, below)
            top, findings = surgery.initialised(parsed.network, random), list(parsed.findings)
            if classes is None and (stated := parsed.network.last).outputs > _FEWEST_CLASSES:
                message = f"the spec states {stated.outputs} classes, but the data decides how many there are"
                advice = "Name the lines too, to compare the two; or leave the count out, as in O1c."
                findings.append(with_excerpt(note(flag("spec"), stated.position, message, advice), self.spec))
            network, trained = (surgery.joined(bottom, top), len(bottom.children)) if bottom else (top, 0)
        else:
            assert model is not None and bottom is not None
            if model.alphabet:
                network, trained = surgery.with_classes(bottom, alphabet.classes), len(bottom.children)
            else:
                network, trained = _with_new_output(bottom, alphabet.classes, random, model), len(bottom.children) - 1
                advice = "Nothing says which character each output is. To keep them, train from the .traineddata file."
                findings.append(note(path, None, "in training, its output layer starts anew", advice))
        lowered, more = checked(network, path, classes, self.spec or "")
        spec = spec_of(network) if bottom else parsed.text
        return StartingNetwork(lowered, alphabet, spec, trained, (*findings, *more))


def _with_new_output(network: Layer, classes: int, random: np.random.Generator, model: Model) -> Layer:
    if network.children[-1].kind not in DENSE:
        model.require_alphabet()
    bottom, below = surgery.cut(network, len(network.children) - 2, model.path)
    top = parse_spec("[O2c]", classes, below).network
    top = top.mapped(lambda layer: replace(layer, name=b"Output", position=None) if layer.matrices else layer)
    return surgery.joined(bottom, surgery.initialised(top, random))
