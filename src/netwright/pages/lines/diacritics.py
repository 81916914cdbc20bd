"""Room in a row's image for the marks above and below its letters, as in Thai, Arabic, Hindi or Vietnamese."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from netwright.pages.boxes import Boxes, Floats, Indices, Mask, cheapest, neighbours, quantile
from netwright.pages.lines.dewarp import Shape, covered
from netwright.pages.marks import Marks

_LARGEST = 0.8  # of its letter's height
_SMALLEST = 0.12  # likewise, across; a speck is less
_GAP = 0.35  # letter heights between a mark and what it stands on
_BEYOND = 1.12  # ascents or descents; a row's image has this much room anyway
_COMMON = 0.05  # of a row's letters have such marks, if they are more than dirt
_TALLEST = 1.4  # ascents that one letter may have, as Thai's vowels do. An initial has more.


def with_room_for_diacritics(shapes: list[Shape], marks: Marks, size: float) -> list[Shape]:
    """On a clean page every mark counts. On a dirty one most are specks, and room for them would shrink the text."""
    if not shapes:
        return shapes
    (visible,) = np.nonzero(marks.areas >= (_SMALLEST * size) ** 2)
    letters, attached = (visible[ends] for ends in _attached(marks.boxes[visible], size))
    boxes, count = marks.boxes, sum(shape.letters for shape in shapes)
    is_stray = (boxes.height < size) & ~covered(boxes, shapes, margin=0)
    is_stray[attached] = False
    is_clean = is_stray.sum() < max(_COMMON * count, len(attached) / 2)
    if is_clean:
        (tall,) = np.nonzero(boxes.height > size)
        letters, attached = np.r_[letters, tall], np.r_[attached, tall]
    reaches = list(_reaches(shapes, boxes, letters, attached))
    counts = np.array([len(rises) + len(falls) for rises, falls in reaches])
    is_usual = is_clean or counts.sum() >= max(2, _COMMON * count)
    return [
        replace(shape, marks_above=_farthest(rises), marks_below=_farthest(falls))
        if count and (is_usual or count >= max(3, 3 * _COMMON * shape.letters))
        else shape
        for shape, (rises, falls), count in zip(shapes, reaches, counts.tolist(), strict=True)
    ]


def _reaches(shapes: list[Shape], boxes: Boxes, letters: Indices, attached: Indices) -> Iterator[tuple[Floats, Floats]]:
    """For each row, how far from its baseline the marks reach that stick out above, and those that do below.

    A letter that is attached to itself stands for its own top.
    """
    order = np.argsort(boxes.y[letters])
    bases, signs, is_letter = boxes[letters[order]], boxes[attached[order]], (letters == attached)[order]
    # In close lines a letter is near the next line's, too.
    usual = quantile(np.array([shape.ascent for shape in shapes]), 0.5, np.array([s.letters + 1.0 for s in shapes]))
    is_free = ~covered(signs, [shape for shape in shapes if shape.ascent > _LARGEST * usual], margin=0)
    x, y, middles = bases.x, bases.y, signs.y
    for shape in shapes:
        left, top, right, bottom = shape.bounds
        level = np.arange(*np.searchsorted(y, (top, bottom)))
        level = level[(x[level] > left) & (x[level] < right)]
        base = shape.baseline(x[level])
        rises, falls = base - signs.top[level], signs.bottom[level] - base
        is_own = (y[level] < base) & (y[level] > base - shape.ascent)
        is_own &= is_free[level] | ((middles[level] > top) & (middles[level] < bottom))
        is_own &= ~is_letter[level] | ((np.abs(falls) < 0.1 * shape.ascent) & (rises < _TALLEST * shape.ascent))
        is_high, is_low = rises > _BEYOND * shape.ascent, falls > shape.descent + 0.1 * shape.ascent
        yield rises[is_own & is_high], falls[is_own & is_low]


def _farthest(distances: Floats) -> float:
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
