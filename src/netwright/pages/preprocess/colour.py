"""From colour to grey, without losing ink that differs from its ground in hue alone."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Mask, quantile
from netwright.pages.marks import Marks
from netwright.pages.preprocess.polarity import reduced

_PIXELS = 250_000  # of the image in which the ground's colour is judged
_WINDOW = 61  # of those pixels
_VIVID = 45  # levels of Cr or Cb between ink and ground; stains and JPEG's fringes have fewer
_THINNEST_BAND = 7  # pixels of the small image
_PLAIN, _PLAIN_RIM = 0.6, 0.9  # of a band's box, and of its rim, have the band's colour
_LEAST_INK = 0.005  # of a band


def as_grey(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels)


def coloured_ink(pixels: Pixels) -> tuple[Mask, Pixels] | None:
    """Where colour shows more than grey does, with what it shows there as dark on white. Most pages have none."""
    if pixels.ndim < 3:
        return None
    factor = math.ceil(math.sqrt(pixels.size / 3 / _PIXELS))
    small = cv2.cvtColor(reduced(pixels, factor), cv2.COLOR_RGB2YCrCb)
    if max(np.ptp(small[..., channel]) for channel in (1, 2)) < _VIVID / 2:
        return None
    found = _on_wide_grounds(pixels, small)
    for place, band in _on_bands(pixels, small, factor):
        found = found or (np.zeros(pixels.shape[:2], np.bool_), np.full(pixels.shape[:2], 255, np.uint8))
        # The small image blurs a band's edges, so they are left out of its ink, and wiped.
        edged = tuple(slice(max(each.start - 2 * factor, 0), each.stop + 2 * factor) for each in place)
        found[0][edged], found[1][edged] = True, 255
        found[1][place] = band
    return found


def _on_bands(pixels: Pixels, small: np.ndarray, factor: int) -> Iterator[tuple[tuple[slice, ...], Pixels]]:
    """The inside of each coloured band or button that has ink, as dark on white. The window is too wide for it."""
    _, vividness = _differences(small, np.full_like(small, 128))
    bands = Marks.of(cv2.medianBlur(vividness, _THINNEST_BAND) > _VIVID / 2)
    sides = np.minimum(bands.boxes.width, bands.boxes.height)
    for index in np.flatnonzero((sides >= _THINNEST_BAND) & (sides <= _WINDOW)).tolist():
        patch = small[bands.place(index)]
        colour = np.median(patch, axis=(0, 1)).astype(np.uint8)
        is_plain = np.maximum(*_differences(patch, np.full_like(patch, colour)))[1:-1, 1:-1] < _VIVID / 2
        # The rim tells a band from a large letter, whose counters would be taken for ink.
        rim = np.concatenate([is_plain[0], is_plain[-1], is_plain[:, 0], is_plain[:, -1]])
        if is_plain.mean() < _PLAIN or rim.mean() < _PLAIN_RIM:
            continue
        inside = tuple(slice((each.start + 1) * factor, (each.stop - 1) * factor) for each in bands.place(index))
        colours = cv2.cvtColor(pixels[inside], cv2.COLOR_RGB2YCrCb)
        contrast = cv2.max(*_differences(colours, np.full_like(colours, colour)))
        if len(inked := contrast[contrast > _VIVID]) >= _LEAST_INK * contrast.size:
            yield inside, ~np.asarray(cv2.convertScaleAbs(contrast, alpha=255 / quantile(inked, 0.75)), np.uint8)


def _on_wide_grounds(pixels: Pixels, small: np.ndarray) -> tuple[Mask, Pixels] | None:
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
