"""Everything that goes into the .traineddata file besides the weights."""

from collections.abc import Callable
from importlib.metadata import version

from netwright.diagnostics.findings import Finding, Pathish
from netwright.formats.tesseract import container
from netwright.formats.tesseract.layers import with_bookkeeping
from netwright.formats.tesseract.model import Model, Recogniser
from netwright.graph.model import Weights
from netwright.ocr import dictionary
from netwright.ocr.initial_network import StartingNetwork

_KEEP_SPACES = b"preserve_interword_spaces"


def packager(
    start: StartingNetwork, source: Model | None, words: list[str] | None, wordlist: Pathish | None
) -> tuple[Callable[[Weights], Model], list[Finding]]:
    """The parts of `source` are carried along, with its dictionaries made valid for the grown character set."""
    alphabet = start.alphabet
    findings: list[Finding] = []
    parts = dict(source.parts) if source else {}
    if source and source.alphabet:
        parts |= dictionary.carried_dictionaries(parts, alphabet, source.path)
    if words:
        built, findings = dictionary.build_dictionaries(words, alphabet, wordlist)
        parts |= built
    config = parts.get(container.CONFIG, b"")
    if alphabet.has_unspaced_script and _KEEP_SPACES not in config:
        # Otherwise Tesseract prints a space after every Han, Hangul, kana or Thai character.
        parts[container.CONFIG] = b"\n".join([*config.splitlines(), _KEEP_SPACES + b" 1", b""])
    parts[container.VERSION] = f"netwright {version('netwright')}:{start.spec}".encode()

    def package(weights: Weights) -> Model:
        network = with_bookkeeping(start.lowered.network_with(weights))
        return Model.assemble(Recogniser(network, start.spec.encode(), alphabet.null), alphabet, parts)

    return package, findings
