"""What `netwright.load` gives for a Tesseract model: it reads whole pages as well as lines."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from netwright.diagnostics.findings import Pathish, failure
from netwright.ocr.model import Model, model_names

if TYPE_CHECKING:
    from netwright.pages.document import Page
    from netwright.pages.input.scans import PageImage
    from netwright.pages.reader import Layout, PageReader


class PageModel(Model):
    """From a path or a language name. Of several, as in "frk+deu", the methods for lines use the first."""

    def __init__(self, model: Pathish, *, device: str = "auto", threads: int | None = None) -> None:
        self._names = model_names(model)
        super().__init__(self._names[0], device=device, threads=threads)
        self._device, self._threads = device, threads
        self._last: tuple[object, PageReader] | None = None

    def read(
        self,
        image: "PageImage",
        *,
        layout: "Layout" = "auto",
        turn: bool = True,
        dpi: float | None = None,
        user_words: Pathish | Sequence[str] | None = None,
        detector: Pathish | None = None,
    ) -> "Page":
        """The page in a file, a Pillow image or an array. The options are those of `netwright ocr read`."""
        from netwright.pages.input.scans import scans

        with closing(scans(image)) as found:
            scan = next(found)
            if scan.pages > 1:
                raise failure(scan.source, None, f"has {scan.pages:,} pages", "Use `read_pages` for such a file.")
        page = self._page_reader(user_words, detector).read(scan, layout=layout, turn=turn)
        return replace(page, dpi=dpi or page.dpi)

    def read_pages(
        self,
        image: "PageImage",
        *,
        layout: "Layout" = "auto",
        turn: bool = True,
        dpi: float | None = None,
        user_words: Pathish | Sequence[str] | None = None,
        detector: Pathish | None = None,
    ) -> Iterator["Page"]:
        """As `read`, for each page of a TIFF or a PDF in turn."""
        from netwright.pages.input.scans import scans

        reader = self._page_reader(user_words, detector)
        pages = (reader.read(scan, layout=layout, turn=turn) for scan in scans(image))
        return (replace(page, dpi=dpi or page.dpi) for page in pages)

    def _page_reader(self, user_words: Pathish | Sequence[str] | None, detector: Pathish | None) -> "PageReader":
        from netwright.pages.reader import PageReader

        key = (tuple(user_words) if isinstance(user_words, list) else user_words, detector)
        if not (last := self._last) or last[0] != key:
            reader = PageReader(
                self._names, user_words=user_words, detector=detector, device=self._device, threads=self._threads
            )
            last = self._last = key, reader
        return last[1]
