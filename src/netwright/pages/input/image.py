"""A page as pixels, and the pages of an image file."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from PIL import ExifTags, Image

from netwright.diagnostics.findings import Finding, failure
from netwright.files.reading import unreadable
from netwright.imaging.decoding import Pixels, decoding, from_pillow, open_image, page_frames, require_size
from netwright.pages.boxes import Floats

MAX_PAGES = 100_000  # in one file
LEAST_DPI, MOST_DPI = 70, 2400  # beyond these, a file's claim is not believed
USUAL_DPI = 300

Regions = Sequence[Sequence[Floats]]
"""For each region the polygons round its lines, as arrays of (x, y)."""


@dataclass(frozen=True)
class Scan:
    """Page `number` of `pages`. `dpi` is what the file states, and `stretch` how much taller a pixel is than wide.

    `regions` are the lines to read, if a file has named them. `line_numbers` say which of its lines each polygon is.
    `jpeg` is the file, if it is a JPEG.
    """

    pixels: Pixels = field(repr=False)
    dpi: float | None = None
    stretch: float = 1.0
    source: str = ""
    number: int = 1
    pages: int = 1
    regions: Regions | None = field(default=None, repr=False)
    jpeg: Path | None = None
    findings: tuple[Finding, ...] = ()
    is_one_bit: bool = False
    line_numbers: tuple[int, ...] = field(default=(), repr=False)

    @property
    def plausible_dpi(self) -> float | None:
        return self.dpi if self.dpi and LEAST_DPI <= self.dpi <= MOST_DPI else None


def scan_of(image: Image.Image, path: Path | None, number: int, position: str | None) -> Scan:
    require_size(image.width, image.height, path, position)
    if not image.width * image.height:
        raise failure(path, position, "the image has no pixels", "Give one that has.")
    across, down = (float(value) for value in image.info.get("dpi", (0, 0)))
    if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
        across, down = down, across
    image.load()
    is_stated = 0 < across < math.inf and 0 < down < math.inf
    stretch = across / down if is_stated and 1.2 < max(across / down, down / across) <= 4 else 1.0
    dpi, jpeg = round(across, 1) if is_stated else None, path if image.format == "JPEG" else None
    return Scan(from_pillow(image), dpi, stretch, str(path or ""), number, jpeg=jpeg, is_one_bit=image.mode == "1")


class ImageFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._frames: list[int] = []
        self.sizes: list[int] = []
        with ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb"))
            except OSError as problem:
                raise unreadable(path, problem) from None
            with decoding(path):
                self._image = stack.enter_context(open_image(file))
                for frame in page_frames(self._image):
                    self._frames.append(frame)
                    self.sizes.append(self._image.width * self._image.height)
                    require_page_count(len(self.sizes), path)
            self.close = stack.pop_all().close

    def scan(self, index: int) -> Scan:
        position = f"page {index + 1}" if len(self._frames) > 1 else None
        with decoding(self._path, position):
            if self._image.tell() != self._frames[index]:  # A flat Photoshop file cannot seek at all.
                self._image.seek(self._frames[index])
            return scan_of(self._image, self._path, index + 1, position)


def require_page_count(count: int, path: Path) -> None:
    if count > MAX_PAGES:
        raise failure(path, None, f"has more than {MAX_PAGES:,} pages, which is the limit", "Split the file.")
