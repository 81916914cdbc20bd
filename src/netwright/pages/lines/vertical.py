"""The columns of vertical Chinese and Japanese, on a sheet that lies on its side.

Their characters are in many pieces and have no baseline, so a column is the band that its ink fills.
"""

import numpy as np

from netwright.pages.boxes import Boxes, members, quantile
from netwright.pages.lines.dewarp import Shape
from netwright.pages.marks import Marks, grown

_ALONG, _ACROSS = 2.2, 0.12  # letter heights of white that are bridged; a piece is about two thirds of a character
_SPECK = 0.08  # letter heights across
_LONG = 9  # characters, from which a column's own slope is followed
_ASCENT = 0.88  # of a character


def find_columns(marks: Marks, size: float) -> list[Shape]:
    is_ink = (marks.areas >= (_SPECK * size) ** 2) & (marks.boxes.height < 8 * size)
    if not size or not is_ink.any():
        return []
    ink = marks.mask(is_ink)
    bands = Marks.of(grown(ink, int(_ACROSS * size) | 1, int(_ALONG * size) | 1))
    band_of = np.zeros(len(marks.areas) + 1, np.intp)
    band_of[marks.labels[ink]] = bands.labels[ink]
    boxes = marks.boxes[is_ink]
    shapes = (column_of(boxes[pieces]) for pieces in members(band_of[1:][is_ink]))
    return [shape for shape in shapes if shape.ascent > 0.4 * size]


def column_of(pieces: Boxes) -> Shape:
    left, right = pieces.left.min(), pieces.right.max()
    along, slope = (2 * pieces.x - left - right) / (right - left), 0.0
    first, last = pieces[along < -1 / 3], pieces[along > 1 / 3]
    if right - left > _LONG * (pieces.bottom.max() - pieces.top.min()) and len(first) and len(last):
        start, end = ((part.top.min() + part.bottom.max()) / 2 for part in (first, last))
        slope = 0.75 * (end - start)
    top, bottom = quantile(pieces.top - slope * along, 0.02), quantile(pieces.bottom - slope * along, 0.98)
    height = max(bottom - top, 1)
    characters = max(1, min(round((right - left) / height), len(pieces)))
    curve = top + _ASCENT * height, slope, 0.0
    return Shape(left, right, curve, 0.6 * height, _ASCENT * height, (1 - _ASCENT) * height, characters)
