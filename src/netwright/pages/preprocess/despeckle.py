"""Painting over dense specks, as of a fax or a tint, which would cling to the letters."""

import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.lines.find import small_print
from netwright.pages.marks import Marks

_SPECK = 0.17  # letter heights across
_CELL = 5  # letter heights
_DENSE = 24  # specks in a cell; the dots of Arabic are fewer


def despeckled(flat: Pixels, marks: Marks, size: float) -> Pixels:
    """Gives `flat` itself if there is nothing to do. `size` is a letter's height."""
    is_speck = marks.areas <= max((_SPECK * size) ** 2, 2)
    specks = marks.boxes[is_speck]
    cells = (specks.x // (_CELL * size)).astype(np.intp) << 20 | (specks.y // (_CELL * size)).astype(np.intp)
    _, cell_of_speck, counts = np.unique(cells, return_inverse=True, return_counts=True)
    is_speck[is_speck] = counts[cell_of_speck] >= _DENSE
    # A few dense cells are a picture's, and not worth the time.
    if np.count_nonzero(is_speck) <= len(is_speck) / 2:
        return flat
    # On a poster or a slide, `size` is the headline's, and the other letters are as small as specks.
    (specks_at,) = np.nonzero(is_speck)
    is_speck[specks_at[small_print(marks.boxes[is_speck], marks.areas[is_speck])]] = False
    if np.count_nonzero(is_speck) <= len(is_speck) / 2:
        return flat
    return np.where(marks.mask(is_speck), np.uint8(255), flat)
