"""A line image with its .gt.txt file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place
from netwright.files.reading import read_bytes
from netwright.imaging.decoding import read_image
from netwright.ocr.data import names
from netwright.ocr.data.lines import BadLine, KnownBad, Line, Source, bad_line, checked_text

MAX_TEXT_BYTES = 1 << 20

MISSING_TEXT = Fault("the transcription is missing", "Put the line's text in NAME.gt.txt beside NAME.png.")
MISSING_IMAGE = Fault("the image is missing", "Put NAME.png, NAME.tif or NAME.jpg beside NAME.gt.txt.")
UNREADABLE_IMAGE = "the image cannot be read"
UNREADABLE_TEXT = "the transcription cannot be read"


@dataclass(frozen=True)
class Pair:
    image: Path
    text: Path

    @property
    def files(self) -> tuple[Path, ...]:
        return self.image, self.text

    def read(self) -> Iterator[Line | BadLine]:
        yield self._line()

    def _line(self) -> Line | BadLine:
        try:
            raw = read_bytes(self.text, MAX_TEXT_BYTES).decode("utf-8-sig", "surrogateescape")
        except NetwrightError as problem:
            return bad_line(UNREADABLE_TEXT, problem)
        text = checked_text(raw, Place(str(self.text)))
        if isinstance(text, BadLine):
            return text
        try:
            return Line(Place(str(self.image)), text, read_image(self.image))
        except NetwrightError as problem:
            return bad_line(UNREADABLE_IMAGE, problem)


def pair_for_image(image: Path) -> Source:
    text = names.first_existing(names.possible_texts(image))
    return Pair(image, text) if text else image_without_text(image)


def pair_for_text(text: Path) -> Source:
    image = names.first_existing(names.possible_images(text.parent, names.stem_of(text.name)))
    return Pair(image, text) if image else text_without_image(text)


def image_without_text(image: Path) -> Source:
    stem = names.bare_stem(image.name)
    expected = image.with_name(stem + names.TEXT_SUFFIX)
    detail = f"no {expected.name}"
    if misnamed := names.first_existing([image.with_name(f"{stem}.txt")]):
        detail += f"; rename {misnamed.name} if that is it"
    return KnownBad((image, expected), BadLine(Place(str(image), None, detail), MISSING_TEXT))


def text_without_image(text: Path) -> Source:
    return KnownBad((text,), BadLine(Place(str(text)), MISSING_IMAGE))
