"""Scans and PDFs, which `check` takes for pages to read."""

from contextlib import suppress
from pathlib import Path

from netwright.diagnostics.findings import Finding, NetwrightError, counted, note
from netwright.files.reading import read_head
from netwright.imaging.decoding import decoding, open_image
from netwright.ocr.data import names

_LOWEST_PAGE = 400  # pixels. A lower image is a line whose transcription is missing.


def holds_pages(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix.lower() == ".pdf" or read_head(path).startswith(b"%PDF-"):
        return True
    with suppress(NetwrightError), path.open("rb") as file, decoding(path), open_image(file) as image:
        return image.height >= _LOWEST_PAGE and not names.first_existing(names.possible_texts(path))
    return False


def check_pages(path: Path) -> list[Finding]:
    from netwright.pages.input.scans import scans

    found = [scan.findings for scan in scans(path)]
    summary = note(path, None, f"has {counted(len(found), 'page')}", "`netwright ocr read` reads such a file.")
    return [*(finding for own in found for finding in own), summary]
