"""A page made ready for layout: grey, evenly lit, upright and level, with the way back to the input's pixels."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Floats, Marks
from netwright.pages.document import Point
from netwright.pages.lines.find import letter_size
from netwright.pages.preprocess.despeckle import despeckled
from netwright.pages.preprocess.lighting import Threshold, evenly_lit, find_ink
from netwright.pages.preprocess.rules import Rules, without_rules

MAX_WORKING_PIXELS = 64_000_000  # A0 at 200 dpi. Larger pages are read at this size.
_LEAST_SKEW = 0.6  # degrees; rows follow less by themselves, and are spared the resampling
_LONGEST_SIDE = 32_000  # that OpenCV can turn


@dataclass(frozen=True)
class Sheet:
    """`to_input` is a 3 x 3 matrix. `input_size` is (width, height)."""

    flat: Pixels
    marks: Marks
    to_input: Floats
    input_size: tuple[int, int]
    threshold: Threshold
    rules: Rules = field(default_factory=Rules)

    @classmethod
    def of(cls, pixels: Pixels, threshold: Threshold, stretch: float = 1) -> "Sheet":
        """`stretch` is how many times taller a pixel is than wide, as in a fax."""
        height, width = pixels.shape[:2]
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
        zoom = min(1, math.sqrt(MAX_WORKING_PIXELS / (width * height * stretch)))
        if (size := (max(1, int(width * zoom)), max(1, int(height * zoom * stretch)))) != (width, height):
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
        flat = evenly_lit(np.ascontiguousarray(grey))
        to_input = np.diag([width / flat.shape[1], height / flat.shape[0], 1])
        return cls(flat, Marks.of(find_ink(flat, threshold)), to_input, (width, height), threshold)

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
        size = letter_size(self.marks.boxes, self.marks.areas)
        if not size:
            return self
        sheet = self._with(despeckled(self.flat, self.marks, size), self.to_input)
        flat, rules = without_rules(sheet.flat, sheet.marks, size)
        return replace(sheet._with(flat, self.to_input), rules=rules)

    def _with(self, flat: Pixels, to_input: Floats) -> "Sheet":
        if flat is self.flat:
            return self
        return Sheet(flat, Marks.of(find_ink(flat, self.threshold)), to_input, self.input_size, self.threshold)
