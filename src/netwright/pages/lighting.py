"""From a scan or a photograph to dark ink on evenly white paper."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink
from netwright.pages.boxes import Marks, neighbours

Threshold = Callable[[Pixels], Ink]

_PAPER_CELLS = 600  # along the longer side of the small image in which the paper's brightness is judged
_PAPER_WINDOW = 15  # cells; it must be wider than the strokes of a headline
_LEAST_WINDOW = 31  # pixels
_DARKEST_PAPER = 0.3  # of the brightest; what is darker is not brightened further, since it would be all noise
_FAINTEST_INK = 215
_PANEL_SIDE = 1400  # pixels along the longer side of the image in which dark panels are sought
_PANEL_DARKNESS = 0.7  # of the brightest


def evenly_lit(grey: Pixels) -> Pixels:
    """Panels of light text on a dark ground, up to the whole page, are inverted."""
    flat = _flattened(grey, max(grey.shape))
    for place, inside in _dark_panels(grey):
        negative = ~grey[place]
        negative[~inside] = np.median(negative[::3, ::3][inside[::3, ::3]])
        np.copyto(flat[place], _flattened(negative, max(grey.shape)), where=inside)
    return flat


def find_ink(flat: Pixels, threshold: Threshold) -> Ink:
    """Otsu's threshold, unless all that it splits is the grain of a blank page."""
    ink = threshold(flat)
    if ink.flat[flat.argmax()]:  # It takes the smaller side for ink.
        ink = ~ink
    if flat[::2, ::2][ink[::2, ::2]].max(initial=0) > _FAINTEST_INK:
        ink &= flat <= _FAINTEST_INK
    return ink


def _reduced(grey: Pixels, factor: int) -> Pixels:
    height, width = grey.shape[0] // factor, grey.shape[1] // factor
    if factor == 1 or not (height and width):
        return grey
    # Whole factors take OpenCV's fast path.
    return np.asarray(
        cv2.resize(grey[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)
    )


def _flattened(grey: Pixels, page_side: int) -> Pixels:
    if not cv2.countNonZero(cv2.inRange(grey, np.array(1), np.array(254))):
        return grey.copy()
    cell = max(1, round(page_side / _PAPER_CELLS))
    window = max(_PAPER_WINDOW, _LEAST_WINDOW // cell) | 1
    small = cv2.morphologyEx(_reduced(grey, cell), cv2.MORPH_CLOSE, np.ones((window, window), np.uint8))
    paper = cv2.resize(small, grey.shape[::-1], interpolation=cv2.INTER_LINEAR)
    darker = cv2.subtract(paper, grey)
    np.maximum(paper, max(1, int(_DARKEST_PAPER * small.max())), out=paper)
    return np.asarray(cv2.bitwise_not(cv2.divide(darker, paper, scale=255, dst=darker), dst=darker))


def _dark_panels(grey: Pixels) -> Iterator[tuple[tuple[slice, slice], Ink]]:
    """Solid dark areas whose holes stand in rows, as letters do. Each is a box, and which of its pixels belong."""
    factor = max(1, round(max(grey.shape) / _PANEL_SIDE))
    small = _reduced(grey, factor)
    factor = grey.shape[0] // small.shape[0]
    dark = small < _PANEL_DARKNESS * small.max()
    # Without thin strokes, ordinary text is gone, and with it nearly all of the work.
    solid = Marks.of(cv2.erode(dark.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_))
    boxes = solid.boxes
    for index in np.flatnonzero((boxes.height >= 10) & (boxes.width >= 30) & (solid.areas > 200)):
        left, top, right, bottom = (int(side[index]) for side in boxes.sides)
        box = np.s_[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
        ground = cv2.dilate((solid.labels[box] == index + 1).view(np.uint8), np.ones((3, 3), np.uint8))
        if (panel := _panel(small[box], ground.view(np.bool_))) is not None:
            # The last cell takes in the pixels that were left over, and the edge is widened so that none stays dark.
            rows, columns = (
                slice(max(part.start - 1, 0) * factor, (part.stop + 1) * factor if part.stop + 1 < cells else size)
                for part, cells, size in zip(box, small.shape, grey.shape, strict=True)
            )
            margins = [
                (min(part.start, 1), int(part.stop < cells)) for part, cells in zip(box, small.shape, strict=True)
            ]
            inside = cv2.resize(
                np.pad(panel, margins), grey[rows, columns].shape[::-1], interpolation=cv2.INTER_NEAREST
            )
            if inside[::3, ::3].any():
                yield (rows, columns), inside.view(np.bool_)


def _panel(grey: Pixels, ground: Ink) -> Pixels | None:
    """The ground with its letters filled in. Holes that are too large for letters are paper, and stay out."""
    outlines, _ = cv2.findContours(ground.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = np.zeros(ground.shape, np.uint8)
    cv2.drawContours(filled, outlines, -1, (1,), cv2.FILLED)
    holes = Marks.of(filled.view(np.bool_) & ~ground)
    boxes = holes.boxes
    first, second = neighbours(boxes, band=2)
    a, b = boxes[first], boxes[second]
    taller, shorter = np.maximum(a.height, b.height), np.minimum(a.height, b.height)
    beside = (a.shared_height(b) > 0.6 * taller) & (shorter >= 4) & (-a.shared_width(b) < 0.8 * taller)
    letters = np.unique(np.concatenate([first[beside], second[beside]]))
    if len(letters) < 3:
        return None
    is_paper = holes.areas > 60 * np.median(boxes.height[letters]) ** 2
    in_letters = holes.areas[letters].sum()
    if in_letters < 0.6 * holes.areas[~is_paper].sum():
        return None
    inside = filled.view(np.bool_) & ~np.concatenate([[False], is_paper])[holes.labels]
    if not 0.5 * inside.sum() < ground.sum() or _is_uneven(grey, ground, inside & ~ground):
        return None
    return inside.view(np.uint8)


def _is_uneven(grey: Pixels, ground: Ink, holes: Ink) -> bool:
    """Whether the holes hardly stand out from the ground, as in a photograph or at the edge of a shadow."""
    low, middle, high = np.percentile(grey[ground], (20, 50, 80))
    return bool(np.percentile(grey[holes], 75) - middle < max(40, 2 * (high - low)))
