"""Tesseract's .lstmf training files (imagedata.cpp): a count, then one record for each line."""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.files.atomic import replacing
from netwright.files.binary import DAMAGED, sized
from netwright.files.reading import unreadable
from netwright.imaging.decoding import Pixels, encode_png

MAX_IMAGE_BYTES = 256 << 20
MAX_TEXT_BYTES = 1 << 20
MAX_BOXES = 100_000

Box = tuple[int, int, int, int]
"""Left, bottom, right, top."""

_BOX = struct.Struct("<4h")
# Leptonica falls back to PNM when it was built without libpng.
_IMAGE_SIGNATURES = (b"\x89PNG", b"P4", b"P5", b"P6", b"II*\0", b"MM\0*", b"\xff\xd8\xff")


@dataclass(frozen=True)
class Record:
    """`image` is an image file's bytes. `text` is in visual order; bytes that are not UTF-8 are lone surrogates."""

    image: bytes
    text: str
    boxes: tuple[Box, ...] = ()
    box_texts: tuple[str, ...] = ()
    file_name: str = ""
    page: int = 0
    language: str = ""
    vertical: bool = False


@dataclass(frozen=True)
class Span:
    """`count` records from byte `offset` on. `first` records come before them."""

    offset: int
    first: int
    count: int


def line_record(pixels: Pixels, visual_text: str) -> Record:
    """With one box around the whole line, since the trainer also tries a line without boxes inverted."""
    height, width = (min(side, 0x7FFF) for side in pixels.shape[:2])
    return Record(encode_png(pixels), visual_text, ((0, 0, width, height),), (visual_text,))


def looks_like_lstmf(head: bytes) -> bool:
    """The format has no signature, so this looks for the first record's image. 4 KB of the file are enough."""
    if len(head) < 9:
        return False
    count, present, name_size = struct.unpack_from("<iBI", head)
    return count > 0 and present == 1 and head.startswith(_IMAGE_SIGNATURES, 17 + name_size)


def read_lstmf(path: Path, span: Span | None = None) -> Iterator[Record]:
    """One record at a time, of the whole file or of a span. Damage raises after the records that precede it."""
    with _opened(path) as stream:
        if span:
            stream.seek(span.offset)
        for _ in range(span.count if span else stream.line_count()):
            yield stream.record()
        if not span:
            stream.require_end()


def split_lstmf(path: Path, max_lines: int, max_bytes: int) -> Iterator[Span]:
    """Spans that can be read independently, found without loading images. Damage raises after the last whole line."""
    with _opened(path) as stream:
        total = stream.line_count()
        offset, first, done = stream.offset, 0, 0
        try:
            while done < total:
                stream.record(load_image=False)
                done += 1
                if done == total or done - first >= max_lines or stream.offset - offset >= max_bytes:
                    yield Span(offset, first, done - first)
                    offset, first = stream.offset, done
        except NetwrightError:
            if done > first:
                yield Span(offset, first, done - first)
            raise
        stream.require_end()


def write_lstmf(path: Path, records: Iterable[Record]) -> int:
    """Returns the number of lines written."""
    count = 0
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(bytes(4))
        for record in records:
            file.write(_serialise(record))
            count += 1
        if not count:
            raise failure(path, None, "would hold no lines, which Tesseract refuses", "Give it at least one line.")
        file.seek(0)
        file.write(struct.pack("<I", count))
    return count


def _serialise(record: Record) -> bytes:
    def text(value: str) -> bytes:
        return sized(value.encode("utf-8", "surrogateescape"))

    parts = [b"\1", text(record.file_name), struct.pack("<i", record.page), sized(record.image)]
    parts += [text(record.language), text(record.text)]
    parts += [struct.pack("<I", len(record.boxes)), *(_BOX.pack(*box) for box in record.boxes)]
    parts += [struct.pack("<I", len(record.box_texts)), *map(text, record.box_texts), bytes([record.vertical])]
    return b"".join(parts)


@contextmanager
def _opened(path: Path) -> Iterator["_Stream"]:
    try:
        if path.exists() and not path.is_file():
            raise failure(path, None, "is a folder, a pipe or a device, not a file", "Name a file.")
        with path.open("rb") as file:
            yield _Stream(file, path)
    except OSError as problem:
        raise unreadable(path, problem) from None


class _Stream:
    """Reads through a file object. A memory map would count every page that it passes against the process."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file = file
        self.path = path
        self.size = os.fstat(file.fileno()).st_size
        self.offset = 0

    def seek(self, offset: int) -> None:
        self.offset = self.file.seek(offset)

    def line_count(self) -> int:
        count = int.from_bytes(self._take(4, "the number of lines"), "little")
        if not count:
            raise self._failure("holds no lines", back=4)
        return count

    def record(self, load_image: bool = True) -> Record:
        if self._take(1, "the next line") != b"\1":
            raise self._failure("does not have the start of a line here", back=1)
        file_name = self._text("a file name")
        page = int.from_bytes(self._take(4, "a page number"), "little", signed=True)
        image_size = self._count("an image", MAX_IMAGE_BYTES)
        image = self._take(image_size, "an image") if load_image else b""
        if not load_image:
            self.seek(self.offset + image_size)
        language, text = self._text("a language"), self._text("a transcription")
        box_count = self._count("a list of boxes", MAX_BOXES, _BOX.size)
        boxes = tuple(_BOX.iter_unpack(self._take(box_count * _BOX.size, "a list of boxes")))
        text_count = self._count("a list of box texts", MAX_BOXES, 4)
        end = self.offset + 4 * text_count + MAX_TEXT_BYTES  # The texts share one limit.
        box_texts = tuple(self._text("a box text", max(0, end - self.offset)) for _ in range(text_count))
        vertical = self._take(1, "the direction of a line") != b"\0"
        return Record(image, text, boxes, box_texts, file_name, page, language, vertical)

    def require_end(self) -> None:
        if self.offset < self.size:
            message = f"has {self.size - self.offset:,} more bytes after its last line"
            raise self._failure(message, advice="Such files cannot be joined with `cat`. Name each, or list them.")

    def _text(self, what: str, limit: int = MAX_TEXT_BYTES) -> str:
        return self._take(self._count(what, limit), what).decode("utf-8", "surrogateescape")

    def _count(self, what: str, limit: int, item_size: int = 1) -> int:
        count = int.from_bytes(self._take(4, what), "little")
        self._require(count * item_size, what)
        if count > limit:
            raise self._failure(f"has {what} of length {count:,}; the limit is {limit:,}", back=4)
        return count

    def _take(self, size: int, what: str) -> bytes:
        data = self.file.read(size)
        if len(data) < size:
            self.size = self.offset + len(data)
            self._require(size, what)
        self.offset += size
        return data

    def _require(self, size: int, what: str) -> None:
        if size > (left := self.size - self.offset):
            raise self._failure(f"is cut short: {what} needs {size:,} bytes, and {left:,} are left")

    def _failure(self, message: str, back: int = 0, advice: str = DAMAGED) -> NetwrightError:
        return failure(self.path, f"byte {self.offset - back}", message, advice)
