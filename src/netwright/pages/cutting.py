"""Pages as line images with their readings. It is all that alignment and review need of the page reader."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from PIL import Image

from netwright.diagnostics.findings import Pathish
from netwright.imaging.decoding import Pixels
from netwright.pages.document import Box
from netwright.pages.input.image import Scan
from netwright.pages.input.scans import scans
from netwright.pages.languages import load_languages
from netwright.pages.layout.assembly import text_of
from netwright.pages.reader import PageReader

_PREVIEW_SIDE, _PREVIEW_QUALITY = 1800, 70

Words = list[tuple[str, float]]
"""In reading order, each with its confidence."""


@dataclass(frozen=True)
class Cut:
    """A straightened line. `box` is where it stands on the page."""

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
        page, rows = self._reader.read_rows(scan, layout="auto", turn=True, dpi=None)
        cuts, page_words = [], iter(page.words)
        for row in rows:
            # Rows and words are both in reading order. A line of the page may consist of several rows.
            words = list(islice(page_words, len(row.words)))
            confidences = {word.text: word.confidence for word in words}
            read = [(text, confidences.get(text, 0.0)) for text in text_of(row).split()]
            if words and read:
                cuts.append(Cut(row.strip.pixels, read, Box.union(word.box for word in words)))
        digest = hashlib.sha256(scan.pixels.tobytes()).hexdigest()[:16]
        return CutPage(scan.number, (page.width, page.height), digest, _preview(scan.pixels), cuts)


def text_of_words(words: Words) -> str:
    return " ".join(text for text, _ in words)


def _preview(pixels: Pixels) -> bytes:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE), Image.Resampling.BILINEAR)
    image.save(file, "JPEG", quality=_PREVIEW_QUALITY)
    return file.getvalue()
