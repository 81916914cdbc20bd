"""netwright as OCRmyPDF's engine: `ocrmypdf --plugin netwright.ocrmypdf in.pdf out.pdf`."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from ocrmypdf import OcrEngine, OcrOptions, OrientationConfidence, hookimpl
from ocrmypdf.builtin_plugins import tesseract_ocr
from ocrmypdf.exceptions import BadArgsError, ExitCodeException, InputFileError

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.tesseract.tessdata import installed_languages
from netwright.pages import tesseract
from netwright.pages.input.scans import scans
from netwright.pages.reader import PageReader
from netwright.pages.writers.template import software

_log = logging.getLogger("ocrmypdf.netwright")  # OCRmyPDF shows only what is logged below its own name
_loading = threading.Lock()


class Engine(OcrEngine):
    @staticmethod
    def version() -> str:
        return software().partition(" ")[2]

    @staticmethod
    def creator_tag(options: OcrOptions) -> str:
        return software()

    def __str__(self) -> str:
        return software()

    @staticmethod
    def languages(options: OcrOptions) -> set[str]:
        """A model's file, such as PaddleOCR's .onnx, counts as a language."""
        return {*installed_languages(), *filter(os.path.isfile, options.languages)}

    @staticmethod
    def get_orientation(input_file: Path, options: OcrOptions) -> OrientationConfidence:
        tilt = _tilt_of(input_file, options)
        return OrientationConfidence(tilt.orientation, tilt.confidence)

    @staticmethod
    def get_deskew(input_file: Path, options: OcrOptions) -> float:
        return _tilt_of(input_file, options).deskew

    @staticmethod
    def generate_hocr(input_file: Path, output_hocr: Path, output_text: Path, options: OcrOptions) -> None:
        _read(input_file, {"hocr": output_hocr, "txt": output_text}, options)

    @staticmethod
    def generate_pdf(input_file: Path, output_pdf: Path, output_text: Path, options: OcrOptions) -> None:
        _read(input_file, {"pdf": output_pdf, "txt": output_text}, options)


class _TesseractWithoutItsCheck:
    """OCRmyPDF needs its `--tesseract-*` options to exist, but the program need not be installed."""

    add_options = staticmethod(tesseract_ocr.add_options)
    register_options = staticmethod(tesseract_ocr.register_options)
    validate = staticmethod(tesseract_ocr.validate)


@hookimpl
def initialize(plugin_manager: Any) -> None:
    if plugin_manager.is_registered(tesseract_ocr):
        plugin_manager.unregister(tesseract_ocr)
        plugin_manager.register(_TesseractWithoutItsCheck())


@hookimpl
def get_ocr_engine(options: OcrOptions | None) -> OcrEngine | None:
    return None if options and options.ocr_engine == "none" else Engine()


@hookimpl
def check_options(options: OcrOptions) -> None:
    if options.ocr_engine == "none":
        return
    settings = options.tesseract
    if options.ocr_engine == "tesseract" or settings.oem == 0:
        raise BadArgsError("That engine is Tesseract's own. For it, leave out --plugin netwright.ocrmypdf.")
    if settings.timeout == 0:
        raise BadArgsError("netwright has no time limit. To skip OCR, give --ocr-engine none.")
    ignored = {
        "--tesseract-config": settings.config,
        "--tesseract-thresholding": settings.thresholding,
        "--user-patterns": settings.user_patterns,
        "--tesseract-downsample-above": settings.downsample_above != type(settings)().downsample_above,
        "--tesseract-timeout": settings.timeout != type(settings)().timeout,
    }
    for name in (name for name, value in ignored.items() if value):
        _log.warning("%s is ignored, as netwright has no such setting.", name)
    with _raising(BadArgsError):
        tesseract.layout_for(_mode(options))


def _read(image: Path, targets: Mapping[str, Path], options: OcrOptions) -> None:
    with _raising(InputFileError):
        reader = _reader(options)
        tesseract.claim(targets.values(), reader, [image])
        doubts = tesseract.read_into(targets, reader, scans(image), _mode(options), text_only=True)
    # OCRmyPDF puts the page's number before what is logged. The image is a temporary file.
    for doubt in doubts:
        _log.warning("%s.", doubt.message)


def _tilt_of(image: Path, options: OcrOptions) -> tesseract.Tilt:
    with _raising(InputFileError), closing(scans(image)) as pages:
        return tesseract.tilt_of(_reader(options), next(pages))


def _mode(options: OcrOptions) -> int:
    mode = options.tesseract.pagesegmode
    return tesseract.DEFAULT_MODE if mode is None else mode


def _reader(options: OcrOptions) -> PageReader:
    """OCRmyPDF's threads share one, so that the models are loaded once for all pages."""
    settings = options.tesseract
    words = Path(settings.user_words) if settings.user_words else None
    with _loading:
        return _loaded(tuple(options.languages), words, settings.omp_thread_limit or 1)


@lru_cache(maxsize=1)
def _loaded(languages: tuple[str, ...], user_words: Path | None, threads: int) -> PageReader:
    reader = tesseract.open_reader(languages, None, user_words, threads)
    for finding in reader.findings:
        _log.warning("%s. %s", finding, finding.advice)
    return reader


@contextmanager
def _raising(kind: type[ExitCodeException]) -> Iterator[None]:
    """OCRmyPDF prints a traceback for any exception but its own."""
    try:
        yield
    except NetwrightError as problem:
        raise kind(str(problem)) from None
