"""Random changes of the kind that printing, scanning and cutting out make to a line."""

import cv2
import numpy as np

from netwright.formats.tesseract.pixels import normalise
from netwright.graph.model import Array
from netwright.imaging.decoding import Pixels

_KNOTS_DOWN = 3
_WIDEST_REMAP = 32_766  # OpenCV's limit


def augmented(pixels: Pixels, least_width: int, random: np.random.Generator, strength: float = 1.0) -> Array:
    """The network's input for a changed copy of a scaled line. It is never narrower than `least_width`."""
    values = normalise(_warped(pixels, least_width, random, strength))
    if random.random() < 0.5:
        values = _reinked(values, random, strength)
    values = values * np.float32(np.exp(random.normal(0, 0.1 * strength))) + np.float32(
        random.normal(0, 0.07 * strength)
    )
    if random.random() < 0.3:
        values += (random.random(values.shape, np.float32) - 0.5) * np.float32(random.uniform(0, 0.5 * strength))
    if random.random() < 0.3:
        np.clip(values, -1, 1, out=values)  # as the int8 form of the model will see it
    return values


def _warped(pixels: Pixels, least_width: int, random: np.random.Generator, strength: float) -> Pixels:
    """Stretch, slant, shift and a gentle wobble, as one coarse grid of source positions."""
    height, width = pixels.shape[:2]
    new_width = max(round(width * np.exp(random.uniform(-0.15, 0.15) * strength)), least_width)
    if max(width, new_width) > _WIDEST_REMAP:
        return pixels
    across = 2 + 2 * width // height
    down = np.linspace(-0.5, 0.5, _KNOTS_DOWN)[:, None]
    shift_x = random.normal(0, 0.06) * down + random.normal(0, 0.012, (_KNOTS_DOWN, across))
    shift_y = (
        random.normal(0, 0.03)
        + random.normal(0, 0.06) * down
        + random.normal(0, 0.04) * np.linspace(-0.5, 0.5, across)
        + random.normal(0, 0.012, (_KNOTS_DOWN, across))
    )
    xs, ys = (
        cv2.resize((shift * height * strength).astype(np.float32), (new_width, height)) for shift in (shift_x, shift_y)
    )
    xs += (np.arange(new_width, dtype=np.float32) + 0.5) * (width / new_width) - 0.5
    ys += np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(pixels, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[return-value]


def _reinked(values: Array, random: np.random.Generator, strength: float) -> Array:
    """Sharper or softer, and bolder or fainter."""
    soft = cv2.GaussianBlur(values, (3, 3), 0)
    values = cv2.addWeighted(values, 1 - (blur := random.uniform(-1.0, 0.6) * strength), soft, blur, 0)  # type: ignore[assignment]
    edges = 1 - np.minimum(np.square(soft), 1)
    return values + np.float32(random.uniform(-0.4, 0.4) * strength) * edges
