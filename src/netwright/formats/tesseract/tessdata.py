"""Finding a model by its language name."""

import os
import shutil
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from netwright.diagnostics.findings import Pathish, failure

_BELOW_PREFIX = ("share/tessdata", "share/tesseract-ocr/*/tessdata", "share/tesseract/tessdata", "bin/tessdata")


def tessdata_folders() -> list[Path]:
    """As in Tesseract, a TESSDATA_PREFIX that exists is the only one. Otherwise, where packages install models."""
    if os.path.exists(prefix := os.environ.get("TESSDATA_PREFIX", "")):  # noqa: PTH110 (never raises)
        return [Path(prefix)]
    # All of them, since the first may be the drop-in, which has no models beside it.
    programs = [Path(file) for folder in os.get_exec_path() if (file := shutil.which("tesseract", path=folder))]
    beside = [program.with_name("tessdata") for program in programs]
    prefixes = [*(program.parent.parent for program in programs), *map(Path, ("/usr/local", "/usr", "/opt/homebrew"))]
    found = [
        folder for root in prefixes for below in _BELOW_PREFIX for folder in sorted(root.glob(below), reverse=True)
    ]
    return list(filter(os.path.isdir, dict.fromkeys(beside + found)))


def installed_languages(tessdata: Path | None = None) -> list[str]:
    """Those in subfolders too, as "script/Latin"."""
    folders = [tessdata] if tessdata else tessdata_folders()
    files = (file.relative_to(folder) for folder in folders for file in folder.rglob("*.traineddata"))
    return sorted({file.with_suffix("").as_posix() for file in files})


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


def is_exclusion(name: Pathish) -> bool:
    """`~b` in `a+~b` keeps a from loading b. A home folder that the shell has not expanded is no such thing."""
    return isinstance(name, str) and name.startswith("~") and not name.startswith("~/") and not os.path.lexists(name)
