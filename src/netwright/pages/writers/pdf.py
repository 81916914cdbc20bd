"""A searchable PDF: each page's picture, with its words lying invisibly on it."""

import io
import math
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from statistics import median
from typing import IO

import pydyf

from netwright.ocr.bidi import in_visual_order
from netwright.pages.document import Line, Page, Paragraph, Word
from netwright.pages.writers.pdf_font import ADVANCE, InvisibleFont
from netwright.pages.writers.pictures import Picture
from netwright.pages.writers.template import software

_POINTS_PER_INCH = 72
_INVISIBLE = 3
_FONT = "f-0-0"  # OCRmyPDF copies the font only if it has Tesseract's name
_LEAST_GAP, _MOST_GAP, _WIDEST_SPACE, _MAX_DRIFT = 0.2, 0.8, 2.5, 0.45  # of the font's size
_WIDEST_PITCH, _MOST_ENLARGED = 1.35, 1.6  # of the font's size, and of the letters'
_SPOOL_IN_MEMORY = 8 << 20


@contextmanager
def writing_pdf(stream: IO[bytes]) -> Iterator["PdfWriter"]:
    with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY) as spool:
        writer = PdfWriter(spool)
        yield writer
        writer.write(stream)


class _Spooled(pydyf.Object):  # type: ignore[misc]
    """pydyf writes a document at its end. Until then, what is large waits in a file."""

    def __init__(self, spool: IO[bytes], data: bytes) -> None:
        super().__init__()
        self._spool = spool
        self._start = spool.seek(0, io.SEEK_END)
        self._size = spool.write(data)

    @property
    def data(self) -> bytes:
        self._spool.seek(self._start)
        return self._spool.read(self._size)


class PdfWriter:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._pdf = pydyf.PDF()
        self._font = InvisibleFont()
        self._font_entry = pydyf.Dictionary()
        self._pdf.add_object(self._font_entry)

    def add(self, page: Page, picture: Picture | None = None) -> None:
        scale = _POINTS_PER_INCH / page.dpi
        width, height = page.width * scale, page.height * scale
        content = pydyf.Stream(compress=True)
        resources = pydyf.Dictionary({"Font": pydyf.Dictionary({_FONT: self._font_entry.reference})})
        if picture:
            resources["XObject"] = pydyf.Dictionary({"Scan": self._store(_image(picture))})
            content.push_state()
            content.set_matrix(width, 0, 0, height, 0, 0)
            content.draw_x_object("Scan")
            content.pop_state()
        for paragraph in page.paragraphs:
            size = _font_size(paragraph)
            for line in paragraph.lines:
                self._set_line(content, line, size, page.height, scale)
        entry = {
            "Type": "/Page",
            "Parent": self._pdf.pages.reference,
            "MediaBox": pydyf.Array([0, 0, width, height]),
            "Resources": resources,
            "Contents": self._store(content),
        }
        self._pdf.add_page(pydyf.Dictionary(entry))

    def write(self, stream: IO[bytes]) -> None:
        if self._pdf.page_references:
            self._font_entry.update(self._font.describe(self._store))
            self._pdf.info["Producer"] = pydyf.String(software())
            self._pdf.write(stream, version="1.5")
            stream.flush()

    def _store(self, item: pydyf.Object) -> bytes:
        spooled = _Spooled(self._spool, item.data)
        self._pdf.add_object(spooled)
        return spooled.reference

    def _set_line(self, content: pydyf.Stream, line: Line, size: float, page_height: int, scale: float) -> None:
        (x, y), (end_x, end_y) = line.baseline
        angle = math.atan2(end_y - y, end_x - x)
        along_x, along_y = math.cos(angle), math.sin(angle)
        # Poppler cuts a sloping line into pieces and shuffles them, unless it is told the whole text.
        is_spelled_out = min(abs(end_x - x), abs(end_y - y)) > _MAX_DRIFT * size and not _has_right_to_left(line.text)
        if is_spelled_out:
            text = f"<FEFF{line.text.encode('utf-16-be', 'replace').hex()}>"
            content.begin_marked_content("Span", pydyf.Dictionary({"ActualText": text}))
        content.begin_text()
        content.set_text_rendering(_INVISIBLE)
        content.set_font_size(_FONT, size * scale)
        for word, (start, end) in zip(line.words, _spans(line, along_x, along_y, size), strict=True):
            text = _from_left_to_right(word)
            origin = (x + start * along_x) * scale, (page_height - y - start * along_y) * scale
            content.set_text_matrix(along_x, -along_y, along_y, along_x, *origin)
            content.stream.append(f"{100 * (end - start) / (ADVANCE * size * max(1, len(text))):.3f} Tz")
            content.show_text(self._font.encode(f"{text} "))
        content.end_text()
        if is_spelled_out:
            content.end_marked_content()


def _font_size(paragraph: Paragraph) -> float:
    """Viewers take a change of size, or lines far apart for their size, for a new block, and then mix up columns."""
    size = max(1, median(line.ascent + line.descent for line in paragraph.lines))
    words = (pair for line in paragraph.lines for pair in pairwise(line.words))
    gaps = (min(math.dist(a.outline[2], b.outline[3]), math.dist(a.outline[3], b.outline[2])) for a, b in words)
    if max(gaps, default=0) > _WIDEST_SPACE * size:  # The rows of a table are better left apart.
        return size
    pitches = [_pitch(*pair) for pair in pairwise(paragraph.lines)]
    return min(max(size, median(pitches or [0]) / _WIDEST_PITCH), _MOST_ENLARGED * size)


def _pitch(line: Line, following: Line) -> float:
    (x, y), (end_x, end_y) = line.baseline
    next_x, next_y = following.baseline[0]
    return abs((end_x - x) * (next_y - y) - (end_y - y) * (next_x - x)) / max(math.dist(*line.baseline), 1)


def _spans(line: Line, along_x: float, along_y: float, size: float) -> list[tuple[float, float]]:
    """Each word's start and end on the baseline. Viewers join words that touch, and end a line at a wide space."""
    x, y = line.baseline[0]
    spans = []
    for word in line.words:
        reaches = [(corner_x - x) * along_x + (corner_y - y) * along_y for corner_x, corner_y in word.outline]
        spans.append(((reaches[0] + reaches[3]) / 2, (reaches[1] + reaches[2]) / 2))
    next_start, gap = math.inf, _LEAST_GAP * size
    for index in sorted(range(len(spans)), key=spans.__getitem__, reverse=True):
        start, end = spans[index]
        if next_start - end < _WIDEST_SPACE * size:
            end = min(max(end, next_start - _MOST_GAP * size), next_start - gap)
        next_start = min(start, end - gap)
        spans[index] = next_start, end
    return spans


def _has_right_to_left(text: str) -> bool:
    return any(unicodedata.bidirectional(character) in ("R", "AL") for character in text)


def _from_left_to_right(word: Word) -> str:
    """As in typeset PDFs, from which viewers know how to find the reading order."""
    if word.right_to_left or _has_right_to_left(word.text):
        return in_visual_order(word.text, word.right_to_left)
    return word.text


def _image(picture: Picture) -> pydyf.Stream:
    entry = {
        "Type": "/XObject",
        "Subtype": "/Image",
        "Width": picture.width,
        "Height": picture.height,
        "ColorSpace": "/DeviceGray" if picture.is_grey else "/DeviceRGB",
        "BitsPerComponent": picture.bits,
        "Filter": f"/{picture.codec}",
        "DecodeParms": pydyf.Dictionary(picture.parameters),
    }
    return pydyf.Stream([picture.data], entry)
