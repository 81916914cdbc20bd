"""Painting over what would cling to the letters: rules that they touch, and dense specks, as of a fax or a tint."""

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Marks, Mask

_SPECK = 0.17  # letter heights across
_CELL = 5  # letter heights
_DENSE = 24  # specks in a cell; the dots of Arabic are fewer


def despeckled(flat: Pixels, marks: Marks, size: float) -> Pixels | None:
    """None if there is nothing to do. `size` is a letter's height."""
    boxes, areas = marks.boxes, marks.areas
    is_grid = (areas < 0.25 * boxes.width * boxes.height) & (boxes.width > 10 * size) & (boxes.height > 3 * size)
    is_speck, clean = _dense_specks(marks, size), None
    if is_speck.any():
        clean, small = flat.copy(), boxes[is_speck]
        box = np.s_[int(small.top.min()) : int(small.bottom.max()), int(small.left.min()) : int(small.right.max())]
        clean[box][np.concatenate([[False], is_speck])[marks.labels[box]]] = 255
    for index in np.flatnonzero(is_grid):
        left, top, right, bottom = (int(side[index]) for side in boxes.sides)
        box = np.s_[top:bottom, left:right]
        grid = (marks.labels[box] == index + 1).view(np.uint8)
        rules = _runs(grid, 1, 6 * size) | _runs(grid, 3 * size, 1)
        ruled = cv2.countNonZero(rules)
        if ruled > 0.5 * areas[index] and areas[index] - ruled > size**2 / 2:
            clean = flat.copy() if clean is None else clean
            clean[box][cv2.dilate(rules, np.ones((3, 3), np.uint8)).view(np.bool_)] = 255
    return clean


def _dense_specks(marks: Marks, size: float) -> Mask:
    is_speck = marks.areas <= max((_SPECK * size) ** 2, 2)
    specks = marks.boxes[is_speck]
    cells = (specks.x // (_CELL * size)).astype(np.intp) << 20 | (specks.y // (_CELL * size)).astype(np.intp)
    _, cell_of_speck, counts = np.unique(cells, return_inverse=True, return_counts=True)
    is_speck[is_speck] = counts[cell_of_speck] >= _DENSE
    # A few dense cells are a picture's, and not worth the time.
    return is_speck & (np.count_nonzero(is_speck) > len(is_speck) / 2)


def _runs(ink: Pixels, height: float, width: float) -> Pixels:
    kernel = np.ones((int(height) | 1, int(width) | 1), np.uint8)
    return np.asarray(cv2.morphologyEx(ink, cv2.MORPH_OPEN, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)))
