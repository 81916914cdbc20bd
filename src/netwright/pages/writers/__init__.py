"""The output formats. Pages are taken one by one and not kept, so a document can have any length.

The command line reads `FORMATS` at every start, so this module loads no large library.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol

from netwright.pages.document import Page
from netwright.pages.writers import alto, hocr, markdown, page_xml, plain, tables

if TYPE_CHECKING:
    from netwright.files.outputs import Outputs
    from netwright.pages.writers.pictures import Picture


class Writer(Protocol):
    def add(self, page: Page, picture: "Picture | None" = None) -> None:
        """Only a PDF shows the picture. Without one, it has just the invisible text."""


class Format(NamedTuple):
    """`needs_regions` says that it shows the roles or the tables."""

    suffix: str
    writing: Callable[[IO[bytes]], AbstractContextManager[Writer]]
    holds_one_page: bool = False
    needs_regions: bool = False


def _writing_pdf(stream: IO[bytes]) -> AbstractContextManager[Writer]:
    from netwright.pages.writers.pdf import writing_pdf

    return writing_pdf(stream)


FORMATS = {
    "txt": Format(".txt", plain.TXT.writing),
    "md": Format(".md", markdown.writing_markdown, needs_regions=True),
    "csv": Format(tables.SUFFIX, tables.CSV.writing, needs_regions=True),
    "tsv": Format(".tsv", plain.TSV.writing),
    "hocr": Format(".hocr", hocr.HOCR.writing, needs_regions=True),
    "alto": Format(".xml", alto.ALTO.writing),
    "page": Format(".page.xml", page_xml.PAGE.writing, holds_one_page=True, needs_regions=True),
    "pdf": Format(".pdf", _writing_pdf),
}
# As the `tesseract` command writes them. Its hOCR has no tables, and character boxes only on request.
TESSERACT_FORMATS = {
    **{name: FORMATS[name] for name in ("txt", "tsv", "alto", "page", "pdf")},
    "hocr": Format(".hocr", hocr.TESSERACT_HOCR.writing),
    "box": Format(".box", plain.BOX.writing),
}
HOCR_WITH_CHARACTERS = Format(".hocr", hocr.TESSERACT_HOCR_WITH_CHARACTERS.writing)


@contextmanager
def writing(page_format: Format, target: Path | IO[bytes], outputs: "Outputs") -> Iterator[Writer]:
    """A file gets its name when the block ends well. Otherwise nothing is left of it."""
    with ExitStack() as stack:
        if isinstance(target, Path) and page_format is FORMATS["csv"]:
            yield stack.enter_context(tables.writing_files(target, outputs))
            return
        if isinstance(target, Path) and page_format.holds_one_page:
            yield _FileForEachPage(page_format, target, outputs, stack)
            return
        if isinstance(target, Path):
            target = stack.enter_context(stack.enter_context(outputs.replacing(target)).open("wb"))
        yield stack.enter_context(page_format.writing(target))


def render(format_name: str, pages: Iterable[Page]) -> bytes:
    stream = io.BytesIO()
    with FORMATS[format_name].writing(stream) as writer:
        for page in pages:
            writer.add(page)
    return stream.getvalue()


class _FileForEachPage:
    """The first is renamed last, and so stands for the whole set."""

    def __init__(self, page_format: Format, first: Path, outputs: "Outputs", renames: ExitStack) -> None:
        self._format, self._first, self._outputs, self._renames = page_format, first, outputs, renames
        self._count = 0

    def add(self, page: Page, picture: "Picture | None" = None) -> None:
        self._count += 1
        suffix = self._format.suffix
        further = self._first.with_name(f"{self._first.name.removesuffix(suffix)}.p{self._count:04}{suffix}")
        partial = self._renames.enter_context(self._outputs.replacing(self._first if self._count == 1 else further))
        with partial.open("wb") as file, self._format.writing(file) as writer:
            writer.add(page)
