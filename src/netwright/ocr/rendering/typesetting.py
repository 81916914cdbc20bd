"""From a whole text to the ink of each line, in order: wrapping, choosing a font, shaping and rasterising."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, NetwrightError, Place, counted, error
from netwright.ocr.rendering.fonts import MISSING_GLYPH, Font, FontQueue
from netwright.ocr.rendering.raster import Rasteriser, Undrawable
from netwright.ocr.rendering.shaping import shape
from netwright.ocr.rendering.wear import spacing
from netwright.ocr.text import REPLACEMENT_CHARACTER, fold

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
MAX_PLACES = 10_000
_CHARACTERS_SHOWN = 12
MAX_CHARACTERS = 400

_RANGES = {
    "height": (16, 256),
    "wear": (0, 1),
    "copies": (1, 10_000),
    "max_characters": (1, MAX_CHARACTERS),
    "seed": (0, 2**63 - 1),
}

_JOINERS = "\u200c\u200d"
_VIRAMA = 9  # a canonical combining class
# Thai and Lao vowels are letters to Unicode, yet belong to the consonant after or before them.
_LEADING_VOWELS = "เแโใไເແໂໃໄ"
_TRAILING_VOWELS = "ะาำๅະາຳ"


@dataclass(frozen=True)
class Settings:
    """The options that decide what the lines look like."""

    height: int
    wear: float
    copies: int
    max_characters: int
    seed: int

    def __post_init__(self) -> None:
        findings = [
            error(None, None, f"--{name.replace('_', '-')} is {value}", f"Give a value from {low:,} to {high:,}.")
            for name, (low, high) in _RANGES.items()
            if not low <= (value := getattr(self, name)) <= high
        ]
        if findings:
            raise NetwrightError(*findings)

    @property
    def em(self) -> int:
        """Glyphs are drawn at about twice their final size, so that ink can spread by less than a pixel."""
        return round(1.5 * self.height)


@dataclass(frozen=True)
class CleanLine:
    """A line in clean ink. `random` is its own, so that any thread may wear it at any time with the same result."""

    number: int
    part: int
    copy: int
    text: str
    ink: NDArray[np.uint8]
    random: np.random.Generator


class Typesetter:
    def __init__(self, source: Path, fonts: Sequence[Font], settings: Settings) -> None:
        self._settings = settings
        self._fonts = FontQueue(fonts)
        self._rasteriser = Rasteriser(settings.em)
        self._uncovered = Omissions(
            source,
            "with characters that no one font has",
            "Add a font that has every character of such a line with --font, or take these out of the text.",
        )
        self._undrawable = Omissions(
            source,
            "that cannot be drawn at a trainable size",
            "Correct or remove these lines. For wide ones, lower --max-characters.",
        )
        self._damaged = Omissions(
            source,
            "with U+FFFD, which stands for a character that was lost",
            "Type the right character, or convert the text to UTF-8 again from its source.",
        )

    def clean_lines(self, content: str) -> Iterator[CleanLine]:
        for number, match in enumerate(_LINE.finditer(content), 1):
            paragraph = fold(match[1])
            for part, text in enumerate(wrap(paragraph, self._settings.max_characters), 1):
                if REPLACEMENT_CHARACTER in text:
                    self._damaged.add(number, text)
                    continue
                try:
                    yield from self._copies(number, part, text)
                except Undrawable as reason:
                    self._undrawable.add(number, str(reason))

    def findings(self) -> list[Finding]:
        return self._uncovered.findings() + self._undrawable.findings() + self._damaged.findings()

    def unused_fonts(self) -> list[Finding]:
        places = tuple(Place(font.path, f"face {font.index}" if font.index else None) for font in self._fonts.unused)
        if not places:
            return []
        advice = "A font gets only lines that it covers in full. If there are more fonts than lines, raise --copies."
        return [Finding("note", places[0].path, None, f"{counted(len(places), 'font')} drew no line", advice, places)]

    def _copies(self, number: int, part: int, text: str) -> Iterator[CleanLine]:
        if len(text) > MAX_CHARACTERS:
            raise Undrawable(f"a single cluster has {len(text):,} characters")
        for copy in range(1, self._settings.copies + 1):
            font = self._fonts.take_turn(text)
            if font is None:
                self._uncovered.add(number, spelled_out(self._fonts.fewest_lacking(text)))
                return
            random = np.random.default_rng((number, part, copy, self._settings.seed))
            glyphs = shape(text, font, *spacing(self._settings.wear, random))
            # A font can have each character alone and still lack a mirrored or contextual form.
            if lacking := {text[glyph.cluster] for glyph in glyphs if glyph.id == MISSING_GLYPH}:
                self._uncovered.add(number, spelled_out(lacking))
                continue
            yield CleanLine(number, part, copy, text, self._rasteriser.draw(glyphs, font), random)


class Omissions:
    def __init__(self, path: Path, cause: str, advice: str) -> None:
        self._path = str(path)
        self._cause = cause
        self._advice = advice
        self._count = 0
        self._places: list[Place] = []

    def add(self, number: int, detail: str) -> None:
        self._count += 1
        if len(self._places) < MAX_PLACES:
            self._places.append(Place(self._path, f"line {number}", detail))

    def findings(self) -> list[Finding]:
        if not self._count:
            return []
        message = f"left out {counted(self._count, 'line')} {self._cause}"
        if self._count > MAX_PLACES:
            message += f"; the first {MAX_PLACES:,} are listed"
        return [Finding("warning", self._path, self._places[0].position, message, self._advice, tuple(self._places))]


def spelled_out(characters: set[str]) -> str:
    names = [_spelled_out(character) for character in sorted(characters)[:_CHARACTERS_SHOWN]]
    hidden = len(characters) - len(names)
    return ", ".join(names) + (f" and {hidden:,} more" if hidden else "")


def _spelled_out(character: str) -> str:
    code = f"U+{ord(character):04X}"
    return code if unicodedata.category(character)[0] in "CMZ" else f"{character} {code}"


def wrap(text: str, limit: int) -> Iterator[str]:
    """Breaks a paragraph into lines that are short enough to train on.

    `text` has single spaces, and none at its ends. Only a cluster that is longer than `limit` exceeds it.
    """
    start = 0
    while len(text) - start > limit:
        end = text.rfind(" ", start, start + limit + 1)
        # An early space, in text that otherwise has none, would leave a stub.
        if end < 0 or (end < start + limit // 2 and _word_exceeds(text, end + 1, limit)):
            end = _cluster_boundary(text, start, start + limit)
        yield text[start:end].rstrip(" ")
        start = end + text.startswith(" ", end)
    if start < len(text):
        yield text[start:]


def _word_exceeds(text: str, start: int, limit: int) -> bool:
    return len(text) - start > limit and text.find(" ", start, start + limit + 1) < 0


def _cluster_boundary(text: str, start: int, latest: int) -> int:
    for candidates in (range(latest, start, -1), range(latest + 1, len(text))):
        for index in candidates:
            if not _belong_together(text[index - 1], text[index]):
                return index
    return len(text)


def _belong_together(first: str, second: str) -> bool:
    if second == " ":
        return False
    return (
        unicodedata.category(second).startswith("M")
        or second in _JOINERS + _TRAILING_VOWELS
        or first in _JOINERS + _LEADING_VOWELS
        or unicodedata.combining(first) == _VIRAMA
    )
