"""A training line as a page reader would cut it out.

Stock Tesseract takes the upright box round a line's ink, stretched to its ascenders and descenders, plus 4 pixels
(ccmain/linerec.cpp). Nothing is straightened or cleaned. So on a sloping page the letters are smaller than in a line
that was cut for transcribing, and the box holds strokes of the neighbouring lines and what shows through the paper.
A speck or the edge of the page that is taken for part of the line widens the box further. On scans of books, the boxes
are 1.1 to 2 times as high as the type, and some hold nothing but paper.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from netwright.imaging.decoding import Pixels
from netwright.ocr.training.examples import Example

# Lengths are in heights of the line's ink.
_MARGINS = (0.0, 0.2)
_SIDE_MARGINS = (0.03, 0.3)
_TO_A_SPECK_ABOVE, _TO_A_SPECK_BESIDE = 0.7, 4.0  # at most
_WITH_SPECK_ABOVE, _WITH_SPECK_BESIDE = 0.3, 0.2
_LINE_PITCH = (0.9, 1.35)
_SKEW = 0.005  # radians; the scale of a Laplace distribution, since a few pages slope far more than most
_MOST_DRIFT = 0.7
_STRAY_INK = 0.004  # the share of the ink at the top, and at the bottom, that does not count towards the box
_LEAST_INK_HEIGHT = 0.55  # of the image. Without ascenders or descenders, the box still has room for them.
_LEAST_CONTRAST = 24  # grey levels
_WITH_SURROUNDINGS, _WITH_NEIGHBOUR, _WITH_SHOW_THROUGH = 0.7, 0.5, 0.2
# Word gaps must be this much wider than any other gap, and this near to where the text expects them, in characters.
_CLEAR_GAP, _GAP_TOLERANCE = 1.3, 3.0
_MOST_WORDS_IN_A_PART = 3


@dataclass(frozen=True)
class Ink:
    """The box round a line's ink, its columns that have any, and the grey level of its paper."""

    top: int
    bottom: int
    columns: np.ndarray
    paper: int

    @classmethod
    def of(cls, pixels: Pixels) -> "Ink | None":
        """None unless the line is dark on light."""
        levels = np.bincount(pixels[:, ::2].ravel(), minlength=256).cumsum()
        dark, paper, light = levels.searchsorted(levels[-1] * np.array([0.02, 0.6, 0.98])).tolist()
        if paper - dark < max(_LEAST_CONTRAST, light - paper):
            return None
        is_ink = pixels < dark + 0.6 * (paper - dark)
        above = is_ink.sum(axis=1).cumsum()
        top, bottom = above.searchsorted(above[-1] * np.array([_STRAY_INK, 1 - _STRAY_INK])).tolist()
        lacking = max(round(_LEAST_INK_HEIGHT * len(pixels)) - (bottom + 1 - top), 0)
        return cls(top - (lacking + 1) // 2, bottom + 1 + lacking // 2, is_ink.any(axis=0), paper)


def cut_from_a_page(line: Example, random: Generator) -> Pixels:
    """As high as `line.pixels`, and as much narrower or wider as its letters become smaller or larger."""
    if not (ink := Ink.of(line.pixels)):
        return line.pixels
    height, ink_height = len(line.pixels), ink.bottom - ink.top
    if line.surroundings is not None and random.random() < _WITH_SURROUNDINGS:
        page = line.surroundings
    else:
        page = _made_up_page(line.pixels, ink, random)
    (inked,) = np.nonzero(ink.columns)
    before, after = ink_height * random.uniform(*_SIDE_MARGINS, 2)
    is_widened = random.random() < _WITH_SPECK_BESIDE
    if is_widened:
        before, after = random.permutation([before, ink_height * random.uniform(0.5, _TO_A_SPECK_BESIDE)])
    left, width = inked[0] - before, inked[-1] + 1 + after - inked[0] + before
    above, below = ink_height * random.uniform(*_MARGINS, 2)
    if random.random() < _WITH_SPECK_ABOVE:
        above, below = random.permutation([above, ink_height * random.uniform(_MARGINS[1], _TO_A_SPECK_ABOVE)])
    drift = np.clip(random.laplace(0, _SKEW) * width, -_MOST_DRIFT * ink_height, _MOST_DRIFT * ink_height)
    top = height // 2 + ink.top - above - max(drift, 0)
    step = (above + ink_height + below + abs(drift)) / height
    to_page = np.array([[step, 0, left], [step * drift / width, step, top + (step - 1) / 2]])
    size = max(round(width / step), 1), height
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if step > 1 else cv2.INTER_CUBIC)
    cut = np.asarray(cv2.warpAffine(page, to_page, size, flags=flags, borderValue=(ink.paper,)), np.uint8)
    return _stained(cut, random, edge_on_the_left=before > after) if is_widened else cut


def bare_paper(line: Example, random: Generator) -> Example | None:
    """A box with no text in it, on the line's paper. Unless it has seen such, a model makes up letters for them."""
    if not (ink := Ink.of(line.pixels)):
        return None
    height = len(line.pixels)
    width = min(math.ceil(height * np.exp(random.uniform(-1, 2.3))), line.pixels.shape[1])
    paper = np.full((height, width), ink.paper, np.uint8)
    if random.random() < 0.5:
        paper = _with_show_through(paper, cv2.subtract(paper, line.pixels[:, :width]), random)
    is_upright = random.random() < 0.5
    stained = _stained(paper if is_upright else paper.T, random, edge_on_the_left=random.random() < 0.5)
    return Example(line.name, "", "", np.ascontiguousarray(stained if is_upright else stained.T))


def some_words(line: Example, random: Generator) -> Example:
    """A few words, as in headings and at the ends of paragraphs. The whole line, if its word gaps are in doubt."""
    words = line.labels.split(" ")
    if len(words) <= _MOST_WORDS_IN_A_PART or not (ink := Ink.of(line.pixels)):
        return line
    (inked,) = np.nonzero(ink.columns)
    gaps = np.diff(inked)
    if len(gaps) < len(words):
        return line
    *widest, next_widest = np.argsort(-gaps, kind="stable")[: len(words)]
    spaces = np.sort(widest)
    partings = inked[spaces] + gaps[spaces] // 2
    found = (partings - inked[0]) / (inked[-1] - inked[0]) * len(line.labels)
    expected = np.cumsum([len(word) + 1 for word in words[:-1]]) - 0.5
    if gaps[spaces].min() < _CLEAR_GAP * gaps[next_widest] or np.abs(found - expected).max() > _GAP_TOLERANCE:
        return line
    count = random.integers(1, _MOST_WORDS_IN_A_PART + 1)
    first = random.integers(len(words) - count + 1)
    edges = [0, *partings, len(ink.columns)]
    columns = slice(edges[first], edges[first + count])
    return replace(
        line,
        labels=" ".join(words[first : first + count]),
        pixels=line.pixels[:, columns],
        surroundings=None if line.surroundings is None else line.surroundings[:, columns],
    )


def _made_up_page(pixels: Pixels, ink: Ink, random: Generator) -> Pixels:
    """The line between shifted copies of itself, which have the right type, paper and size."""
    height, width = pixels.shape
    alone = np.asarray(
        cv2.copyMakeBorder(pixels, height // 2, height // 2, 0, 0, cv2.BORDER_CONSTANT, value=(ink.paper,))
    )
    page, pitch = alone.copy(), round((ink.bottom - ink.top) * random.uniform(*_LINE_PITCH))
    strokes = cv2.subtract(np.full_like(alone, ink.paper), alone)
    for rows, shifted in ((np.s_[:-pitch], np.s_[pitch:]), (np.s_[pitch:], np.s_[:-pitch])):
        if random.random() < _WITH_NEIGHBOUR and 0 < pitch < len(page):
            page[rows] = cv2.subtract(page[rows], np.roll(strokes[shifted], random.integers(width), axis=1))
    if random.random() < _WITH_SHOW_THROUGH:
        page = _with_show_through(page, strokes, random)
    return np.asarray(page, np.uint8)


def _with_show_through(page: Any, strokes: Any, random: Generator) -> Any:
    behind = np.roll(strokes[:, ::-1], random.integers(len(page)), axis=0)
    behind = cv2.GaussianBlur(behind, (0, 0), random.uniform(0.8, 2))
    return cv2.addWeighted(page, 1, behind, -random.uniform(0.1, 0.35), 0)


def _stained(pixels: Pixels, random: Generator, edge_on_the_left: bool) -> Pixels:
    """With foxing and grain, and mostly a shadow at one end, as near the edge of a page."""
    height, width = pixels.shape
    spot = random.integers(3, 20)
    coarse = random.exponential(random.uniform(0.005, 0.04), (height // spot + 2, width // spot + 2))
    shade: Any = cv2.resize(coarse.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    shade += random.standard_normal(shade.shape, np.float32) * random.uniform(0, 0.015)
    if random.random() < 0.7:
        shadow = random.uniform(0.1, 0.8) * np.exp(-np.arange(width) / random.uniform(1, 12))
        shade += shadow if edge_on_the_left else shadow[::-1]
    return (pixels * (1 - shade)).clip(0, 255).astype(np.uint8)
