"""Rows within outlines that someone else has drawn: a detector, or the maker of a PAGE or ALTO file."""

from collections.abc import Sequence

import cv2
import numpy as np

from netwright.pages.boxes import Boxes, Floats, members, quantile
from netwright.pages.lines.dewarp import Shape, fitted, with_room_for_ascenders
from netwright.pages.lines.merge import WIDEST_GAP
from netwright.pages.preprocess.sheet import Sheet

_DUST = 0.25  # ascents across; a hyphen is longer


def shapes_within(outlines: Sequence[Floats], sheet: Sheet) -> list[Shape]:
    """An outline is often loose, and the models want a close crop, so the baseline and size come from the ink in it."""
    return [shape for shape, _ in _rows_within(outlines, sheet)]


def cells_within(outlines: Sequence[Floats], sheet: Sheet) -> list[list[Shape]]:
    """Each line in pieces, parted at rules and wide gaps. A model misreads what stands beside a long blank."""
    return [_cells(shape, marks, sheet.rules.down) for shape, marks in _rows_within(outlines, sheet)]


def _cells(shape: Shape, marks: Boxes, rules: Floats) -> list[Shape]:
    marks = marks[np.argsort(marks.left)]
    ends, starts = np.maximum.accumulate(marks.right)[:-1], marks.left[1:]
    x0, top, x1, bottom = rules[(rules[:, 1] < shape.curve[0] - shape.ascent / 2) & (rules[:, 3] > shape.curve[0])].T
    walls = np.sort(x0 + (x1 - x0) * (shape.curve[0] - top) / (bottom - top))
    is_cut = (starts - ends > WIDEST_GAP * shape.ascent) | (walls.searchsorted(ends) < walls.searchsorted(starts))
    if not is_cut.any():
        return [shape]
    parts = (marks[indices] for indices in members(np.cumsum(np.r_[0, is_cut])))
    cells = [
        shape.between(float(part.left.min()), float(part.right.max()))
        for part in parts
        if np.maximum(part.width, part.height).sum() > _DUST * shape.ascent
    ]
    return cells or [shape]


def _rows_within(outlines: Sequence[Floats], sheet: Sheet) -> list[tuple[Shape, Boxes]]:
    """Each with its marks."""
    order = np.argsort(sheet.marks.boxes.y)
    boxes, areas = sheet.marks.boxes[order], sheet.marks.areas[order]
    x, y = boxes.x, boxes.y
    shapes, marks = [], []
    for outline in outlines:
        (left, top), (right, bottom) = outline.min(axis=0), outline.max(axis=0)
        polygon = outline.astype(np.float32)
        thickness = max(cv2.contourArea(polygon) / max(right - left, 1), 1)
        level = np.arange(*np.searchsorted(y, (top, bottom)))
        near = level[(x[level] >= left) & (x[level] <= right) & (areas[level] >= 0.002 * thickness**2)]
        inside = boxes[[i for i in near.tolist() if cv2.pointPolygonTest(polygon, (x[i], y[i]), False) >= 0]]
        inside = inside[inside.height < 2 * thickness]
        shapes.append(_from_ink(inside, thickness) or filling_box(left, top, right, bottom))
        marks.append(inside)
    return list(zip(with_room_for_ascenders(shapes), marks, strict=True))


def without_slack(outline: Floats, size: float) -> Floats:
    """On a skewed page, an upright box round a line also holds parts of its neighbours. This gives the line's own.

    The outline is on the levelled sheet, where such a box slopes. `size` is a letter's height.
    """
    if len(outline) != 4:
        return outline
    flat, steep = sorted(np.diff(outline[:3], axis=0), key=lambda side: abs(side[1]) / max(np.hypot(*side), 1e-9))
    width, height = np.hypot(*flat), np.hypot(*steep)
    cos, sin = np.abs(flat) / max(width, 1e-9)
    is_rectangle = np.abs(outline[0] + outline[2] - outline[1] - outline[3]).max() < 1 and abs(flat @ steep) < width
    if not is_rectangle or width * sin < size / 2 or cos < 2 * sin:
        return outline
    inner = np.array([width * cos - height * sin, height * cos - width * sin]) / (cos**2 - sin**2)
    if inner.min() < size / 2:
        return outline
    return np.asarray(outline.mean(axis=0) + (inner + size / 2) / 2 * [(-1, -1), (1, -1), (1, 1), (-1, 1)])


def _from_ink(inside: Boxes, thickness: float) -> Shape | None:
    plausible = inside[(inside.height > 0.15 * thickness) & (inside.height < 1.3 * thickness)]
    if not len(plausible):
        return None
    letters = plausible[plausible.height >= 0.6 * quantile(plausible.height, 0.5, plausible.width)]
    return fitted(letters, inside.left.min(), inside.right.max())


def filling_box(left: float, top: float, right: float, bottom: float) -> Shape:
    height = max(bottom - top, 1)
    return Shape(left, max(right, left + 1), (top + 0.75 * height, 0, 0), 0.45 * height, 0.65 * height, 0.2 * height)
