"""Tesseract's output formats. Pages are taken one by one and not kept, so a document can have any length."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Protocol

from netwright.files.atomic import replacing
from netwright.pages.document import Page
from netwright.pages.writers import alto, hocr, page_xml, plain
from netwright.pages.writers.pictures import Picture, encode_picture
from netwright.pages.writers.template import TemplateWriter

__all__ = ["SUFFIXES", "Picture", "Writer", "encode_picture", "render", "writing"]

SUFFIXES = {"txt": ".txt", "tsv": ".tsv", "hocr": ".hocr", "alto": ".xml", "page": ".page.xml", "pdf": ".pdf"}

_TEMPLATES = {"txt": plain.TXT, "tsv": plain.TSV, "hocr": hocr.HOCR, "alto": alto.ALTO, "page": page_xml.PAGE}


class Writer(Protocol):
    def add(self, page: Page, picture: Picture | None = None) -> None:
        """Only a PDF shows the picture. Without one, it has just the invisible text."""


@contextmanager
def writing(format_name: str, target: Path | IO[bytes]) -> Iterator[Writer]:
    """A file gets its name when the block ends well. Otherwise nothing is left of it."""
    with ExitStack() as stack:
        if isinstance(target, Path) and format_name == "page":
            yield _FileForEachPage(target, stack)
            return
        if isinstance(target, Path):
            target = stack.enter_context(stack.enter_context(replacing(target)).open("wb"))
        if format_name == "pdf":
            from netwright.pages.writers.pdf import writing_pdf

            yield stack.enter_context(writing_pdf(target))
        else:
            writer = TemplateWriter(_TEMPLATES[format_name], target)
            yield writer
            writer.finish()


def render(format_name: str, pages: Iterable[Page]) -> bytes:
    stream = io.BytesIO()
    with writing(format_name, stream) as writer:
        for page in pages:
            writer.add(page)
    return stream.getvalue()


class _FileForEachPage:
    """PAGE's schema allows one page in a file. The first is renamed last, and so stands for the whole set."""

    def __init__(self, first: Path, renames: ExitStack) -> None:
        self._first = first
        self._renames = renames
        self._count = 0

    def add(self, page: Page, picture: Picture | None = None) -> None:
        self._count += 1
        suffix = SUFFIXES["page"]
        further = self._first.with_name(f"{self._first.name.removesuffix(suffix)}.p{self._count:04}{suffix}")
        partial = self._renames.enter_context(replacing(self._first if self._count == 1 else further))
        partial.write_bytes(render("page", [page]))
