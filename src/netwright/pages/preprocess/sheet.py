"""A page made ready for layout: grey, evenly lit, upright and level, with the way back to the input's pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Boxes, Floats, quantile
from netwright.pages.document import Point
from netwright.pages.lines.dewarp import Shape
from netwright.pages.lines.find import letter_size, standing_in_rows
from netwright.pages.marks import Marks, grown
from netwright.pages.preprocess.colour import as_grey, coloured_ink
from netwright.pages.preprocess.despeckle import despeckled
from netwright.pages.preprocess.lighting import Threshold, evenly_lit, find_ink, flattened, mended, pale_ink
from netwright.pages.preprocess.rules import Rules, without_rules

MAX_WORKING_PIXELS = 64_000_000  # A0 at 200 dpi. Larger pages are read at this size.
_LEAST_SKEW = 0.6  # degrees; rows follow less by themselves, and are spared the resampling
_SMALL_PRINT = 12  # pixels of a letter's height
_MOST_ENLARGED = 16_000_000  # pixels
_FEW_LETTERS = 20
_LONGEST_SIDE = 32_000  # that OpenCV can turn


@dataclass(frozen=True)
class Sheet:
    """`to_input` is a 3 x 3 matrix. `input_size` is (width, height). `grey` is the scan, until that is turned."""

    flat: Pixels
    marks: Marks
    to_input: Floats
    input_size: tuple[int, int]
    threshold: Threshold
    rules: Rules = field(default_factory=Rules)
    grey: Pixels | None = None

    @classmethod
    def of(cls, pixels: Pixels, threshold: Threshold, stretch: float = 1) -> "Sheet":
        """`stretch` is how many times taller a pixel is than wide, as in a fax."""
        height, width = pixels.shape[:2]
        zoom = min(1, math.sqrt(MAX_WORKING_PIXELS / (width * height * stretch)))
        if (size := (max(1, int(width * zoom)), max(1, int(height * zoom * stretch)))) != (width, height):
            pixels = np.asarray(
                cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
            )
        grey = as_grey(pixels)
        flat = evenly_lit(grey)
        if coloured := coloured_ink(pixels):
            where, ink = coloured
            np.copyto(flat, ink, where=grown(where, 5, 5))
        to_input = np.diag([width / flat.shape[1], height / flat.shape[0], 1])
        return cls(flat, Marks.of(find_ink(flat, threshold)), to_input, (width, height), threshold, grey=grey)

    def alternatives(self) -> Iterator["Sheet"]:
        """Other ideas of what is ink, for a sheet that reads badly. Each is given only if the pixels allow it."""
        if (flat := mended(self.flat, self.marks)) is not None:
            yield self._with(flat, self.to_input)
        if negative := self.negative():
            yield negative
        if len(standing_in_rows(self.marks.boxes, self.marks.areas, 4)) < _FEW_LETTERS and (pale := self.pale([])):
            yield pale

    def negative(self) -> "Sheet | None":
        """With all that is lighter than the ground for ink, if most of the image is dark."""
        if self.grey is None:
            return None
        tones = self.grey[:: len(self.grey) // 200 + 1, :: self.grey.shape[1] // 200 + 1].ravel()
        darkest, ground, lightest = (quantile(tones, share) for share in (0.002, 0.5, 0.998))
        if lightest - ground <= 0.7 * (ground - darkest):
            return None
        flat = flattened(~np.maximum(self.grey, int(ground)), max(self.grey.shape))
        return self._with(flat, self.to_input)

    def pale(self, explained: Sequence[Shape]) -> "Sheet | None":
        """The print outside these rows that is too faint for the threshold."""
        rows = _painted(np.zeros(self.flat[::2, ::2].shape, np.uint8), explained, 1, zoom=0.5)
        flat = pale_ink(self.flat, rows.view(np.bool_), self.letter_size or 2 * _SMALL_PRINT)
        return None if flat is None else self._with(flat, self.to_input)

    def around(self, boxes: Boxes, margin: float, explained: Sequence[Shape]) -> "Sheet":
        """The part that holds these boxes, with nothing in it that is far from them or in the `explained` rows."""
        flat = np.full_like(self.flat, 255)
        near = (np.column_stack(boxes.sides) + np.array([-1, -2, 1, 2]) * margin).clip(0).astype(int)
        for left, top, right, bottom in near.tolist():
            flat[top:bottom, left:right] = self.flat[top:bottom, left:right]
        (left, top), (right, bottom) = near[:, :2].min(axis=0), near[:, 2:].max(axis=0)
        part = np.ascontiguousarray(_painted(flat, explained, 255)[top:bottom, left:right])
        return self._with(part, self.to_input @ np.array([[1, 0, left], [0, 1, top], [0, 0, 1]]))

    def legible(self) -> "Sheet":
        """Enlarged if its print is so small that a full stop is lost among the pixels."""
        boxes, areas = self.marks.boxes, self.marks.areas
        size = self.letter_size or letter_size(boxes.transposed, areas)
        if not 0 < size < _SMALL_PRINT:
            return self
        factor = min(math.ceil(1.5 * _SMALL_PRINT / size), int(math.sqrt(_MOST_ENLARGED / self.flat.size)))
        if factor < 2:
            return self
        flat = cv2.resize(self.flat, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        return self._with(np.asarray(flat, np.uint8), self.to_input @ np.diag([1 / factor, 1 / factor, 1]))

    @cached_property
    def letter_size(self) -> float:
        return letter_size(self.marks.boxes, self.marks.areas)

    @property
    def zoom(self) -> float:
        """The input's pixels for each of the sheet's."""
        return math.hypot(*self.to_input[:2, 0])

    def located(self, *points: Point) -> tuple[Point, ...]:
        """In the input, and within it."""
        (a, b, c), (d, e, f), _ = self.to_input.tolist()
        width, height = self.input_size
        return tuple(
            (round(min(max(a * x + b * y + c, 0), width), 2), round(min(max(d * x + e * y + f, 0), height), 2))
            for x, y in points
        )

    def located_rules(self) -> tuple[tuple[Point, Point], ...]:
        ends = [self.located(rule[:2], rule[2:]) for rule in (*self.rules.across.tolist(), *self.rules.down.tolist())]
        return tuple((start, end) for start, end in ends)

    def box_from(self, other: "Sheet", box: Sequence[float]) -> tuple[float, ...]:
        """Where a box on another sheet of the same page lies on this one."""
        left, top, right, bottom = box
        corners = self.from_input(np.array(other.located((left, top), (right, top), (right, bottom), (left, bottom))))
        return (*corners.min(axis=0), *corners.max(axis=0))

    def from_input(self, points: Floats) -> Floats:
        """For an array of (x, y)."""
        inverse = np.linalg.inv(self.to_input)
        return points @ inverse[:2, :2].T + inverse[:2, 2]

    def turned(self, degrees: float) -> "Sheet":
        """Clockwise, on a canvas that holds all of it."""
        quarters = round(degrees / 90)
        is_square = abs(degrees - 90 * quarters) < _LEAST_SKEW or max(self.flat.shape) > _LONGEST_SIDE
        if is_square and not quarters % 4:
            return self
        radians = math.radians(90 * quarters if is_square else degrees)
        cos, sin = round(math.cos(radians), 12), round(math.sin(radians), 12)
        height, width = self.flat.shape
        rotation = np.array([[cos, -sin], [sin, cos]])
        corners = rotation @ np.array([[0, width, 0, width], [0, 0, height, height]])
        forward = np.vstack([np.column_stack([rotation, -corners.min(axis=1)]), [0, 0, 1]])
        if is_square:
            turns = (cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_COUNTERCLOCKWISE)
            flat = cv2.rotate(self.flat, turns[quarters % 4 - 1])
        else:
            # OpenCV counts from the middle of the first pixel.
            shift = forward[:2, 2] + rotation @ [0.5, 0.5] - 0.5
            size = np.ceil(np.ptp(corners, axis=1)).astype(int).tolist()
            paper = float(np.median(self.flat[::8, ::8]))
            matrix = np.column_stack([rotation, shift])
            flat = cv2.warpAffine(self.flat, matrix, size, flags=cv2.INTER_CUBIC, borderValue=(paper,))
        return self._with(np.asarray(flat, np.uint8), self.to_input @ np.linalg.inv(forward))

    def cleaned(self) -> "Sheet":
        """Without specks and rules. The sheet must be level."""
        if not (size := self.letter_size):
            return self
        sheet = self._with(despeckled(self.flat, self.marks, size), self.to_input)
        flat, rules = without_rules(sheet.flat, sheet.marks, size)
        return replace(sheet._with(flat, self.to_input), rules=rules)

    def _with(self, flat: Pixels, to_input: Floats) -> "Sheet":
        if flat is self.flat:
            return self
        return Sheet(flat, Marks.of(find_ink(flat, self.threshold)), to_input, self.input_size, self.threshold)


def _painted(image: Pixels, rows: Sequence[Shape], value: int, zoom: float = 1) -> Pixels:
    for shape in rows:
        left, top, right, bottom = (max(round(side * zoom), 0) for side in shape.bounds)
        image[top:bottom, left:right] = value
    return image
