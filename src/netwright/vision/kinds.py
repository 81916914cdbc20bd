"""Which of Caffe's files a path is. Its name decides where it can, and else its first bytes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from netwright.diagnostics.findings import NetwrightError
from netwright.files.reading import read_head
from netwright.files.signatures import is_text
from netwright.formats.caffe.paths import HDF5_MARK, exists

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
_NUMBER = rb"[\x80-\xff]{0,4}[\x01-\x7f]"
_FIRST_LAYER = re.compile(
    rb"\xa2\x06%b\n|\x12%b[\n\x12\x1a\x22].[ -~]|\x1a.[ -~]+[\x12\x20\xa2]" % (_NUMBER, _NUMBER), re.DOTALL
)
_STATE = re.compile(rb"\x08[\x80-\xff]{0,4}[\0-\x7f]\x12%b[^\0]*\.caffemodel" % _NUMBER)
_BLOB = re.compile(rb"\x08%b\x10%b\x18%b\x20|\x2a[\x80-\xff]{1,4}[\x01-\x7f](?!\0\x01)" % ((_NUMBER,) * 3))


def files_in(folder: Path) -> dict[Path, Kind]:
    """A model's folder stands for its nets and weights."""
    return {
        path: _ENDINGS[ending] for ending in (".prototxt", ".caffemodel") for path in sorted(folder.glob(f"*{ending}"))
    }


def kind_of(path: Path) -> Kind | None:
    if exists(path / "data.mdb"):
        return "lmdb"
    name = path.name.lower()
    named = next((kind for ending, kind in _ENDINGS.items() if name.endswith(ending)), None)
    if named and named != "hdf5":
        return named
    head = read_head(path).removeprefix(b"\xef\xbb\xbf")
    if head.startswith(HDF5_MARK):
        return _kind_of_hdf5(path)
    if named or (_FIRST_FIELD.match(head) and _TELLING_FIELD.search(head)):
        return named or "text"
    if _LISTED_FILE.match(head) and not _STATE.match(head):
        return "hdf5 list"
    return _kind_of_message(head)


def _kind_of_hdf5(path: Path) -> Kind:
    from netwright.formats.caffe.blobs import hdf5_faults
    from netwright.formats.caffe.hdf5_links import DataFile

    # If it cannot be opened, checking it as data says why.
    with suppress(NetwrightError), (file := DataFile(path)).root, hdf5_faults(path):
        if isinstance(file.find("data"), Mapping):
            return "weights"
        if "iter" in file.root and isinstance(file.find("history"), Mapping):
            return "state"
    return "hdf5"


def _kind_of_message(head: bytes) -> Kind | None:
    """Protobuf has no signature, so this goes by the first fields that Caffe writes."""
    after_name = head[2 + head[1] :] if head[:1] == b"\n" and len(head) > 1 else head
    if _FIRST_LAYER.match(after_name):
        return "weights"
    return "state" if _STATE.match(head) else "mean" if _BLOB.match(head) and not is_text(head) else None
