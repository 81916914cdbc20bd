"""The sample's file names, which are the same whatever the languages, and which of them a path is."""

import os
import re
from pathlib import Path
from typing import Literal

Generation = Literal["v4", "v6"]
GENERATIONS: tuple[Generation, ...] = ("v6", "v4")

VOCABULARIES = ("vocab.bpe.32000.de", "vocab.bpe.32000.en")
TEXTS = ("newstest2015.tok.bpe.32000.de", "newstest2015.tok.bpe.32000.en")
MERGES = "bpe.32000"
WEIGHTS = {
    part: f"weights/{part}.bin" for part in ("encembed", "encrnn", "decembed", "decrnn", "decmem", "decatt", "decproj")
}
RECORD = "weights/netwright.json"
FILES = (*VOCABULARIES, *TEXTS, MERGES, *WEIGHTS.values(), RECORD)
FOOTER = b"trtsamplenmt"

Kind = Literal["folder", "weights", "vocabulary", "merges", "text"]
_TEXT_NAME = re.compile(r".+\.(?!gz|md|py|sh|pb|pt|js|so|xz|db|nn|h5)([a-z]{2}|src|tgt|trg)(\.gz)?", re.IGNORECASE)


def kind_of(path: Path) -> Kind | None:
    """`folder` also stands for the weights' folder and our record, which `folder_of` leads from.

    Text goes by an ending that is a language's code.
    """
    if os.path.isdir(path):  # noqa: PTH112
        names = (*VOCABULARIES, *WEIGHTS.values())
        return "folder" if any(os.path.lexists(folder_of(path) / name) for name in names) else None
    if path.match(RECORD):
        return "folder"
    if path.name in VOCABULARIES or path.name.lower().startswith("vocab."):
        return "vocabulary"
    if path.name == MERGES:
        return "merges"
    if _TEXT_NAME.fullmatch(path.name):
        return "text"
    return "weights" if f"weights/{path.name}" in WEIGHTS.values() or _has_footer(path) else None


def folder_of(path: Path) -> Path:
    """The `data_dir` that a path is, or is a part of."""
    if path.match(RECORD) or path.match("weights/*.bin"):
        return path.parent.parent
    return path.parent if path.name == "weights" and not os.path.lexists(path / "weights") else path


def files_of(path: Path) -> list[Path]:
    """All that may be read of the model at this path."""
    return [folder_of(path) / name for name in FILES]


def _has_footer(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            file.seek(-len(FOOTER), os.SEEK_END)
            return file.read() == FOOTER
    except OSError:
        return False
