"""From placed glyphs to ink, with FreeType."""

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import freetype
import numpy as np
from numpy.typing import NDArray

from netwright.ocr.rendering.fonts import Font
from netwright.ocr.rendering.shaping import Glyph

MAX_EMS_HIGH = 6
# Stock Tesseract skips a line that is more than 128 times as wide as high. This leaves room for margins and stretch.
MAX_ASPECT = 110

_SUBPIXEL_STEPS = 4
_CACHE_BYTES = 64_000_000
# Every line is given at least this band around the baseline, so that "..." or "run" is not blown up to full height.
_EMS_ABOVE, _EMS_BELOW = 0.75, 0.15
_IDENTITY = freetype.Matrix(0x10000, 0, 0, 0x10000)


class Undrawable(Exception):
    """The line would make no useful image. The argument says why."""


class _Bitmap(NamedTuple):
    pixels: NDArray[np.uint8]
    left: int
    top: int


class Rasteriser:
    """Draws at `em` pixels to the em, and remembers recent glyphs. For one thread at a time."""

    def __init__(self, em: int) -> None:
        self.em = em
        self._bitmap = lru_cache(_CACHE_BYTES // em**2)(self._draw_glyph)

    def draw(self, glyphs: Sequence[Glyph], font: Font) -> NDArray[np.uint8]:
        """Coverage (height, width), 255 for ink, measured from the glyphs themselves so that none is clipped."""
        bitmaps = []
        for glyph in glyphs:
            x, step = divmod(round(glyph.x * self.em * _SUBPIXEL_STEPS), _SUBPIXEL_STEPS)
            pixels, left, top = self._bitmap(font, glyph.id, step)
            if pixels.size:
                bitmaps.append((pixels, x + left, round(glyph.y * self.em) + top))
        if not bitmaps:
            raise Undrawable("nothing in it is visible")
        left = min(x for _, x, _ in bitmaps)
        top = min(-round(_EMS_ABOVE * self.em), *(y for _, _, y in bitmaps))
        width = max(x + pixels.shape[1] for pixels, x, _ in bitmaps) - left
        height = max(round(_EMS_BELOW * self.em), *(y + pixels.shape[0] for pixels, _, y in bitmaps)) - top
        if height > MAX_EMS_HIGH * self.em:
            raise Undrawable(f"it is more than {MAX_EMS_HIGH} ems high")
        if width > MAX_ASPECT * height:
            raise Undrawable(f"it is more than {MAX_ASPECT} times as wide as high")
        ink = np.zeros((height, width), np.uint8)
        for pixels, x, y in bitmaps:
            window = ink[y - top : y - top + pixels.shape[0], x - left : x - left + pixels.shape[1]]
            # A saturating sum: where two joined letters each cover half a pixel, a maximum would leave a seam.
            cv2.add(window, pixels, window)
        return ink

    def _draw_glyph(self, font: Font, index: int, step: int) -> _Bitmap:
        face = font.outlines
        try:
            face.set_pixel_sizes(0, self.em)
            face.set_transform(_IDENTITY, freetype.Vector(64 * step // _SUBPIXEL_STEPS, 0))
            face.load_glyph(index, freetype.FT_LOAD_NO_HINTING | freetype.FT_LOAD_NO_BITMAP)
            slot = face.glyph
            if slot.metrics.height > 64 * self.em * MAX_EMS_HIGH or slot.metrics.width > 64 * self.em * MAX_ASPECT:
                raise Undrawable(f"glyph {index} of {font.path} is too large")
            slot.render(freetype.FT_RENDER_MODE_NORMAL)
        except freetype.FT_Exception as problem:
            raise font.damaged(f"glyph {index}", problem) from None
        bitmap = slot.bitmap
        # `bitmap.buffer` would build a Python list, one pixel at a time.
        data = ctypes.string_at(bitmap._FT_Bitmap.buffer, bitmap.rows * bitmap.pitch)
        pixels = np.frombuffer(data, np.uint8).reshape(bitmap.rows, bitmap.pitch)[:, : bitmap.width]
        return _Bitmap(pixels, slot.bitmap_left, -slot.bitmap_top)
