"""From a line image to the numbers that Tesseract feeds its network (input.cpp, imagedata.cpp, networkio.cpp)."""

import numpy as np
from numpy.typing import NDArray

from netwright.imaging.decoding import Pixels
from netwright.imaging.scaling import scale, scaled_size

MAX_VARIABLE_HEIGHT = 48


def line_size(height: int, width: int, target_height: int) -> tuple[int, int]:
    """The (height, width) that `scale_line` gives. A `target_height` of 0 is a network of variable height."""
    target_height = target_height or min(height, MAX_VARIABLE_HEIGHT)
    return target_height, scaled_size(height, width, target_height / height)[1]


def scale_line(pixels: Pixels, target_height: int, colour: bool) -> Pixels:
    """(height, width, 3) if `colour`, else (height, width). Colour is scaled first and made grey afterwards."""
    height, _ = line_size(pixels.shape[0], pixels.shape[1], target_height)
    scaled = scale(pixels, height / pixels.shape[0])
    if len(scaled) != height:  # A tall sliver collapses to one pixel.
        scaled = scaled.repeat(height, axis=0)
    if colour:
        return scaled if scaled.ndim == 3 else scaled[..., None].repeat(3, axis=2)
    return to_grey(scaled)


def to_grey(pixels: Pixels) -> Pixels:
    """By Leptonica's weights, which are not the usual luma."""
    if pixels.ndim == 2:
        return pixels
    weighted = np.float32(0.3) * pixels[..., 0] + np.float32(0.5) * pixels[..., 1] + np.float32(0.2) * pixels[..., 2]
    return (weighted.astype(np.float64) + 0.5).astype(np.uint8)


def black_and_white(grey: Pixels) -> tuple[float, float]:
    """The levels of ink and paper, judged from the dips and peaks along the middle row."""
    row = grey[len(grey) // 2]
    slopes = np.sign(np.subtract(row[1:], row[:-1], dtype=np.int16))
    # Either end of a plateau counts, so any change of slope is a dip or a peak.
    bends = slopes[1:] - slopes[:-1]
    inner = row[1:-1]
    return _quantile(inner[bends > 0], 0.25, default=0), _quantile(inner[bends < 0], 0.75, default=255)


def normalise(pixels: Pixels) -> NDArray[np.float32]:
    """Ink becomes -1 and paper +1, unclipped. RGB is not stretched."""
    black, white = map(np.float32, black_and_white(pixels) if pixels.ndim == 2 else (0, 255))
    values = pixels.astype(np.float32)
    values -= black
    values /= (white - black) / 2 if white > black else 1
    values -= 1
    return values


def _quantile(levels: Pixels, share: float, default: int) -> float:
    """As STATS::ile: the samples of level n are spread evenly from n to n + 1."""
    if not len(levels):
        return default + 1.0
    counts = np.bincount(levels)
    totals = counts.cumsum()
    rank = max(share * len(levels), 1.0)
    level = int(totals.searchsorted(rank))
    return level + 1 - (int(totals[level]) - rank) / int(counts[level])
