"""The capital I of a typeface without serifs, where it stands alone, as in a table's cell.

By itself it cannot be told from a bar, a small l or a piece of a rule. But it stands on the baseline of the text beside
it, and is as tall as that.
"""

from collections.abc import Sequence

import numpy as np

from netwright.pages.boxes import Mask
from netwright.pages.lines.dewarp import Shape

_THINNEST = 0.07  # of its height
_NARROWEST = 0.4  # ascents across a row that is no stem itself
_LEAST_LETTERS = 3  # in the rows that show where the baseline is
_TOLERANCE = 0.06  # ascents


def stand_like_capitals(stems: Sequence[Shape], shapes: Sequence[Shape]) -> Mask:
    witnesses = (row for row in shapes if row.right - row.left > _NARROWEST * row.ascent)
    rows = np.array([(row.curve[0], row.ascent, row.letters) for row in witnesses]).reshape(-1, 3)

    def letters_like(stem: Shape) -> float:
        is_level = np.abs(rows[:, :2] - (stem.curve[0], stem.ascent)).max(axis=1) <= _TOLERANCE * stem.ascent + 1
        return float(rows[is_level, 2].sum())

    fits = (stem.right - stem.left > _THINNEST * stem.ascent and letters_like(stem) >= _LEAST_LETTERS for stem in stems)
    return np.fromiter(fits, np.bool_, len(stems))
