"""Reading the images of rows with one model or several, into words that know where they are."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from netwright.imaging.decoding import Pixels
from netwright.pages.lines.dewarp import Shape, Strip
from netwright.pages.recognisers.interface import Recogniser, Spelled

# These were chosen on pages made of the shared training lines and of rendered text.
_SURE = 0.85  # a row whose words all have this confidence is not given to further models
_SECOND_LOOK = 0.6  # a row with a word below this confidence is read again, from further away
_FURTHER = 0.07  # of a strip's height, above and below
_HOPELESS = 0.5


@dataclass(frozen=True)
class Placed:
    """A word and the columns of its strip that its ink takes up."""

    spelled: Spelled
    language: str
    left: int
    right: int


@dataclass(frozen=True)
class Row:
    shape: Shape
    strip: Strip
    words: list[Placed]
    number_in_file: int | None = None  # if PAGE or ALTO gave it; the text goes back into that line

    @property
    def length(self) -> int:
        return sum(len(word.spelled.symbols) + 1 for word in self.words) - bool(self.words)


def read_once(recogniser: Recogniser, strips: Sequence[Strip], padding: float = 0) -> list[list[Placed]]:
    """`padding` is the share of a strip's height that is added above and below."""
    readings = recogniser.read([_padded(strip.pixels, padding) for strip in strips])
    return [_placed(words, recogniser.language, strip) for words, strip in zip(readings, strips, strict=True)]


def read_twice(recogniser: Recogniser, strips: Sequence[Strip]) -> list[list[Placed]]:
    readings = read_once(recogniser, strips)
    unsure = [
        index
        for index, words in enumerate(readings)
        if _least_confidence(words) < _SECOND_LOOK and (len(words) < 2 or certainty(words) > _HOPELESS)
    ]
    for index, words in zip(unsure, read_once(recogniser, [strips[i] for i in unsure], _FURTHER), strict=True):
        readings[index] = best_of(readings[index], words)
    return readings


def read_raw(recogniser: Recogniser, strip: Strip, like_tesseract: bool) -> list[Placed]:
    return _placed(recogniser.read_raw(strip.pixels, like_tesseract), recogniser.language, strip)


def _padded(pixels: Pixels, padding: float) -> Pixels:
    if not (rows := round(padding * len(pixels))):
        return pixels
    paper = float(np.median(pixels[::2, ::4]))
    return np.asarray(cv2.copyMakeBorder(pixels, rows, rows, 0, 0, cv2.BORDER_CONSTANT, value=(paper,)))


def _placed(words: Sequence[Spelled], language: str, strip: Strip) -> list[Placed]:
    """Words part in the widest blank stretch between their symbols, and shrink to the ink between the partings."""
    inked = strip.ink.max(axis=0)
    edges = np.flatnonzero(np.diff(inked, prepend=True, append=True)).reshape(-1, 2).tolist()
    starts, ends, cuts = [start for start, _ in edges], [end for _, end in edges], [0]
    for before, after in pairwise(words):
        low, high = before.spans[-1][0], after.spans[0][1]
        near = edges[bisect_left(ends, low) : bisect_left(starts, high)]
        blanks = [(min(end, high) - max(start, low), (start + end) // 2) for start, end in near]
        width, middle = max(blanks, default=(0, 0))
        cuts.append(max(cuts[-1], middle if width > 0 else round((low + high) / 2)))
    placed = []
    for word, (start, end) in zip(words, pairwise([*cuts, len(inked)]), strict=False):
        (columns,) = np.nonzero(inked[start:end])
        first, last = columns[[0, -1]].tolist() if len(columns) else (0, max(end - start - 1, 0))
        placed.append(Placed(word, language, start + first, start + last + 1))
    return placed


def read_strips(recognisers: Sequence[Recogniser], strips: Sequence[Strip]) -> list[list[Placed]]:
    """With several models, each word is taken from the one that is surest of it."""
    readings: list[list[Placed]] = [[] for _ in strips]
    for recogniser in recognisers:
        wanted = [index for index, words in enumerate(readings) if _least_confidence(words) < _SURE]
        for index, words in zip(wanted, read_twice(recogniser, [strips[i] for i in wanted]), strict=True):
            readings[index] = best_of(readings[index], words)
    return readings


def _least_confidence(words: Sequence[Placed]) -> float:
    return min((word.spelled.confidence for word in words), default=0)


def best_of(first: list[Placed], second: list[Placed]) -> list[Placed]:
    """Readings are compared between the spaces on which they agree."""
    stretches: list[defaultdict[int, list[Placed]]] = []
    reached = -1
    candidates = [(side, word) for side, words in enumerate((first, second)) for word in words]
    for side, word in sorted(candidates, key=lambda pair: pair[1].left):
        if word.left >= reached:
            stretches.append(defaultdict(list))
        stretches[-1][side].append(word)
        reached = max(reached, word.right)
    return [word for rivals in stretches for word in max(rivals.values(), key=merit)]


def certainty(words: Sequence[Placed]) -> float:
    """The mean probability of the symbols."""
    probabilities = [probability for word in words for probability in word.spelled.probabilities]
    return sum(probabilities) / len(probabilities) if probabilities else 0.0


def merit(words: Sequence[Placed]) -> float:
    count = sum(len(word.spelled.symbols) for word in words)
    return sum(len(w.spelled.symbols) * w.spelled.confidence for w in words) / count + certainty(words)
