"""Pages as line images with their readings. It is all that alignment and review need of the page reader."""

import hashlib
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from netwright.diagnostics.findings import Pathish
from netwright.formats.tesseract.pixels import to_grey
from netwright.imaging.decoding import Pixels
from netwright.pages.document import Box, Line, Word
from netwright.pages.input.image import Scan
from netwright.pages.input.scans import scans
from netwright.pages.languages import load_languages
from netwright.pages.reader import PageReader

_PREVIEW_SIDE, _PREVIEW_QUALITY = 1800, 70
_SIDE_MARGIN, _TOP_MARGIN = 1 / 8, 1 / 16  # of the height of a line's ink
_WIDEST_GAP = 2.5  # in ascents

Words = list[tuple[str, float]]
"""In reading order, each with its confidence."""


@dataclass(frozen=True)
class Cut:
    """A line, in grey. `box` is where it stands on the page."""

    pixels: Pixels = field(repr=False)
    words: Words
    box: Box

    @property
    def text(self) -> str:
        return text_of_words(self.words)


@dataclass(frozen=True)
class CutPage:
    """`digest` is of the page's pixels. `preview` is a JPEG file."""

    number: int
    size: tuple[int, int]
    digest: str
    preview: bytes = field(repr=False)
    cuts: list[Cut]


class LineCutter:
    """Threads may share it. `files` are those that it has opened, with the main model first."""

    def __init__(self, model: Pathish, device: str = "auto", threads: int | None = None) -> None:
        self._reader = PageReader(load_languages(model, device, threads), threads=threads)
        self.files = [Path(file) for file in self._reader.files if file]
        self.findings = self._reader.findings

    def pages(self, path: Path) -> Iterator[CutPage]:
        with closing(scans(path)) as pages:
            yield from map(self._cut, pages)

    def read_line(self, pixels: Pixels) -> Words:
        return [(word.text, word.confidence) for word in self._reader.read(Scan(pixels), layout="line").words]

    def _cut(self, scan: Scan) -> CutPage:
        page, grey = self._reader.read(scan), to_grey(scan.pixels)
        cuts = [_cut_out(grey, line, words) for line in page.lines for words in _runs_of_words(line)]
        digest = hashlib.sha256(scan.pixels.tobytes()).hexdigest()[:16]
        return CutPage(scan.number, (page.width, page.height), digest, _preview(scan.pixels), cuts)


def text_of_words(words: Words) -> str:
    return " ".join(text for text, _ in words)


def _runs_of_words(line: Line) -> list[list[Word]]:
    """A row of a table, or a head with its page number, is cut at its wide gaps."""
    runs = [[line.words[0]]]
    for before, word in pairwise(line.words):
        gap = min(math.dist(first, second) for first in before.outline for second in word.outline)
        # Where directions are mixed, words that follow each other need not stand side by side.
        if gap > _WIDEST_GAP * line.ascent and len({word.right_to_left for word in line.words}) == 1:
            runs.append([])
        runs[-1].append(word)
    return runs


def _cut_out(page: Pixels, line: Line, words: Sequence[Word]) -> Cut:
    """From the page as it is, turned so that the baseline is level.

    A model that learns from the reader's own cleaned lines reads other line images worse, as Tesseract gives them.
    """
    origin, end = np.array(line.baseline)
    angle = math.atan2(*(end - origin)[::-1])
    axes = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    along, down = ((np.array([corner for word in words for corner in word.outline]) - origin) @ axes).T
    top, bottom = min(down.min(), -line.ascent), max(down.max(), line.descent)
    margins = (bottom - top) * np.array([_SIDE_MARGIN, _TOP_MARGIN])
    first, last = np.array([along.min(), top]) - margins, np.array([along.max(), bottom]) + margins
    width, height = np.maximum(np.rint(last - first), 1).astype(int).tolist()
    to_page = np.column_stack([axes, np.rint(origin + axes @ first)])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    pixels = cv2.warpAffine(page, to_page, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    read = [(word.text, word.confidence) for word in words]
    return Cut(np.asarray(pixels, np.uint8), read, Box.union(word.box for word in words))


def _preview(pixels: Pixels) -> bytes:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE), Image.Resampling.BILINEAR)
    image.save(file, "JPEG", quality=_PREVIEW_QUALITY)
    return file.getvalue()
