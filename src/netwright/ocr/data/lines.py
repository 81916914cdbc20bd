"""What every form of data comes down to: good lines, bad lines, and the units of work that give them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place
from netwright.imaging.decoding import Pixels


@dataclass(frozen=True)
class Line:
    """`text` is folded and in reading order. `visual` is set if the file stored the text in visual order."""

    place: Place
    text: str
    image: Pixels
    visual: str | None = None


@dataclass(frozen=True)
class BadLine:
    place: Place
    fault: Fault


class Source(Protocol):
    """A bounded amount of work: one pair of files, one page, or a stretch of an .lstmf file."""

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


def bad_line(message: str, problem: NetwrightError) -> BadLine:
    """A reader's error, to be grouped under `message` with others that have the same remedy."""
    finding = problem.findings[0]
    return BadLine(Place(finding.path or "", finding.position, finding.message), Fault(message, finding.advice))
