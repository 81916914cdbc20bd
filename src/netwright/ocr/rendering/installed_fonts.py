"""The machine's own fonts, and a varied choice among those that cover a script."""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import uharfbuzz

from netwright.ocr.rendering.fonts import font_files

_LEAST_COVERAGE = 0.97  # of a text's characters
_FAMILY_NAME = 1  # in a font's table of names
_STYLE_WORDS = re.compile(
    r"\b(extra|ultra|semi|demi)?(thin|light|medium|bold|black|heavy|condensed|narrow|display|ui)\b", re.IGNORECASE
)


def font_folders() -> list[Path]:
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (it never raises)
    if sys.platform == "win32":
        return [Path(os.environ.get("WINDIR", "C:/Windows"), "Fonts"), home / "AppData/Local/Microsoft/Windows/Fonts"]
    if sys.platform == "darwin":
        return [Path("/System/Library/Fonts"), Path("/Library/Fonts"), home / "Library/Fonts"]
    shared = (os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":")
    personal = os.environ.get("XDG_DATA_HOME") or home / ".local/share"
    return [*(Path(folder, "fonts") for folder in (*shared, personal) if folder), home / ".fonts"]


def fonts_covering(text: str, most: int) -> list[Path]:
    """One of each family first, then a second of each, and so on."""
    counts = Counter(map(ord, text.replace(" ", "")))
    families: dict[str, list[Path]] = defaultdict(list)
    for path, face in _installed():
        covered = face.unicodes
        if sum(count for code, count in counts.items() if code in covered) >= _LEAST_COVERAGE * counts.total():
            family = _STYLE_WORDS.sub("", face.get_name(_FAMILY_NAME) or path.stem)
            families[" ".join(family.split())].append(path)
    # Families with many styles are those made for running text. In each, the plainest style has the shortest name.
    styles = (sorted(paths, key=_plainness) for paths in sorted(families.values(), key=len, reverse=True))
    return [path for rank in zip_longest(*styles) for path in rank if path][:most]


def _plainness(path: Path) -> int:
    return len(path.stem.replace("-Regular", ""))


def _installed() -> Iterator[tuple[Path, uharfbuzz.Face]]:
    files = (file for folder in font_folders() if os.path.isdir(folder) for file in font_files(folder))  # noqa: PTH112
    for path in dict.fromkeys(files):
        try:
            yield path, uharfbuzz.Face(uharfbuzz.Blob.from_file_path(path))
        except (uharfbuzz.HarfBuzzError, OSError, UnicodeError):
            continue  # the user did not ask for this one, and others will do
