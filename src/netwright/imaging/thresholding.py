"""Telling ink from paper, with the pixels of Tesseract's Otsu (otsuthr.cpp) and Leptonica's Sauvola (binarize.c).

What needs doubles is done once, in small tables. The work on each pixel is then exact on any processor, so that the
OpenCL kernels can repeat it. Images are taken in bands, and the result is the only array of their size.
"""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from netwright.imaging.decoding import Pixels

Ink = NDArray[np.bool_]
"""(height, width), true where there is ink."""

Histograms = NDArray[np.int64]
"""(channels, 256)"""

InkLevels = NDArray[np.uint8]
"""(channels, 256), 1 for each level that means ink in that channel."""

MAX_RADIUS = 127  # up to here, a window's sum of squares fits in 32 bits

_BAND_PIXELS = 1 << 20  # OpenCV counts in float32, which is exact up to 2**24
_WINDOW_INCHES = 0.33
_SAUVOLA_K = np.float32(0.34)
_MAX_VARIANCE = 255 * 255


def otsu(pixels: Pixels) -> Ink:
    """One threshold for each channel. The smaller side is taken for ink, be it the dark or the light one."""
    return select_levels(pixels, otsu_levels(histograms(pixels)))


def histograms(pixels: Pixels) -> Histograms:
    counts = np.zeros((channel_count(pixels), 256), np.int64)
    for rows in bands(pixels, _BAND_PIXELS):
        for channel, total in enumerate(counts):
            total += cv2.calcHist([pixels[rows]], [channel], None, [256], [0, 256]).ravel().astype(np.int64)
    return counts


def otsu_levels(counts: Histograms) -> InkLevels:
    levels = np.zeros(counts.shape, np.uint8)
    splits = {channel: split for channel, row in enumerate(counts) if (split := _best_split(row))}
    lopsidedness = {channel: max(dark, light) / (dark + light) for channel, (_, dark, light) in splits.items()}
    in_use = [channel for channel, share in lopsidedness.items() if share > 0.75]
    if splits and not in_use:
        in_use = [max(lopsidedness, key=lopsidedness.__getitem__)]
    for channel in in_use:
        threshold, dark, light = splits[channel]
        levels[channel] = (np.arange(256) <= threshold) == (dark < light)
    return levels


def select_levels(pixels: Pixels, levels: InkLevels) -> Ink:
    """A pixel is ink if any of its channels says so."""
    ink = np.zeros(pixels.shape[:2], np.bool_)
    used = [(channel, np.flatnonzero(row)) for channel, row in enumerate(levels) if row.any()]
    for rows in bands(pixels, _BAND_PIXELS):
        for channel, members in used:
            plane = cv2.extractChannel(pixels[rows], channel) if pixels.ndim == 3 else pixels[rows]
            # The levels are one run from either end, and comparing is several times faster than looking up.
            ink[rows] |= plane <= int(members[-1]) if members[0] == 0 else plane >= int(members[0])
    return ink


def sauvola(grey: Pixels, radius: int) -> Ink:
    """Dark ink, judged by the mean and the spread of the square that reaches `radius` pixels from each pixel."""
    ink = np.empty(grey.shape, np.bool_)
    window, inner = (2 * radius + 1,) * 2, np.s_[radius:-radius, radius:-radius]
    limits = sauvola_limits(radius).ravel()
    # OpenCV sums in signed 32 bits, so the squares are centred on zero.
    centred_squares = (np.arange(256) ** 2 - 32768).astype(np.int16)
    centring = np.uint32(32768 * window[0] * window[1])
    for rows in bands(grey, _BAND_PIXELS, least_rows=4 * radius):
        framed = with_frame(grey, rows, radius)
        sums = cv2.boxFilter(framed, cv2.CV_32S, window, normalize=False)[inner]
        squares = cv2.boxFilter(cv2.LUT(framed, centred_squares), cv2.CV_32S, window, normalize=False)[inner]
        means = (sums.astype(np.float32) * mean_factor(radius)).astype(np.uint16)
        ink[rows] = squares.view(np.uint32) + centring >= limits.take(means << 8 | grey[rows])
    return ink


def sauvola_radius(shape: tuple[int, ...], dpi: float) -> int:
    """Tesseract's window is a third of an inch, unless the image is smaller."""
    window = min(max(7, int(_WINDOW_INCHES * dpi)), min(shape[:2]) - 3)
    return min(max(1, window // 2), MAX_RADIUS)


def mean_factor(radius: int) -> np.float32:
    """A window's mean is its sum times this, in float32, rounded down."""
    return np.float32(1 / (2 * radius + 1) ** 2)


def sauvola_limits(radius: int) -> NDArray[np.uint32]:
    """[mean, level] is the least sum of squares in the window that makes a pixel of that level ink."""
    area = (2 * radius + 1) ** 2
    variances = _least_variances()
    # Leptonica rounds the mean square to the nearest integer.
    sums = (variances + np.arange(256)[:, None] ** 2) * area - area // 2
    return np.where(variances == 0, 0, sums).clip(max=np.iinfo(np.uint32).max).astype(np.uint32)


def with_frame(grey: Pixels, rows: slice, radius: int) -> Pixels:
    """The rows, and `radius` pixels all round them. Past its edges, the image is mirrored."""
    row_numbers = np.pad(np.arange(len(grey)), radius, "symmetric")[rows.start : rows.stop + 2 * radius]
    return np.pad(grey[row_numbers], ((0, 0), (radius, radius)), "symmetric")


def bands(pixels: Pixels, most_pixels: int, least_rows: int = 1) -> Iterator[slice]:
    """The rows from top to bottom, in pieces. An empty image has none."""
    height, width = pixels.shape[:2]
    if width:
        step = max(least_rows, most_pixels // width)
        yield from (slice(top, min(top + step, height)) for top in range(0, height, step))


def channel_count(pixels: Pixels) -> int:
    return pixels.shape[2] if pixels.ndim == 3 else 1


def _best_split(counts: NDArray[np.int64]) -> tuple[int, int, int] | None:
    """The last dark level, and how many pixels are dark and light. A constant channel has none."""
    below, mass = np.cumsum(counts), np.cumsum(counts * np.arange(256))
    (thresholds,) = np.nonzero((below > 0) & (below < below[-1]))
    if not thresholds.size:
        return None
    dark, light = below[thresholds], below[-1] - below[thresholds]
    gap = (mass[-1] - mass[thresholds]) / light - mass[thresholds] / dark
    best = np.argmax(gap * (gap * dark * light))  # in Tesseract's order, since rounding decides ties
    return int(thresholds[best]), int(dark[best]), int(light[best])


@cache
def _least_variances() -> NDArray[np.int64]:
    """[mean, level] is the least variance that lifts the threshold above the level, or else beyond any variance."""
    deviations = np.sqrt(np.arange(_MAX_VARIANCE + 1, dtype=np.float32)).astype(np.float64)
    shares = 1 - _SAUVOLA_K * (1 - deviations / 128)
    needed = np.arange(1, 257)
    least = np.full((256, 256), 2 * _MAX_VARIANCE, np.int64)
    for mean in range(1, 256):
        found = np.searchsorted(shares, needed / mean)
        least[mean] = np.where(found > _MAX_VARIANCE, least[mean], found)
    return least
