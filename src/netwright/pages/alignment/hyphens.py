"""The hyphen at the end of a line, by its ink.

A text with rejoined words does not say whether the page has one, and models often miss the low hyphens of old type.
"""

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.alignment.matching import HYPHENS
from netwright.pages.cutting import Cut

# In heights of the line's image.
_BAND = (0.3, 0.85)  # where the middle of a letter or a hyphen is, unlike that of an accent
_SMALLEST_MARK, _NARROWEST_HYPHEN, _TALLEST_HYPHEN = 0.08, 0.15, 0.25
_LEAST_ASPECT = 1.25  # a full stop is round


def reading_with_hyphen(cut: Cut) -> str:
    if cut.text.endswith(tuple(HYPHENS)) or not _ends_in_dash(cut.pixels):
        return cut.text
    return f"{cut.text.rstrip('.,_~ ').rstrip(HYPHENS)}-"


def _ends_in_dash(pixels: Pixels) -> bool:
    _, ink = cv2.threshold(pixels, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    boxes = np.asarray(cv2.connectedComponentsWithStats(ink)[2][1:, :4]) / len(pixels)
    marks = [
        (left + width, width, height)
        for left, top, width, height in boxes.tolist()
        if _BAND[0] < top + height / 2 < _BAND[1] and max(width, height) > _SMALLEST_MARK
    ]
    _, width, height = max(marks, default=(0, 0, 0))
    return bool(height < _TALLEST_HYPHEN and width > max(_NARROWEST_HYPHEN, _LEAST_ASPECT * height))
