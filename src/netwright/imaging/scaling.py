"""Scaling that gives the same pixels as Leptonica 1.82's pixScale (scale1.c, enhance.c).

A network reads noticeably worse through another filter than the one it was trained with, so every rounding is kept:
positions are sixteenths of a pixel, and what Leptonica computes in float32 is float32 here. Its filters are separable
up to the final division, so each axis becomes a few weighted gathers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netwright.imaging.decoding import Pixels

_Integers = NDArray[np.int32]

_HALVINGS = {0.5: 1, 0.25: 2, 0.125: 3, 0.0625: 4}
_INTERPOLATE_FROM = 0.7
_AVERAGE_AREAS_FROM = 0.02


class _Taps(NamedTuple):
    """Output i along one axis is the sum over k of weights[k, i] * input[first[i] + k]. The last input repeats."""

    first: _Integers
    weights: _Integers


def scaled_size(height: int, width: int, factor: float) -> tuple[int, int]:
    """The (height, width) that `scale` gives. A side that would vanish, which Leptonica refuses, keeps one pixel."""
    factor = _single(factor)
    if factor in _HALVINGS:
        return max(1, height >> _HALVINGS[factor]), max(1, width >> _HALVINGS[factor])
    if factor < _AVERAGE_AREAS_FROM and min(height, width) < _block_size(factor):
        return 1, 1
    return max(1, int(_single(factor * height) + 0.5)), max(1, int(_single(factor * width) + 0.5))


def scale(pixels: Pixels, factor: float) -> Pixels:
    """A new array, also for a factor of 1."""
    factor = _single(factor)
    if factor == 1:
        return pixels.copy()
    if pixels.ndim == 3:
        return np.stack([scale(plane, factor) for plane in np.ascontiguousarray(pixels.transpose(2, 0, 1))], axis=-1)
    height, width = scaled_size(pixels.shape[0], pixels.shape[1], factor)
    if factor >= _INTERPOLATE_FROM:
        # The special cases for 2x and 4x differ only in rounding down.
        scaled = _interpolate(pixels, height, width, rounding=0 if factor in (2, 4) else 128)
        return _sharpen(scaled, radius=2, amount=0.4) if factor < 1.4 else scaled
    if factor < _AVERAGE_AREAS_FROM:
        return _average_blocks(pixels, height, width, _block_size(factor))
    if factor in _HALVINGS and min(pixels.shape) * factor >= 1:
        scaled = _halve(pixels, _HALVINGS[factor])
    else:
        scaled = _average_areas(pixels, height, width)
    return _sharpen(scaled, radius=1, amount=0.2) if factor > 0.2 else scaled


def _single(value: float) -> float:
    # Rounded to float32 but compared as a double, as in C: 0.7 then falls below the threshold 0.7.
    return float(np.float32(value))


def _block_size(factor: float) -> int:
    return min(10_000, int(_single(1 / factor) + 0.5))


def _starts(source: int, target: int, unit: int = 16) -> _Integers:
    """Where each output pixel begins in the input, in 1/unit of a pixel."""
    return (np.float32(unit * source / target) * np.arange(target, dtype=np.float32)).astype(np.int32)


def _filter(pixels: Pixels, rows: _Taps, columns: _Taps) -> _Integers:
    partial = np.zeros((len(rows.first), pixels.shape[1]), np.int32)
    for offset, weights in enumerate(rows.weights):
        partial += pixels.take(rows.first + offset, axis=0, mode="clip") * weights[:, None]
    total = np.zeros((len(rows.first), len(columns.first)), np.int32)
    for offset, weights in enumerate(columns.weights):
        total += partial.take(columns.first + offset, axis=1, mode="clip") * weights
    return total


def _interpolate(pixels: Pixels, height: int, width: int, rounding: int) -> Pixels:
    def taps(source: int, target: int) -> _Taps:
        starts = _starts(source, target)
        return _Taps(starts >> 4, np.stack([16 - (starts & 15), starts & 15]))

    total = _filter(pixels, taps(pixels.shape[0], height), taps(pixels.shape[1], width))
    return ((total + rounding) >> 8).astype(np.uint8)


def _area_taps(source: int, target: int) -> tuple[_Taps, int]:
    """Also gives the first output whose span reaches the last input pixel."""
    starts = _starts(source, target)
    # The ends are computed in double precision, so one is not always the next start.
    ends = (_single(16 * source / target) * np.arange(1, target + 1)).astype(np.int32)
    first, last = starts >> 4, ends >> 4
    edges = 16 * (first + np.arange(int((last - first).max()) + 1, dtype=np.int32)[:, None])
    overlaps = np.maximum(np.minimum(ends, edges + 16) - np.maximum(starts, edges), 0)
    return _Taps(first, overlaps), int(np.searchsorted(last, source - 1))


def _average_areas(pixels: Pixels, height: int, width: int) -> Pixels:
    rows, bottom = _area_taps(pixels.shape[0], height)
    columns, right = _area_taps(pixels.shape[1], width)
    areas = np.outer(rows.weights.sum(axis=0, dtype=np.int32), columns.weights.sum(axis=0, dtype=np.int32))
    scaled = ((_filter(pixels, rows, columns) + 128) // np.maximum(areas, 1)).astype(np.uint8)
    # Along the bottom and the right, Leptonica samples one pixel and does not average.
    scaled[bottom:] = pixels[np.ix_(rows.first[bottom:], columns.first)]
    scaled[:, right:] = pixels[np.ix_(rows.first, columns.first[right:])]
    return scaled


def _halve(pixels: Pixels, times: int) -> Pixels:
    for _ in range(times):
        even = pixels[: pixels.shape[0] & ~1, : pixels.shape[1] & ~1]
        pairs = np.add(even[::2], even[1::2], dtype=np.uint16)
        pixels = ((pairs[:, ::2] + pairs[:, 1::2]) >> 2).astype(np.uint8)
    return pixels


def _average_blocks(pixels: Pixels, height: int, width: int, size: int) -> Pixels:
    def taps(source: int, target: int) -> _Taps:
        return _Taps(np.minimum(_starts(source, target, unit=1), source - size), np.ones((size, target), np.int32))

    if min(pixels.shape) < size:
        return pixels[pixels.shape[0] // 2, pixels.shape[1] // 2].reshape(1, 1)
    total = _filter(pixels, taps(pixels.shape[0], height), taps(pixels.shape[1], width))
    return (total.astype(np.float32) * np.float32(1 / size**2)).astype(np.uint8)


def _sharpen(pixels: Pixels, radius: int, amount: float) -> Pixels:
    """Unsharp masking with a box blur, in place. A border of `radius` pixels stays as it is."""
    window = 2 * radius + 1
    height, width = pixels.shape[0] - 2 * radius, pixels.shape[1] - 2 * radius
    if height < 1 or width < 1:
        return pixels
    strips = pixels[:height].astype(np.uint16)
    for offset in range(1, window):
        strips += pixels[offset : offset + height]
    boxes = strips[:, :width].copy()
    for offset in range(1, window):
        boxes += strips[:, offset : offset + width]
    inner = pixels[radius:-radius, radius:-radius]
    sharp = inner + np.float32(amount) * (inner - np.float32(1 / window**2) * boxes)
    inner[:] = np.clip(sharp + np.float32(0.5), 0, 255)
    return pixels
