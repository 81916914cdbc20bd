"""From colour to grey, without losing ink that differs from its ground in hue alone."""

import math

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Mask
from netwright.pages.marks import Marks
from netwright.pages.preprocess.polarity import reduced

_PIXELS = 250_000  # of the image in which the ground's colour is judged
_WINDOW = 61  # of those pixels
_VIVID = 45  # levels of Cr or Cb between ink and ground; stains and JPEG's fringes have fewer


def as_grey(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels)


def coloured_ink(pixels: Pixels) -> tuple[Mask, Pixels] | None:
    """Where hue shows more than brightness does, with what it shows there as dark on white. Most pages have none."""
    if pixels.ndim < 3:
        return None
    small = cv2.cvtColor(reduced(pixels, math.ceil(math.sqrt(pixels.size / 3 / _PIXELS))), cv2.COLOR_RGB2YCrCb)
    if max(np.ptp(small[..., channel]) for channel in (1, 2)) < _VIVID / 2:
        return None
    half = _WINDOW // 2
    ground = cv2.medianBlur(cv2.copyMakeBorder(small, half, half, half, half, cv2.BORDER_REFLECT), _WINDOW)
    ground = np.ascontiguousarray(ground[half:-half, half:-half])
    brightness, hue = _differences(small, ground)
    if np.count_nonzero((hue > _VIVID / 3) & (hue > brightness)) < 20:
        return None
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
    brightness, hue = _differences(colours, cv2.resize(ground, colours.shape[1::-1]))
    marks = Marks.of(hue > _VIVID / 2)
    # A marker pen's stroke, or a button, has ink within it that brightness shows.
    strongest_hue, strongest_brightness = (marks.maxima(values) for values in (hue, _spread(brightness)))
    is_ink = (strongest_hue > _VIVID) & (strongest_hue > strongest_brightness)
    if not is_ink.any():
        return None
    full = float(np.median(strongest_hue[is_ink]))
    return marks.mask(is_ink), ~np.asarray(cv2.convertScaleAbs(hue, alpha=255 / full), np.uint8)


def _differences(colours: np.ndarray, ground: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    brightness, red, blue = cv2.split(cv2.absdiff(colours, ground))
    return brightness, cv2.max(red, blue)


def _spread(values: np.ndarray) -> np.ndarray:
    return cv2.dilate(values, np.ones((3, 3), np.uint8))
