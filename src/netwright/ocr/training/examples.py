"""The lines that a run learns from and is judged on, whether they were scanned or are rendered as it goes."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.imaging.decoding import Pixels
from netwright.ocr.data.cache import LineCache
from netwright.ocr.data.validate import unfit
from netwright.ocr.geometry import Geometry
from netwright.ocr.rendering.fonts import MISSING_GLYPH, Font
from netwright.ocr.rendering.raster import Rasteriser, Undrawable
from netwright.ocr.rendering.shaping import shape
from netwright.ocr.rendering.wear import restyled, scan, spacing
from netwright.ocr.text import fold, labels_of

CHARACTERS_PER_HEIGHT = 2.3  # in a line of running text
_LEAST_RENDERED_HEIGHT = 36
_EM_PER_HEIGHT = 1.4  # glyphs are drawn larger than they end up, so that ink can spread by less than a pixel
_RESTYLED = 0.6  # the share of the lines
_TRIES = 50

TextSource = Callable[[Generator, int], str]
"""Gives a text of about so many characters."""


@dataclass(frozen=True)
class Example:
    """A scaled line. `surroundings` is the same rectangle of its page, with half a line more above and below."""

    name: str
    text: str
    labels: str
    pixels: Pixels
    surroundings: Pixels | None = None
    is_rendered: bool = False


class Lines(Protocol):
    @property
    def widths(self) -> NDArray[np.uint32]:
        """Of each scaled line, or about that."""

    def example(self, index: int, random: Generator) -> Example: ...


@dataclass(frozen=True)
class CachedLines:
    cache: LineCache
    ids: NDArray[np.uint32]
    widths: NDArray[np.uint32]

    def example(self, index: int, random: Generator) -> Example:
        row = self.cache.row(int(self.ids[index]))
        return Example(str(row.place()), row.text, row.labels, self.cache.pixels(row), self.cache.surroundings(row))


@dataclass(frozen=True)
class DarkOnLight:
    """Lines with those that are light on dark inverted, as both readers invert them."""

    lines: Lines

    @property
    def widths(self) -> NDArray[np.uint32]:
        return self.lines.widths

    def example(self, index: int, random: Generator) -> Example:
        return dark_on_light(self.lines.example(index, random))


def dark_on_light(line: Example) -> Example:
    """Most of a line is paper, so its median is nearer to the paper's end of the grey levels."""
    darkest, median, lightest = np.percentile(line.pixels[:, ::2], (2, 50, 98))
    if lightest - median <= 2 * (median - darkest):
        return line
    return replace(line, pixels=~line.pixels, surroundings=None if line.surroundings is None else ~line.surroundings)


class Renderer:
    """Sets texts in fonts that cover them, as lines that a network can be trained on. Threads may share it."""

    def __init__(
        self, fonts: Sequence[Font], geometry: Geometry, alphabet: Alphabet, transcribe: Callable[[str], str] = fold
    ) -> None:
        self.fonts = fonts
        self.height = max(geometry.scaling.height, _LEAST_RENDERED_HEIGHT)
        self._geometry, self._alphabet, self._transcribe = geometry, alphabet, transcribe
        self._rasteriser = Rasteriser(round(_EM_PER_HEIGHT * self.height))
        self._lock = threading.Lock()  # a font serves one thread at a time

    def line(self, source: TextSource, length: int, random: Generator) -> Example:
        for _ in range(_TRIES):
            if example := self.render(source(random, length), self.fonts, random):
                return example
        advice = "Give fonts that cover the text, or a network that pools less along the width."
        raise failure(None, None, f"{_TRIES} lines in a row could not be rendered for this network", advice)

    def render(self, printed: str, fonts: Sequence[Font], random: Generator) -> Example | None:
        """None if no font covers the text, or the network could not learn from the result."""
        printed, wear = fold(printed), random.uniform(0.1, 1)
        with self._lock:
            covering = [font for font in fonts if not font.lacking(set(printed))]
            if not covering:
                return None
            font = covering[random.integers(len(covering))]
            glyphs = shape(printed, font, *spacing(wear, random))
            if any(glyph.id == MISSING_GLYPH for glyph in glyphs):
                return None
            try:
                ink = self._rasteriser.draw(glyphs, font)
            except Undrawable:
                return None
        if random.random() < _RESTYLED:
            ink = restyled(ink, self._rasteriser.em, random)
        image = scan(ink, self._rasteriser.em, self.height, wear, random)
        text = self._transcribe(printed)
        labels = labels_of(text)
        if unfit(labels, image.shape, self._geometry, self._alphabet):
            return None
        return Example(f"rendered in {font.path}", text, labels, self._geometry.scaling.apply(image), is_rendered=True)


class RenderedLines:
    """An endless supply of fresh lines. As `Lines`, it has one of each of the `lengths`, in characters."""

    def __init__(self, renderer: Renderer, source: TextSource, lengths: Sequence[int] = ()) -> None:
        self._renderer, self._source, self._lengths = renderer, source, lengths
        self.widths = (np.asarray(lengths) * renderer.height / CHARACTERS_PER_HEIGHT).astype(np.uint32)

    def example(self, index: int, random: Generator) -> Example:
        return self.of_length(self._lengths[index], random)

    def of_length(self, characters: int, random: Generator) -> Example:
        return self._renderer.line(self._source, characters, random)
