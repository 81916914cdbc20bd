"""From text to glyphs and their places, with HarfBuzz."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import uharfbuzz
from bidi import get_display
from fontTools.unicodedata import script as script_of

from netwright.ocr.rendering.fonts import Font
from netwright.ocr.text import clean, fold, labels_of

# Letter spacing would tear the joins of Arabic and the headline of Devanagari, so only these scripts get it.
_SCRIPTS_WITH_SEPARATE_LETTERS = {"Latn", "Grek", "Cyrl", "Armn", "Geor", "Hebr", "Hani", "Hira", "Kana", "Hang"}
_FLAGS = uharfbuzz.BufferFlags.REMOVE_DEFAULT_IGNORABLES | uharfbuzz.BufferFlags.DO_NOT_INSERT_DOTTED_CIRCLE
_SHARED_SCRIPTS = ("Zyyy", "Zinh", "Zzzz")
_RAISES_LEVEL = {"R", "AL", "AN"}


class Glyph(NamedTuple):
    """`x` runs right and `y` down from the baseline's left end, in ems. `cluster` is an index into the text."""

    id: int
    cluster: int
    x: float
    y: float


def shape(text: str, font: Font, letter_spacing: float = 0.0, word_spacing: float = 0.0) -> list[Glyph]:
    """Glyphs from left to right. Both spacings are extra ems."""
    codepoints = [ord(character) for character in text]
    unit = 1 / font.units_per_em
    glyphs: list[Glyph] = []
    pen = 0.0
    for run in visual_runs(text):
        buffer = uharfbuzz.Buffer()
        # The whole line goes in as context, so that letters still join across the ends of a run.
        buffer.add_codepoints(codepoints, run.start, run.length)
        buffer.direction = "rtl" if run.right_to_left else "ltr"
        buffer.script = run.script
        buffer.flags = _FLAGS
        uharfbuzz.shape(font.shaper, buffer)
        gap = letter_spacing if run.script in _SCRIPTS_WITH_SEPARATE_LETTERS else 0.0
        for info, position in zip(buffer.glyph_infos, buffer.glyph_positions or (), strict=True):
            # Marks share their base's cluster, so no gap comes between them.
            if glyphs and info.cluster != glyphs[-1].cluster:
                pen += gap + (word_spacing if text[info.cluster] == " " else 0.0)
            glyphs.append(
                Glyph(info.codepoint, info.cluster, pen + position.x_offset * unit, -position.y_offset * unit)
            )
            pen += position.x_advance * unit
    return glyphs


@dataclass(frozen=True)
class Run:
    start: int
    length: int
    level: int
    script: str

    @property
    def right_to_left(self) -> bool:
        return self.level % 2 == 1


def visual_runs(text: str) -> list[Run]:
    """From left to right. `text` is folded."""
    runs = []
    start = 0
    for (level, script), members in groupby(zip(_levels(text), _scripts(text), strict=True)):
        runs.append(Run(start, len(list(members)), level, script))
        start += runs[-1].length
    # Rule L2 of the Unicode bidirectional algorithm.
    for level in range(max(run.level for run in runs), 0, -1):
        runs = list(_reversed_from(level, runs))
    return runs


def _reversed_from(level: int, runs: list[Run]) -> Iterator[Run]:
    for raised, stretch in groupby(runs, lambda run: run.level >= level):
        yield from list(stretch)[:: -1 if raised else 1]


def _levels(text: str) -> list[int]:
    if _RAISES_LEVEL.isdisjoint(map(unicodedata.bidirectional, text)):
        return [0] * len(text)
    # python-bidi's complete algorithm (with bracket pairs) shows its levels only in this report, one per UTF-8 byte.
    report = str(get_display(text, base_dir=_direction(text), debug=True)).rpartition("levels: [")[2]
    levels = re.findall(r"Level\(\s*(\d+)", report)
    return [int(level) for byte, level in zip(text.encode(), levels, strict=False) if byte & 0xC0 != 0x80]


def _direction(text: str) -> str:
    """The direction that training will assume for this line, so that its labels match the image."""
    return "R" if get_display(fold(clean(text)), base_dir="R") == labels_of(text) else "L"


def _scripts(text: str) -> list[str]:
    """Spaces, digits, punctuation and marks join the script before them, or the first one."""
    scripts = [script_of(character) for character in text]
    current = next((script for script in scripts if script not in _SHARED_SCRIPTS), "Latn")
    return [current := current if script in _SHARED_SCRIPTS else script for script in scripts]
