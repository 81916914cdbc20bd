"""Whether an image is a whole page or a single line, by its size and the length of its text."""

from pathlib import Path

from netwright.diagnostics.findings import NetwrightError
from netwright.files.reading import read_bytes
from netwright.imaging.decoding import decoding, open_image
from netwright.ocr.data.pairs import MAX_TEXT_BYTES

_SMALLEST_PAGE = 200  # pixels along each side
_WIDEST_PAGE = 4  # in heights
_SMALLEST_PARAGRAPH = 100  # pixels along each side
_MOST_CHARACTERS_PER_HEIGHT = 8  # narrow type in a line with wide margins has about 5


def is_page(image: Path, text_file: Path | None = None) -> bool:
    """False for files that cannot be read, since the reader of lines explains those."""
    try:
        with image.open("rb") as file, decoding(image), open_image(file) as opened:
            width, height = opened.size
        if text_file is None:
            return min(width, height) >= _SMALLEST_PAGE and width < _WIDEST_PAGE * height
        if min(width, height) < _SMALLEST_PARAGRAPH:
            return False
        text = read_bytes(text_file, MAX_TEXT_BYTES).decode("utf-8-sig", "replace").strip()
    except (OSError, NetwrightError):
        return False
    if "\n" in text and width < _WIDEST_PAGE * height:
        return True
    return len(text) > _MOST_CHARACTERS_PER_HEIGHT * max(width / height, height / width)
