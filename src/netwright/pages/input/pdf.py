"""The pages of a PDF as pixels: a scan at its own resolution, anything else at 300 dpi or more."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pikepdf
import pypdfium2
from pypdfium2 import raw

from netwright.diagnostics.findings import failure
from netwright.imaging.decoding import require_size
from netwright.pages.input.image import Scan, require_page_count
from netwright.pages.preprocess.sheet import MAX_WORKING_PIXELS

_POINTS_PER_INCH = 72
_LEAST_DPI, _DRAWN_DPI, _MOST_DPI = 70, 300, 600
_LARGEST_UNIT = 75_000  # that Acrobat allows
_PDFIUM = threading.RLock()  # It allows one call at a time, even on different files.


class PdfFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._calling(None):
            self._pdf = pypdfium2.PdfDocument(path)
            self._pdf.init_forms()
            require_page_count(len(self._pdf), path)
            self._inches = [unit / _POINTS_PER_INCH for unit in _user_units(path, len(self._pdf))]
            areas = (math.prod(self._pdf.get_page_size(index)) * inch**2 for index, inch in enumerate(self._inches))
            self.sizes = [round(area * _DRAWN_DPI**2) for area in areas]

    def scan(self, index: int) -> Scan:
        position = f"page {index + 1}"
        with self._calling(position), closing(self._pdf[index]) as page:
            width, height = (side * self._inches[index] for side in page.get_size())
            dpi = _resolution(page, width * height, self._inches[index])
            require_size(round(width * dpi), round(height * dpi), self._path, position)
            # The size is rounded up, and one pixel too many would blur a scan.
            scale = (dpi - 0.2 / max(width, height)) * self._inches[index]
            with closing(page.render(scale, rev_byteorder=True)) as bitmap:
                colour = bitmap.to_numpy()[..., :3]
                is_grey = all(np.array_equal(colour[..., 0], colour[..., channel]) for channel in (1, 2))
                pixels = (colour[..., 0] if is_grey else colour).copy()
        return Scan(pixels, round(dpi, 1), source=str(self._path), number=index + 1)

    def close(self) -> None:
        with _PDFIUM:
            self._pdf.close()

    @contextmanager
    def _calling(self, position: str | None) -> Iterator[None]:
        try:
            with _PDFIUM:
                yield
        except pypdfium2.PdfiumError as problem:
            if "password" in str(problem).lower():
                raise failure(self._path, position, "needs a password", "Save a copy without one.") from None
            message = f"is a damaged PDF, or has no pages: {str(problem).rstrip('.')}"
            raise failure(self._path, position, message, "Copy it again, or print it to a new PDF.") from None


def _user_units(path: Path, count: int) -> list[float]:
    """The points in each page's unit of length, which PDFium does not tell. It mends files that qpdf refuses."""
    with suppress(pikepdf.PdfError, pikepdf.PasswordError, TypeError, ValueError), pikepdf.open(path) as pdf:
        units = [float(page.obj.get("/UserUnit", 1)) for page in pdf.pages]
        if len(units) == count:
            return [unit if 0 < unit <= _LARGEST_UNIT else 1.0 for unit in units]
    return [1.0] * count


def _resolution(page: Any, square_inches: float, inches_per_unit: float) -> float:
    """That of the finest image which fills most of the page, if there is nothing else to see.

    A scan in several layers has its letters in a mask, which may be finer than any of them.
    """
    scan_dpi, is_drawn = 0.0, False
    left, bottom, right, top = page.get_mediabox()
    uncropped = max(abs((right - left) * (top - bottom)) * inches_per_unit**2, square_inches)
    for item in page.get_objects():
        if item.type == raw.FPDF_PAGEOBJ_IMAGE:
            a, b, c, d, _, _ = item.get_matrix().get()
            covered = abs(a * d - b * c) * inches_per_unit**2
            if 0.5 * square_inches < covered < 1.5 * uncropped:
                data = item.get_metadata()
                is_drawn |= scan_dpi > 0
                scan_dpi = max(scan_dpi, math.sqrt(data.width * data.height / covered))
                continue
        is_hidden = item.type == raw.FPDF_PAGEOBJ_TEXT and (
            raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
        )
        is_drawn |= not is_hidden and item.type != raw.FPDF_PAGEOBJ_FORM
    dpi = min(scan_dpi if scan_dpi and not is_drawn else max(scan_dpi, _DRAWN_DPI), _MOST_DPI)
    # No more than will be looked at, but a giant page is refused rather than read as a blur.
    return min(dpi, max(math.sqrt(MAX_WORKING_PIXELS / max(square_inches, 1e-6)), _LEAST_DPI))
