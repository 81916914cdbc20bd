"""Room in a row's image for the marks above and below its letters, as in Thai, Arabic, Hindi or Vietnamese."""

from dataclasses import replace

import numpy as np

from netwright.pages.boxes import Boxes, Indices, Mask, cheapest, neighbours, quantile
from netwright.pages.lines.dewarp import Shape, covered
from netwright.pages.marks import Marks

_LARGEST = 0.8  # of its letter's height
_SMALLEST = 0.12  # likewise, across; a speck is less
_GAP = 0.35  # letter heights between a mark and what it stands on
_BEYOND = 1.12  # ascents or descents; a row's image has this much room anyway
_COMMON = 0.05  # of a row's letters have such marks, if they are more than dirt


def with_room_for_diacritics(shapes: list[Shape], marks: Marks, size: float) -> list[Shape]:
    if not shapes:
        return shapes
    boxes = marks.boxes[marks.areas >= (_SMALLEST * size) ** 2]
    letters, attached = _attached(boxes, size)
    # In close lines a letter is near the next line's, too.
    usual = quantile(np.array([shape.ascent for shape in shapes]), 0.5, np.array([s.letters + 1.0 for s in shapes]))
    is_free = ~covered(boxes[attached], [shape for shape in shapes if shape.ascent > _LARGEST * usual], margin=0)
    letters, attached = letters[is_free], attached[is_free]
    order = np.argsort(boxes.y[letters])
    bases, signs = boxes[letters[order]], boxes[attached[order]]
    x, y = bases.x, bases.y
    reaches = []
    for shape in shapes:
        left, top, right, bottom = shape.bounds
        level = np.arange(*np.searchsorted(y, (top, bottom)))
        level = level[(x[level] > left) & (x[level] < right)]
        base = shape.baseline(x[level])
        is_own = (y[level] < base) & (y[level] > base - shape.ascent)
        rises, falls = (base - signs.top[level])[is_own], (signs.bottom[level] - base)[is_own]
        reaches.append((rises[rises > _BEYOND * shape.ascent], falls[falls > shape.descent + 0.1 * shape.ascent]))
    counts = np.array([len(rises) + len(falls) for rises, falls in reaches])
    is_usual = counts.sum() >= max(2, _COMMON * sum(shape.letters for shape in shapes))
    return [
        replace(shape, marks_above=_farthest(rises), marks_below=_farthest(falls))
        if count and (is_usual or count >= max(3, 3 * _COMMON * shape.letters))
        else shape
        for shape, (rises, falls), count in zip(shapes, reaches, counts.tolist(), strict=True)
    ]


def _farthest(distances: np.ndarray) -> float:
    return quantile(distances, 0.95) if len(distances) else 0.0


def _attached(boxes: Boxes, size: float) -> tuple[Indices, Indices]:
    """Pairs of a letter and a mark that belongs to it, also by way of another mark, as a tone does over a vowel."""
    upper, lower = neighbours(boxes.transposed, band=size / 2, reach=2)
    gaps = boxes.top[lower] - boxes.bottom[upper]
    host, mark, gaps = np.r_[lower, upper], np.r_[upper, lower], np.r_[gaps, gaps]
    a, b = boxes[host], boxes[mark]
    scale = np.where(a.height > 2.5 * size, a.height / 2, size)  # as in a heading
    is_near = (a.shared_width(b) > 0.3 * np.minimum(a.width, b.width)) & (gaps > -0.5 * b.height)
    is_near &= (b.height < _LARGEST * scale) & (b.width < 2 * scale)
    is_near &= gaps < _GAP * scale
    is_letter = boxes.height >= _LARGEST * size
    owners = np.full(len(boxes), -1)

    def attach(fits: Mask, letters: Indices) -> None:
        (pairs,) = np.nonzero(fits)
        pairs = pairs[cheapest(mark[pairs], gaps[pairs])]
        owners[mark[pairs]] = letters[pairs]

    attach(is_near & is_letter[host] & (b.height < a.height), host)
    attach(is_near & (owners[host] >= 0) & (owners[mark] < 0) & ~is_letter[mark], owners[host])
    (attached,) = np.nonzero(owners >= 0)
    return owners[attached], attached
