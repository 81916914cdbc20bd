"""A font whose one glyph is empty and stands for every character, for text that is found but not seen."""

import io
from collections.abc import Callable
from functools import cache

import pydyf
from fontTools.fontBuilder import FontBuilder
from fontTools.ttLib.tables._g_l_y_f import Glyph

from netwright.files.parallel import chunked

ADVANCE = 0.5  # of the font's size

_NAME = "GlyphLessFont"  # tools that remove or redo a text layer know it by Tesseract's name
_EM, _ASCENT, _DESCENT = 1000, 800, -200
_MAX_CODE = 0xFFFF
_ENTRIES_IN_A_GROUP = 100  # the most that a CMap allows
_CMAP = """\
/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <FFFF> endcodespacerange
{groups}endcmap CMapName currentdict /CMap defineresource pop end end
"""


class InvisibleFont:
    """Characters get their codes as they turn up, so that those beyond 16 bits need nothing special."""

    def __init__(self) -> None:
        self._codes = {"\ufffd": 1}

    def encode(self, text: str) -> str:
        return f"<{''.join(f'{self._code(character):04X}' for character in text)}>"

    def describe(self, add: Callable[[pydyf.Object], bytes]) -> dict[str, object]:
        """The font's dictionary, once all text is encoded. `add` stores an object and gives its reference."""
        program = _program()
        descriptor = {
            "Type": "/FontDescriptor",
            "FontName": f"/{_NAME}",
            "Flags": 5,  # fixed pitch, symbolic
            "FontBBox": pydyf.Array([0, _DESCENT, ADVANCE * _EM, _ASCENT]),
            "Ascent": _ASCENT,
            "Descent": _DESCENT,
            "CapHeight": _ASCENT,
            "ItalicAngle": 0,
            "StemV": 80,
            "FontFile2": add(pydyf.Stream([program], {"Length1": len(program)}, compress=True)),
        }
        glyphs = {
            "Type": "/Font",
            "Subtype": "/CIDFontType2",
            "BaseFont": f"/{_NAME}",
            "CIDSystemInfo": pydyf.Dictionary({"Registry": "(Adobe)", "Ordering": "(Identity)", "Supplement": 0}),
            "FontDescriptor": add(pydyf.Dictionary(descriptor)),
            "DW": ADVANCE * _EM,
            "CIDToGIDMap": add(pydyf.Stream([b"\0\0" + b"\0\1" * len(self._codes)], compress=True)),
        }
        return {
            "Type": "/Font",
            "Subtype": "/Type0",
            "BaseFont": f"/{_NAME}",
            "Encoding": "/Identity-H",
            "DescendantFonts": pydyf.Array([add(pydyf.Dictionary(glyphs))]),
            "ToUnicode": add(pydyf.Stream([self._characters_by_code()], compress=True)),
        }

    def _code(self, character: str) -> int:
        if len(self._codes) < _MAX_CODE:
            self._codes.setdefault(character, len(self._codes) + 1)
        return self._codes.get(character, 1)

    def _characters_by_code(self) -> str:
        entries = (
            f"<{code:04X}> <{text.encode('utf-16-be', 'replace').hex()}>\n" for text, code in self._codes.items()
        )
        groups = (
            f"{len(group)} beginbfchar\n{''.join(group)}endbfchar\n" for group in chunked(entries, _ENTRIES_IN_A_GROUP)
        )
        return _CMAP.format(groups="".join(groups))


@cache
def _program() -> bytes:
    names = [".notdef", "blank"]
    builder = FontBuilder(_EM)
    builder.updateHead(created=0, modified=0)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({})
    builder.setupGlyf({name: Glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (round(ADVANCE * _EM), 0)))
    builder.setupHorizontalHeader(ascent=_ASCENT, descent=_DESCENT)
    builder.setupNameTable({"familyName": _NAME, "styleName": "Regular", "psName": _NAME})
    builder.setupPost()
    buffer = io.BytesIO()
    builder.save(buffer)
    return buffer.getvalue()
