"""From text to glyphs and their places, with HarfBuzz."""

import unicodedata
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import uharfbuzz
from fontTools.unicodedata import script as script_of

from netwright.ocr.bidi import visual_order
from netwright.ocr.rendering.fonts import Font
from netwright.ocr.text import clean, fold, paragraph_runs_right_to_left

# Letter spacing would tear the joins of Arabic and the headline of Devanagari, so only these scripts get it.
_SCRIPTS_WITH_SEPARATE_LETTERS = {"Latn", "Grek", "Cyrl", "Armn", "Geor", "Hebr", "Hani", "Hira", "Kana", "Hang"}
_FLAGS = uharfbuzz.BufferFlags.REMOVE_DEFAULT_IGNORABLES | uharfbuzz.BufferFlags.DO_NOT_INSERT_DOTTED_CIRCLE
_SHARED_SCRIPTS = ("Zyyy", "Zinh", "Zzzz")
_NEEDS_REORDERING = {"R", "AL", "AN"}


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
    right_to_left: bool
    script: str


def visual_runs(text: str) -> list[Run]:
    """From left to right. `text` is folded."""
    if _NEEDS_REORDERING.isdisjoint(map(unicodedata.bidirectional, text)):
        order = [(index, False) for index in range(len(text))]
    else:
        # The direction is the one that training will assume for this line, so that its labels match the image.
        order = visual_order(text, paragraph_runs_right_to_left(fold(clean(text))))
    scripts = _scripts(text)
    # Along a run, the index rises or falls by one with each position, so their difference or sum stays the same.
    keys = [
        (index + position if right_to_left else index - position, right_to_left, scripts[index])
        for position, (index, right_to_left) in enumerate(order)
    ]
    runs = []
    for (_, right_to_left, script), positions in groupby(range(len(order)), keys.__getitem__):
        indices = [order[position][0] for position in positions]
        runs.append(Run(min(indices), len(indices), right_to_left, script))
    return runs


def _scripts(text: str) -> list[str]:
    """Spaces, digits, punctuation and marks join the script before them, or the first one."""
    scripts = [script_of(character) for character in text]
    current = next((script for script in scripts if script not in _SHARED_SCRIPTS), "Latn")
    return [current := current if script in _SHARED_SCRIPTS else script for script in scripts]
