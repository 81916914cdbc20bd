"""Reading pages in Tesseract's terms, for its command line and for OCRmyPDF."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import cv2

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.files.outputs import ALWAYS_REPLACE
from netwright.formats.tesseract.tessdata import find_model, installed_languages, installed_model, is_exclusion
from netwright.pages.doubts import findings_of
from netwright.pages.input.image import Scan
from netwright.pages.input.paths import with_further_pages
from netwright.pages.input.scans import with_their_images
from netwright.pages.languages import load_languages
from netwright.pages.reader import Layout, PageReader
from netwright.pages.writers import HOCR_WITH_CHARACTERS, TESSERACT_FORMATS, writing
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


def open_reader(
    names: Sequence[str],
    tessdata: Path | None,
    user_words: Path | None,
    threads: int | None,
    variables: Mapping[str, str] | None = None,
) -> PageReader:
    """As in Tesseract, a language that is missing is left out if another is there."""
    if threads:
        cv2.setNumThreads(threads)
    missing: dict[str, Finding] = {}
    wanted = [name for name in names if not is_exclusion(name)]
    for name in wanted:
        try:
            _model_file(name, tessdata)
        except NetwrightError as problem:
            missing[name] = problem.findings[0]
    if missing and missing.keys() == set(wanted):
        raise NetwrightError(*missing.values())
    present = [name for name in names if name not in missing]
    languages = load_languages(present, "cpu", threads, lambda name: _model_file(name, tessdata))
    languages.findings += [replace(finding, severity="warning") for finding in missing.values()]
    return PageReader(languages, user_words=user_words, variables=variables, threads=threads)


def _model_file(language: Pathish, tessdata: Path | None) -> Path:
    if not tessdata:
        return installed_model(language) or find_model(language)
    if os.path.exists(path := tessdata / f"{language}.traineddata"):  # noqa: PTH110 (never raises)
        return path
    if Path(language).suffix.lower() == ".onnx":
        return find_model(tessdata / language if os.path.isfile(tessdata / language) else language)  # noqa: PTH113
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


def claim(targets: Iterable[Path | IO[bytes]], reader: PageReader, inputs: Iterable[Path]) -> None:
    """Like Tesseract's, these outputs replace whatever is there. But they never replace an input."""
    paths = with_further_pages([target for target in targets if isinstance(target, Path)])
    ALWAYS_REPLACE.claim(paths, chain(reader.files, with_their_images(inputs)))


def read_into(
    targets: Mapping[str, Path | IO[bytes]],
    reader: PageReader,
    scans: Iterable[Scan],
    mode: int = DEFAULT_MODE,
    dpi: float | None = None,
    text_only: bool = False,
    character_boxes: bool = False,
) -> list[Finding]:
    """All the pages go into one document for each format. Gives the warnings about doubtful ones."""
    layout, findings = layout_for(mode), []
    with ExitStack() as stack:
        formats = TESSERACT_FORMATS | ({"hocr": HOCR_WITH_CHARACTERS} if character_boxes else {})
        writers = [
            stack.enter_context(writing(formats[name], target, ALWAYS_REPLACE)) for name, target in targets.items()
        ]
        for scan in scans:
            page = reader.read(scan, layout=layout, turn=mode in _TURNING_MODES, dpi=dpi)
            picture = encode_picture(scan.pixels, scan.jpeg) if "pdf" in targets and not text_only else None
            for writer in writers:
                writer.add(page, picture)
            findings += findings_of(page, scan.pages > 1)
    return findings
