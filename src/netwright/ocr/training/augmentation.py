"""Random changes of the kind that printing, scanning and cutting out make to a line."""

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from netwright.formats.tesseract.pixels import normalise
from netwright.graph.model import Array
from netwright.imaging.decoding import Pixels
from netwright.ocr.training.examples import Example
from netwright.ocr.training.page_cuts import cut_from_a_page, some_words

# Standard deviations, as shares of the line's height.
_SHIFT, _ZOOM, _SLANT, _TILT, _WOBBLE = 0.03, 0.06, 0.06, 0.04, 0.012
_MOST_STRETCH = 0.15
_KNOTS_DOWN = 3
_WIDEST_REMAP = 32_766  # OpenCV's limit
# The shares of the lines that get each treatment.
_SHORT_LINES, _PAGE_CUTS, _MASKED, _SCANNED_WORSE = 0.1, 0.55, 0.1, 0.25
_RENDERED_SCANNED_WORSE = 0.7  # a font has none of the faults that real lines bring along


def as_on_a_page(line: Example, random: np.random.Generator) -> Example:
    """A grey line as it may reach the network from a page, and from another scanner. `augmented` comes after this."""
    if random.random() < _SHORT_LINES:
        line = some_words(line, random)
    pixels = cut_from_a_page(line, random) if random.random() < _PAGE_CUTS else line.pixels
    if random.random() < _MASKED:
        pixels = _masked(pixels, random)
    if random.random() < (_RENDERED_SCANNED_WORSE if line.is_rendered else _SCANNED_WORSE):
        pixels = (_blurred, _coarse, _binarised, _binarised)[random.integers(4)](pixels, random)
    return replace(line, pixels=pixels, surroundings=None)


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


def _masked(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Gaps in the ink, each smaller than a letter, as worn type leaves them."""
    (height, width), masked = pixels.shape, pixels.copy()
    paper, count = np.median(pixels[::3, ::3]), 1 + random.poisson(0.5 * width / height)
    sizes = np.ceil(height * random.uniform(0.03, 0.2, (count, 2))).astype(int)
    for (top, left), (rows, columns) in zip(random.integers(0, pixels.shape, (count, 2)), sizes, strict=True):
        masked[top : top + rows, left : left + columns] = paper
    return masked


def _blurred(pixels: Pixels, random: np.random.Generator) -> Any:
    return cv2.GaussianBlur(pixels, (0, 0), len(pixels) * random.uniform(0.01, 0.03))


def _coarse(pixels: Pixels, random: np.random.Generator) -> Any:
    """As if scanned with 40 to 75% of the rows."""
    (height, width), share = pixels.shape, random.uniform(0.4, 0.75)
    small = cv2.resize(pixels, (math.ceil(share * width), math.ceil(share * height)), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR)


def _binarised(pixels: Pixels, random: np.random.Generator) -> Any:
    """Black and white at a higher resolution, with ragged edges. Strokes run together, or their hairlines break."""
    large = cv2.resize(pixels, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC)
    # In most type the level strokes are the thin ones, and a blur across them makes them the first to go.
    large = cv2.GaussianBlur(large, (0, 0), 0.4, sigmaY=0.4 + random.uniform(0, 0.02 * len(large)))
    contrast = int(np.ptp(large))
    level = cv2.threshold(large, 0, 255, cv2.THRESH_OTSU)[0] + contrast * random.uniform(-0.25, 0.15)
    grain = random.standard_normal((len(large) // 2 + 1, large.shape[1] // 2 + 1), np.float32)
    levels = cv2.resize(level + grain * (contrast * random.uniform(0, 0.1)), large.shape[::-1])
    return cv2.resize((large > levels) * np.uint8(255), pixels.shape[::-1], interpolation=cv2.INTER_AREA)
