"""How lines go into a network and steps come out of it, whichever engine runs it."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.formats.tesseract.lowering import HEIGHT, WIDTH, Lowered
from netwright.formats.tesseract.pixels import line_size, scale_line
from netwright.graph.model import Array
from netwright.graph.noise import PERIOD, noise_pattern
from netwright.graph.sizes import Free, Shape, resolved
from netwright.imaging.decoding import Pixels

MAX_SCALED_WIDTH = 65_535
_LINES_PER_BATCH, _COLUMNS_PER_BATCH = 8, 16_000
LineSize = tuple[int, int]  # (height, width)


def reading_batches(widths: Mapping[int, int]) -> Iterator[list[int]]:
    """The keys of `widths` in batches of similar width, with fewer lines where they are very wide."""
    waiting = sorted(widths, key=lambda line: -widths[line])
    while waiting:
        count = min(max(_COLUMNS_PER_BATCH // widths[waiting[0]], 1), _LINES_PER_BATCH)
        yield waiting[:count]
        del waiting[:count]


@dataclass(frozen=True)
class Scaling:
    """All that preparing a line depends on. A `height` of 0 varies from line to line."""

    height: int
    colour: bool

    def size(self, original: Sequence[int]) -> LineSize:
        return line_size(original[0], original[1], self.height)

    def apply(self, pixels: Pixels) -> Pixels:
        return scale_line(pixels, self.height, self.colour)


@dataclass(frozen=True)
class Geometry:
    """With `columns`, each column of pixels is one input vector. `least` is the smallest line that gives a step."""

    scaling: Scaling
    columns: bool
    fixed_width: int
    output: Shape
    least: LineSize
    uses_ctc: bool

    @classmethod
    def of(cls, lowered: Lowered) -> "Geometry":
        network, graph = lowered.network, lowered.graph
        _, height, width, depth, _ = network.first.numbers
        free = {size for shape in graph.shapes.values() for size in shape if isinstance(size, Free)}
        least = [
            max([1, *(size.divisor - size.offset for size in free if size.name == name)]) for name in (HEIGHT, WIDTH)
        ]
        scaling = Scaling(depth if height == 1 else height, colour=depth == 3 and height != 1)
        output = graph.shapes[graph.outputs[0]][1:3]
        return cls(scaling, height == 1, width, output, (least[0], least[1]), network.last.kind != "SoftmaxNoCTC")

    def grid(self, size: Sequence[int]) -> tuple[int, ...]:
        """The rows and columns of outputs for a scaled line. Tesseract reads the rows one after another."""
        if size[0] < self.least[0] or size[1] < self.least[1]:
            return 0, 0
        return resolved(self.output, {HEIGHT: size[0], WIDTH: size[1]})

    def steps(self, size: Sequence[int]) -> int:
        return math.prod(self.grid(size))

    def steps_needed(self, codes: Sequence[int]) -> int:
        """CTC needs a null between equal neighbours. Without CTC, Tesseract gives each label one step."""
        repeats = sum(map(operator.eq, codes, codes[1:]))
        return len(codes) + repeats * self.uses_ctc

    def narrowest(self, size: Sequence[int], codes: Sequence[int]) -> int:
        """A width to which a line that fits its text may be squeezed."""
        across = self.output[1]
        needed = self.steps_needed(codes) * across.divisor - across.offset if isinstance(across, Free) else size[1]
        return min(max(needed, self.least[1]), size[1])

    def batch(self, lines: Sequence[Array]) -> tuple[Array, dict[str, list[int]]]:
        """Normalised lines as one input, (batch, height, width, depth), with their sizes."""
        heights, widths = [len(line) for line in lines], [line.shape[1] for line in lines]
        shape = (len(lines), max(heights), self.fixed_width or max(widths), 3 if self.scaling.colour else 1)
        # Tesseract crops a line to a fixed width, or fills it up with noise.
        batch = np.zeros(shape, np.float32)
        if self.fixed_width:
            batch[:] = np.resize(noise_pattern((PERIOD**2,)), shape[1:])
        for target, line in zip(batch, lines, strict=True):
            kept = np.atleast_3d(line[:, : shape[2]])
            target[: len(kept), : kept.shape[1]] = kept
        if self.columns:
            batch = np.ascontiguousarray(batch.transpose(0, 3, 2, 1))
        return batch, {HEIGHT: heights, WIDTH: widths}

    def sequences(self, logits: Any, sizes: dict[str, list[int]]) -> list[Any]:
        """Each line's (steps, classes), from an array or a tensor of (batch, rows, columns, classes)."""
        grids = map(self.grid, zip(sizes[HEIGHT], sizes[WIDTH], strict=True))
        classes = logits.shape[-1]
        return [line[:rows, :columns].reshape(-1, classes) for line, (rows, columns) in zip(logits, grids, strict=True)]
