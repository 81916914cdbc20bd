"""The lines of an .lstmf file, in chunks that are small enough to hold decoded."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, Place
from netwright.formats.tesseract.lstmf import Record, Span, read_lstmf, split_lstmf
from netwright.imaging.decoding import decode_image
from netwright.ocr.data.lines import BadLine, KnownBad, Line, Source, bad_line, checked_text
from netwright.ocr.data.pairs import UNREADABLE_IMAGE
from netwright.ocr.text import reading_order

MAX_LINES = 64
MAX_BYTES = 4 << 20
# tesstrain writes a file for each line. Those are not worth opening twice.
SMALL_FILE_BYTES = 128 << 10

UNREADABLE_LSTMF = "an .lstmf file cannot be read to its end"


@dataclass(frozen=True)
class LstmfChunk:
    """Without a span, the whole file."""

    path: Path
    span: Span | None = None

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def read(self) -> Iterator[Line | BadLine]:
        first_number = self.span.first + 1 if self.span else 1
        try:
            for number, record in enumerate(read_lstmf(self.path, self.span), first_number):
                yield _line(record, Place(str(self.path), f"line {number}"))
        except NetwrightError as problem:
            yield bad_line(UNREADABLE_LSTMF, problem)


def scan_lstmf(path: Path) -> Iterator[Source]:
    if _is_small(path):
        yield LstmfChunk(path)
        return
    try:
        for span in split_lstmf(path, MAX_LINES, MAX_BYTES):
            yield LstmfChunk(path, span)
    except NetwrightError as problem:
        yield KnownBad((path,), bad_line(UNREADABLE_LSTMF, problem))


def _is_small(path: Path) -> bool:
    with suppress(OSError):  # The reader says why.
        return path.stat().st_size <= SMALL_FILE_BYTES
    return False


def _line(record: Record, place: Place) -> Line | BadLine:
    visual = checked_text(record.text, place)
    if isinstance(visual, BadLine):
        return visual
    try:
        return Line(place, reading_order(visual), decode_image(record.image, place.path, place.position), visual)
    except NetwrightError as problem:
        return bad_line(UNREADABLE_IMAGE, problem)
