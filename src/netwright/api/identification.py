"""What a path is: which toolkit knows it, and as what."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, error, note
from netwright.files.reading import read_head
from netwright.files.signatures import is_text, likeness
from netwright.formats.tesseract.tessdata import installed_model
from netwright.ocr.data.scanning import FORMS, is_data
from netwright.toolkits import KALDI, TESSERACT, TOOLKITS, Toolkit

_MODELS = (
    "A model is a .traineddata or .lstm file, Kaldi's nnet1 model or proto, an FSMN of FunASR or wekws,"
    " Caffe's .prototxt or .caffemodel, or sampleNMT's data_dir."
)


@dataclass(frozen=True)
class Identity:
    """`kind` is in the toolkit's own terms. `path` differs from what was named if that was an installed language."""

    path: Path
    toolkit: Toolkit
    kind: str

    def __str__(self) -> str:
        return self.toolkit.kinds[self.kind]


def identify(path: Path) -> Identity | None:
    """None for a file of no known kind. What is missing, empty or unreadable goes by its name, or else for lines."""
    lines = Identity(path, TESSERACT, "lines")
    with suppress(OSError):  # scanning it for lines says what is wrong
        if not os.path.lexists(path) and (installed := installed_model(path)):
            return Identity(installed, TESSERACT, "model")
        for toolkit in TOOLKITS:
            if kind := toolkit.detect(path):
                return Identity(path, toolkit, kind)
        if has_content(path) and is_data(path):
            return lines
        for toolkit in TOOLKITS:
            if kind := toolkit.guess(path):
                return Identity(path, toolkit, kind)
        if has_content(path):
            return None
    return lines


def has_content(path: Path) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0  # noqa: PTH113, PTH202 (they never raise)


def unknown(path: Path) -> Finding:
    head = read_head(path)
    what = "plain text" if is_text(head) else f"binary data that begins {head[:8].hex(' ')}"
    advice = f"{_MODELS} For lines: {FORMS}"
    if found := likeness(head):
        what, advice = found.what, found.advice or advice
    if (around := KALDI.detect(path.parent)) in ("data", "graph") and is_text(head):
        advice = f"It lies in {KALDI.kinds[around]}. Name that folder, and its files are checked together."
    return error(path, None, f"is neither a model nor data of a known form: it looks like {what}", advice)


def second_opinion(path: Path, findings: list[Finding]) -> list[Finding]:
    """For a file that its name sent to the wrong reader, what it seems to be instead."""
    errors = [finding for finding in findings if finding.severity == "error" and finding.path == str(path)]
    if not errors or not has_content(path) or path.suffix.lower() == ".gz":
        return []
    with suppress(NetwrightError):
        found = likeness(read_head(path))
        if found and found.advice and not any(found.what in str(finding) or finding.places for finding in errors):
            return [note(path, None, f"looks like {found.what}", found.advice)]
    return []
