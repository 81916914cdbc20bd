"""How captions, list items, notes and page numbers are worded."""

import re
from typing import NamedTuple

BULLETS = "•·▪■□●○◦‣◆►➢✓*+–-"

_ROMAN = r"(?=[ivxlc])c{0,3}(?:xc|xl|l?x{0,3})(?:ix|iv|v?i{0,3})"
_PICTURES = (
    r"fig(?:ure|ura|uur)?|tab(?:le|leau|elle|la|ella|ela|el)?|abb(?:ildung)?|bild|plate|planche|tafel|chart|exhibit"
    r"|illustration|photo|map|рис(?:унок)?|табл(?:ица)?|图|図|表"
)
CAPTION = re.compile(
    rf"(?i:{_PICTURES})\.? ?(?:[A-Z]?\d+(?:[.-]\d+)*[a-z]?|[IVXl]+)(?:[.:]?$|[.:] | ?[—–-] ?\D| [^\Wa-zß-ÿа-я])"
)
CHAPTER = re.compile(rf"(?:chapter|chapitre|kapitel|cap[ií]tulo|capitolo|part|глава) (?:\d+|{_ROMAN})\b", re.IGNORECASE)
SECTION = re.compile(r"\d{1,2}((?:\.\d{1,2})*)\.? [^\W\d_]")
PAGE_NUMBER = re.compile(
    rf"[-–—\[( ]*(?:(?:page|p\.|seite|s\.|p[aá]gina|стр\.) ?)?(?:\d{{1,4}}|{_ROMAN})"
    r"(?: ?(?:of|/|von|sur|de) ?\d{1,4})?[-–—\]). ]*",
    re.IGNORECASE,
)
NOTE = re.compile(r"[(\[]?(?:\d{1,3}(?!\d)|[*†‡§¹²³⁴⁵⁶⁷⁸⁹]{1,3})[.)\]/]?")
_NUMBERED = re.compile(r"(\(?)(\d{1,3}|[a-z])([.)])")


class Marker(NamedTuple):
    """The markers of one list have the same `style`. A bullet has no `number`, and a letter counts from a."""

    style: str
    number: int | None = None


def list_marker(word: str) -> Marker | None:
    if len(word) == 1 and word in BULLETS:
        return Marker("bullet")
    if not (match := _NUMBERED.fullmatch(word)):
        return None
    opening, label, closing = match.groups()
    if label.isalpha():
        return Marker(f"{opening}a{closing}", ord(label) - ord("a") + 1)
    return Marker(f"{opening}1{closing}", int(label))
