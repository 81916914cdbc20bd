"""The lines that a printer drew: rules, grids, frames and leaders. They are erased, and kept for the layout.

Lengths are in letter heights (`size`), or in a line's own thickness, which tells it from a stroke of a large letter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Boxes, Floats, Indices, Mask, cheapest, connected, members, neighbours, quantile
from netwright.pages.lines.find import small_print
from netwright.pages.marks import Marks, grown

_LONG_ACROSS, _LONG_DOWN = 4.5, 3  # letter heights; a double dash and a tall bracket are shorter
_CROSSBAR = 1.1  # letter heights of a line that is a rule because it joins two others
_SLENDER = 14  # thicknesses in a rule's length; a letter's stem has fewer
_STROKES_IN_A_LETTER = 8  # thicknesses in a letter's height
_BARE = 2.5  # letter heights along which nothing touches a rule. Letters hang all along a Devanagari headline.
_SELDOM = 0.12  # of an underline's length is touched by descenders
_BREAK = 3  # letter heights that may be missing from a rule
_CLOSE_CROP = 0.7  # of the image's width and height
_LEAST_DOTS = 6  # in a leader or a dashed rule; an ellipsis has fewer

Segment = tuple[float, float, float, float]


@dataclass(frozen=True)
class Rules:
    """Each row is (x, y) of one end and (x, y) of the other: from left to right `across`, from top to bottom `down`."""

    across: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    down: Floats = field(default_factory=lambda: np.zeros((0, 4)))


def without_rules(flat: Pixels, marks: Marks, size: float) -> tuple[Pixels, Rules]:
    """Gives `flat` itself if it has none. What crosses a rule or stands on it stays whole."""
    boxes, clean = marks.boxes, flat.copy()
    across: list[Segment] = []
    down: list[Segment] = []
    is_gone = _frames(marks, size)
    for left, top, right, bottom in np.column_stack(boxes[is_gone].sides).tolist():
        across += [(left, top, right, top), (left, bottom, right, bottom)]
        down += [(left, top, left, bottom), (right, top, right, bottom)]
    is_long = (boxes.width > _LONG_ACROSS * size) | (boxes.height > _LONG_DOWN * size)
    for index in np.flatnonzero(is_long & ~is_gone & ~_large_letters(marks, size)).tolist():
        place = marks.place(index, margin=2)
        ink = (marks.labels[place] == index + 1).view(np.uint8)
        erased, level, upright = _rules_in(ink, size)
        if level or upright:
            clean[place][erased] = 255
            origin = np.tile([place[1].start, place[0].start], 2)
            across += [tuple(origin + segment) for segment in level]
            down += [tuple(origin + segment) for segment in upright]
    for pieces in _dotted(marks, size):
        is_gone[pieces] = True
        first, last = boxes[pieces[boxes.x[pieces].argmin()]], boxes[pieces[boxes.x[pieces].argmax()]]
        if np.median(boxes.width[pieces] / boxes.height[pieces]) > 2:
            across.append((float(first.left), float(first.y), float(last.right), float(last.y)))
    for pieces in _broken(boxes, size):
        is_gone[pieces] = True
        first, last = boxes[pieces[boxes.top[pieces].argmin()]], boxes[pieces[boxes.bottom[pieces].argmax()]]
        down.append((float(first.x), float(first.top), float(last.x), float(last.bottom)))
    for index in np.flatnonzero(is_gone).tolist():
        place = marks.place(index, margin=1)
        labels = marks.labels[place]
        clean[place][grown(labels == index + 1, 3, 3) & ((labels == 0) | (labels == index + 1))] = 255
    if not (across or down or is_gone.any()):
        return flat, Rules()
    swapped = [1, 0, 3, 2]
    level_rules, upright_rules = (np.array(segments, np.float64).reshape(-1, 4) for segments in (across, down))
    return clean, Rules(_joined(level_rules, size), _joined(upright_rules[:, swapped], size)[:, swapped])


def _rules_in(ink: Pixels, size: float) -> tuple[Mask, list[Segment], list[Segment]]:
    """The pixels to erase from one mark, and its rules across and down."""
    nothing = np.zeros(ink.shape, np.bool_)
    level, across = _level_rules(ink, size, _LONG_ACROSS, nothing)
    upright, down = _level_rules(np.ascontiguousarray(ink.T), size, _LONG_DOWN, level.T)
    upright = np.ascontiguousarray(upright.T)
    if len(down) > 1:
        level, across = _level_rules(ink, size, _LONG_ACROSS, upright)
    if not (across or down):
        return nothing, [], []
    ruled = level | upright
    rest = Marks.of(ink.view(np.bool_) & ~ruled)
    is_letter = np.minimum(rest.boxes.width, 0.5 * rest.boxes.height) >= 1
    is_letter &= (rest.boxes.height > 0.3 * size) & ((rest.boxes.width > 0.2 * size) | (rest.areas > 0.1 * size**2))
    letters = rest.mask(is_letter)
    # Where a stroke meets a rule, the rule's pixels may be the stroke's too.
    reach = 2 * round(np.count_nonzero(ruled) / sum(max(x1 - x0, y1 - y0) for x0, y0, x1, y1 in across + down)) + 1
    letters |= level & ~upright & grown(letters, reach, 1)
    erased = grown(ink.view(np.bool_) & ~letters, 3, 3) & ~letters & grown(ruled, 7, 7)
    return erased, across, [(y0, x0, y1, x1) for x0, y0, x1, y1 in down]


def _level_rules(ink: Pixels, size: float, least: float, uprights: Mask) -> tuple[Mask, list[Segment]]:
    """Those that are `least` letters long, or that run from one of the `uprights` to another."""
    ruled = np.zeros(ink.shape, np.bool_)
    segments: list[Segment] = []
    shortest = int((_CROSSBAR if uprights.any() else least) * size) | 1
    if ink.shape[1] < shortest:
        return ruled, segments
    # A thin rule that slopes a little has only short runs in any one row of pixels.
    thick = grown(ink.view(np.bool_), 3, 1).view(np.uint8)
    kernel = np.ones((1, shortest), np.uint8)
    runs = cv2.morphologyEx(thick, cv2.MORPH_OPEN, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    if not runs.any():
        return ruled, segments
    found = Marks.of(runs.view(np.bool_))
    for index in range(len(found.areas)):
        rows, columns = place = found.place(index, margin=3)
        run = (found.labels[place] == index + 1) & ink[place].view(np.bool_)
        (inked,) = np.nonzero(counts := run.sum(axis=0))
        length, thickness = len(inked), max(float(np.median(counts[inked])), 1) if len(inked) else 1
        if length < _SLENDER / 2 * thickness:
            continue
        ends = inked[: max(2, round(thickness))], inked[-max(2, round(thickness)) :]
        joins = all((uprights[place][:, end] & run[:, end]).any() for end in ends)
        if joins or (length >= least * size and _is_rule(run, ink[place] & ~uprights[place], thickness, size)):
            ruled[place] |= run
            y0, y1 = (rows.start + float(np.nonzero(run[:, end])[0].mean()) + 0.5 for end in ends)
            segments.append((columns.start + float(inked[0]), y0, columns.start + float(inked[-1]) + 1, y1))
    return ruled, segments


def _is_rule(run: Mask, ink: Pixels, thickness: float, size: float) -> bool:
    """Or else it is part of a word: of Devanagari's headline, Arabic's baseline or a row of serifs."""
    inked = run.any(axis=0)
    touched = (grown(run, 7, 1) & ~grown(run, 5, 1) & ink.view(np.bool_))[:, inked].max(axis=0)
    length, letter = len(touched), max(size, _STROKES_IN_A_LETTER * thickness)
    if length < _SLENDER * thickness:
        return False
    longest_bare = np.diff(np.flatnonzero(np.concatenate([[True], touched, [True]]))).max()
    return bool(touched.mean() < _SELDOM or (longest_bare > _BARE * letter and length > 3 * _BARE * letter))


def _large_letters(marks: Marks, size: float) -> Mask:
    """Tall marks that stand beside one like them, which is neither a sliver nor a grid."""
    (tall,) = np.nonzero(marks.boxes.height > _LONG_DOWN * size)
    boxes, is_letter = marks.boxes[tall], np.zeros(len(marks.areas), np.bool_)
    is_stout = (marks.areas[tall] > 0.12 * boxes.width * boxes.height) & (boxes.width > 0.3 * boxes.height)
    pairs = neighbours(boxes, band=2 * size, reach=2)
    for one, other in (pairs, pairs[::-1]):
        a, b = boxes[one], boxes[other]
        is_beside = (a.shared_height(b) > 0.6 * np.maximum(a.height, b.height)) & (-a.shared_width(b) < 0.5 * a.height)
        is_letter[tall[one[is_beside & is_stout[other] & (a.width < 2 * a.height)]]] = True
    return is_letter


def _frames(marks: Marks, size: float) -> Mask:
    """Thin closed lines round other marks, also with round corners: a plate's, a button's or a form's box."""
    boxes = marks.boxes
    thickness = marks.areas / (2 * (boxes.width + boxes.height))
    is_wide = boxes.width > 2 * boxes.height
    is_frame = np.minimum(boxes.width, boxes.height) > _SLENDER * thickness * np.where(is_wide, 0.6, 1.2)
    is_frame |= is_wide & (boxes.height > np.maximum(1.5 * size, 4 * thickness))  # with the dark round a plate
    is_frame &= (boxes.height >= 0.9 * size) & (np.minimum(boxes.width, boxes.height) >= 12) & (thickness > 0.8)
    heights = boxes.height[~is_frame & (boxes.height > 0.3 * size)]
    tall_letter = quantile(heights, 0.9) if len(heights) else 0
    for index in np.flatnonzero(is_frame).tolist():
        labels, rim = marks.labels[marks.place(index)], int(1.5 * thickness[index]) + 2
        line, corner = labels == index + 1, len(labels) // 3 if is_wide[index] else rim
        sides = [line[:rim, corner:-corner], line[-rim:, corner:-corner]]
        sides += [line.T[:rim, corner:-corner], line.T[-rim:, corner:-corner]]
        is_closed = all(side.size and side.any(axis=0).mean() > 0.9 for side in sides)
        is_frame[index] = is_closed and not line[rim:-rim, corner:-corner].any()
        # A square that is full, or no larger than the other marks, is a character of Chinese or Korean.
        is_full = labels[rim:-rim, rim:-rim].any(axis=1).sum() > 0.6 * len(labels)
        is_frame[index] &= is_wide[index] or not (is_full or len(labels) < 1.2 * tall_letter)
        is_frame[index] |= is_wide[index] and _surrounds_a_plate(line, marks.shape)
    return is_frame


def _surrounds_a_plate(ink: Mask, image: tuple[int, ...]) -> bool:
    """Round a tilted plate in a close crop, the dark has any outline. But its one hole is a rectangle."""
    if min(np.divide(ink.shape, image)) < _CLOSE_CROP:
        return False
    outlines, _ = cv2.findContours(ink.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    holes = [outline for outline in outlines if cv2.contourArea(outline, oriented=True) > 0]
    if not holes:
        return False
    hole = max(holes, key=cv2.contourArea)
    area, (_, _, width, height) = cv2.contourArea(hole), cv2.boundingRect(hole)
    is_untouched = cv2.contourArea(cv2.convexHull(hole)) - area < width + height  # by letters, which would go with it
    return is_untouched and area > max(0.9 * width * height, 0.5 * ink.size)


def _dotted(marks: Marks, size: float) -> Iterator[Indices]:
    """Rows of evenly spaced dots or dashes with nothing between them."""
    boxes = marks.boxes
    is_flat = (boxes.height < 0.4 * size) & (boxes.width < _LONG_ACROSS * size)
    first, second = neighbours(boxes, band=size / 2, reach=1)
    first, second = (ends[is_flat[first] & is_flat[second]] for ends in (first, second))
    a, b = boxes[first], boxes[second]
    fits = (np.abs(a.y - b.y) <= max(1, 0.1 * size)) & (b.left - a.right < 2 * size) & (b.left >= a.right)
    fits &= np.maximum(a.width, b.width) <= 2 * np.minimum(a.width, b.width) + 1
    for pieces in _chains(len(boxes), first[fits], second[fits], _LEAST_DOTS):
        steps = np.diff(np.sort(boxes.x[pieces]))
        is_even = (np.abs(steps - np.median(steps)) <= 0.2 * np.median(steps) + 1).mean() > 0.7
        if is_even and len(small_print(boxes[pieces], marks.areas[pieces])) < len(pieces) / 3:
            yield pieces


def _broken(boxes: Boxes, size: float) -> Iterator[Indices]:
    """The pieces of a worn rule between columns. One is taller than any letter, unlike in a column of 1s."""
    (thin,) = np.nonzero((boxes.width < np.maximum(0.25 * size, boxes.height / 30)) & (boxes.height > 2 * boxes.width))
    slivers = boxes[thin].transposed
    first, second = neighbours(slivers, band=size / 2, reach=2)
    a, b = slivers[first], slivers[second]
    fits = (a.shared_height(b) > -0.1 * size) & (b.left - a.right < _BREAK * size)
    for pieces in _chains(len(thin), first[fits], second[fits], 3):
        lengths, whole = slivers.width[pieces], slivers.right[pieces].max() - slivers.left[pieces].min()
        if lengths.max() > 2.2 * size and whole > 2 * _LONG_DOWN * size:
            yield thin[pieces]


def _chains(count: int, first: Indices, second: Indices, least: int) -> Iterator[Indices]:
    groups = connected(count, first, second)
    (chosen,) = np.nonzero(np.bincount(groups)[groups] >= least) if count else (groups,)
    return (chosen[group] for group in members(groups[chosen]))


def _joined(rules: Floats, size: float) -> Floats:
    """Level rules that continue each other become one."""
    left, start, right, end = rules.T
    spans = Boxes(left, np.minimum(start, end) - size / 2, right, np.maximum(start, end) + size / 2)
    first, second = neighbours(spans, band=size)
    gaps, offsets = left[second] - right[first], np.abs(start[second] - end[first])
    fits = (np.abs(gaps) < _BREAK * size) & (offsets < size / 2)
    first, second, offsets = first[fits], second[fits], offsets[fits]
    best = cheapest(first, offsets) & cheapest(second, offsets)
    groups = members(connected(len(rules), first[best], second[best]))
    ends = [(*rules[group[left[group].argmin()], :2], *rules[group[right[group].argmax()], 2:]) for group in groups]
    return np.array(ends, np.float64).reshape(-1, 4)
