"""Finding a model by its language name."""

import os
import shutil
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from netwright.diagnostics.findings import Pathish, failure

_BELOW_PREFIX = ("share/tessdata", "share/tesseract-ocr/*/tessdata", "share/tesseract/tessdata", "bin/tessdata")


def tessdata_folders() -> list[Path]:
    """TESSDATA_PREFIX first, then where packages install models."""
    named = [Path(prefix), Path(prefix, "tessdata")] if (prefix := os.environ.get("TESSDATA_PREFIX")) else []
    # All of them, since the first may be the drop-in, which has no models beside it.
    programs = [Path(file) for folder in os.get_exec_path() if (file := shutil.which("tesseract", path=folder))]
    named += [program.with_name("tessdata") for program in programs]
    prefixes = [*(program.parent.parent for program in programs), *map(Path, ("/usr/local", "/usr", "/opt/homebrew"))]
    found = [
        folder for root in prefixes for below in _BELOW_PREFIX for folder in sorted(root.glob(below), reverse=True)
    ]
    return list(filter(os.path.isdir, dict.fromkeys(named + found)))


def installed_model(name: Pathish) -> Path | None:
    candidates = (folder / f"{name}.traineddata" for folder in tessdata_folders())
    return next(filter(os.path.isfile, candidates), None)


def find_model(name: Pathish) -> Path:
    """`name` is a path, or a language such as "eng" or "script/Latin"."""
    path = Path(name)
    if os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, it takes an overlong name for a missing one)
        return path
    if installed := installed_model(name):
        return installed
    if os.path.exists(path):  # noqa: PTH110
        return path
    languages = sorted({file.stem for folder in tessdata_folders() for file in folder.glob("*.traineddata")})
    known = get_close_matches(path.stem, languages) or languages[:20]
    advice = f"Give a model's path, or a language such as: {', '.join(known)}." if known else "Give a model's path."
    raise failure(
        name, None, "is neither a file nor an installed language", f"{advice} TESSDATA_PREFIX names the folder."
    )


def model_names(models: Pathish | Sequence[Pathish]) -> list[Pathish]:
    """From a list, or from one name in which "+" may join several."""
    if not isinstance(models, str | os.PathLike):
        return list(models)
    if os.path.exists(models):  # noqa: PTH110 (never raises)
        return [models]
    return list(dict.fromkeys(filter(None, os.fspath(models).split("+")))) or [models]
