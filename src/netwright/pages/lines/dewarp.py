"""Where a row of text runs, and its image with the bends taken out and without its neighbours' ink."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink
from netwright.pages.boxes import Boxes, Floats, Mask, quantile
from netwright.pages.marks import Marks, grown

_LEAST_ASCENT = 1.4  # x-heights
_MIXED = 1.2  # x-heights, from which a row has tall letters
_LEAST_DESCENT = 0.28  # ascents
_MARGIN = 0.14  # ascents round a row's image
_SIDE_MARGIN = 0.1  # the models make up punctuation for a wider one
_SPECK = 0.35  # across, against the mean length of the ink's level runs; a dot is at least as wide as a stroke


@dataclass(frozen=True)
class Shape:
    """`curve` has the baseline's y as a polynomial, lowest power first, over -1 at `left` to 1 at `right`.

    `regularity` is the share of the letters that stand on the baseline. `marks_above` and `marks_below` are how far
    from it diacritics reach, if that is beyond the letters.
    """

    left: float
    right: float
    curve: tuple[float, float, float]
    x_height: float
    ascent: float
    descent: float
    letters: int = 0
    regularity: float = 1.0
    marks_above: float = 0.0
    marks_below: float = 0.0

    @property
    def above(self) -> float:
        return max(self.ascent, self.marks_above)

    @property
    def below(self) -> float:
        return max(self.descent, self.marks_below)

    def baseline(self, x: Any) -> Any:
        along = (2 * x - self.left - self.right) / (self.right - self.left)
        return self.curve[0] + along * (self.curve[1] + along * self.curve[2])

    def between(self, left: float, right: float) -> "Shape":
        """The same row with other ends."""
        start, middle, end = (self.baseline(x) for x in (left, (left + right) / 2, right))
        return replace(self, left=left, right=right, curve=(middle, (end - start) / 2, (end + start) / 2 - middle))

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        middle, slope, bend = self.curve
        levels = (middle, middle + bend - slope, middle + bend + slope)
        return self.left, min(levels) - self.above, self.right, max(levels) + self.below


@dataclass(frozen=True)
class Strip:
    """A row's straightened image. Its column x is column `left + x` of the page, whose row `tops[x]` is its first.

    `crowding` is the share of ink along its top or its bottom edge, whichever is less, before any was painted over.
    """

    pixels: Pixels
    ink: Ink
    left: int
    tops: Floats
    crowding: float = 0.0


def fitted(letters: Boxes, left: float, right: float) -> Shape:
    size = quantile(letters.height, 0.5)
    along = (2 * letters.x - left - right) / (right - left)
    powers = np.vander(along, 3, increasing=True)
    curve = np.array([quantile(letters.bottom, 0.4), 0, 0])
    if len(letters) >= 5 and right - left > 6 * size:
        # Hanging letters count for less and less. The stiffness keeps a short row from following them.
        stiffness = np.diag([1e-6, 0.1, 0.3]) * (1 + (25 * size / (right - left)) ** 2)
        for tolerance in (1, 0.4, 0.2, 0.1, 0.1):
            weights = 1 / (1 + ((letters.bottom - powers @ curve) / (tolerance * size)) ** 2)
            weighted = powers.T * weights
            curve = np.linalg.solve(weighted @ powers + stiffness * [0, 1, 1], weighted @ letters.bottom)
    base = powers @ curve
    rises = np.maximum(base - letters.top, 1)
    x_height, ascent = quantile(rises, 0.3, letters.width), quantile(rises, 0.93)
    descent = max(quantile(letters.bottom - base, 0.96), _LEAST_DESCENT * ascent)
    regularity = float((np.abs(letters.bottom - base) < 0.12 * ascent).mean())
    return Shape(float(left), float(right), tuple(curve.tolist()), x_height, ascent, descent, len(letters), regularity)


def with_room_for_ascenders(shapes: list[Shape]) -> list[Shape]:
    """Letters that are all of one height are small ones if that is the page's x-height, and else capitals."""
    mixed = [shape for shape in shapes if shape.ascent > _MIXED * shape.x_height]
    sizes, weights = np.array([(shape.x_height, shape.letters + 1) for shape in mixed]).reshape(-1, 2).T
    usual = quantile(sizes, 0.5, weights) if mixed else 0

    def resized(shape: Shape) -> Shape:
        if shape.ascent > _MIXED * shape.x_height:
            return shape
        if abs(shape.x_height - usual) > 0.15 * usual:
            return replace(shape, x_height=shape.ascent / _LEAST_ASCENT)
        ascent = _LEAST_ASCENT * shape.x_height
        return replace(shape, ascent=ascent, descent=max(shape.descent, _LEAST_DESCENT * ascent))

    return list(map(resized, shapes))


def covered(boxes: Boxes, shapes: Sequence[Shape], margin: float = 0.25) -> Mask:
    """Whether the middle of each box lies in one of these rows, or within `margin` ascents of it."""
    order = np.argsort(boxes.y)
    x, y = boxes.x[order], boxes.y[order]
    inside = np.zeros(len(boxes), np.bool_)
    for shape in shapes:
        left, top, right, bottom = shape.bounds
        slack = margin * shape.ascent
        level = slice(*np.searchsorted(y, (top - slack, bottom + slack)))
        inside[order[level]] |= (x[level] > left - slack) & (x[level] < right + slack)
    return inside


def cut_out(shape: Shape, flat: Pixels, marks: Marks) -> Strip:
    margin = _MARGIN * shape.ascent
    left, right = round(shape.left - _SIDE_MARGIN * shape.ascent), round(shape.right + _SIDE_MARGIN * shape.ascent) + 1
    height = max(1, round(shape.above + shape.below + 2 * margin))
    tops = shape.baseline(np.arange(left, right) + 0.5) - shape.above - margin
    if np.ptp(tops) < max(1, 0.04 * height):  # Resampling would only blur it.
        tops = np.full_like(tops, round(tops.mean()))
    top, bottom = int(np.floor(tops.min())), int(np.ceil(tops.max())) + height
    pixels = _window(flat, left, top, right, bottom)
    marks = marks.window(left, top, right, bottom)
    ink = marks.ink
    columns, first_rows = np.arange(right - left), (tops - top).astype(np.intp)
    crowding = min(np.count_nonzero(ink[first_rows + row, columns]) for row in (0, height - 1)) / len(columns)
    ink = _without_other_ink(pixels, ink, shape, marks)
    if bottom - top > height:
        pixels, ink = (_straightened(image, tops - top, height) for image in (pixels, ink.view(np.uint8)))  # type: ignore[assignment]
    return Strip(pixels, ink.view(np.bool_), left, tops, crowding)


def _window(image: Pixels, left: int, top: int, right: int, bottom: int) -> Pixels:
    window = np.full((bottom - top, right - left), 255, np.uint8)
    part = image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    window[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    return window


def _without_other_ink(pixels: Pixels, ink: Ink, shape: Shape, marks: Marks) -> Ink:
    """Paints over specks, rules and the marks of other rows. Gives the ink that is left."""
    _, starts, ends, owners = marks.runs.T
    present = np.flatnonzero(np.bincount(owners))
    stroke = (ends - starts).sum() / max(np.count_nonzero(starts), 1)
    boxes = marks.boxes[present]
    base = shape.baseline(boxes.x.clip(shape.left, shape.right))
    margin = _MARGIN * shape.ascent
    is_inside = (boxes.y > base - shape.above - margin) & (boxes.y < base + shape.below + margin)
    crosses = (boxes.top < base - 0.4 * shape.x_height) & (boxes.bottom > base - 0.6 * shape.x_height)
    is_underline = (boxes.width > 2.5 * shape.ascent) & (boxes.top > base - 0.1 * shape.ascent)
    belongs = (is_inside | crosses) & ~is_underline & (boxes.right > shape.left) & (boxes.left < shape.right)
    belongs &= boxes.height < 5 * (shape.ascent + shape.descent)
    belongs &= marks.areas[present] >= min(_SPECK * stroke, 0.1 * shape.x_height) ** 2
    if belongs.all():
        return ink
    is_other = np.zeros(len(marks.areas), np.bool_)
    is_other[present] = ~belongs
    other_ink, paper = marks.mask(is_other), pixels[::3, ::5][~ink[::3, ::5]]
    ink, rim = ink ^ other_ink, 3 if shape.ascent < 30 else 5
    np.copyto(pixels, int(quantile(paper, 0.5)) if len(paper) else 255, where=grown(other_ink, rim, rim) > ink)
    return ink


def _straightened(image: Pixels, offsets: Floats, height: int) -> Pixels:
    """Column x moves up by `offsets[x]`."""
    parts = []
    for start in range(0, len(offsets), 16_384):  # OpenCV takes no more than 32,767 columns.
        shifts = offsets[start : start + 16_384].astype(np.float32)
        columns = np.tile(np.arange(len(shifts), dtype=np.float32), (height, 1))
        rows = shifts + np.arange(height, dtype=np.float32)[:, None]
        part = image[:, start : start + 16_384]
        parts.append(cv2.remap(part, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    return np.hstack(parts)
