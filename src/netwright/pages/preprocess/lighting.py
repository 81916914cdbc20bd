"""From a scan or a photograph to dark ink on evenly white paper. Ink is contrast with its own surroundings."""

from collections.abc import Callable

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink
from netwright.pages.boxes import Mask, quantile
from netwright.pages.lines.find import standing_in_rows
from netwright.pages.marks import Marks, grown
from netwright.pages.preprocess.polarity import dark_panels, reduced

Threshold = Callable[[Pixels], Ink]

_PAPER_CELLS = 600  # along the longer side of the small image in which the paper's brightness is judged
_PAPER_WINDOW = 15  # cells; what is dark and wider than this is a shadow, a tint or the stroke of a huge letter
_LEAST_WINDOW = 31  # pixels
_DARKEST_PAPER = 0.3  # of the brightest; what is darker is not brightened further, since it would be all noise
_FAINTEST_INK = 215  # what is paler may be the grain of the paper, and is left to `pale_ink`
_STROKE = 0.7  # of the paper's brightness, below which an even patch is a thick stroke
_TINT = 0.85  # of the paper's brightness, below which a band would be taken for ink
_BOXLIKE = 0.85  # of its box, that a band fills
_EVEN = 35  # grey levels within such a patch
_VISIBLE = 10  # grey levels below the paper's grain
_CRISP = 0.65  # of its darkness, by which print changes within a pixel or two. What shows through is blurred.


def evenly_lit(grey: Pixels) -> Pixels:
    """Panels of light text on a dark ground, up to the whole page, are inverted."""
    flat = flattened(grey, max(grey.shape))
    for panel in dark_panels(grey):
        # Whatever is darker than the ground, such as the letters' outline, is ground too.
        negative = ~np.where(panel.inside, np.maximum(grey[panel.place], panel.ground), np.uint8(panel.ground))
        np.copyto(flat[panel.place], flattened(negative, max(grey.shape)), where=panel.inside | panel.rim)
    return flat


def find_ink(flat: Pixels, threshold: Threshold) -> Ink:
    """Otsu's threshold, unless all that it splits is the grain of a blank page."""
    ink = threshold(flat)
    if ink.flat[flat.argmax()]:  # It takes the smaller side for ink.
        ink = ~ink
    if (flat[::4] * ink[::4].view(np.uint8)).max() > _FAINTEST_INK:
        ink &= flat <= _FAINTEST_INK
    return ink


def flattened(grey: Pixels, page_side: int) -> Pixels:
    if not cv2.countNonZero(cv2.inRange(grey, np.array(1), np.array(254))):
        return grey.copy()
    cell = max(1, round(page_side / _PAPER_CELLS))
    window = max(_PAPER_WINDOW, _LEAST_WINDOW // cell) | 1
    small = _paper(reduced(grey, cell), window)
    paper = cv2.resize(small, grey.shape[::-1], interpolation=cv2.INTER_LINEAR)
    darker = cv2.subtract(paper, grey)
    np.maximum(paper, max(1, int(_DARKEST_PAPER * small.max())), out=paper)
    return np.asarray(cv2.bitwise_not(cv2.divide(darker, paper, scale=255, dst=darker), dst=darker))


def _paper(small: Pixels, window: int) -> Pixels:
    """The brightness round each place. A dark patch with nothing on it is ink itself, unless it lies at the edge."""
    near = _with_bands(_closed(small, window, window), small, window)
    if near.min() >= _STROKE * near.max():
        return near
    side = max(min(small.shape) // 2, window) | 1
    far = _closed(near, side, side)
    patches = Marks.of(near < _STROKE * far)
    boxes, (height, width) = patches.boxes, small.shape
    core = ~grown(~patches.ink, 5, 5)
    owners, count = patches.labels[core], len(boxes) + 1
    means = (np.bincount(owners, small[core], count) / np.bincount(owners, minlength=count).clip(1))[1:]
    is_stroke = means - (255 - patches.maxima(~small * core)) < _EVEN
    is_stroke &= (boxes.left > 0) & (boxes.top > 0) & (boxes.right < width) & (boxes.bottom < height)
    return np.where(grown(patches.mask(is_stroke), 5, 5), far, near)


def _with_bands(paper: Pixels, small: Pixels, window: int) -> Pixels:
    """A tinted band behind one line is lower than the paper's window. Unlike the parts of a picture, it is a box."""
    height, width = window // 3 | 1, 3 * window
    along_rows = _closed(small, height, width)
    if not (is_tinted := along_rows < _TINT * paper).any():
        return paper
    bands = Marks.of(is_tinted)
    is_band = (bands.boxes.height >= height) & (bands.boxes.width >= width)
    is_band &= bands.areas > _BOXLIKE * bands.boxes.width * bands.boxes.height
    return np.where(bands.mask(is_band), along_rows, paper)


def _closed(grey: Pixels, height: int, width: int) -> Pixels:
    return np.asarray(cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((height, width), np.uint8)), np.uint8)


def pale_ink(flat: Pixels, explained: Mask, size: float) -> Pixels | None:
    """What is printed too faintly for the page's threshold, with its contrast raised, and all else painted out.

    `explained` covers every other pixel of every other row. `size` is the height of the page's letters.
    """
    darkness = np.ascontiguousarray(~flat[::2, ::2])
    paper = quantile(darkness[::4, ::4].ravel(), 0.5)
    floor = 2.5 * paper + _VISIBLE
    if floor >= darkness.max():
        return None
    sample = darkness[::2, ::2]
    full = quantile(sample[sample > floor], 0.9) if (sample > floor).any() else 0
    reach = int(0.3 * size) | 3
    # If all the ink is pale, none is painted out for being dark.
    taken = grown(explained | (darkness > max(0.75 * full, 255 - _FAINTEST_INK + floor)), reach, reach)
    darkness[taken] = 0
    marks = Marks.of(darkness > floor)
    peaks = marks.maxima(darkness)
    steps = marks.maxima(
        cv2.morphologyEx(darkness, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) * ~grown(taken, 3, 3)
    )
    is_print = (steps > _CRISP * peaks) & (marks.boxes.height >= 3) & (peaks > 1.4 * floor)
    if len(standing_in_rows(marks.boxes[is_print], marks.areas[is_print], 3, least_height=3)) < 3:
        return None
    # Each mark is judged against the darkest near it, so that its own fringe stays pale.
    nearby = cv2.dilate(darkness * marks.mask(is_print), np.ones((2 * reach + 1, 4 * reach + 1), np.uint8))
    nearby[taken] = 0
    strongest = cv2.resize(nearby, flat.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return ~np.asarray(cv2.divide(cv2.subtract(~flat, np.array([paper])), strongest, scale=255), np.uint8)


def mended(flat: Pixels, marks: Marks) -> Pixels | None:
    """Blurred until the dots of a matrix printer or the pieces of worn letters run together. None if there are few."""
    columns = marks.labels[:, :: max(1, flat.shape[1] // 400)].T.ravel()
    changes = np.flatnonzero(np.diff(columns)) + 1
    labels, lengths = columns[changes[:-1]], np.diff(changes)
    if np.count_nonzero(labels) < 20:
        return None
    stroke = quantile(lengths[labels > 0], 0.4)
    is_break = (labels[1:-1] == 0) & (labels[:-2] != labels[2:]) & (lengths[1:-1] <= 2 * stroke + 1)
    if is_break.sum() < 0.08 * np.count_nonzero(labels):
        return None
    blurred = cv2.GaussianBlur(~flat, (0, 0), 0.4 * (stroke + quantile(lengths[1:-1][is_break], 0.5)))
    full = max(quantile(blurred[marks.ink], 0.8), 1)
    return ~np.asarray(cv2.convertScaleAbs(blurred, alpha=255 / full), np.uint8)
