"""Finding and opening fonts, and knowing which characters each one can draw."""

import io
import math
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import freetype
import uharfbuzz
from fontTools.ttLib import TTFont
from PIL import ImageFont

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place, counted, error, failure
from netwright.files.reading import read_bytes, unreadable

FONT_SUFFIXES = (".ttf", ".otf", ".ttc", ".otc", ".woff", ".woff2")
MAX_FONT_BYTES = 256_000_000
MAX_BYTES_OF_ALL_FONTS = 2_000_000_000
MISSING_GLYPH = 0
MAX_STYLES = 12  # of one variable font
_READABLE_WEIGHTS = (250, 850)

_DAMAGED = "Give a TTF, OTF, TTC or WOFF file with outlines. If it is one, copy or download it again."


class Font:
    """One face, open in HarfBuzz and in FreeType. For one thread at a time.

    `style` has a value for each axis of a variable font.
    """

    def __init__(self, data: bytes, path: str, index: int = 0, style: Sequence[float] = ()) -> None:
        self.data = data
        self.path = path
        self.index = index
        self.style = style
        self.shaper = uharfbuzz.Font(uharfbuzz.Face(data, index))
        if not self.shaper.face.glyph_count:
            raise failure(path, None, "is not a TrueType or OpenType font, or is cut short", _DAMAGED)
        try:
            self.outlines = freetype.Face(io.BytesIO(data), index)
        except freetype.FT_Exception as problem:
            raise self.damaged(None, problem) from None
        if not self.outlines.is_scalable:
            raise failure(path, None, "has no outlines: it is a bitmap font, or is cut short", _DAMAGED)
        if style:
            self.shaper.set_var_coords_design(list(style))
            self.outlines.set_var_design_coords(style)
        self.units_per_em: int = self.shaper.face.upem
        self._drawable: set[str] = set()
        self._lacking: set[str] = set()

    def damaged(self, position: str | None, problem: Exception) -> NetwrightError:
        reason = str(problem).removeprefix("FT_Exception:").strip(" ()")
        return failure(self.path, position, f"is a damaged font: {reason}", _DAMAGED)

    def lacking(self, characters: set[str]) -> set[str]:
        for character in characters - self._drawable - self._lacking:
            (self._drawable if self._can_draw(character) else self._lacking).add(character)
        return characters & self._lacking

    def _can_draw(self, character: str) -> bool:
        category = unicodedata.category(character)
        if category == "Cc":
            return False
        # The character map alone would be too strict: HarfBuzz builds "é" from its parts, and hides joiners.
        buffer = uharfbuzz.Buffer()
        buffer.add_codepoints([ord(character)])
        buffer.guess_segment_properties()
        buffer.flags = uharfbuzz.BufferFlags.REMOVE_DEFAULT_IGNORABLES
        uharfbuzz.shape(self.shaper, buffer)
        glyphs = [info.codepoint for info in buffer.glyph_infos]
        if MISSING_GLYPH in glyphs:
            return False
        # Some fonts fill their gaps with blank glyphs, which would put a letter in the text but not in the image.
        boxes = map(self.shaper.get_glyph_extents, glyphs)
        return not glyphs or category[0] == "Z" or any(box and box.width for box in boxes)


def embedded_font() -> Font:
    return Font(cast(ImageFont.FreeTypeFont, ImageFont.load_default(size=10)).font_bytes, "the built-in font")


def open_fonts(sources: Sequence[Pathish]) -> tuple[list[Font], list[Finding]]:
    """A bad file is an error if it was named itself, and a warning if it lay in a folder with good ones."""
    if not sources:
        return [embedded_font()], []
    fonts: list[Font] = []
    errors: list[Finding] = []
    passed_over: list[Finding] = []
    for source in map(Path, sources):
        before = len(fonts)
        try:
            is_folder = source.is_dir()
            files = font_files(source) if is_folder else [source]
        except OSError as problem:
            raise unreadable(source, problem) from None
        problems: list[Finding] = []
        for file in files:
            try:
                fonts += _faces(file)
            except NetwrightError as problem:
                problems += problem.findings
            if sum({font.path: len(font.data) for font in fonts}.values()) > MAX_BYTES_OF_ALL_FONTS:
                message = f"takes the fonts past the limit of {MAX_BYTES_OF_ALL_FONTS:,} bytes in all"
                raise failure(source, None, message, "Give fewer fonts, or render in several runs.")
        if not files:
            errors.append(
                error(source, None, "holds no TTF, OTF, TTC or WOFF file", "Name a font, or a folder of them.")
            )
        elif is_folder and len(fonts) > before:
            passed_over += problems
        else:
            errors += problems
    if errors:
        raise NetwrightError(*errors)
    if not passed_over:
        return fonts, []
    places = tuple(Place(problem.path or "", None, problem.message) for problem in passed_over)
    message = f"left out {counted(len(places), 'font file')} that cannot be used"
    return fonts, [Finding("warning", places[0].path, None, message, "Replace or remove these files.", places)]


def font_files(folder: Path) -> list[Path]:
    # macOS leaves a "._" companion beside each file that it copies to a foreign disk or archive.
    files = (path for path in folder.rglob("*") if not path.name.startswith("._"))
    return sorted(path for path in files if path.suffix.lower() in FONT_SUFFIXES and not path.is_dir())


def _faces(file: Path) -> Iterator[Font]:
    data = read_bytes(file, MAX_FONT_BYTES)
    if data.startswith((b"wOFF", b"wOF2")):
        data = _unpacked(data, file)
    first = Font(data, str(file))
    for index in range(max(first.outlines.num_faces, 1)):
        font = Font(data, str(file), index) if index else first
        yield from [Font(data, str(file), index, style) for style in _styles(font)] or [font]


def _unpacked(data: bytes, file: Path) -> bytes:
    """HarfBuzz reads no web fonts."""
    if (size := int.from_bytes(data[16:20])) > MAX_FONT_BYTES:
        raise failure(file, "byte 16", f"claims to unpack to {size:,} bytes; the limit is {MAX_FONT_BYTES:,}", _DAMAGED)
    try:
        font, unpacked = TTFont(io.BytesIO(data), recalcBBoxes=False, recalcTimestamp=False), io.BytesIO()
        font.flavor = None
        font.save(unpacked, reorderTables=None)
    except Exception as problem:  # fontTools raises whatever its decompressors and parsers do
        raise failure(file, None, f"is a damaged web font: {problem}", _DAMAGED) from None
    return unpacked.getvalue()


def _styles(font: Font) -> list[tuple[float, ...]]:
    """The styles that a variable font names, less the hairlines and blacks, spread evenly if there are many."""
    axes = [axis.tag for axis in font.shaper.face.axis_infos]
    styles = [tuple(instance.design_coords) for instance in font.shaper.face.named_instances]
    if "wght" in axes:
        lightest, boldest = _READABLE_WEIGHTS
        styles = [style for style in styles if lightest <= style[axes.index("wght")] <= boldest]
    return styles[:: math.ceil(len(styles) / MAX_STYLES) or 1]


class FontQueue:
    """Gives each line to the font that has waited longest among those that cover it."""

    def __init__(self, fonts: Sequence[Font]) -> None:
        self._waiting = list(fonts)
        self.unused = dict.fromkeys(fonts)

    def take_turn(self, text: str) -> Font | None:
        characters = set(text)
        font = next((font for font in self._waiting if not font.lacking(characters)), None)
        if font is not None:
            self._waiting.remove(font)
            self._waiting.append(font)
            self.unused.pop(font, None)
        return font

    def fewest_lacking(self, text: str) -> set[str]:
        """What the font that comes nearest to covering `text` lacks."""
        characters = set(text)
        return min((font.lacking(characters) for font in self._waiting), key=len)
