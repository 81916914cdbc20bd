"""Which of Caffe's files a path is. Its name decides where it can, and else its first bytes."""

import re
from pathlib import Path
from typing import Literal

from netwright.files.reading import read_head
from netwright.formats.caffe.paths import exists

Kind = Literal["text", "weights", "state", "mean", "hdf5", "hdf5 list", "lmdb"]
_ENDINGS: dict[str, Kind] = {
    ".prototxt": "text",
    **dict.fromkeys((".caffemodel", ".caffemodel.h5"), "weights"),
    **dict.fromkeys((".solverstate", ".solverstate.h5"), "state"),
    ".binaryproto": "mean",
    **dict.fromkeys((".h5", ".hdf5"), "hdf5"),
}
_FIRST_FIELD = re.compile(rb"(?:\s|#.*\n)*+\w+\s*[:{]")
_TELLING_FIELD = re.compile(rb"\blayers?\s*:?\s*\{|\b(?:base_lr|lr_policy|max_iter)\s*:")
_LISTED_FILE = re.compile(rb"\s*+.*\.(?:h5|hdf5)[ \t]*(?:[\r\n]|$)", re.IGNORECASE)


def files_in(folder: Path) -> dict[Path, Kind]:
    """A model's folder stands for its nets and weights."""
    return {
        path: _ENDINGS[ending] for ending in (".prototxt", ".caffemodel") for path in sorted(folder.glob(f"*{ending}"))
    }


def kind_of(path: Path) -> Kind | None:
    if exists(path / "data.mdb"):
        return "lmdb"
    name = path.name.lower()
    if kind := next((kind for ending, kind in _ENDINGS.items() if name.endswith(ending)), None):
        return kind
    head = read_head(path).removeprefix(b"\xef\xbb\xbf")
    if _FIRST_FIELD.match(head) and _TELLING_FIELD.search(head):
        return "text"
    return "hdf5 list" if _LISTED_FILE.match(head) else None
