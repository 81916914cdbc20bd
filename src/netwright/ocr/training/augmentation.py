"""Random changes of the kind that printing, scanning and cutting out make to a line."""

from typing import Any

import cv2
import numpy as np

from netwright.formats.tesseract.pixels import normalise
from netwright.graph.model import Array
from netwright.imaging.decoding import Pixels

# Standard deviations, as shares of the line's height.
_SHIFT, _ZOOM, _SLANT, _TILT, _WOBBLE = 0.03, 0.06, 0.06, 0.04, 0.012
_MOST_STRETCH = 0.15
_KNOTS_DOWN = 3
_WIDEST_REMAP = 32_766  # OpenCV's limit


def augmented(pixels: Pixels, least_width: int, random: np.random.Generator) -> Array:
    """The network's input for a changed copy of a scaled line. It is never narrower than `least_width`."""
    values = normalise(_warped(pixels, least_width, random))
    if random.random() < 0.5:
        values = _reinked(values, random)
    # After normalising, which would undo it. Tesseract's estimate of ink and paper varies from line to line.
    values *= np.float32(np.exp(random.normal(0, 0.1)))
    values += np.float32(random.normal(0, 0.07))
    if random.random() < 0.3:
        values += (random.random(values.shape, np.float32) - 0.5) * np.float32(random.uniform(0, 0.5))
    if random.random() < 0.3:
        np.clip(values, -1, 1, out=values)  # as the int8 form of the model will see it
    return values


def _warped(pixels: Pixels, least_width: int, random: np.random.Generator) -> Any:
    """Stretch, slant, shift, zoom, tilt and a gentle wobble, as one coarse grid of source positions."""
    height, width = pixels.shape[:2]
    new_width = max(round(width * np.exp(random.uniform(-_MOST_STRETCH, _MOST_STRETCH))), least_width)
    if max(width, new_width) > _WIDEST_REMAP:
        return pixels
    knots = (_KNOTS_DOWN, 2 + 2 * width // height)
    down, across = np.linspace(-0.5, 0.5, knots[0])[:, None], np.linspace(-0.5, 0.5, knots[1])
    shift_x = random.normal(0, _SLANT) * down + random.normal(0, _WOBBLE, knots)
    shift_y = random.normal(0, _SHIFT) + random.normal(0, _ZOOM) * down + random.normal(0, _TILT) * across
    shift_y += random.normal(0, _WOBBLE, knots)
    xs, ys = (cv2.resize((shift * height).astype(np.float32), (new_width, height)) for shift in (shift_x, shift_y))
    xs += (np.arange(new_width, dtype=np.float32) + 0.5) * (width / new_width) - 0.5
    ys += np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(pixels, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _reinked(values: Array, random: np.random.Generator) -> Array:
    """Sharper or softer, and bolder or fainter."""
    soft = cv2.GaussianBlur(values, (3, 3), 0)
    blur, fading = np.float32(random.uniform(-1.0, 0.6)), np.float32(random.uniform(-0.4, 0.4))
    edges = 1 - np.minimum(np.square(soft), 1)
    return values + blur * (soft - values) + fading * edges
