"""The pages of a PDF as pixels: a scan at its own resolution, anything else at 300 dpi or more."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2
from pypdfium2 import raw

from netwright.diagnostics.findings import failure
from netwright.imaging.decoding import require_size
from netwright.pages.input.image import Scan, require_page_count
from netwright.pages.preprocess.sheet import MAX_WORKING_PIXELS

_POINTS_PER_INCH = 72
_LEAST_DPI, _DRAWN_DPI, _MOST_DPI = 70, 300, 600
_PDFIUM = threading.RLock()  # It allows one call at a time, even on different files.


class PdfFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._calling(None):
            self._pdf = pypdfium2.PdfDocument(path)
            self._pdf.init_forms()
            require_page_count(len(self._pdf), path)
            areas = (math.prod(self._pdf.get_page_size(index)) for index in range(len(self._pdf)))
            self.sizes = [round(area * (_DRAWN_DPI / _POINTS_PER_INCH) ** 2) for area in areas]

    def scan(self, index: int) -> Scan:
        position = f"page {index + 1}"
        with self._calling(position), closing(self._pdf[index]) as page:
            width, height = (side / _POINTS_PER_INCH for side in page.get_size())
            dpi = _resolution(page, width * height)
            require_size(round(width * dpi), round(height * dpi), self._path, position)
            # The size is rounded up, and one pixel too many would blur a scan.
            scale = (dpi - 0.2 / max(width, height)) / _POINTS_PER_INCH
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


def _resolution(page: Any, square_inches: float) -> float:
    """That of the finest image which fills most of the page, if there is nothing else to see.

    A scan in several layers has its letters in a mask, which may be finer than any of them.
    """
    scan_dpi, is_drawn = 0.0, False
    for item in page.get_objects():
        if item.type == raw.FPDF_PAGEOBJ_IMAGE:
            a, b, c, d, _, _ = item.get_matrix().get()
            covered = abs(a * d - b * c) / _POINTS_PER_INCH**2
            if 0.5 * square_inches < covered < 1.5 * square_inches:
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
