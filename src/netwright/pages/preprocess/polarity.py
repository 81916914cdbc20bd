"""Finding where light text stands on a darker ground: a button, a bar, a selection, or the whole page.

Such a panel is a dark area whose holes are letters. The holes of a dark letter are convex, and a letter is not.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Mask, quantile
from netwright.pages.marks import Marks, grown

_PIXELS = 2_500_000  # of the image in which panels are sought
_LEVELS = (0.3, 0.6, 0.88)  # from the darkest tone to the lightest; one of them parts a ground from its letters
_CONTRAST = 30  # grey levels
_MOST_PANELS = 300  # at one level
_CONVEX = 0.8  # of its hull, that a counter or a table's cell fills
_MOST_COUNTERS = 30  # in a letter or a joined word; a sheet of paper has more marks on it
_STRAIGHT = 0.85  # of a panel's outline is dark. Bold letters that touch have a ragged one.
_MANY_LETTERS = 12  # which make a panel of any shape
_OUTLINE = 0.2  # of a letter's outline may lie far from it, as between two words

Place = tuple[slice, slice]


@dataclass(frozen=True)
class Panel:
    """`inside` says which pixels of the box belong to it, and `rim` which are in doubt. `ground` is its tone."""

    place: Place
    inside: Mask
    rim: Mask
    ground: int


def reduced(grey: Pixels, factor: int) -> Pixels:
    """Pixels that are left over are dropped, since whole factors take OpenCV's fast path."""
    height, width = grey.shape[0] // factor, grey.shape[1] // factor
    if factor == 1 or not (height and width):
        return grey
    whole_cells = grey[: height * factor, : width * factor]
    return np.asarray(cv2.resize(whole_cells, (width, height), interpolation=cv2.INTER_AREA))


def dark_panels(grey: Pixels) -> Iterator[Panel]:
    small = reduced(grey, math.ceil(math.sqrt(grey.size / _PIXELS)))
    factor, darkest, lightest = grey.shape[0] // small.shape[0], int(small.min()), int(small.max())
    # A border in the tone of the edge closes the letters that a tight crop has cut open.
    edge = np.median(np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]]))
    small = np.pad(small, 1, constant_values=edge)
    free = np.ones(small.shape, np.bool_)
    for level in _LEVELS if lightest - darkest >= _CONTRAST else ():
        marks = Marks.of((small < darkest + level * (lightest - darkest)) & free)
        for index in _candidates(marks):
            rows, columns = place = marks.place(index)
            for (top, left), inside, ground in _panels_in(marks.labels[place] == index + 1, small[place]):
                top, left = top + rows.start, left + columns.start
                free[top : top + inside.shape[0], left : left + inside.shape[1]] &= ~inside
                yield _enlarged(top - 1, left - 1, inside, ground, factor, grey.shape)


def _candidates(marks: Marks) -> list[int]:
    """Dark areas that are solid and larger than a letter, or huge, like a table with a dark head."""
    boxes, areas = marks.boxes, marks.areas
    is_visible = np.minimum(boxes.width, boxes.height) >= 4
    letter = quantile(areas[is_visible], 0.5) if is_visible.sum() > 20 else 0
    is_solid = areas > 0.5 * boxes.width * boxes.height
    (chosen,) = np.nonzero((np.minimum(boxes.width, boxes.height) >= 9) & (areas > np.where(is_solid, 4, 30) * letter))
    return list(chosen[np.argsort(-areas[chosen])[:_MOST_PANELS]].tolist())


def _panels_in(dark: Mask, grey: Pixels) -> Iterator[tuple[tuple[int, int], Mask, int]]:
    """Within one dark area: the top left corner of each, its pixels, and its tone."""
    outlines, _ = cv2.findContours(dark.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(np.zeros(dark.shape, np.uint8), outlines, -1, (1,), cv2.FILLED).view(np.bool_)
    is_hole = filled & ~dark
    if np.count_nonzero(is_hole) < 8:
        return
    # Where a level cuts through the grain of the paper, there are hundreds of areas, whose holes are hardly lighter.
    step = len(dark) // 50 + 1
    holes, ground = Marks.of(is_hole), quantile(grey[::step][dark[::step]], 0.5)
    letters = _letters(holes, holes.maxima(grey) >= ground + _CONTRAST)
    if not len(letters):
        return
    size = quantile(holes.boxes.height[letters], 0.5)
    is_paper = holes.areas > 4 * size**2
    is_paper[letters] = False
    paper = holes.mask(is_paper)
    square = np.ones((int(0.7 * size) | 1,) * 2, np.uint8)  # Rules and letters that touch the panel are thinner.
    bodies = Marks.of(cv2.morphologyEx((filled & ~paper).view(np.uint8), cv2.MORPH_OPEN, square).view(np.bool_))
    spots = holes.boxes[letters]
    counts = np.bincount(bodies.labels[spots.y.astype(np.intp), spots.x.astype(np.intp)])[1:]
    for index in np.flatnonzero(counts).tolist():
        place = bodies.place(index)
        body = bodies.labels[place] == index + 1
        inside = _outline(body, dark[place], paper[place], counts[index], size)
        if inside is not None and (found := _with_light_text(inside, grey[place], size)):
            yield (place[0].start, place[1].start), *found


def _letters(holes: Marks, is_light: Mask) -> np.ndarray:
    boxes, found = holes.boxes, []
    is_tall = is_light & (boxes.height >= 5) & (boxes.width >= 2)
    (tall,) = np.nonzero(is_tall & (holes.areas < _CONVEX * boxes.width * boxes.height))
    for index in tall[np.argsort(-holes.areas[tall])[:_MOST_PANELS]].tolist():
        hole = (holes.labels[holes.place(index)] == index + 1).view(np.uint8)
        contours, _ = cv2.findContours(hole, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        if len(contours) <= _MOST_COUNTERS and holes.areas[index] < _CONVEX * np.count_nonzero(_hull(hole, contours)):
            found.append(index)
    return np.array(found, np.intp)


def _hull(shape: np.ndarray, contours: Sequence[np.ndarray] = ()) -> Mask:
    contours = contours or cv2.findContours(shape.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    hull = cv2.convexHull(np.concatenate(contours))
    return cv2.fillConvexPoly(np.zeros(shape.shape, np.uint8), hull, (1,)).view(np.bool_)


def _outline(body: Mask, dark: Mask, paper: Mask, letters: int, size: float) -> Mask | None:
    """Which pixels belong to the panel, if it has the shape of one."""
    hull, (height, width) = _hull(body), body.shape
    border = hull > cv2.erode(hull.view(np.uint8), np.ones((5, 5), np.uint8), borderValue=(0,)).view(np.bool_)
    inside = hull & ~paper
    share = dark[inside].mean()
    if letters < 3 and width < 1.5 * height and (share < 0.68 or (height > 1.15 * width and hull.mean() < 0.93)):
        return None  # a zero with a dot in it, or a square Chinese character
    if dark[border].mean() > _STRAIGHT and share > 0.5:
        return inside
    return body if letters >= _MANY_LETTERS and height > 2 * size and dark[body].mean() > 0.6 else None


def _with_light_text(inside: Mask, grey: Pixels, size: float) -> tuple[Mask, int] | None:
    """A panel has an even tone. One of middle tone may bear dark text too, which is left out of it."""
    tones = grey[inside]
    tones = np.sort(tones[:: len(tones) // 50_000 + 1], kind="stable")  # by radix
    ground = int(tones[len(tones) // 2])
    contrast = int(tones[-1 - len(tones) // 2000]) - ground
    if contrast < max(_CONTRAST, 0.5 * (ground - int(tones[len(tones) // 200]))):
        return None
    if (np.abs(tones.astype(np.int16) - ground) < 0.2 * contrast).mean() < 0.5:
        return None
    light, dark = inside & (grey > ground + contrast / 2), inside & (grey < min(0.6 * ground, ground - _CONTRAST))
    if not dark.any():
        return inside, ground
    # An outline or a halo lies round its letter, whichever of them is the dark one.
    outlines, _ = cv2.findContours(light.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    enclosed = cv2.drawContours(np.zeros(light.shape, np.uint8), outlines, -1, (1,), cv2.FILLED).view(np.bool_) & dark
    reach = int(0.5 * size) | 1
    apart, amount = dark & ~grown(light, reach, reach), np.count_nonzero(light)
    if np.count_nonzero(enclosed) > 0.5 * amount or np.count_nonzero(dark) > 4 * amount:
        return None
    pieces = Marks.of(dark)
    outside = np.bincount(pieces.labels[apart], minlength=len(pieces.areas) + 1)[1:]
    apart &= pieces.mask(outside > _OUTLINE * pieces.areas)
    return inside & ~grown(apart, reach, reach), ground


def _enlarged(top: int, left: int, inside: Mask, ground: int, factor: int, shape: tuple[int, ...]) -> Panel:
    """In the page's own pixels, with room for its rim. At the page's edge it has none."""
    margin = 2
    top, left, padded = top - margin, left - margin, np.pad(inside, margin)
    rows, columns = (
        slice(max(start * factor, 0), min((start + length) * factor, side))
        for start, length, side in zip((top, left), padded.shape, shape, strict=True)
    )
    height, width = rows.stop - rows.start, columns.stop - columns.start
    cells = padded[max(-top, 0) :, max(-left, 0) :][: math.ceil(height / factor), : math.ceil(width / factor)]

    def in_pixels(part: Mask) -> Mask:
        large = cv2.resize(part.view(np.uint8), None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
        return large[:height, :width].view(np.bool_)

    core = ~grown(~cells, 3, 3)
    return Panel((rows, columns), in_pixels(core), in_pixels(grown(cells, 3, 3) & ~core), ground)
