"""What a path is: which job knows it, and as what."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from netwright.api.page_files import holds_pages
from netwright.diagnostics.findings import Finding, NetwrightError, error, note
from netwright.files.reading import read_head
from netwright.files.signatures import is_text, likeness
from netwright.formats.nmt import names as nmt_names
from netwright.formats.tesseract.model import looks_like_model
from netwright.formats.tesseract.tessdata import installed_model
from netwright.ocr.data.scanning import FORMS, is_data
from netwright.speech import kinds as kaldi_kinds
from netwright.training import run_folder
from netwright.vision import kinds as caffe_kinds

Toolkit = Literal["tesseract", "kaldi", "caffe", "nmt", "netwright"]
_TESSERACT_ENDINGS = (".traineddata", ".lstm", ".checkpoint")
_MODELS = (
    "A model is a .traineddata or .lstm file, Kaldi's nnet1 model or proto, Caffe's .prototxt or .caffemodel,"
    " or sampleNMT's data_dir."
)
_NAMES: dict[Toolkit, dict[str, str]] = {
    "tesseract": {"model": "a Tesseract model", "lines": "a set of lines", "pages": "a scan or a PDF"},
    "kaldi": {
        "proto": "a Kaldi proto",
        "model": "a Kaldi nnet1 model",
        "transitions": "a Kaldi transition model",
        "counts": "Kaldi's class counts",
        "matrix": "a Kaldi matrix",
        "fst": "an FST",
        "table": "a Kaldi table",
        "data": "a Kaldi data folder",
        "alignments": "a folder of Kaldi's alignments",
        "graph": "a Kaldi graph folder",
    },
    "caffe": {
        "text": "a Caffe net or solver",
        "weights": "Caffe's weights",
        "state": "a Caffe solver's state",
        "mean": "a Caffe mean file",
        "hdf5": "HDF5 data",
        "hdf5 list": "a list of HDF5 files",
        "lmdb": "an LMDB database",
        "folder": "a folder of Caffe's files",
    },
    "nmt": {
        "folder": "sampleNMT's data_dir",
        "weights": "one of sampleNMT's weight files",
        "vocabulary": "a vocabulary",
        "merges": "BPE merges",
        "text": "sentences, one on each line",
    },
    "netwright": {"run": "a run folder"},
}


@dataclass(frozen=True)
class Identity:
    """`kind` is in the toolkit's own terms. `path` differs from what was named if that was an installed language."""

    path: Path
    toolkit: Toolkit
    kind: Any

    def __str__(self) -> str:
        return _NAMES[self.toolkit][self.kind]


def identify(path: Path) -> Identity | None:
    """None for a file of no known kind. What is missing, empty or unreadable goes by its name, or else for lines."""
    try:
        if not os.path.lexists(path) and (installed := installed_model(path)):
            return Identity(installed, "tesseract", "model")
        # Text and `vocab.*` go by names that the other toolkits' files may have too.
        nmt_kind = nmt_names.kind_of(path)
        if nmt_kind not in (None, "text", "vocabulary") or path.name in nmt_names.VOCABULARIES:
            return Identity(path, "nmt", nmt_kind)
        if caffe_kind := caffe_kinds.kind_of(path):
            return Identity(path, "caffe", caffe_kind)
        if _is_run_folder(path):
            return Identity(path, "netwright", "run")
        if kaldi_kind := kaldi_kinds.kind_of(path):
            return Identity(path, "kaldi", kaldi_kind)
        if path.suffix.lower() in _TESSERACT_ENDINGS or looks_like_model(read_head(path)):
            return Identity(path, "tesseract", "model")
        if holds_pages(path):
            return Identity(path, "tesseract", "pages")
        if caffe_kinds.files_in(path):
            return Identity(path, "caffe", "folder")
        size = path.stat().st_size if path.is_file() else None
        holds_no_lines = size and not is_data(path)
        if nmt_kind and (holds_no_lines or size == 0):
            return Identity(path, "nmt", nmt_kind)
        if holds_no_lines:
            kaldi_kind = None if path.suffix != ".gz" and likeness(read_head(path)) else kaldi_kinds.guessed_kind(path)
            return kaldi_kind and Identity(path, "kaldi", kaldi_kind)
    except OSError:
        pass  # scanning it says what is wrong
    return Identity(path, "tesseract", "lines")


def _is_run_folder(path: Path) -> bool:
    """One that is also a Kaldi folder counts as that, but not for its best.nnet alone."""
    if not (path / run_folder.DESCRIPTION).is_file():
        return False
    return kaldi_kinds.kind_of(path) in (None, "model") and not os.path.lexists(path / kaldi_kinds.MODEL)


def unknown(path: Path) -> Finding:
    found = likeness(head := read_head(path))
    what = found.what if found else "plain text" if is_text(head) else f"binary data that begins {head[:8].hex(' ')}"
    advice = found.advice if found and found.advice else f"{_MODELS} For lines: {FORMS}"
    if (around := kaldi_kinds.kind_of(path.parent)) in ("data", "graph") and is_text(head):
        advice = f"It lies in {_NAMES['kaldi'][around]}. Name that folder, and its files are checked together."
    return error(path, None, f"is neither a model nor data of a known form: it looks like {what}", advice)


def second_opinion(path: Path, findings: list[Finding]) -> list[Finding]:
    """For a file that its name sent to the wrong reader, what it seems to be instead."""
    errors = [each for each in findings if each.severity == "error" and each.path == str(path)]
    try:
        found = likeness(read_head(path)) if errors and path.is_file() and path.stat().st_size else None
    except (OSError, NetwrightError):
        return []
    if not found or not found.advice or any(found.what in str(each) or each.places for each in errors):
        return []
    return [] if path.suffix.lower() == ".gz" else [note(path, None, f"looks like {found.what}", found.advice)]
