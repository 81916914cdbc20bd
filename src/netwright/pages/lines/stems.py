"""The capital I of a typeface without serifs, where it stands alone, as in a table's cell.

By itself it cannot be told from a bar, a small l or a piece of a rule. But it stands on the baseline of the text beside
it, and is as tall as that.
"""

from collections.abc import Sequence

import numpy as np

from netwright.pages.boxes import Mask
from netwright.pages.lines.dewarp import Shape

_THINNEST = 0.07  # of its height
_LEAST_LETTERS = 3  # in a row that shows where the baseline is
_TOLERANCE = 0.06  # ascents


def stand_like_capitals(stems: Sequence[Shape], shapes: Sequence[Shape]) -> Mask:
    rows = np.array([(row.curve[0], row.ascent) for row in shapes if row.letters >= _LEAST_LETTERS]).reshape(-1, 2)
    fits = (
        stem.right - stem.left > _THINNEST * stem.ascent
        and (np.abs(rows - (stem.curve[0], stem.ascent)).max(axis=1) <= _TOLERANCE * stem.ascent + 1).any()
        for stem in stems
    )
    return np.fromiter(fits, np.bool_, len(stems))
