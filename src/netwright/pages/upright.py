"""A second opinion on a vertical column, from the model for ordinary lines, which knows Chinese characters far better.

The characters are square and evenly spaced, so each can be turned by itself to make a line. Punctuation and kana have
other forms or places in a column, and stay as the vertical model has read them.
"""

import unicodedata
from collections.abc import Sequence
from statistics import fmean

import cv2
import numpy as np
from rapidfuzz.distance import Levenshtein

from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Floats
from netwright.pages.lines.dewarp import Strip
from netwright.pages.recognisers.interface import Span, Spelled

_PITCHES = 0.95, 1.45  # from one character to the next, in widths of the column's ink
_STEP = 0.05  # of a character, by which the places of the cuts are varied
_LONGEST = 200  # characters
_MARGIN = 0.1  # characters above and below the line
_SURE = 0.9  # the probability of a character that only the second opinion has

_Symbol = tuple[str, int, Span, float]


def set_in_a_line(strip: Strip) -> tuple[Pixels, int]:
    """`strip` is a column that lies with its top to the left. Also gives where on the strip the line begins."""
    left, top, length, width = cv2.boundingRect(strip.ink.view(np.uint8))
    if not 0 < width < length < _LONGEST * width:
        return np.ascontiguousarray(np.rot90(strip.pixels, -1)), 0
    cuts = left + _cuts(strip.ink[:, left : left + length].sum(axis=0), width)
    pitch, margin = round(cuts[1] - cuts[0]), round(_MARGIN * width)
    column = np.pad(strip.pixels[top : top + width], ((0, 0), (2 * pitch,) * 2), constant_values=255)
    line = np.full((pitch + 2 * margin, column.shape[1]), 255, np.uint8)
    starts = np.rint(cuts[:-1]).astype(int) + 2 * pitch
    places = (starts + (pitch - width) // 2).tolist()
    for start, place in zip(starts.tolist(), places, strict=True):
        line[margin : margin + pitch, place : place + width] = np.rot90(column[:, start : start + pitch], -1)
    first = places[0] - margin
    return np.ascontiguousarray(line[:, first : places[-1] + width + margin]), first - 2 * pitch


def _cuts(amounts: np.ndarray, width: int) -> Floats:
    """The evenly spaced places, from before the first character to after the last, that cross the least ink."""
    length = len(amounts)
    blurred = cv2.GaussianBlur(np.pad(amounts, 2 * width).astype(np.float32)[None], (0, 0), _STEP * width)[0]
    # The first and the last character may be as thin as a stroke, in the middle of its square.
    before, after = (slack.ravel() for slack in np.meshgrid(*[np.arange(0, 0.55, _STEP) * width] * 2))
    spans, best = length + before + after, (np.inf, np.array([0.0, length]))
    for count in range(max(1, int(length / (_PITCHES[1] * width))), int(length / (_PITCHES[0] * width)) + 3):
        fits = (spans >= count * _PITCHES[0] * width) & (spans <= count * _PITCHES[1] * width)
        if fits.any():
            cuts = spans[fits, None] * np.linspace(0, 1, count + 1) - before[fits, None]
            costs = blurred[np.rint(cuts).astype(np.intp) + 2 * width].mean(axis=1)
            best = min(best, (costs.min(), cuts[costs.argmin()]), key=lambda pair: pair[0])
    return best[1]


def with_second_opinion(words: Sequence[Spelled], others: Sequence[Spelled], offset: int = 0) -> list[Spelled]:
    """`words`, with the Chinese characters of which the `others` are surer. Their line begins at `offset`."""
    own = _symbols(words)
    rivals = [(text, kind, (x0 + offset, x1 + offset), odds) for text, kind, (x0, x1), odds in _symbols(others)]
    owners = [number for number, word in enumerate(words) for _ in word.symbols]
    chosen: list[list[_Symbol]] = [[] for _ in words]
    for start, end, first, last in _stretches(own, rivals):
        old, new = own[start:end], rivals[first:last]
        needed = fmean(symbol[3] for symbol in old) if old else _SURE
        is_better = len(new) >= len(old) and fmean(symbol[3] for symbol in new) > needed
        if is_better and all(_is_chinese(symbol[0]) for symbol in old + new):
            chosen[owners[min(start, len(own) - 1)]] += new
        else:
            for index in range(start, end):
                chosen[owners[index]].append(own[index])
    return [_spelled(symbols, word.is_known) for word, symbols in zip(words, chosen, strict=True) if symbols]


def _spelled(symbols: list[_Symbol], is_known: bool) -> Spelled:
    texts, classes, spans, probabilities = zip(*symbols, strict=True)
    return Spelled(texts, classes, spans, probabilities, is_known)


def _stretches(own: list[_Symbol], rivals: list[_Symbol]) -> list[tuple[int, int, int, int]]:
    """Where each begins and ends in both. They have one symbol each, unless the readings differ in length there."""
    same = Levenshtein.opcodes([symbol[0] for symbol in own], [symbol[0] for symbol in rivals]).as_matching_blocks()
    stretches, start, first = [], 0, 0
    for end, last, count in same if own else ():
        if end - start != last - first:
            stretches.append((start, end, first, last))
            start, first = end, last
        stretches += [(start + k, start + k + 1, first + k, first + k + 1) for k in range(end - start + count)]
        start, first = end + count, last + count
    return stretches


def _symbols(words: Sequence[Spelled]) -> list[_Symbol]:
    return [each for w in words for each in zip(w.symbols, w.bidi_classes, w.spans, w.probabilities, strict=True)]


def _is_chinese(symbol: str) -> bool:
    return unicodedata.name(symbol[0], "").startswith("CJK UNIFIED")
