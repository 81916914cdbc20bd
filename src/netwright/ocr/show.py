"""`show` for a Tesseract model."""

from netwright.diagnostics.findings import Pathish
from netwright.formats.tesseract.lowering import HEIGHT, IMAGE, WIDTH, lower
from netwright.formats.tesseract.model import read_model
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.pixels import MAX_VARIABLE_HEIGHT
from netwright.formats.tesseract.tessdata import find_model
from netwright.graph.summary import Description, LayerSummary, summarise
from netwright.ocr.dictionary import NUMBER_PART, PUNCTUATION_PART, WORD_PART

_TYPICAL_WIDTH = 1000
_DICTIONARIES = {WORD_PART: "words", PUNCTUATION_PART: "punctuation", NUMBER_PART: "numbers"}


def describe_model(name: Pathish) -> Description:
    """A layer's key is its place in the tree; a top-level one is what `--append-index` takes."""
    model = read_model(find_model(name))
    recogniser = model.require_recogniser()
    network = recogniser.network
    graph = lower(network, model.path).graph
    layers = summarise(graph, {HEIGHT: MAX_VARIABLE_HEIGHT, WIDTH: _TYPICAL_WIDTH})
    facts = {
        "file": str(model.path),
        "spec": spec_of(network),
        "weights": "int8" if recogniser.is_int8 else "float",
        "characters": f"{len(model.alphabet.unicharset):,}" if model.alphabet else "none",
        "dictionaries": ", ".join(kind for part, kind in _DICTIONARIES.items() if model.parts.get(part)) or "none",
        "cost": f"for a line {network.first.numbers[2] or _TYPICAL_WIDTH:,} pixels wide once scaled",
    }
    return Description(facts, [LayerSummary("0", spec_of(network.first), graph.inputs[IMAGE][1:], 0, 0), *layers])
