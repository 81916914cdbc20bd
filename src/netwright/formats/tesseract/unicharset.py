"""The unicharset: a text table of the units that a model prints ("unichars"), and their properties."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag

from fontTools import unicodedata as font_unicodedata

from netwright.diagnostics.findings import failure
from netwright.files.binary import Reader

MAX_UNICHARS = 200_000
# The sizes of stock's buffers (ccutil/unicharset.cpp, ccutil/unichar.h).
MAX_LINE_BYTES = 255
MAX_UNICHAR_BYTES = 30

SPACE = 0
BROKEN = 2

_BROKEN_TEXT = "|Broken|0|1"
# Glyph metrics serve only the legacy engine; these say "any size".
_NO_METRICS = "0,255,0,255,0,0,0,0,0,0"
_SEPARATORS = frozenset("\0\t\n\v\f\r ")
# `lstmeval` compares dashes and quotes in these plain forms.
_PLAIN_FORMS = {
    **dict.fromkeys("‐‑‒–—―⁻₋−﹘﹣－", "-"),
    **dict.fromkeys("`‘’‛′「＇", "'"),
    **dict.fromkeys("“”‟″〝〞＂", '"'),
}


class Property(IntFlag):
    LETTER = 1
    LOWER = 2
    UPPER = 4
    DIGIT = 8
    PUNCTUATION = 16


# Unicode's bidi classes, under ICU's numbers.
BidiClass = IntEnum("BidiClass", "L R EN ES ET AN CS B S WS ON LRE LRO AL RLE RLO PDF NSM BN FSI LRI RLI PDI", start=0)


@dataclass(frozen=True)
class Unichar:
    """The fields that bear on recognition, as stock reads them, and the `line` that they were read from."""

    text: str
    properties: int
    script: str
    bidi_class: int
    line: bytes

    @property
    def plain(self) -> str:
        """The normalised form, which `lstmeval` prints."""
        fields = self.line.split()
        return (
            fields[7].decode(errors="replace")
            if fields[7:] and fields[2].count(b",") == 9 and self.text != " "
            else self.text
        )


@dataclass(frozen=True)
class Unicharset:
    """A unichar's id is its index. `header` is the line with the count."""

    header: bytes
    unichars: tuple[Unichar, ...]

    def __len__(self) -> int:
        return len(self.unichars)

    @property
    def has_special_ids(self) -> bool:
        """Whether ids 1 and 2 are Tesseract's own markers rather than text. Only very old sets lack them."""
        return len(self) > BROKEN and self.unichars[BROKEN].text == _BROKEN_TEXT

    def to_bytes(self) -> bytes:
        return self.header + b"".join(unichar.line for unichar in self.unichars)

    def extended(self, characters: Sequence[str]) -> "Unicharset":
        """With an entry appended for each of these code points, which must all be new."""
        if not characters:
            return self
        count = len(self) + len(characters)
        if count > MAX_UNICHARS:
            message = f"the character set would have {count:,} entries; the limit is {MAX_UNICHARS:,}"
            raise failure(None, None, message, "Check that the transcriptions are text.")
        ids = {text: index for index, text in enumerate([*(old.text for old in self.unichars), *characters])}
        # A file may end without a line break.
        last = _parse(self.unichars[-1].line.removesuffix(b"\n") + b"\n")
        added = (_parse(_line_for(character, ids)) for character in characters)
        return Unicharset(b"%d\n" % count, (*self.unichars[:-1], last, *added))


def empty_unicharset() -> Unicharset:
    """The space and the two markers, with which every set begins."""
    lines = (
        "NULL 0 Common 0\n",
        f"Joined 7 {_NO_METRICS} Latin 1 0 1 Joined\n",
        f"{_BROKEN_TEXT} f {_NO_METRICS} Common 2 10 2 {_BROKEN_TEXT}\n",
    )
    return Unicharset(b"3\n", tuple(_parse(line.encode()) for line in lines))


def read_unicharset(reader: Reader) -> Unicharset:
    start = reader.offset
    header = _take_line(reader, "the character set's count")
    count = int(header) if re.fullmatch(rb"\s*\d+\s*", header) else 0
    if not 1 <= count <= MAX_UNICHARS:
        raise reader.failure(f"the character set does not begin with a count from 1 to {MAX_UNICHARS:,}", offset=start)
    unichars: dict[str, Unichar] = {}
    for index in range(count):
        start, what = reader.offset, f"entry {index} of the character set's {count:,}"
        try:
            unichar = _parse(_take_line(reader, what))
        except ValueError:
            message = f"{what} is not a UTF-8 text of up to {MAX_UNICHAR_BYTES} bytes followed by its properties"
            raise reader.failure(message, offset=start) from None
        if unichar.text in unichars:
            advice = "Tesseract cannot load it either. Remove the entry and build the model again."
            raise reader.failure(f"{what} repeats {unichar.text!r}", advice, offset=start)
        unichars[unichar.text] = unichar
    return Unicharset(header, tuple(unichars.values()))


def bidi_class(character: str) -> int:
    if name := unicodedata.bidirectional(character):
        # Stock keeps only European digits in order next to punctuation, so Arabic-Indic ones pass for those.
        return BidiClass["EN" if name == "AN" and character.isdigit() else name]
    # The character is newer than Python's tables, but perhaps not than those of fontTools.
    script = font_unicodedata.script(character)
    return BidiClass["R" if font_unicodedata.script_horizontal_direction(script, "LTR") == "RTL" else "L"]


def _take_line(reader: Reader, what: str) -> bytes:
    if not reader.remaining:
        raise reader.failure(f"is cut short: {what} is missing")
    end = reader.data.find(b"\n", reader.offset, reader.offset + MAX_LINE_BYTES)
    if end < 0 and reader.remaining > MAX_LINE_BYTES:
        raise reader.failure(f"{what} is longer than the {MAX_LINE_BYTES} bytes that Tesseract reads of a line")
    return reader.take(reader.remaining if end < 0 else end + 1 - reader.offset, what)


def _parse(line: bytes) -> Unichar:
    """Older lines have four metrics or none, and may stop anywhere after the property bits."""
    text, bits, *rest = line.split()
    if len(text) > MAX_UNICHAR_BYTES or b"\0" in text:
        raise ValueError(text)
    has_metrics = bool(rest) and rest[0].count(b",") in (3, 9)
    script, _other_case, direction = (*rest[has_metrics:], b"", b"", b"")[:3]
    return Unichar(
        text=" " if text == b"NULL" else text.decode(),
        # Hex, even in the files of 5.3.0, which writes decimal: it too reads them back as hex.
        properties=int(bits, 16),
        script=script.decode() or "NULL",
        bidi_class=int(direction) if has_metrics and direction.isdigit() else BidiClass["L"],
        line=line,
    )


def _line_for(character: str, ids: Mapping[str, int]) -> bytes:
    category = unicodedata.category(character)
    if character in _SEPARATORS or category == "Cs":
        message = f"U+{ord(character):04X} cannot be in a Tesseract character set"
        raise failure(None, None, message, "Remove it from the transcriptions.")
    properties = (
        Property.LETTER * (category[0] == "L")
        | Property.LOWER * (category == "Ll")
        | Property.UPPER * (category == "Lu")
        | Property.DIGIT * (category == "Nd")
        | Property.PUNCTUATION * (category[0] == "P")
    )
    own_id = ids[character]
    script = font_unicodedata.script_name(font_unicodedata.script(character)).replace(" ", "_")
    other_case = ids.get(character.swapcase(), own_id) if category in ("Ll", "Lu") else own_id
    mirror = ids.get(chr(font_unicodedata.mirrored(ord(character)) or ord(character)), own_id)
    normed = _PLAIN_FORMS.get(character, character)
    fields = f"{properties:x} {_NO_METRICS} {script} {other_case} {bidi_class(character):d} {mirror} {normed}"
    return f"{character} {fields}\t# U+{ord(character):04X}\n".encode()
