"""A file that was named, on the command line or in a list, and that holds lines itself."""

from collections.abc import Iterable
from pathlib import Path

from netwright.files.reading import read_head
from netwright.formats.tesseract.lstmf import looks_like_lstmf
from netwright.ocr.data import names
from netwright.ocr.data.lines import Source
from netwright.ocr.data.lstmf import scan_lstmf
from netwright.ocr.data.pages import Page, page_source
from netwright.ocr.data.pairs import pair_for_image, pair_for_text


def file_sources(path: Path) -> Iterable[Source] | None:
    """None for a file of another kind. The name decides; only a name that says nothing makes us look inside."""
    match names.kind_of(path.name):
        case "image":
            return [pair_for_image(path)]
        case "text":
            return [pair_for_text(path)]
        case "lstmf":
            return scan_lstmf(path)
        case "xml":
            source = page_source(path)
            return [source] if source else None
    head = read_head(path)
    if looks_like_lstmf(head):
        return scan_lstmf(path)
    if b"<" in head[:8] and isinstance(source := page_source(path), Page):
        return [source]
    return None
