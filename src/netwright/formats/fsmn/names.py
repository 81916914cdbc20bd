"""Which files are such a model, and where its other files lie. No library is loaded for that."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.files.outputs import is_backup
from netwright.files.reading import read_head, read_text
from netwright.files.signatures import is_onnx
from netwright.formats.fsmn.state_dict import is_torch_file

FUNASR_WEIGHTS, SETTINGS, MVN = "model.pt", "config.yaml", "am.mvn"
TOKENS, WEKWS_TOKENS, LEXICON = "tokens.txt", "dict.txt", "seg_dict"
SETTINGS_NAMES, MVN_NAMES = (SETTINGS, "vad.yaml"), (MVN, "vad.mvn")
TOKENS_NAMES = (TOKENS, "tokens.json", WEKWS_TOKENS, f"dict/{WEKWS_TOKENS}")
LEXICON_NAMES = (LEXICON, "lexicon.txt")
INDEX = "configuration.json"  # ModelScope's list of a model's files
USUAL_WEIGHTS = (FUNASR_WEIGHTS, "model.onnx", "final.pt")
_PATTERNS = ("*.pt", "*.pth", "*.pb", "*.onnx", f"{FUNASR_WEIGHTS}.*")  # FunASR's trainer writes model.pt.avg10
_FIRST_LAYER = b"in_linear1"
_MAX_INDEX_BYTES = 1 << 20


def is_model(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        return False
    head = read_head(path)
    if is_onnx(head):
        return _FIRST_LAYER in head
    has_settings = any(os.path.lexists(path.with_name(name)) for name in SETTINGS_NAMES)
    if is_torch_file(head):
        return _FIRST_LAYER in head or has_settings
    return has_settings and path.suffix.lower() == ".pt"  # a damaged one, of which the reader says more


def models_in(folder: Path) -> list[Path]:
    """Just one, if the folder has it under a usual name."""
    listed = indexed(folder, "init_param")
    for path in (*filter(None, [listed]), *(folder / name for name in USUAL_WEIGHTS)):
        if is_model(path):
            return [path]
    if not any(folder.glob("*.y*ml")):  # spares a folder of other data from being searched
        return []
    found = {path for pattern in _PATTERNS for path in folder.glob(pattern) if not is_backup(path.name)}
    return sorted(filter(is_model, found))


def model_in(folder: Path) -> Path | None:
    found = models_in(folder)
    if len(found) > 1:
        raise failure(folder, None, f"is a folder with {len(found)} models", f"Name one, such as {found[-1]}.")
    return found[0] if found else None


def indexed(folder: Path, *keys: str) -> Path | None:
    """The file that ModelScope's list names under these keys."""
    with suppress(NetwrightError, ValueError, LookupError, TypeError, RecursionError):
        entry: Any = json.loads(read_text(folder / INDEX, _MAX_INDEX_BYTES))["file_path_metas"]
        for key in keys:
            entry = entry[key]
        return first_file([folder / entry])
    return None


def first_file(paths: Iterable[Path | None]) -> Path | None:
    return next((path for path in paths if path and os.path.isfile(path)), None)  # noqa: PTH113


def only(folder: Path, pattern: str) -> Path | None:
    found = [path for path in folder.glob(pattern) if not is_backup(path.name)]
    return found[0] if len(found) == 1 else None
