"""What the formats that are text have in common."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import IO

from netwright.pages.document import Page

# XML has no way to write these. The surrogates stand for the bytes of a file name that are not UTF-8.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WHITE_SPACE = {ord(character): f"&#{ord(character)};" for character in "\t\n\r"}


@dataclass(frozen=True)
class Template:
    """`head` is given the first page, and `body` each page with its index in the document."""

    body: Callable[[Page, int], Iterable[str]]
    head: Callable[[Page], str] = lambda _: ""
    tail: str = ""

    @contextmanager
    def writing(self, stream: IO[bytes]) -> Iterator["TemplateWriter"]:
        writer = TemplateWriter(self, stream)
        yield writer
        writer.finish()


class TemplateWriter:
    def __init__(self, template: Template, stream: IO[bytes]) -> None:
        self._template = template
        self._stream = stream
        self._count = 0

    def add(self, page: Page, picture: object = None) -> None:
        head = "" if self._count else self._template.head(page)
        self._write(head + "".join(self._template.body(page, self._count)))
        self._count += 1

    def finish(self) -> None:
        if self._count:
            self._write(self._template.tail)

    def _write(self, text: str) -> None:
        self._stream.write(text.encode(errors="replace"))
        self._stream.flush()


def xml_text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)


def escape(text: str) -> str:
    """Fit for an element, and for an attribute in either kind of quotes."""
    return html.escape(xml_text(text)).translate(_WHITE_SPACE)


@cache
def software() -> str:
    from importlib.metadata import version

    return f"netwright {version('netwright')}"
