"""tesstrain's file names: X.gt.txt goes with X.png, X.bin.png, X.tif and the like, with endings in any letter case."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

Kind = Literal["image", "text", "lstmf", "xml"]

TEXT_SUFFIX = ".gt.txt"
# Both in order of preference, which starts as tesstrain's does.
IMAGE_SUFFIXES = (
    *(".png", ".tif", ".tiff", ".jpg", ".jpeg", ".jp2", ".webp", ".bmp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
)
VARIANTS = ("", ".bin", ".nrm", ".raw")

_KINDS: dict[str, Kind] = {**dict.fromkeys(IMAGE_SUFFIXES, "image"), ".lstmf": "lstmf", ".xml": "xml"}


def kind_of(name: str) -> Kind | None:
    lowered = name.lower()
    return "text" if lowered.endswith(TEXT_SUFFIX) else _KINDS.get(lowered[lowered.rfind(".") :])


def stem_of(name: str) -> str:
    """X.bin for X.bin.png, and X for X.gt.txt."""
    return name[: -len(TEXT_SUFFIX)] if kind_of(name) == "text" else name.rpartition(".")[0] or name


def bare_stem(name: str) -> str:
    """The stem without its variant: what the names of all the files of one line share."""
    stem = stem_of(name)
    return stem[:-4] if stem[-4:].lower() in VARIANTS else stem


def image_rank(name: str) -> tuple[int, int, str]:
    """Of several images of one line, the one of lowest rank is read."""
    stem = stem_of(name)
    variant = stem[len(bare_stem(name)) :]
    return IMAGE_SUFFIXES.index(name[len(stem) :].lower()), VARIANTS.index(variant.lower()), name


def possible_texts(image: Path) -> Iterator[Path]:
    for suffix in (TEXT_SUFFIX, ".GT.TXT", ".gt.TXT", ".GT.txt"):
        for stem in dict.fromkeys((stem_of(image.name), bare_stem(image.name))):
            yield image.with_name(stem + suffix)


def possible_images(folder: Path, stem: str) -> Iterator[Path]:
    for suffix in IMAGE_SUFFIXES:
        for variant in VARIANTS:
            for ending in dict.fromkeys((variant + suffix, variant + suffix.upper(), (variant + suffix).upper())):
                yield folder / (stem + ending)


def composed(name: str) -> str:
    """macOS and its archives spell "é" in a name as "e" and an accent, and other systems as one character."""
    return unicodedata.normalize("NFC", name)


def first_existing(paths: Iterable[Path]) -> Path | None:
    spellings = (spelling for path in paths for spelling in _spellings(path))
    # Path.exists raises for a name that is too long, and these names come from users' files.
    return next((path for path in spellings if os.path.exists(path)), None)  # noqa: PTH110


def _spellings(path: Path) -> Iterator[Path]:
    yield path
    if not str(path).isascii():
        for form in ("NFC", "NFD"):
            yield path.parent / unicodedata.normalize(form, path.name)
            yield Path(unicodedata.normalize(form, str(path)))
