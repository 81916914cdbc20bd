"""The pages of an image, a PDF, or a PAGE or ALTO file, one at a time."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from netwright.diagnostics.findings import NetwrightError, Pathish, failure, missing_extra
from netwright.files.reading import read_bytes, read_head
from netwright.imaging.decoding import decoding
from netwright.pages.input.image import ImageFile, Scan, scan_of

PageImage = Pathish | Image.Image | np.ndarray


class Document(Protocol):
    @property
    def sizes(self) -> Sequence[int]:
        """About how many pixels each page has."""

    def scan(self, index: int) -> Scan: ...

    def close(self) -> None: ...


def open_document(path: Path) -> Document:
    """By what the file holds, whatever its name says."""
    if not (head := read_head(path)):
        read_bytes(path, 0)  # which says what is wrong, unless the file is just empty
        raise failure(path, None, "is empty", "Copy it again.")
    if _is_xml(head):
        from netwright.pages.input.xml import LayoutFile

        return LayoutFile(path)
    if not (head.startswith(b"%PDF-") or (path.suffix.lower() == ".pdf" and b"%PDF-" in head[:1024])):
        return ImageFile(path)
    try:
        from netwright.pages.input.pdf import PdfFile
    except ImportError:
        (missing,) = missing_extra("pages", "reading a PDF").findings
        raise failure(path, None, missing.message, missing.advice) from None
    return PdfFile(path)


def with_their_images(paths: Iterable[Path]) -> Iterator[Path]:
    """All the files that reading these would open: a PAGE or ALTO file names an image."""
    for path in paths:
        yield path
        with suppress(NetwrightError):  # Reading it will tell.
            if _is_xml(read_head(path)):
                from netwright.ocr.data.pages import Page, page_source

                if isinstance(source := page_source(path), Page) and source.image:
                    yield source.image


def _is_xml(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def scans(image: PageImage) -> Generator[Scan, None, None]:
    """All the pages of a file, the current frame of a Pillow image, or an array that Pillow takes for an image."""
    if isinstance(image, str | PathLike):
        with closing(open_document(Path(image))) as document:
            count = len(document.sizes)
            yield from (replace(document.scan(index), pages=count) for index in range(count))
        return
    if not isinstance(image, Image.Image):
        image = _from_array(np.asarray(image))
    with decoding(None):
        scan = scan_of(image, None, 1, None)
    yield scan


def _from_array(array: np.ndarray) -> Image.Image:
    try:
        if array.ndim >= 2:
            return Image.fromarray(array)
    except (TypeError, ValueError):
        pass
    message = f"an array of {array.dtype} with the shape {array.shape} is not an image"
    raise failure(None, None, message, "Give uint8 values, as (height, width) or (height, width, 3).")
