"""From a scan or a photograph to dark ink on evenly white paper."""

from collections.abc import Callable

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink
from netwright.pages.preprocess.polarity import dark_panels, reduced

Threshold = Callable[[Pixels], Ink]

_PAPER_CELLS = 600  # along the longer side of the small image in which the paper's brightness is judged
_PAPER_WINDOW = 15  # cells; it must be wider than the strokes of a headline
_LEAST_WINDOW = 31  # pixels
_DARKEST_PAPER = 0.3  # of the brightest; what is darker is not brightened further, since it would be all noise
_FAINTEST_INK = 215


def evenly_lit(grey: Pixels) -> Pixels:
    """Panels of light text on a dark ground, up to the whole page, are inverted."""
    flat = _flattened(grey, max(grey.shape))
    for place, inside in dark_panels(grey):
        # Black beyond the panel, so that only its own ground counts as paper.
        negative = _flattened(np.where(inside, ~grey[place], 0), max(grey.shape))
        np.copyto(flat[place], negative, where=inside)
    return flat


def find_ink(flat: Pixels, threshold: Threshold) -> Ink:
    """Otsu's threshold, unless all that it splits is the grain of a blank page."""
    ink = threshold(flat)
    if ink.flat[flat.argmax()]:  # It takes the smaller side for ink.
        ink = ~ink
    if flat[::2, ::2][ink[::2, ::2]].max(initial=0) > _FAINTEST_INK:
        ink &= flat <= _FAINTEST_INK
    return ink


def _flattened(grey: Pixels, page_side: int) -> Pixels:
    if not cv2.countNonZero(cv2.inRange(grey, np.array(1), np.array(254))):
        return grey.copy()
    cell = max(1, round(page_side / _PAPER_CELLS))
    window = max(_PAPER_WINDOW, _LEAST_WINDOW // cell) | 1
    small = cv2.morphologyEx(reduced(grey, cell), cv2.MORPH_CLOSE, np.ones((window, window), np.uint8))
    paper = cv2.resize(small, grey.shape[::-1], interpolation=cv2.INTER_LINEAR)
    darker = cv2.subtract(paper, grey)
    np.maximum(paper, max(1, int(_DARKEST_PAPER * small.max())), out=paper)
    return np.asarray(cv2.bitwise_not(cv2.divide(darker, paper, scale=255, dst=darker), dst=darker))
