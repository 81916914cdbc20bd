"""What `netwright.load` gives for a recogniser: it reads whole pages as well as lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netwright.diagnostics.findings import Pathish, failure
from netwright.files.parallel import parallel_map
from netwright.pages.document import Page
from netwright.pages.input.image import Scan
from netwright.pages.input.scans import PageImage, scans
from netwright.pages.languages import load_languages
from netwright.pages.reader import Layout, PageReader
from netwright.pages.recognisers.tesseract import TesseractModel

if TYPE_CHECKING:
    from torch import nn


class PageModel:
    """From a path or a language name, or several joined by "+". An image is a file, a Pillow image or an array."""

    def __init__(self, model: Pathish, *, device: str = "auto", threads: int | None = None) -> None:
        self._languages, self._threads = load_languages(model, device, threads), threads
        self._cached_reader: Callable[..., PageReader]
        self._cached_reader = lru_cache(maxsize=4)(partial(PageReader, self._languages, threads=threads))

    def read(
        self,
        image: PageImage,
        *,
        layout: Layout = "auto",
        turn: bool = True,
        dpi: float | None = None,
        user_words: Pathish | Sequence[str] | None = None,
        detector: Pathish | None = None,
    ) -> Page:
        """The options are those of `netwright ocr read`."""
        return self._reader(user_words, detector).read(_only_scan(image), layout=layout, turn=turn, dpi=dpi)

    def read_pages(
        self,
        image: PageImage,
        *,
        layout: Layout = "auto",
        turn: bool = True,
        dpi: float | None = None,
        user_words: Pathish | Sequence[str] | None = None,
        detector: Pathish | None = None,
    ) -> Iterator[Page]:
        """As `read`, for each page of a TIFF or a PDF in turn."""
        reader = self._reader(user_words, detector)
        return (reader.read(scan, layout=layout, turn=turn, dpi=dpi) for scan in scans(image))

    def fill(self, path: Pathish, *, turn: bool = True, user_words: Pathish | Sequence[str] | None = None) -> bytes:
        """A PAGE or ALTO file with the text of its lines put in, and all else kept. The file itself is not changed."""
        from netwright.pages.writers.filling import filled

        scan = _only_scan(path)
        if scan.regions is None:
            raise failure(path, None, "is neither PAGE nor ALTO", "Use `read` for an image.")
        return filled(Path(path), self._reader(user_words, None).read(scan, turn=turn), scan.line_numbers)

    def read_line(self, image: PageImage, *, like_tesseract: bool = False) -> str:
        """The text of an image of one line, as `netwright ocr read --line` gives it."""
        return self.read_lines([image], like_tesseract=like_tesseract)[0]

    def read_lines(self, images: Iterable[PageImage], *, like_tesseract: bool = False) -> list[str]:
        """As `read_line`, on every core."""
        if isinstance(images, str):  # it would be taken letter by letter
            images = [images]
        reader = self._cached_reader(like_tesseract=like_tesseract)
        return list(parallel_map(lambda image: reader.read_line(_only_scan(image)), images, self._threads))

    def to_torch(self) -> "nn.Module":
        """The first model, in evaluation mode. It maps (batch, height, width, depth), ink -1 and paper 1, to logits.

        For a padded batch, pass each line's size too, as `width=[...]` and, if the height varies, `height=[...]`.
        """
        from netwright.engines.torch.module import GraphModule

        first = self._languages.models[0]
        if not isinstance(first, TesseractModel):
            raise failure(first.path, None, "is an ONNX file, which netwright only runs", "Load a Tesseract model.")
        lowered = first.network.lowered
        return GraphModule(lowered.graph, lowered.weights).eval()

    def _reader(self, user_words: Any, detector: Pathish | None) -> PageReader:
        words = user_words if isinstance(user_words, str | PathLike | None) else tuple(user_words)
        return self._cached_reader(user_words=words, detector=detector)


def _only_scan(image: PageImage) -> Scan:
    with closing(scans(image)) as pages:
        scan = next(pages)
    if scan.pages > 1:
        raise failure(scan.source, None, f"has {scan.pages:,} pages", "Use `read_pages` for such a file.")
    return scan
