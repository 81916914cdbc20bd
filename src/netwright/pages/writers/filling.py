"""The user's own PAGE or ALTO file with the text that was read put into it. All else in it stays.

Words and glyphs that the file has marked get the characters that stand in them. None is added or removed.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from lxml import etree

from netwright.diagnostics.findings import failure
from netwright.files.reading import read_bytes
from netwright.ocr.data.page_and_alto import MAX_BYTES, Outline, alto_outline, page_outline, read_layout
from netwright.pages.document import Line, Page, Point
from netwright.pages.hyphens import HYPHENS
from netwright.pages.writers.template import xml_text

Element = Any  # lxml has no type annotations
_FIRST_PAGE_WITH_CONFIDENCES = "2013"
_AFTER_TEXT = ("TextStyle", "UserDefined", "Labels")  # in PAGE's lines, words and glyphs
_OF_THE_OLD_TEXT = ("WC", "CC", "GC", "CS", "SUBS_TYPE", "SUBS_CONTENT")  # attributes of ALTO


class _Mark(NamedTuple):
    """A character, with the number of its word and its extent along the line."""

    text: str
    confidence: float
    word: int
    start: float
    end: float


def filled(path: Path, page: Page, attempted: Collection[int]) -> bytes:
    """`attempted` are the numbers of the lines that had an outline. The others keep their text."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
    size = read_layout(path).size or (page.width, page.height)  # which also checks the limits
    try:
        root = etree.fromstring(read_bytes(path, MAX_BYTES), parser)
    except etree.XMLSyntaxError as problem:
        raise failure(path, None, f"is not valid XML: {problem.msg}", "Repair it, or export it again.") from None
    zoom, is_alto = (page.width / size[0], page.height / size[1]), etree.QName(root).localname == "alto"
    read, wanted = {line.number_in_file: line for line in page.lines}, set(attempted)
    for number, element in enumerate(list(next(root.iter("{*}Page")).iter("{*}TextLine")), 1):
        if number in wanted:
            (_fill_alto_line if is_alto else _fill_page_line)(element, _Reading(read.get(number), zoom))
    if wanted and not is_alto:
        _fill_page_regions(root, [*read.values()])
        for changed in root.findall("{*}Metadata/{*}LastChange"):
            changed.text = datetime.now(UTC).isoformat(timespec="seconds")
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + etree.tostring(root.getroottree(), encoding="UTF-8") + b"\n"


class _Reading:
    """What was read in a line. `zoom` is the image's pixels for each of the file's units."""

    def __init__(self, line: Line | None, zoom: Point) -> None:
        self.text = line.text if line else ""
        self.confidence = line.confidence if line else None
        self._line, self._zoom = line, zoom
        self._direction = np.subtract(line.baseline[1], line.baseline[0]) if line else np.zeros(2)

    def marks(self) -> Iterator[_Mark]:
        for number, word in enumerate(self._line.words if self._line else ()):
            start, end = (float(np.dot(corner, self._direction)) for corner in word.outline[:2])
            for text, _, (left, _, right, _) in word.characters or [(word.text, 0, (0, 0, 1, 1))]:
                yield _Mark(text, word.confidence, number, start + left * (end - start), start + right * (end - start))

    def shared(self, marks: Sequence[_Mark], outlines: Sequence[Outline | None]) -> list[list[_Mark]]:
        """For each outline, the marks in it. A word is parted only among the outlines whose middles it covers."""
        shares: list[list[_Mark]] = [[] for _ in outlines]
        words = [list(run) for _, run in groupby(marks, attrgetter("word"))]
        if not all(outlines):  # Without places, they go by their order.
            for index, word in enumerate(words):
                shares[min(index, len(shares) - 1)] += word
            return shares
        if not outlines:
            return shares
        along = [np.multiply(outline.points, self._zoom) @ self._direction for outline in outlines if outline]
        starts, ends = np.array([(min(values), max(values)) for values in along]).T
        middles = (starts + ends) / 2
        for word in words:
            start, end = min(mark.start for mark in word), max(mark.end for mark in word)
            (covered,) = np.nonzero((middles > start) & (middles < end))
            if len(covered) < 2:
                shares[int((np.minimum(ends, end) - np.maximum(starts, start)).argmax())] += word
                continue
            for mark in word:
                overlaps = np.minimum(ends[covered], mark.end) - np.maximum(starts[covered], mark.start)
                shares[covered[overlaps.argmax()]].append(mark)
        return shares


def _text_of(marks: Sequence[_Mark]) -> tuple[str, float | None]:
    words = ("".join(mark.text for mark in run) for _, run in groupby(marks, attrgetter("word")))
    return " ".join(words), fmean(mark.confidence for mark in marks) if marks else None


def _fill_alto_line(line: Element, reading: _Reading) -> None:
    if line.find("{*}String") is None:
        place = {name: line.get(name) for name in ("HPOS", "VPOS", "WIDTH", "HEIGHT") if name in line.attrib}
        line.insert(len(line) - len(line.findall("{*}HYP")), _new(line, "String", **place))
    marks, strings = list(reading.marks()), line.findall("{*}String")
    for hyphen in line.findall("{*}HYP"):
        if marks and marks[-1].text in HYPHENS:
            hyphen.set("CONTENT", marks.pop().text)
        else:
            line.remove(hyphen)
    for string, share in zip(strings, reading.shared(marks, [*map(alto_outline, strings)]), strict=True):
        _set_content(string, *_text_of(share))
        glyphs = string.findall("{*}Glyph")
        for glyph, part in zip(glyphs, reading.shared(share, [*map(alto_outline, glyphs)]), strict=True):
            _set_content(glyph, _text_of(part)[0][:1] or " ", None)  # the schema wants exactly one character


def _set_content(element: Element, text: str, confidence: float | None) -> None:
    for name in _OF_THE_OLD_TEXT:
        element.attrib.pop(name, None)
    element.set("CONTENT", xml_text(text))
    if confidence is not None:
        element.set("WC", f"{confidence:.2f}")


def _fill_page_line(line: Element, reading: _Reading) -> None:
    _set_text(line, reading.text, reading.confidence)
    if not (words := line.findall("{*}Word")):
        return
    for word, share in zip(words, reading.shared([*reading.marks()], [*map(page_outline, words)]), strict=True):
        _set_text(word, *_text_of(share))
        glyphs = word.findall("{*}Glyph")
        for glyph, part in zip(glyphs, reading.shared(share, [*map(page_outline, glyphs)]), strict=True):
            _set_text(glyph, *_text_of(part))


def _fill_page_regions(root: Element, read: Sequence[Line]) -> None:
    """A region that repeats the text of its lines must go on agreeing with them."""
    places = {line.number_in_file: place for place, line in enumerate(read)}
    lines = list(next(root.iter("{*}Page")).iter("{*}TextLine"))
    order = {line: places.get(number, len(places)) for number, line in enumerate(lines, 1)}
    for region in dict.fromkeys(line.getparent() for line in lines):
        if region.find("{*}TextEquiv") is not None:
            readings = [_main_reading(line) for line in sorted(region.findall("{*}TextLine"), key=order.__getitem__)]
            texts = [reading.findtext("{*}Unicode") for reading in readings if reading is not None]
            _set_text(region, "\n".join(filter(None, texts)), None)


def _main_reading(element: Element) -> Element | None:
    """That of the lowest index. The others are the user's alternatives."""

    def index(reading: Element) -> float:
        number = reading.get("index", "").strip()
        return float(number) if number.isdecimal() else np.inf

    return min(element.findall("{*}TextEquiv"), key=index, default=None)


def _set_text(element: Element, text: str, confidence: float | None) -> None:
    if (reading := _main_reading(element)) is None:
        later = [element.index(child) for name in _AFTER_TEXT for child in element.findall(f"{{*}}{name}")]
        element.insert(min(later, default=len(element)), reading := _new(element, "TextEquiv"))
    if reading.find("{*}Unicode") is None:
        reading.append(_new(reading, "Unicode"))
    for holder in (*reading.findall("{*}PlainText"), *reading.findall("{*}Unicode")):
        holder.text = xml_text(text)
    reading.attrib.pop("conf", None)
    version = (etree.QName(element).namespace or "").rpartition("/")[2]
    if confidence is not None and version >= _FIRST_PAGE_WITH_CONFIDENCES:
        reading.set("conf", f"{confidence:.4f}")


def _new(parent: Element, name: str, **attributes: str) -> Element:
    return parent.makeelement(etree.QName(etree.QName(parent).namespace, name), attributes, parent.nsmap)
