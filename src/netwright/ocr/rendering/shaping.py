"""From text to glyphs and their places, with HarfBuzz."""

from typing import NamedTuple

import uharfbuzz

from netwright.ocr.rendering.fonts import Font
from netwright.ocr.rendering.runs import visual_runs

# Letter spacing would tear the joins of Arabic and the headline of Devanagari, so only these scripts get it.
_SCRIPTS_WITH_SEPARATE_LETTERS = {"Latn", "Grek", "Cyrl", "Armn", "Geor", "Hebr", "Hani", "Hira", "Kana", "Hang"}
_FLAGS = uharfbuzz.BufferFlags.REMOVE_DEFAULT_IGNORABLES | uharfbuzz.BufferFlags.DO_NOT_INSERT_DOTTED_CIRCLE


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
