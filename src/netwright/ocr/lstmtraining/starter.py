"""A network together with a starter, whose character set may or may not be the one that it was trained with."""

from dataclasses import dataclass, replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, failure, note, warning
from netwright.formats.tesseract import surgery
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.checkpoint import Trainer, read_trainer
from netwright.formats.tesseract.layers import with_bookkeeping
from netwright.formats.tesseract.model import Model, read_model
from netwright.formats.tesseract.network import Recogniser
from netwright.ocr.training.packaging import keeping_spaces


@dataclass(frozen=True)
class Saved:
    """A checkpoint, an .lstm file or a whole model. `alphabet` is the network's own, if the file says."""

    path: Path
    recogniser: Recogniser
    trainer: Trainer
    alphabet: Alphabet | None

    @classmethod
    def read(cls, path: Path) -> "Saved":
        model = read_model(path)
        recogniser = model.require_recogniser()
        return cls(path, recogniser, read_trainer(recogniser, path), model.alphabet)

    def fits(self, alphabet: Alphabet) -> bool:
        """Without the network's own character set, only the counts can be compared."""
        if (self.recogniser.network.last.outputs, self.recogniser.null) != (alphabet.classes, alphabet.null):
            return False
        return not self.alphabet or self.alphabet.codes_by_text() == alphabet.codes_by_text()

    def require_fit(self, other: Model, advice: str) -> None:
        alphabet, outputs = other.require_alphabet(), self.recogniser.network.last.outputs
        if not self.fits(alphabet):
            message = f"was not trained with the character set of {other.path}"
            if outputs != alphabet.classes:
                message += f". Code range changed from {outputs} to {alphabet.classes}"
            raise failure(self.path, None, message, advice)


def read_starter(path: Path) -> Model:
    starter = read_model(path)
    if not starter.alphabet:
        advice = "Give --traineddata the starter that combine_lang_model made, or a whole LSTM model."
        raise failure(path, None, "has no character set for an LSTM", advice)
    return starter


def packed(saved: Saved, starter: Model) -> Model:
    """The network among the starter's parts, without the trainer's state."""
    saved.require_fit(starter, "Give --traineddata the starter that it was trained with.")
    network = with_bookkeeping(saved.recogniser.network)
    recogniser = replace(saved.recogniser, network=network, trailer=b"")
    alphabet = starter.require_alphabet()
    return replace(Model.assemble(recogniser, alphabet, keeping_spaces(starter.parts, alphabet)), path=saved.path)


def adapted(saved: Saved, starter: Model, old: Model | None, advice: str) -> tuple[Recogniser, list[Finding]]:
    """With an output for each code of the starter. `old` has the network's character set, if its own file does not."""
    alphabet, findings = starter.require_alphabet(), []
    if old and not saved.alphabet:
        saved.require_fit(old, "Give --old_traineddata the model that this network was taken from.")
    elif old and not saved.fits(old.require_alphabet()):
        message = f"is not the character set of {saved.path}, which has its own"
        findings.append(warning(old.path, None, message, "The network's own is used."))
    before = saved.alphabet or (old and old.alphabet)
    if not before:
        saved.require_fit(starter, advice)
        return saved.recogniser, findings
    sources = alphabet.sources_in(before)
    if sources != list(range(before.classes)):
        message = f"Code range changed from {before.classes} to {alphabet.classes}"
        advice = f"Outputs are matched by their characters; new ones: {sources.count(None)}."
        findings.append(note(saved.path, None, message, advice))
    network = surgery.with_outputs(saved.recogniser.network, sources)
    return replace(saved.recogniser, network=network, null=alphabet.null), findings
