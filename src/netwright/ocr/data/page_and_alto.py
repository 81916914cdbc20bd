"""Where the lines of a page are and what they say, read from PAGE or ALTO XML of any version."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, ParseError
from xml.parsers.expat import ErrorString

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from netwright.diagnostics.findings import failure
from netwright.files.reading import unreadable

Schema = Literal["PAGE", "ALTO"]
Points = tuple[tuple[float, float], ...]

MAX_POINTS = 20_000
MAX_COORDINATE = 1e6

_SCHEMAS: dict[str, Schema] = {"PcGts": "PAGE", "alto": "ALTO"}
MAX_BYTES = 64 << 20
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100

_CUSTOM_INDEX = re.compile(r"readingOrder *\{ *index: *([0-9]+)")  # as Transkribus writes it
_HYPHENS_BY_NUMBER = {str(ord(mark)): mark for mark in "-=¬\u00ad\u2010\u2011\u2013\u2e17"}  # as ABBYY writes them
_EXPORT_AGAIN = "Repair the file, or export it again."
_ONE_PAGE = "Export one page to a file."


@dataclass(frozen=True)
class Header:
    schema: Schema
    image_name: str


@dataclass(frozen=True)
class Outline:
    """A polygon through pixels that belong to the line, or two opposite corners of a box that encloses them."""

    points: Points
    is_box: bool


@dataclass(frozen=True)
class TextLine:
    """`text` and `outline` are None where the file has none that can be used.

    `region` is the place, in reading order, of the region or block that holds the line, and `index` the line's in it.
    """

    position: str
    text: str | None
    outline: Outline | None
    region: int = 0
    index: int = 0


@dataclass(frozen=True)
class Layout:
    """`size` is the page's (width, height), in the unit of the outlines."""

    lines: tuple[TextLine, ...]
    size: tuple[float, float] | None
    unit: str = "pixel"

    @property
    def regions(self) -> list[list[TextLine]]:
        """The lines of each, all in reading order. `lines` has them as the file does."""
        ordered = sorted(self.lines, key=attrgetter("region", "index"))
        return [list(lines) for _, lines in groupby(ordered, attrgetter("region"))]


def read_header(path: Path) -> Header | None:
    """Reads no further than the image's name. None for XML of another kind."""
    schema = None
    for event, _, element in events(path):
        schema = schema or _SCHEMAS.get(element.tag)
        if not schema:
            return None
        if element.tag == "Page":
            return Header(schema, element.get("imageFilename", "").strip())
        if (schema, event, element.tag) == ("ALTO", "end", "fileName"):
            return Header(schema, (element.text or "").strip())
    return Header(schema, "") if schema else None


def read_layout(path: Path) -> Layout:
    root = parse(path)
    pages = list(root.iter("Page"))
    if len(pages) != 1:
        raise failure(path, None, f"describes {len(pages)} pages", "Export one page to a file, with its image.")
    page = pages[0]
    is_alto = _SCHEMAS.get(root.tag) != "PAGE"
    text_of, outline_of = (_alto_text, alto_outline) if is_alto else (_page_text, page_outline)
    outlines = {line: outline_of(line) for line in page.iter("TextLine")}
    regions = _reading_order(root, page, outlines)
    places = {line: (region, index) for region, run in enumerate(regions) for index, line in enumerate(run)}
    lines = tuple(
        TextLine(_position(number, line), text_of(line), outline, *places.get(line, (len(regions), number)))
        for number, (line, outline) in enumerate(outlines.items(), 1)
    )
    if not is_alto:
        return Layout(lines, _size(page, "imageWidth", "imageHeight"))
    unit = root.findtext("Description/MeasurementUnit", "").strip().lower()
    return Layout(lines, _size(page, "WIDTH", "HEIGHT"), unit or "pixel")


def _listed(root: Element) -> dict[str, int]:
    """The place of each id in the ReadingOrder of PAGE or of ALTO 4."""
    listed: dict[str, int] = {}

    def visit(group: Element) -> None:
        for member in sorted(group, key=lambda member: _numbers(member.get("index", ""))):
            for name in (member.get("regionRef") or member.get("REF") or "").split():
                listed.setdefault(name, len(listed))
            visit(member)

    for order in root.iter("ReadingOrder"):
        visit(order)
    return listed


def _reading_order(root: Element, page: Element, outlines: dict[Element, Outline | None]) -> list[list[Element]]:
    """The lines of each region. What the ReadingOrder leaves out has its parent's place, or else comes last."""
    listed = _listed(root)
    places: list[tuple[int, Element, Element]] = []

    def place_of(element: Element) -> int | None:
        return listed.get(element.get("id") or element.get("ID") or "")

    def visit(region: Element, inherited: int) -> None:
        for line in _sorted_lines(region.findall("TextLine"), outlines):
            # ALTO may list lines, or even words.
            named = [place for part in line.iter() if (place := place_of(part)) is not None]
            places.append((min(named, default=inherited), region, line))
        for child in sorted(region, key=_table_position):
            if child.tag != "TextLine":
                place = place_of(child)
                visit(child, inherited if place is None else place)

    visit(page, len(listed))
    places.sort(key=itemgetter(0))
    return [[line for _, _, line in run] for _, run in groupby(places, itemgetter(1))]


def _table_position(cell: Element) -> list[float]:
    """Row and column, as PAGE or Transkribus states them. Empty for what is no cell."""
    role = cell.find("Roles/TableCellRole")
    if role is not None:
        return _numbers(f"{role.get('rowIndex')} {role.get('columnIndex')}")
    return _numbers(f"{cell.get('row')} {cell.get('col')}")


def _sorted_lines(lines: list[Element], outlines: dict[Element, Outline | None]) -> list[Element]:
    """By their indices if they have any, and else as in the file, unless that goes back up a column."""
    indices = [line.get("index") or "".join(_CUSTOM_INDEX.findall(line.get("custom", ""))[:1]) for line in lines]
    if all(map(_numbers, indices)):
        return [line for _, line in sorted(zip(map(_numbers, indices), lines, strict=True), key=itemgetter(0))]
    shapes = [outline.points for line in lines if (outline := outlines[line])]
    if len(shapes) < len(lines):
        return lines
    boxes = np.array([(*np.min(points, axis=0), *np.max(points, axis=0)) for points in shapes])
    if 2 * sum(map(_runs_leftwards, lines)) > len(lines):  # The page is upside down.
        boxes = -boxes[:, [2, 3, 0, 1]]
    left, top, right, bottom = boxes.T
    width, middle = right - left, (top + bottom) / 2
    if width.sum() < (bottom - top).sum():  # The lines are vertical.
        return lines
    shared = np.minimum(right[1:], right[:-1]) - np.maximum(left[1:], left[:-1])
    goes_up = (middle[1:] < top[:-1]) & (shared > 0.5 * np.minimum(width[1:], width[:-1]))
    return [lines[index] for index in np.argsort(middle, kind="stable")] if goes_up.any() else lines


def _runs_leftwards(line: Element) -> bool:
    baseline = line.find("Baseline")
    numbers = _numbers(line.get("BASELINE", "") if baseline is None else baseline.get("points", ""))
    return len(numbers) >= 4 and numbers[-2] < numbers[0]


def _position(number: int, line: Element) -> str:
    name = line.get("id") or line.get("ID")
    return f'TextLine {number} "{name[:80]}"' if name else f"TextLine {number}"


def _page_text(element: Element) -> str | None:
    """The reading of lowest index. Without one, the text of the words, or of a word's glyphs."""
    readings = element.findall("TextEquiv")
    whole = None
    if readings:
        first = min(readings, key=lambda reading: _numbers(reading.get("index", "")) or [math.inf])
        whole = first.findtext("Unicode") or first.findtext("PlainText") or ""
        if whole.strip():
            return whole
    tag, separator = ("Word", " ") if element.tag == "TextLine" else ("Glyph", "")
    parts = [(_page_text(part) or "").strip() for part in element.findall(tag)]
    # A line that lacks a word would teach the network to leave words out.
    return separator.join(parts) if parts and all(parts) else whole


def page_outline(line: Element) -> Outline | None:
    coords = line.find("{*}Coords")
    if coords is None:
        return None
    # Before 2013 each point was an element.
    listed = " ".join(f"{point.get('x')},{point.get('y')}" for point in coords.findall("{*}Point"))
    return _polygon(coords.get("points") or listed)


def _alto_text(line: Element) -> str | None:
    if line.find("String") is None:
        return None
    # SP is optional. Where a line has any, two strings without one between them are one word.
    gap = " " if line.find("SP") is None else ""
    parts = []
    for child in line:
        if child.tag == "String":
            parts += [gap, child.get("CONTENT", "")]
        elif child.tag == "SP":
            parts.append(" ")
    text = "".join(parts).strip()
    if (hyphen := line.find("HYP")) is None:
        return text
    # A soft hyphen is visible at the end of a line, and some writers repeat the hyphen in the last string.
    mark = hyphen.get("CONTENT", "")
    mark = _HYPHENS_BY_NUMBER.get(mark, mark).replace("\N{SOFT HYPHEN}", "-") or "-"
    return text.removesuffix(mark) + mark


def alto_outline(line: Element) -> Outline | None:
    shape = line.find("{*}Shape/{*}Polygon")
    if shape is not None and (polygon := _polygon(shape.get("POINTS", ""))):
        return polygon
    corner, size = _numbers(f"{line.get('HPOS')} {line.get('VPOS')}"), _size(line, "WIDTH", "HEIGHT")
    if len(corner) != 2 or not size:
        return None
    return Outline(((corner[0], corner[1]), (corner[0] + size[0], corner[1] + size[1])), is_box=True)


def _polygon(text: str) -> Outline | None:
    numbers = _numbers(text)
    if len(numbers) % 2 or len(numbers) < 4:
        return None
    return Outline(tuple(zip(numbers[::2], numbers[1::2], strict=True)), is_box=len(numbers) == 4)


def _size(element: Element, width: str, height: str) -> tuple[float, float] | None:
    numbers = _numbers(f"{element.get(width)} {element.get(height)}")
    return (numbers[0], numbers[1]) if len(numbers) == 2 and min(numbers) >= 1 else None


def _numbers(text: str) -> list[float]:
    """Empty unless every item is a number within the limits."""
    items = text.replace(",", " ").replace("(", " ").replace(")", " ").split(maxsplit=2 * MAX_POINTS)
    try:
        numbers = [float(item) for item in items]
    except ValueError:
        return []
    return numbers if all(abs(number) <= MAX_COORDINATE for number in numbers) else []


def parse(path: Path) -> Element:
    (root,) = (element for event, depth, element in events(path) if event == "end" and depth == 0)
    return root


def events(path: Path) -> Iterator[tuple[str, int, Element]]:
    """("start" or "end", depth, element) while the file is read, so that a caller can stop after the header."""
    depth = count = 0
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise failure(path, None, f"has {size:,} bytes; the limit for XML is {MAX_BYTES:,}", _ONE_PAGE)
        if not path.is_file():
            raise failure(path, None, "is a folder, a pipe or a device, not a file", "Name a file.")
        with path.open("rb") as file:
            for event, element in iterparse(file, ("start", "end")):
                if event == "end":
                    depth -= 1
                    yield event, depth, element
                    continue
                element.tag = element.tag.rpartition("}")[2]
                yield event, depth, element
                depth, count = depth + 1, count + 1
                if depth > MAX_DEPTH:
                    raise failure(path, None, f"nests elements more than {MAX_DEPTH} deep", _EXPORT_AGAIN)
                if count > MAX_ELEMENTS:
                    raise failure(path, None, f"has more than {MAX_ELEMENTS:,} elements", _ONE_PAGE)
    except OSError as problem:
        raise unreadable(path, problem) from None
    except ParseError as problem:
        position = f"line {problem.position[0]}, column {problem.position[1] + 1}"
        raise failure(path, position, f"is not valid XML: {ErrorString(problem.code)}", _EXPORT_AGAIN) from None
    except DefusedXmlException:
        advice = "Write the characters out, and remove the <!DOCTYPE>."
        raise failure(path, None, "defines entities, which are not expanded", advice) from None
    except (LookupError, ValueError) as problem:
        raise failure(path, "line 1", f"has an encoding that cannot be read: {problem}", "Save it as UTF-8.") from None
