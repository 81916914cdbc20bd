"""Finding where light text stands on a dark ground: a bar, a box, or the whole page."""

from collections.abc import Iterator

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink
from netwright.pages.boxes import Marks, neighbours

_SIDE = 1400  # pixels along the longer side of the image in which panels are sought
_CELL = 4  # of those pixels
_WINDOW = 7  # cells
_CONTRAST = 30
_MOST_SEEDS = 300

Place = tuple[slice, slice]


def reduced(grey: Pixels, factor: int) -> Pixels:
    """Pixels that are left over are dropped, since whole factors take OpenCV's fast path."""
    height, width = grey.shape[0] // factor, grey.shape[1] // factor
    if factor == 1 or not (height and width):
        return grey
    whole_cells = grey[: height * factor, : width * factor]
    return np.asarray(cv2.resize(whole_cells, (width, height), interpolation=cv2.INTER_AREA))


def dark_panels(grey: Pixels) -> Iterator[tuple[Place, Ink]]:
    """Each as a box, and which of its pixels belong."""
    small = np.array(reduced(grey, max(1, round(max(grey.shape) / _SIDE))))  # OpenCV floods only what it may write to
    usual = np.asarray(cv2.medianBlur(np.ascontiguousarray(small[::_CELL, ::_CELL]), _WINDOW), np.uint8)
    flooded = np.zeros((small.shape[0] + 2, small.shape[1] + 2), np.uint8)
    for (x, y), level, contrast in _seeds(small, usual):
        if flooded[y + 1, x + 1]:
            continue
        rise = max(level + 0.4 * contrast - int(small[y, x]), 0)
        flags = 4 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY | 2 << 8
        left, top, width, height = cv2.floodFill(small, flooded, (x, y), (0,), (255,), (rise,), flags)[3]
        box = np.s_[top : top + height, left : left + width]
        ground = flooded[1:-1, 1:-1][box] == 2
        flooded[1:-1, 1:-1][box] -= ground
        if min(width, height) < 8:
            continue
        is_whole_page = ground.size > 0.9 * small.size and ground.mean() > 0.7
        filled = np.ones_like(ground) if is_whole_page else _filled(ground)
        around = usual[np.arange(top, top + height) // _CELL][:, np.arange(left, left + width) // _CELL]
        light = filled & (cv2.subtract(small[box], around) > 0.5 * contrast)
        dark = filled & (cv2.subtract(around, small[box]) > 0.5 * contrast)
        if not light.any() or 2 * np.count_nonzero(light) < np.count_nonzero(dark):
            continue
        panel = ~_paper(~ground) if is_whole_page else _with_letters(ground, filled, light)
        if panel is not None:
            yield _enlarged(box, panel & ~_dark_text(small[box], level), grey.shape[0] // small.shape[0], grey.shape)


def _seeds(small: Pixels, usual: Pixels) -> Iterator[tuple[tuple[int, int], int, int]]:
    """Places where most pixels are as dark as any near by, and some far lighter, with that level and contrast."""
    block, window = np.ones((_CELL, _CELL), np.uint8), np.ones((_WINDOW, _WINDOW), np.uint8)
    cells, level = np.s_[::_CELL, ::_CELL], usual.astype(np.int16)
    lightest = cv2.morphologyEx(np.ascontiguousarray(cv2.dilate(small, block)[cells]), cv2.MORPH_CLOSE, window)
    darkest = cv2.morphologyEx(np.ascontiguousarray(cv2.erode(small, block)[cells]), cv2.MORPH_OPEN, window)
    contrast = lightest - level
    stands_out = contrast > np.maximum(np.maximum(_CONTRAST, 0.3 * level), 1.5 * (level - darkest))
    seeds = Marks.of(stands_out & (small[cells] < level + contrast / 8))
    for index in np.argsort(-seeds.areas)[: min(_MOST_SEEDS, np.count_nonzero(seeds.areas >= 6))]:
        left, top, right, bottom = (int(side[index]) for side in seeds.boxes.sides)
        ys, xs = np.nonzero(seeds.labels[top:bottom, left:right] == index + 1)
        seed = ys + top, xs + left
        y, x = (int(axis[len(ys) // 2]) * _CELL for axis in seed)
        yield (x, y), int(np.median(level[seed])), int(np.median(contrast[seed]))


def _filled(ground: Ink) -> Ink:
    outlines, _ = cv2.findContours(ground.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(ground.shape, np.uint8), outlines, -1, (1,), cv2.FILLED).view(np.bool_)


def _paper(light: Ink) -> Ink:
    """The light areas that are large and fill their boxes."""
    marks = Marks.of(light)
    is_paper = marks.areas > np.maximum(0.05 * light.size, 0.7 * marks.boxes.width * marks.boxes.height)
    return np.concatenate([[False], is_paper])[marks.labels]


def _with_letters(ground: Ink, filled: Ink, light: Ink) -> Ink | None:
    """The ground with its holes filled in, if they stand in rows. Holes that are too large for letters stay out."""
    holes = Marks.of(filled & ~ground)
    first, second = neighbours(holes.boxes, band=2)
    sideways = holes.boxes.transposed  # The page may lie on its side.
    down_first, down_second = neighbours(sideways, band=2)
    a, b = holes.boxes[first] + sideways[down_first], holes.boxes[second] + sideways[down_second]
    taller, shorter = np.maximum(a.height, b.height), np.minimum(a.height, b.height)
    beside = (a.shared_height(b) > 0.45 * taller) & (shorter >= 4) & (-a.shared_width(b) < taller)
    first, second = np.r_[first, down_first], np.r_[second, down_second]
    is_light = np.bincount(holes.labels[light], minlength=len(holes.areas) + 1)[1:] > 0.3 * holes.areas
    beside &= is_light[first] & is_light[second]
    letters = np.unique(np.r_[first[beside], second[beside]])
    if len(letters) < 3:
        return None
    is_paper = holes.areas > 60 * np.median(shorter[beside]) ** 2
    inside = filled & ~np.concatenate([[False], is_paper])[holes.labels]
    is_solid = cv2.contourArea(cv2.convexHull(cv2.findNonZero(ground.view(np.uint8)))) < 1.15 * filled.sum()
    is_text = holes.areas[letters].sum() > 0.5 * holes.areas[~is_paper].sum() and 0.5 * inside.sum() < ground.sum()
    # Bold letters that touch also have holes in a row, but a ragged outline.
    return inside if is_text and (is_solid or len(letters) >= 30) else None


def _dark_text(grey: Pixels, level: int) -> Ink:
    """A ground of middle tone may bear both kinds."""
    marks = cv2.medianBlur(np.ascontiguousarray(grey), 3) < min(0.55 * level, level - _CONTRAST)
    if marks.any():
        # Against the ground near by, which a shadow darkens too.
        usual = cv2.medianBlur(np.ascontiguousarray(grey[::_CELL, ::_CELL]), 2 * _WINDOW + 1)
        marks &= grey < 0.55 * cv2.resize(usual, grey.shape[::-1])
    return cv2.dilate(marks.view(np.uint8), np.ones((19, 19), np.uint8)).view(np.bool_)


def _enlarged(box: Place, panel: Ink, factor: int, shape: tuple[int, ...]) -> tuple[Place, Ink]:
    """In the page's own pixels. At its right and bottom edges, the last cell takes in those that were left over."""
    rows, columns = (
        slice(part.start * factor, part.stop * factor if (part.stop + 1) * factor <= size else size)
        for part, size in zip(box, shape, strict=True)
    )
    size = columns.stop - columns.start, rows.stop - rows.start
    return (rows, columns), cv2.resize(panel.view(np.uint8), size, interpolation=cv2.INTER_NEAREST).view(np.bool_)
