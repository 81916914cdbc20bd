"""A page's image, compressed in a way that a PDF can hold."""

import io
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from netwright.files.reading import read_bytes
from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import histograms

_JPEG_QUALITY = 85  # Tesseract's
_JPEG_MAX_SIDE = 65_500
_LARGEST_JPEG = 1 << 31
_LOSSLESS_UP_TO = 0.25  # of the raw size
_SAMPLED_ROWS = np.s_[::16]


@dataclass(frozen=True)
class Picture:
    """`codec` and `parameters` are in PDF's terms."""

    width: int
    height: int
    is_grey: bool
    codec: str
    data: bytes = field(repr=False)
    bits: int = 8
    parameters: Mapping[str, int | str] = field(default_factory=dict)


def encode_picture(pixels: Pixels, jpeg: Path | bytes | None = None) -> Picture:
    """`jpeg` is the file that the pixels came from. Only a noisy scan that was no JPEG before loses anything."""
    height, width = pixels.shape[:2]
    is_grey = pixels.ndim == 2
    if isinstance(jpeg, Path):
        jpeg = read_bytes(jpeg, _LARGEST_JPEG)
    if jpeg is not None and _shows_as_it_is(jpeg, pixels):
        return Picture(width, height, is_grey, "DCTDecode", jpeg)
    if is_grey and not histograms(pixels)[0, 1:255].any():
        return Picture(width, height, True, "CCITTFaxDecode", _fax(pixels), 1, {"K": -1, "Columns": width})
    sample = pixels[_SAMPLED_ROWS].tobytes()
    if max(height, width) > _JPEG_MAX_SIDE or len(zlib.compress(sample, 1)) <= _LOSSLESS_UP_TO * len(sample):
        return Picture(width, height, is_grey, "FlateDecode", zlib.compress(np.ascontiguousarray(pixels).data))
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return Picture(width, height, is_grey, "DCTDecode", buffer.getvalue())


def _shows_as_it_is(jpeg: bytes, pixels: Pixels) -> bool:
    """A PDF viewer heeds no EXIF data, and viewers disagree on CMYK."""
    with Image.open(io.BytesIO(jpeg)) as image:
        return (
            image.format == "JPEG"
            and image.mode == ("L" if pixels.ndim == 2 else "RGB")
            and image.size == pixels.shape[1::-1]
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        )


def _fax(pixels: Pixels) -> bytes:
    """Group 4, as the only strip of a TIFF. The coder takes a set bit for black."""
    buffer = io.BytesIO()
    Image.fromarray(pixels == 0).save(buffer, "TIFF", compression="group4", strip_size=pixels.size)
    buffer.seek(0)
    with TiffImagePlugin.TiffImageFile(buffer) as tiff:
        (start,), (size,) = tiff.tag_v2[TiffImagePlugin.STRIPOFFSETS], tiff.tag_v2[TiffImagePlugin.STRIPBYTECOUNTS]
        return buffer.getvalue()[start : start + size]
