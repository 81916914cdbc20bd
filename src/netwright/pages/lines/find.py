"""Finding rows of text among a page's marks: letters join into words, and words into rows, which end at gutters.

A row is a line of one column, or a cell of a table. Much of what is found in a picture is no text; reading tells.
"""

from itertools import compress

import numpy as np

from netwright.pages.boxes import (
    Boxes,
    Floats,
    Indices,
    Mask,
    cheapest,
    connected,
    group_quantile,
    members,
    neighbours,
    places_in_runs,
    quantile,
)
from netwright.pages.layout.separators import Gutters
from netwright.pages.lines.dewarp import Shape, covered, fitted
from netwright.pages.lines.diacritics import with_room_for_diacritics
from netwright.pages.lines.merge import Fragment, is_dash, is_dot, merged_rows
from netwright.pages.lines.stems import stand_like_capitals
from netwright.pages.marks import Marks

LEAST_HEIGHT = 5  # pixels of a letter
_LETTERS_IN_A_WORD = 8  # longer runs are cut, so that a box can follow a line that bends
_WIDEST_SPACE = 2.5  # letter heights; wider ones are bridged when rows are merged
_FULL_STOP = 0.1  # letter heights across, in a light typeface
_IN_A_GRID = 4  # marks; a Chinese character may enclose a few
_MOST_GRIDS = 32
_SOLID = 0.7  # of its box is filled by a dot
_IN_A_HEADLINE, _IN_A_LINE = 100, 10  # letters, at most and at least
_PASSES = 3


def find_rows(marks: Marks, rules: Floats) -> list[Shape]:
    """`rules` are those that run down the page. Each further pass looks for smaller print among the marks left."""
    shapes: list[Shape] = []
    unused = np.ones(len(marks.boxes), np.bool_)
    slivers: list[Shape] = []
    for number in range(_PASSES):
        size = letter_size(marks.boxes[unused], marks.areas[unused], least_letters=4 if number else 1)
        if not size:
            break
        rows = with_room_for_diacritics(_rows(marks, rules, unused, size), marks, size)
        shapes += [shape for shape in rows if shape.letters >= 3 or not (number or _is_sliver(shape))]
        slivers += [shape for shape in rows if shape.letters == 1 and not number and _is_sliver(shape)]
        unused &= marks.boxes.height < 0.75 * size
        # A whole line of small print fits into the margin that a headline would have.
        for is_headline, margin in ((False, 0.25), (True, 0.0)):
            alike = [shape for shape in shapes if (shape.ascent > 4 * size) == is_headline]
            unused[unused] = ~covered(marks.boxes[unused], alike, margin)
    return shapes + _lone_dashes(marks, shapes) + _lone_stems(slivers, shapes)


def single_row(marks: Marks) -> list[Shape]:
    """All the marks as one row, if there are any."""
    boxes = marks.boxes
    if not len(boxes):
        return []
    size = quantile(boxes.height, 0.5, marks.areas)
    letters, is_visible = boxes[boxes.height >= 0.6 * size], marks.areas >= min(0.02 * size**2, marks.areas.max())
    shape = fitted(letters, boxes.left[is_visible].min(), boxes.right[is_visible].max())
    dots = boxes[is_dot(boxes, shape.baseline(boxes.x.clip(shape.left, shape.right)), shape.ascent, marks.stroke)]
    dots = dots[(dots.right > shape.left - shape.ascent) & (dots.left < shape.right + shape.ascent)]
    shape = shape.between(dots.left.min(initial=shape.left), dots.right.max(initial=shape.right))
    return with_room_for_diacritics([shape], marks, size)


def _lone_dashes(marks: Marks, shapes: list[Shape]) -> list[Shape]:
    """Far from any row, but level with the middle of one, as in an empty cell of a table."""
    boxes = marks.boxes
    dashes = boxes[(boxes.width > 2.5 * boxes.height) & (marks.areas > 0.7 * boxes.width * boxes.height)]
    dashes = dashes[~covered(dashes, shapes)]
    rows = sorted((shape for shape in shapes if shape.letters >= 3), key=lambda shape: shape.curve[0])
    found = []
    for index, below in enumerate(np.searchsorted([shape.curve[0] for shape in rows], dashes.y).tolist()):
        dash = dashes[index]
        if below < len(rows) and is_dash(dash, rows[below].curve[0], rows[below].ascent):
            row, ends = rows[below], (float(dash.left), float(dash.right))
            found.append(Shape(*ends, (row.curve[0], 0, 0), row.x_height, row.ascent, row.descent, 1))
    return found


def _lone_stems(slivers: list[Shape], shapes: list[Shape]) -> list[Shape]:
    is_free = ~covered(Boxes.of(shape.bounds for shape in slivers), shapes)
    return list(compress(slivers, is_free & stand_like_capitals(slivers, shapes)))


def _is_sliver(shape: Shape) -> bool:
    return shape.right - shape.left < max(0.16 * shape.ascent, 3)


def letter_size(boxes: Boxes, areas: np.ndarray, least_letters: int = 1) -> float:
    """The usual height of the marks that stand in rows, or 0 if there are none."""
    is_letter = _may_be_letters(boxes, areas, LEAST_HEIGHT)
    letters = boxes[is_letter]
    chains = _chains(letters, *neighbours(letters, band=LEAST_HEIGHT))
    lengths = np.bincount(chains)[chains]
    for least in range(4, max(least_letters, 2) - 1, -1):
        if len(chosen := letters[lengths >= least]):
            return _body_size(chosen, areas[is_letter][lengths >= least])
    if least_letters > 1 or not len(letters):
        return 0.0
    chosen = letters[~_are_grids(letters, areas[is_letter])]
    return quantile(chosen.height, 0.5, np.minimum(chosen.width, chosen.height))


def _body_size(letters: Boxes, areas: np.ndarray) -> float:
    """By their widths, so that specks count for little. But a headline does not outweigh the few lines under it."""
    widths = np.minimum(letters.width, 3 * letters.height)
    size = quantile(letters.height, 0.5, widths)
    is_large = letters.height > size / 3
    is_body = ~is_large & (letters.height >= 2 * LEAST_HEIGHT) & (areas < _SOLID * letters.width * letters.height)
    if is_large.sum() < _IN_A_HEADLINE and is_body.sum() >= _IN_A_LINE:
        return quantile(letters.height[is_body], 0.5, widths[is_body])
    return size


def _are_grids(boxes: Boxes, areas: np.ndarray) -> Mask:
    """Thin lines round several far smaller marks. Where those are lone characters, the lines would outweigh them."""
    is_grid = np.zeros(len(boxes), np.bool_)
    (thin,) = np.nonzero(areas < 0.25 * boxes.width * boxes.height)
    for index in thin[np.argsort(-areas[thin])[:_MOST_GRIDS]].tolist():
        grid = boxes[index]
        inside = (boxes.shared_width(grid) >= boxes.width) & (boxes.shared_height(grid) >= boxes.height)
        is_grid[index] = np.count_nonzero(inside & (boxes.width < grid.width / 3)) >= _IN_A_GRID
    return is_grid


def standing_in_rows(boxes: Boxes, areas: np.ndarray, least_letters: int, least_height: int = LEAST_HEIGHT) -> Indices:
    """Which of these marks do, as the letters of a word."""
    (chosen,) = np.nonzero(_may_be_letters(boxes, areas, least_height))
    chains = _chains(boxes[chosen], *neighbours(boxes[chosen], band=LEAST_HEIGHT))
    return chosen[np.bincount(chains)[chains] >= least_letters]


def small_print(boxes: Boxes, areas: np.ndarray) -> Indices:
    """Which of these marks are letters, however small beside a headline. Dots and dashes may stand in rows too, but
    they are solid."""
    chosen = standing_in_rows(boxes, areas, 3)
    return chosen[areas[chosen] < _SOLID * boxes.width[chosen] * boxes.height[chosen]]


def _may_be_letters(boxes: Boxes, areas: np.ndarray, least_height: float) -> Mask:
    width, height = boxes.width, boxes.height
    is_rule = (width > 25 * height) | (height > 25 * width) | ((width > 5 * height) & (areas > 0.75 * width * height))
    return (height >= least_height) & ~is_rule & (areas > 0.06 * width * height)


def _chains(letters: Boxes, first: Indices, second: Indices) -> Indices:
    """Groups of letters in which each is the other's closest fitting neighbour."""
    a, b = letters[first], letters[second]
    taller, shorter = np.maximum(a.height, b.height), np.minimum(a.height, b.height)
    shared, gaps = a.shared_height(b), b.left - a.right
    fits = (shorter > 0.42 * taller) & (shared > 0.6 * shorter) & (gaps < np.minimum(0.6 * taller, 0.9 * shorter))
    fits &= (b.right > a.right) | (a.height < 1.5 * b.height)  # or else the first is a box round the second
    first, second, costs = first[fits], second[fits], (b.left - a.left + taller - shared)[fits]
    mutual = cheapest(first, costs) & cheapest(second, costs)
    return connected(len(letters), first[mutual], second[mutual])


def _rows(marks: Marks, rules: Floats, unused: Mask, size: float) -> list[Shape]:
    is_letter = unused & _may_be_letters(marks.boxes, marks.areas, max(LEAST_HEIGHT, 0.6 * size))
    letters = _untangled(marks.boxes[is_letter], size)
    if not len(letters):
        return []
    word_of = _words(letters, size)
    shares = (0, 0.5, 1, 0.5)  # A word has its letters' outer ends, and their median top and bottom.
    words = Boxes(*(group_quantile(side, word_of, share) for side, share in zip(letters.sides, shares, strict=True)))
    is_small = unused & ~is_letter & (marks.boxes.width < 5 * size) & (marks.boxes.height < size)
    small = marks.boxes[is_small & (marks.areas >= max(2, (_FULL_STOP * size) ** 2))]
    words = _with_punctuation(words, marks.boxes[is_small & (marks.areas >= max(3, 0.018 * size**2))], size)
    first, second = _following(words, size)
    gutters = Gutters(words, first, second, rules, size)
    a, b = words[first], words[second]
    gaps, heights = b.left - a.right, np.minimum(a.height, b.height)
    joined = (gaps < _WIDEST_SPACE * heights) & ((gaps < 0.8 * heights) | ~gutters.cross(a.right, b.left, a.y))
    joined &= ~gutters.is_ruled(a.x, b.x, a.y)
    row_of = connected(len(words), first[joined], second[joined])
    lefts, rights = group_quantile(words.left, row_of, 0), group_quantile(words.right, row_of, 1)
    fragments = [
        Fragment(letters[indices], fitted(letters[indices], lefts[row], rights[row]))
        for row, indices in enumerate(members(row_of[word_of]))
    ]
    return merged_rows(fragments, small, gutters, size, marks.stroke)


def _untangled(letters: Boxes, size: float) -> Boxes:
    """A mark in which the letters of two rows touch is replaced by a box in each of them. An initial stays whole."""
    first, second = neighbours(letters, band=size / 2)
    tall, other = np.concatenate([first, second]), np.concatenate([second, first])
    a, b = letters[tall], letters[other]
    close = (-a.shared_width(b) < 1.5 * size) & (a.shared_height(b) > 0.5 * b.height)
    close &= (a.height > 2.3 * size) & (a.height < 7 * size) & (b.height < np.minimum(0.6 * a.height, 2.2 * size))
    tall, a, b = tall[close], a[close], b[close]
    highest, lowest = np.full(len(letters), np.inf), np.full(len(letters), -np.inf)
    np.minimum.at(highest, tall, b.bottom)
    np.maximum.at(lowest, tall, b.top)
    has_left, has_right = (np.isin(np.arange(len(letters)), tall[side]) for side in (b.x < a.left, b.x > a.right))
    is_initial = ~has_left & has_right & (letters.width > 0.45 * letters.height)
    tangled = (lowest > highest) & ~is_initial
    return letters[~tangled] + Boxes(a.left, b.top, a.right, b.bottom)[tangled[tall]]


def _words(letters: Boxes, size: float) -> Indices:
    chains = _chains(letters, *neighbours(letters, band=size / 2))
    lengths = np.bincount(chains)
    parts = np.empty(len(letters), np.intp)
    chain_lengths = np.repeat(lengths, lengths)
    words_in_chain = chain_lengths // _LETTERS_IN_A_WORD + 1
    parts[np.lexsort((letters.left, chains))] = places_in_runs(lengths) * words_in_chain // chain_lengths
    return np.unique(chains * (parts.max() + 1) + parts, return_inverse=True)[1]


def _with_punctuation(words: Boxes, small: Boxes, size: float) -> Boxes:
    """Widened by the small marks next to them, and by those next to these."""
    grown = Boxes(words.left, words.top - 0.5 * words.height, words.right, words.bottom + 0.3 * words.height)
    first, second = neighbours(grown + small, band=size / 2, reach=4)
    word, mark = np.minimum(first, second), np.maximum(first, second) - len(words)
    mixed = (word < len(words)) & (mark >= 0)
    word, marks = word[mixed], small[mark[mixed]]
    level = (marks.y > grown.top[word]) & (marks.y < grown.bottom[word]) & (marks.height > 0.08 * words.height[word])
    word, marks = word[level], marks[level]
    left, right, heights = words.left.copy(), words.right.copy(), words.height[word]
    for _ in range(3):
        near = np.maximum(marks.left - right[word], left[word] - marks.right) < 0.55 * heights
        np.minimum.at(left, word[near], marks.left[near])
        np.maximum.at(right, word[near], marks.right[near])
    return Boxes(left, words.top, right, words.bottom)


def _following(words: Boxes, size: float) -> tuple[Indices, Indices]:
    """The pairs of words that follow each other in a row."""
    first, second = neighbours(words, band=size / 2)
    a, b = words[first], words[second]
    taller, shorter = np.maximum(a.height, b.height), np.minimum(a.height, b.height)
    level = (a.shared_height(b) > 0.55 * shorter) & (shorter > 0.4 * taller)
    first, second, gaps = first[level], second[level], (b.left - a.right)[level]
    nearest = (gaps < 0.3 * size) | (cheapest(first, gaps) & cheapest(second, gaps))
    return first[nearest], second[nearest]
