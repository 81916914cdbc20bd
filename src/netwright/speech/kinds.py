"""Which of Kaldi's files or folders a path is. Its first bytes decide where they can, and else its name."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from netwright.diagnostics.findings import Pathish
from netwright.files.reading import HEAD_BYTES, read_head
from netwright.files.signatures import is_text
from netwright.formats.fsmn import names as fsmn_names
from netwright.formats.kaldi import fst
from netwright.formats.kaldi.components import KINDS
from netwright.formats.kaldi.source import BINARY_MARK

Kind = Literal[
    "proto", "model", "fsmn", "transitions", "counts", "matrix", "fst", "table", "data", "alignments", "graph"
]
MODEL, TRANSFORM, COUNTS = "final.nnet", "final.feature_transform", "ali_train_pdf.counts"
FEATURES, RECORDINGS = "feats.scp", "wav.scp"
ALIGNMENTS, PDFS, TRANSITION_MODEL = "ali.*.gz", "pdf.ark", "final.mdl"
FST = "HCLG.fst"
# Beside a CTC model. The first has the name that it has beside Kaldi's chain models.
FRAME_SKIP, FBANK_CONFIG, VOCABULARY = "frame_subsampling_factor", "fbank.conf", "vocabulary.txt"
_ENDINGS: dict[str, Kind] = {
    **dict.fromkeys((".nnet", ".feature_transform", ".mvn"), "model"),
    **dict.fromkeys((".ark", ".scp"), "table"),
    ".proto": "proto",
    ".mdl": "transitions",
    ".counts": "counts",
    **dict.fromkeys((".stats", ".mat"), "matrix"),
    ".fst": "fst",
}
_FIRST_TOKEN = re.compile(rb"(?:\xef\xbb\xbf|\0B)?(?:\s|#.*\n)*+<(\w+)>\s*(<?)")
_SCRIPT = re.compile(rb"\S+[ \t]+(\S.*:\d+(\[.*\])?|.*\|)\s*(\n|$)")
_CONTENTS: dict[bytes, Kind] = {
    rb"\0B[FD]V|\s*\[[ \d.e+]+\]": "counts",
    rb"\0B[FDC]M|\s*\[\s+-?\d": "matrix",
    rb"\S+ (\0B|\s*\[\s+-?\d|(-?\d+ ){2}[-\d ]*\r?\n)": "table",
}


def kind_of(path: Path) -> Kind | None:
    if os.path.isdir(path):  # noqa: PTH112
        return _kind_of_folder(path)
    if fsmn_names.is_model(path):
        return "fsmn"
    head = read_head(path)
    if head.startswith(fst.MAGIC):
        return "fst"
    if first := _FIRST_TOKEN.match(head):
        token = first[1].decode().lower()
        if token == "transitionmodel":
            return "transitions"
        if token == "nnetproto" or (token in KINDS and first[2]):
            return "proto"
        if token in ("nnet", "nnet3", *KINDS):
            return "model"
    if path.match(ALIGNMENTS):
        return "table"
    if head.removeprefix(BINARY_MARK).lstrip()[:2] in (b"[ ", b"FV", b"DV") and "counts" in path.name:
        return "counts"
    return _ENDINGS.get(path.suffix.lower())


def guessed_kind(path: Path) -> Kind | None:
    """By signs that other files may show too, so only for one that nothing else claims."""
    if is_script(path):
        return "table"
    head = read_head(path)
    if path.suffix == ".gz":
        with suppress(zlib.error):
            head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, HEAD_BYTES)
    return next((kind for pattern, kind in _CONTENTS.items() if re.match(pattern, head)), None)


def is_script(path: Path) -> bool:
    """Whether a table names where its entries are, rather than holding them."""
    ending = path.suffix.lower()
    return ending == ".scp" or (ending != ".ark" and is_text(head := read_head(path)) and bool(_SCRIPT.match(head)))


def is_data_folder(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in (FEATURES, RECORDINGS))  # noqa: PTH113


def recording_name(path: Pathish) -> str:
    """A key for Kaldi's tables, which has no white space."""
    return "stdin" if path == "-" else "_".join(Path(path).stem.split()) or "_"


def has_targets(folder: Path) -> bool:
    return os.path.lexists(folder / PDFS) or any(folder.glob(ALIGNMENTS))


def _kind_of_folder(folder: Path) -> Kind | None:
    if is_data_folder(folder):
        return "data"
    if os.path.lexists(folder / MODEL) or (not has_targets(folder) and any(folder.glob("*.nnet"))):
        return "model"
    if fsmn_names.models_in(folder):
        return "fsmn"
    if has_targets(folder):
        return "alignments"
    return "graph" if os.path.lexists(folder / FST) else None
