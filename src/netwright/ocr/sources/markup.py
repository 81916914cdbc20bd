"""XML within limits and without namespaces, so that one reader serves every version of a schema."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from netwright.diagnostics.findings import failure
from netwright.files.reading import unreadable

MAX_BYTES = 64 << 20
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100

_EXPORT_AGAIN = "Repair the file, or export it again."
_ONE_PAGE = "Export one page to a file."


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
