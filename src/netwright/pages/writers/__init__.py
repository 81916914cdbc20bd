"""Tesseract's output formats. Pages are taken one by one and not kept, so a document can have any length.

The command line reads `FORMATS` at every start, so this module loads no large library.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol

from netwright.pages.document import Page
from netwright.pages.writers import alto, hocr, page_xml, plain

if TYPE_CHECKING:
    from netwright.files.outputs import Outputs
    from netwright.pages.writers.pictures import Picture


class Writer(Protocol):
    def add(self, page: Page, picture: "Picture | None" = None) -> None:
        """Only a PDF shows the picture. Without one, it has just the invisible text."""


class Format(NamedTuple):
    """`variable` asks Tesseract for it."""

    suffix: str
    variable: str
    writing: Callable[[IO[bytes]], AbstractContextManager[Writer]]
    holds_one_page: bool = False


def _writing_pdf(stream: IO[bytes]) -> AbstractContextManager[Writer]:
    from netwright.pages.writers.pdf import writing_pdf

    return writing_pdf(stream)


FORMATS = {
    "txt": Format(".txt", "tessedit_create_txt", plain.TXT.writing),
    "tsv": Format(".tsv", "tessedit_create_tsv", plain.TSV.writing),
    "hocr": Format(".hocr", "tessedit_create_hocr", hocr.HOCR.writing),
    "alto": Format(".xml", "tessedit_create_alto", alto.ALTO.writing),
    "page": Format(".page.xml", "tessedit_create_page_xml", page_xml.PAGE.writing, holds_one_page=True),
    "pdf": Format(".pdf", "tessedit_create_pdf", _writing_pdf),
}


@contextmanager
def writing(format_name: str, target: Path | IO[bytes], outputs: "Outputs") -> Iterator[Writer]:
    """A file gets its name when the block ends well. Otherwise nothing is left of it."""
    with ExitStack() as stack:
        if isinstance(target, Path) and FORMATS[format_name].holds_one_page:
            yield _FileForEachPage(format_name, target, outputs, stack)
            return
        if isinstance(target, Path):
            target = stack.enter_context(stack.enter_context(outputs.replacing(target)).open("wb"))
        yield stack.enter_context(FORMATS[format_name].writing(target))


def render(format_name: str, pages: Iterable[Page]) -> bytes:
    stream = io.BytesIO()
    with FORMATS[format_name].writing(stream) as writer:
        for page in pages:
            writer.add(page)
    return stream.getvalue()


class _FileForEachPage:
    """The first is renamed last, and so stands for the whole set."""

    def __init__(self, format_name: str, first: Path, outputs: "Outputs", renames: ExitStack) -> None:
        self._format_name, self._first, self._outputs, self._renames = format_name, first, outputs, renames
        self._count = 0

    def add(self, page: Page, picture: "Picture | None" = None) -> None:
        self._count += 1
        suffix = FORMATS[self._format_name].suffix
        further = self._first.with_name(f"{self._first.name.removesuffix(suffix)}.p{self._count:04}{suffix}")
        partial = self._renames.enter_context(self._outputs.replacing(self._first if self._count == 1 else further))
        partial.write_bytes(render(self._format_name, [page]))
