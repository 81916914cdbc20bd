"""Where the lines of a page are and what they say, read from PAGE or ALTO XML of any version."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, ParseError
from xml.parsers.expat import ErrorString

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

    `region` is the place, in reading order, of the region or block that holds the line.
    """

    position: str
    text: str | None
    outline: Outline | None
    region: int = 0


@dataclass(frozen=True)
class Layout:
    """`size` is the page's (width, height), in the unit of the outlines."""

    lines: tuple[TextLine, ...]
    size: tuple[float, float] | None
    unit: str = "pixel"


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
    text_of, outline_of = (_alto_text, _alto_outline) if is_alto else (_page_text, _page_outline)
    regions = _regions(page)
    lines = tuple(
        TextLine(_position(number, line), text_of(line), outline_of(line), regions[line])
        for number, line in enumerate(page.iter("TextLine"), 1)
    )
    if not is_alto:
        return Layout(lines, _size(page, "imageWidth", "imageHeight"))
    unit = root.findtext("Description/MeasurementUnit", "").strip().lower()
    return Layout(lines, _size(page, "WIDTH", "HEIGHT"), unit or "pixel")


def _regions(page: Element) -> dict[Element, int]:
    """For each line, its region's place: by PAGE's ReadingOrder, and for what that leaves out as in the file."""
    listed: dict[str | None, int] = {}

    def visit(group: Element) -> None:
        for member in sorted(group, key=lambda member: _numbers(member.get("index", ""))):
            if name := member.get("regionRef"):
                listed.setdefault(name, len(listed))
            visit(member)

    for order in page.findall("ReadingOrder"):
        visit(order)
    holders = [element for element in page.iter() if element.find("TextLine") is not None]
    holders.sort(key=lambda holder: listed.get(holder.get("id"), len(listed)))
    return {line: place for place, holder in enumerate(holders) for line in holder.findall("TextLine")}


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


def _page_outline(line: Element) -> Outline | None:
    coords = line.find("Coords")
    if coords is None:
        return None
    # Before 2013 each point was an element.
    listed = " ".join(f"{point.get('x')},{point.get('y')}" for point in coords.findall("Point"))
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
    text = "".join(parts).rstrip()
    if (hyphen := line.find("HYP")) is None:
        return text
    # A soft hyphen is visible at the end of a line, and some writers repeat the hyphen in the last string.
    mark = hyphen.get("CONTENT", "").replace("\N{SOFT HYPHEN}", "-") or "-"
    return text.removesuffix(mark) + mark


def _alto_outline(line: Element) -> Outline | None:
    shape = line.find("Shape/Polygon")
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
