"""`netwright ocr binarize`: an image or a PDF in black and white."""

from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, TiffImagePlugin

from netwright.diagnostics.findings import failure
from netwright.files.outputs import Outputs
from netwright.formats.tesseract.pixels import to_grey
from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink, bands, sauvola_radius
from netwright.opencl.thresholder import Thresholder
from netwright.pages.input.image import USUAL_DPI, Scan
from netwright.pages.input.scans import scans, with_their_images

_FORMATS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".pbm": "PPM", ".bmp": "BMP"}
_BAND_PIXELS = 1 << 20
_BLACK_IS_INK = (np.arange(256) == 0).astype(np.uint8)[None]


def binarize_file(
    source: Path, target: Path, outputs: Outputs, thresholder: Thresholder, method: str, dpi: float | None
) -> int:
    """Gives the number of pages."""
    if not (kind := _FORMATS.get(target.suffix.lower())):
        message = "does not name a kind of image that holds black and white exactly"
        raise failure(target, None, message, f"End the name in one of {', '.join(_FORMATS)}.")
    outputs.claim([target], with_their_images([source]))
    with outputs.replacing(target) as partial, partial.open("w+b") as file, closing(scans(source)) as pages:
        tiff = TiffImagePlugin.AppendingTiffWriter(file) if kind == "TIFF" else None
        for scan in pages:
            if scan.pages > 1 and not tiff:
                message = f"has {scan.pages:,} pages, and a {target.suffix} file holds one"
                raise failure(source, None, message, "End the output's name in .tif.")
            resolution = (dpi, dpi) if dpi else _stated_resolution(scan)
            ink = _ink(scan, thresholder, method, resolution[1] if resolution else USUAL_DPI)
            _save(ink, tiff or file, kind, resolution)
            if tiff:
                tiff.newFrame()
    return scan.pages


def _stated_resolution(scan: Scan) -> tuple[float, float] | None:
    return (dpi, dpi / scan.stretch) if (dpi := scan.plausible_dpi) else None


def _ink(scan: Scan, thresholder: Thresholder, method: str, dpi: float) -> Ink:
    if scan.is_one_bit:  # Otsu's method would invert a dark one, and Sauvola's would hollow it out.
        return thresholder.select_levels(scan.pixels, _BLACK_IS_INK)
    if method == "otsu":
        return thresholder.otsu(scan.pixels)
    return thresholder.sauvola(_grey(scan.pixels), sauvola_radius(scan.pixels.shape, dpi))


def _grey(pixels: Pixels) -> Pixels:
    """In bands, since the conversion takes 20 bytes for a pixel."""
    if pixels.ndim == 2:
        return pixels
    grey = np.empty(pixels.shape[:2], np.uint8)
    for rows in bands(pixels, _BAND_PIXELS):
        grey[rows] = to_grey(pixels[rows])
    return grey


def _save(ink: Ink, file: IO[bytes], kind: str, resolution: tuple[float, float] | None) -> None:
    settings: dict[str, Any] = {"dpi": resolution} if resolution else {}
    if kind == "TIFF":
        settings["compression"] = "group4"
    Image.fromarray(np.logical_not(ink, out=ink)).save(file, kind, **settings)
