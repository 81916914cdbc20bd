"""Reading pages in Tesseract's terms, for its command line and for OCRmyPDF."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import cv2

from netwright.diagnostics.findings import failure
from netwright.formats.tesseract.tessdata import find_model, installed_model, tessdata_folders
from netwright.pages.input.image import Scan
from netwright.pages.reader import Layout, PageReader
from netwright.pages.recognition import Allowed, load_networks
from netwright.pages.writers import writing
from netwright.pages.writers.pictures import encode_picture

DEFAULT_MODE = 3

# By page segmentation mode. Only the automatic ones turn a page: the others' callers have said what the image holds.
_LAYOUTS: dict[int, Layout] = {
    **dict.fromkeys((1, 3, 4), "auto"),
    6: "block",
    **dict.fromkeys((7, 8, 10), "line"),
    **dict.fromkeys((11, 12), "sparse"),
    13: "raw",
}
_TURNING_MODES = (1, 3, 12)
_FULL_CONFIDENCE = 20  # so that OCRmyPDF, which acts from 14, turns a page that then reads well


class Tilt(NamedTuple):
    """How far the page has been turned clockwise, and by how many degrees anticlockwise to level it."""

    orientation: int
    confidence: float
    deskew: float


def installed_languages(tessdata: Path | None = None) -> list[str]:
    folders = [tessdata] if tessdata else tessdata_folders()
    patterns = ("*.traineddata", "script/*.traineddata")
    files = (file.relative_to(folder) for folder in folders for pattern in patterns for file in folder.glob(pattern))
    return sorted({file.with_suffix("").as_posix() for file in files})


def open_reader(
    languages: Sequence[str],
    tessdata: Path | None,
    user_words: Path | None,
    threads: int | None,
    allowed: Allowed | None = None,
) -> PageReader:
    if threads:
        cv2.setNumThreads(threads)
    models = [_model_file(name, tessdata) for name in languages]
    return PageReader(load_networks(models, "cpu", threads), user_words=user_words, allowed=allowed, threads=threads)


def _model_file(language: str, tessdata: Path | None) -> Path:
    if not tessdata:
        return installed_model(language) or find_model(language)
    if os.path.exists(path := tessdata / f"{language}.traineddata"):  # noqa: PTH110 (never raises)
        return path
    known = installed_languages(tessdata)
    advice = f"Give -l one of those there: {', '.join(known[:20])}." if known else "Name a folder of such files."
    raise failure(tessdata, None, f"is the --tessdata-dir, but has no {language}.traineddata", advice)


def layout_for(mode: int) -> Layout:
    if mode not in _LAYOUTS:
        advice = f"Use one of {', '.join(map(str, sorted(_LAYOUTS)))}, or the real tesseract."
        raise failure(None, None, f"netwright reads no text in page segmentation mode {mode}", advice)
    return _LAYOUTS[mode]


def tilt_of(reader: PageReader, scan: Scan) -> Tilt:
    found = reader.orientation(scan)
    return Tilt(-found.turn % 360, _FULL_CONFIDENCE * found.confidence, 0.0 - found.skew)


def read_into(
    targets: Mapping[str, Path | IO[bytes]],
    reader: PageReader,
    scans: Iterable[Scan],
    mode: int = DEFAULT_MODE,
    dpi: float | None = None,
    text_only: bool = False,
) -> None:
    """All the pages go into one document for each format."""
    layout = layout_for(mode)
    with ExitStack() as stack:
        writers = [stack.enter_context(writing(name, target)) for name, target in targets.items()]
        for scan in scans:
            page = reader.read(scan, layout=layout, turn=mode in _TURNING_MODES)
            picture = encode_picture(scan.pixels, scan.jpeg) if "pdf" in targets and not text_only else None
            for writer in writers:
                writer.add(replace(page, dpi=dpi or page.dpi), picture)
