"""The direction in which a page's lines run, from its ink alone. Only reading can tell which end is up."""

import math
from itertools import pairwise

import cv2
import numpy as np

from netwright.pages.boxes import Floats, quantile
from netwright.pages.marks import Marks

_POINTS = 4_000
_TILE = 24  # letters along the side of a tile
_LEAST_MARKS = 6
_UPRIGHT_BIAS = 1.15
_FEW_MARKS, _VISIBLE = 30, 10  # of at least so many pixels' height
_LONG_EDGE, _LEAST_EDGE = 0.4, 100  # of the image's width, and in pixels
_ROUGHLY = 6  # degrees


def line_angle(marks: Marks, any_turn: bool) -> float:
    """In degrees, clockwise from the horizontal: from -45 to 135, or up to 45 without `any_turn`."""
    angle = _angle_of_letters(marks, any_turn)
    return _along_edges(marks, angle) if np.count_nonzero(marks.boxes.height >= _VISIBLE) < _FEW_MARKS else angle


def _along_edges(marks: Marks, angle: float) -> float:
    """A few letters give the angle only roughly. A frame or a rule that runs about that way gives it exactly."""
    height, width = marks.shape
    least = max(_LONG_EDGE * width, _LEAST_EDGE)
    outlines, _ = cv2.findContours(
        marks.mask(marks.boxes.width > least).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    angles = []
    for outline in outlines:
        corners = cv2.approxPolyDP(outline, 1.5, closed=True)[:, 0].tolist()
        for (x0, y0), (x1, y1) in pairwise([*corners, corners[0]]):
            # The image's own edge tells nothing.
            if abs(x1 - x0) > least and (y0, y1) not in ((0, 0), (height - 1, height - 1)):
                angles.append(math.degrees(math.atan((y1 - y0) / (x1 - x0))))
    close = [each for each in angles if abs(each - angle) < _ROUGHLY]
    return round(float(np.median(close)), 1) if close else angle


def _angle_of_letters(marks: Marks, any_turn: bool) -> float:
    """Ink is projected across each direction, and the right one shows the sharpest steps. Small tiles give broad peaks,
    for a coarse search; larger ones then make it precise, without mixing columns whose lines are not level.
    """
    boxes = marks.boxes
    extents, thicknesses = np.maximum(boxes.width, boxes.height), np.minimum(boxes.width, boxes.height)
    plausible = (thicknesses >= 3) & (extents >= 6) & (extents < 12 * thicknesses)
    if plausible.sum() < _LEAST_MARKS:
        return 0.0
    size = quantile(thicknesses[plausible], 0.6, np.sqrt(thicknesses[plausible]))
    letters = plausible & (extents > 0.6 * size) & (thicknesses < 4 * size)
    if letters.sum() < _LEAST_MARKS:
        return 0.0
    stride = max(1, int(min(np.sqrt(marks.areas[letters].sum() / (4 * _POINTS)), size / 2)))
    sampled = marks.labels[::stride, ::stride]
    ys, xs = np.nonzero(sampled)
    chosen = np.flatnonzero(letters[sampled[ys, xs] - 1])
    random = np.random.default_rng(0)
    # Off the grid of pixels, which would favour level lines.
    x, y = ((axis[chosen] + random.random(len(chosen))) * stride / size for axis in (xs, ys))
    if not len(x):
        return 0.0
    few = _densest_tiles(x, y)
    coarse = np.arange(-44.0, 136 if any_turn else 46, 2)
    scores = _sharpness(x[few], y[few], coarse, _TILE, 0.7) * np.where(coarse < 45, _UPRIGHT_BIAS, 1)
    angle = float(coarse[scores.argmax()])
    for step in (0.5, 0.1):
        fine = angle + step * np.arange(-5, 6)
        angle = float(fine[_sharpness(x, y, fine, 3 * _TILE, 0.3).argmax()])
    # A few letters do not tell a small angle from none.
    level = 90.0 * round(angle / 90)
    found, square = _sharpness(x, y, np.array([angle, level]), 3 * _TILE, 0.3)
    return angle if found > square * (1 + 3 / letters.sum()) else level


def _tiles(x: Floats, y: Floats, side: float) -> np.ndarray:
    columns, rows = ((x - x.min()) / side).astype(np.intp), ((y - y.min()) / side).astype(np.intp)
    return rows * (columns.max() + 1) + columns


def _densest_tiles(x: Floats, y: Floats) -> np.ndarray:
    """Up to `_POINTS` points, which fill their tiles however large the page is."""
    tiles = _tiles(x, y, _TILE)
    counts = np.bincount(tiles)
    kept = np.flatnonzero(np.isin(tiles, np.argsort(-counts)[:16]))
    return kept[:: len(kept) // _POINTS + 1]


def _sharpness(x: Floats, y: Floats, angles: Floats, tile: float, bin_size: float) -> Floats:
    bins = int(3 * tile / bin_size) + 2
    tiles = _tiles(x, y, tile)
    starts = (np.cumsum(np.bincount(tiles) > 0)[tiles] - 0.5) * bins
    across, down = (np.modf((axis - axis.min()) / tile)[0] * (tile / bin_size) for axis in (x, y))
    scores = []
    for radians in np.radians(angles):
        profile = np.bincount((starts + down * np.cos(radians) - across * np.sin(radians)).astype(np.intp) + 1)
        steps = profile[1:] - profile[:-1]
        scores.append(steps @ steps + profile[-1] ** 2)
    return np.array(scores, np.float64)
