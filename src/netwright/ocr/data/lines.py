"""What every form of data comes down to: good lines and bad lines, and what makes a transcription bad."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place
from netwright.imaging.decoding import Pixels
from netwright.ocr.text import REPLACEMENT_CHARACTER, fold

MAX_CHARACTERS = 10_000
COLUMN = 1.5  # widths in the height of an image of one upright column

EMPTY = Fault("the transcription is empty", "Type the line's text, or remove the line.")
SEVERAL_LINES = Fault(
    "the transcription has more than one line of text",
    "Remove the line break. If the image is a whole page, `netwright ocr align` cuts it into lines.",
)
NOT_UTF8 = Fault("the transcription is not UTF-8", "Save it as UTF-8.")
CONTROL_CHARACTER = Fault(
    "the transcription has a control character", "Remove it. If it is U+0000, the file is UTF-16: save it as UTF-8."
)
LOST_CHARACTER = Fault(
    "the transcription has U+FFFD, which stands for a character that was lost",
    "Type the character that the image shows, or convert the text to UTF-8 again from its source.",
)
TOO_LONG = Fault(
    f"the transcription has more than {MAX_CHARACTERS:,} characters", "Give each line its own image and text."
)

_UNDECODED = re.compile(r"[\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")  # Tabs and line ends are white space.


@dataclass(frozen=True)
class Line:
    """`text` is folded and in reading order. `visual` is set if the file stored the text in visual order.

    `surroundings` is the line's rectangle of the page as it is, with half its height more above and below.
    """

    place: Place
    text: str
    image: Pixels
    visual: str | None = None
    surroundings: Pixels | None = None


@dataclass(frozen=True)
class BadLine:
    place: Place
    fault: Fault


class Source(Protocol):
    """A bounded amount of work: one pair of files, one page, or a chunk of an .lstmf file."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files on which the result depends. Some may not exist."""

    def read(self) -> Iterator[Line | BadLine]:
        """Decodes the lines. Never raises for bad input, and may run on any thread."""


@dataclass(frozen=True)
class KnownBad:
    """A source whose fault showed while scanning."""

    files: tuple[Path, ...]
    line: BadLine

    def read(self) -> Iterator[BadLine]:
        yield self.line


def laid_flat(line: Line | BadLine) -> Line | BadLine:
    """An upright column of Chinese, Japanese or Korean is turned top to the left, as the `_vert` models take it."""
    if isinstance(line, BadLine) or len(line.image) <= COLUMN * line.image.shape[1]:
        return line
    squares = sum(unicodedata.east_asian_width(character) in "WF" for character in line.text)
    if squares < max(2, len(line.text) / 2):
        return line
    return replace(line, image=np.ascontiguousarray(np.rot90(line.image)), surroundings=None)


def bad_line(message: str, problem: NetwrightError) -> BadLine:
    """A reader's error, to be grouped under `message` with others that have the same remedy."""
    finding = problem.findings[0]
    return BadLine(Place(finding.path or "", finding.position, finding.message), Fault(message, finding.advice))


def checked_text(raw: str, place: Place) -> str | BadLine:
    """The folded text. Bytes that were not UTF-8 arrive as lone surrogates."""

    def bad(fault: Fault, detail: str = "") -> BadLine:
        return BadLine(replace(place, detail=detail), fault)

    if len(raw) > MAX_CHARACTERS:
        return bad(TOO_LONG)
    if match := _UNDECODED.search(raw):
        return bad(NOT_UTF8, f"at character {match.start() + 1}")
    if match := _CONTROL.search(raw):
        return bad(CONTROL_CHARACTER, f"U+{ord(match[0]):04X} at character {match.start() + 1}")
    if REPLACEMENT_CHARACTER in raw:
        return bad(LOST_CHARACTER, f"at character {raw.index(REPLACEMENT_CHARACTER) + 1}")
    lines = [text for text in map(fold, raw.splitlines()) if text]
    if len(lines) > 1:
        return bad(SEVERAL_LINES, f"{len(lines)} lines")
    return lines[0] if lines else bad(EMPTY)
