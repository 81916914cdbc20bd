"""From a whole text to the ink of each line, in order: wrapping, choosing a font, shaping and rasterising."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import Finding, Place, counted
from netwright.ocr.rendering.fonts import MISSING_GLYPH, Font, Rota
from netwright.ocr.rendering.raster import Rasteriser, Undrawable
from netwright.ocr.rendering.settings import MAX_CHARACTERS, Settings
from netwright.ocr.rendering.shaping import shape
from netwright.ocr.rendering.wear import spacing
from netwright.ocr.rendering.wrapping import wrap
from netwright.ocr.text import REPLACEMENT_CHARACTER, fold

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
MAX_PLACES = 10_000
_CHARACTERS_SHOWN = 12


@dataclass(frozen=True)
class Proof:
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
        self._rota = Rota(fonts)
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

    def proofs(self, content: str) -> Iterator[Proof]:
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
        places = tuple(Place(font.path, f"face {font.index}" if font.index else None) for font in self._rota.unused)
        if not places:
            return []
        advice = "A font gets only lines that it covers in full. If there are more fonts than lines, raise --copies."
        return [Finding("note", places[0].path, None, f"{counted(len(places), 'font')} drew no line", advice, places)]

    def _copies(self, number: int, part: int, text: str) -> Iterator[Proof]:
        if len(text) > MAX_CHARACTERS:
            raise Undrawable(f"a single cluster has {len(text):,} characters")
        for copy in range(1, self._settings.copies + 1):
            font = self._rota.take_turn(text)
            if font is None:
                self._uncovered.add(number, spelled_out(self._rota.fewest_lacking(text)))
                return
            random = np.random.default_rng((number, part, copy, self._settings.seed))
            glyphs = shape(text, font, *spacing(self._settings.wear, random))
            # A font can have each character alone and still lack a mirrored or contextual form.
            if lacking := {text[glyph.cluster] for glyph in glyphs if glyph.id == MISSING_GLYPH}:
                self._uncovered.add(number, spelled_out(lacking))
                continue
            yield Proof(number, part, copy, text, self._rasteriser.draw(glyphs, font), random)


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
