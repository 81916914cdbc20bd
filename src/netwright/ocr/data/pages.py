"""The lines of a PAGE or ALTO file, cut out of its page image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np
from PIL import Image, ImageDraw

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place, failure
from netwright.imaging.decoding import Pixels, read_image
from netwright.ocr.data import names
from netwright.ocr.data.lines import BadLine, KnownBad, Line, Source, bad_line, checked_text
from netwright.ocr.data.page_and_alto import Header, Layout, Outline, read_header, read_layout

# Skewed lines have overlapping boxes, but never this much. It bounds the memory that one page takes.
MAX_COVERAGE = 16
ASPECT_TOLERANCE = 0.02

UNREADABLE_XML = "an XML file cannot be read"
UNUSABLE_PAGE = "the page image cannot be used"
SPARE_IMAGE = Fault(
    "no PAGE or ALTO file names the image, so it is not used",
    "If the page is transcribed, give the image the name that its XML file states.",
    noun="image",
)
NO_LINES = Fault("a page has no TextLine", "Segment and transcribe the page, or leave it out.", noun="page")
UNTRANSCRIBED = Fault("the transcription is missing", "Transcribe the TextLine, or remove it.")
NO_OUTLINE = Fault(
    "the line has no usable outline", "Give it Coords (PAGE), or a Polygon or HPOS, VPOS, WIDTH and HEIGHT (ALTO)."
)
OFF_THE_PAGE = Fault(
    "the line's outline encloses nothing of the page image", "Check that the XML file belongs to this image."
)
OVERLAPPING = Fault(
    f"the lines of a page cover it more than {MAX_COVERAGE} times", "Give each line an outline of its own."
)


@dataclass(frozen=True)
class Page:
    """`image` is None if none was found."""

    path: Path
    header: Header
    image: Path | None

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path, self.image) if self.image else (self.path,)

    def read(self) -> Iterator[Line | BadLine]:
        try:
            layout = read_layout(self.path)
        except NetwrightError as problem:
            yield bad_line(UNREADABLE_XML, problem)
            return
        if not layout.lines:
            yield BadLine(Place(str(self.path)), NO_LINES)
            return
        try:
            pixels, zoom = self._fitted_image(layout)
        except NetwrightError as problem:
            # Once for each line, so that the share of bad lines comes out right.
            cause = bad_line(UNUSABLE_PAGE, problem)
            place = Place(str(self.path), None, f"{cause.place.path} {cause.place.detail}")
            yield from [BadLine(place, replace(cause.fault, noun="page"))] * len(layout.lines)
            return
        yield from self._lines(layout, pixels, zoom)

    def _fitted_image(self, layout: Layout) -> tuple[Pixels, tuple[float, float]]:
        if not self.image:
            advice = "Put the image beside the XML file or one folder above it, under the name that the file gives."
            raise failure(self.header.image_name or "an image of the same name", None, "was not found", advice)
        pixels = read_image(self.image)
        return pixels, self.zoom(layout, pixels)

    def zoom(self, layout: Layout, pixels: Pixels) -> tuple[float, float]:
        """The image's pixels for each unit of the outlines along x and y."""
        height, width = pixels.shape[:2]
        if not layout.size:
            if layout.unit != "pixel":
                message = f"cannot be matched to positions in {layout.unit}"
                raise failure(self.image, None, message, "Give the Page element its WIDTH and HEIGHT.")
            return 1, 1
        zoom = width / layout.size[0], height / layout.size[1]
        if not math.isclose(*zoom, rel_tol=ASPECT_TOLERANCE):
            message = f"is {width} x {height}, but the page is {layout.size[0]:g} x {layout.size[1]:g}"
            raise failure(self.image, None, message, "Use the image that was transcribed, not cropped or turned.")
        return zoom

    def _lines(self, layout: Layout, pixels: Pixels, zoom: tuple[float, float]) -> Iterator[Line | BadLine]:
        allowance = MAX_COVERAGE * pixels.size
        for line in layout.lines:
            place = Place(str(self.path), line.position)
            text = BadLine(place, UNTRANSCRIBED) if line.text is None else checked_text(line.text, place)
            if isinstance(text, BadLine):
                yield text
            elif not line.outline:
                yield BadLine(place, NO_OUTLINE)
            elif allowance <= 0:
                yield BadLine(place, OVERLAPPING)
            else:
                points = tuple((x * zoom[0], y * zoom[1]) for x, y in line.outline.points)
                image, surroundings = _cut_out(pixels, replace(line.outline, points=points))
                allowance -= image.size
                yield Line(place, text, image, None, surroundings) if image.size else BadLine(place, OFF_THE_PAGE)


def page_source(path: Path) -> Source | None:
    """None for XML of another kind."""
    try:
        header = read_header(path)
    except NetwrightError as problem:
        return KnownBad((path,), bad_line(UNREADABLE_XML, problem))
    return Page(path, header, names.first_existing(_possible_images(path, header.image_name))) if header else None


def _possible_images(path: Path, name: str) -> Iterator[Path]:
    """Transkribus and OCR-D keep the XML files one folder down. Names are often paths on another computer."""
    above = path.parent.parent if path.parent.name not in ("", "..") else path.parent / ".."
    folders = (path.parent, above, path.parent / "images", above / "images")
    name = name.replace("\\", "/")
    stated = PurePosixPath(unquote(name.removeprefix("file://")) if "://" in name else name)
    if stated.suffix and not name.startswith("//"):  # A network share is not visited.
        yield from (folder / stated for folder in folders[:2])
    if stated.suffix:
        yield from (folder / stated.name for folder in folders)
    xml_stem = path.stem.removesuffix(".page").removesuffix(".alto")
    for stem in filter(None, dict.fromkeys((stated.stem, xml_stem))):
        for folder in folders:
            yield from names.possible_images(folder, stem)


def _cut_out(pixels: Pixels, outline: Outline) -> tuple[Pixels, Pixels | None]:
    """The line, which may be empty, and its surroundings unless the page ends there.

    What lies outside a polygon gets the median colour inside it, which is the paper's.
    """
    points = np.rint(outline.points).astype(np.int64)
    start, end = points.min(axis=0), points.max(axis=0)
    if (start == end).any():
        return pixels[:0], None
    left, top = np.maximum(start, 0)
    right, bottom = np.maximum(end + (not outline.is_box), 0)
    image = pixels[top:bottom, left:right].copy()
    margin = len(image) // 2
    has_room = top >= margin and bottom + margin <= len(pixels)
    surroundings = pixels[top - margin : bottom + margin, left:right] if has_room else None
    if outline.is_box or not image.size:
        return image, surroundings
    mask = Image.new("1", (image.shape[1], image.shape[0]))
    ImageDraw.Draw(mask).polygon((points - (left, top)).clip(-(2**24), 2**24).ravel().tolist(), fill=1, outline=1)
    inside = np.asarray(mask)
    if not inside.any():
        return pixels[:0], None
    image[~inside] = np.median(image[inside], axis=0)
    return image, surroundings
