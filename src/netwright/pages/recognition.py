"""Reading the images of rows with one model or several, into words that know where they are."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise

import cv2
import numpy as np

from netwright.files.parallel import chunked, parallel_map
from netwright.formats.tesseract.unicharset import BidiClass
from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Mask, quantile
from netwright.pages.lines.dewarp import Shape, Strip, cut_out
from netwright.pages.lines.stems import stand_like_capitals
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.recognisers.interface import Look, Recogniser, Spelled

_SURE = 0.85  # a row whose words all have this confidence is not given to further models
_SECOND_LOOK = 0.7  # a row with a word below this confidence is given the recogniser's next look
_KNOWN = 0.03  # of certainty, that a reading gains by being in the dictionary
_HOPELESS = 0.5
_LONE = 1.2  # heights across a strip of one or two characters
_ROWS_AT_ONCE = 32
_POINTS, DASHES = (".", ","), ("-", "−", "–", "—")
_THINNEST_DOT = 0.45  # across, against the mean length of the level runs of the digits' ink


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


@dataclass(frozen=True)
class RowReader:
    """Recognisers for one direction of writing. The vertical ones take a column that lies with its top to the left.

    `horizontal` is a vertical one's sibling for ordinary lines, which gives a second opinion.
    """

    recognisers: Sequence[Recogniser]
    threads: int
    is_vertical: bool = False
    horizontal: Recogniser | None = None

    def rows(self, sheet: Sheet, shapes: Sequence[Shape]) -> list[Row]:
        def read(indices: Sequence[int]) -> list[Row]:
            chosen = [shapes[index] for index in indices]
            return self.read(chosen, [cut_out(shape, sheet.flat, sheet.marks) for shape in chosen])

        order = sorted(range(len(shapes)), key=lambda i: (shapes[i].left - shapes[i].right) / shapes[i].ascent)
        batches = list(chunked(order, _ROWS_AT_ONCE if self.threads == 1 else _ROWS_AT_ONCE // 4))
        results = (
            parallel_map(read, batches, self.threads) if min(self.threads, len(batches)) > 1 else map(read, batches)
        )
        rows = dict(zip(order, (row for batch in results for row in batch), strict=True))
        return [rows[index] for index in range(len(shapes))]

    def read(self, shapes: Sequence[Shape], strips: Sequence[Strip]) -> list[Row]:
        readings = read_strips(self.recognisers, strips)
        if self.horizontal:
            readings = _with_second_opinions(self.horizontal, strips, readings)
        return [Row(*parts) for parts in zip(shapes, strips, readings, strict=True)]


def _with_second_opinions(
    recogniser: Recogniser, columns: Sequence[Strip], readings: Sequence[list[Placed]]
) -> list[list[Placed]]:
    from netwright.pages.upright import set_in_a_line, with_second_opinion

    lines = list(map(set_in_a_line, columns))
    opinions = recogniser.read([_shown(pixels, recogniser.looks[0]) for pixels, _ in lines])
    merged = []
    for strip, words, others, (_, offset) in zip(columns, readings, opinions, lines, strict=True):
        spelled = with_second_opinion([word.spelled for word in words], others, offset)
        merged.append(_placed(spelled, words[0].language, strip) if words else [])
    return merged


def read_once(recogniser: Recogniser, strips: Sequence[Strip], look: Look) -> list[list[Placed]]:
    readings = recogniser.read([_shown(strip.pixels, look) for strip in strips])
    if look.stretch != 1:
        readings = [[_unstretched(word, look.stretch) for word in words] for words in readings]
    placed = (_placed(words, recogniser.language, strip) for words, strip in zip(readings, strips, strict=True))
    return [
        [word for word in words if not _is_made_up(word, strip)] for words, strip in zip(placed, strips, strict=True)
    ]


def _is_made_up(word: Placed, strip: Strip) -> bool:
    """In a wide space, as between two cells, a model may see a dash or the like where there is no ink."""
    return not any(map(str.isalnum, word.spelled.symbols)) and not strip.ink[:, word.left : word.right].any()


def read_until_sure(recogniser: Recogniser, strips: Sequence[Strip]) -> list[list[Placed]]:
    readings = read_once(recogniser, strips, recogniser.looks[0])
    known = 1 if recogniser.has_users_words else _KNOWN  # The user's words go before a surer misreading.
    for look in recogniser.looks[1:]:
        unsure = [
            index
            for index, words in enumerate(readings)
            if _least_confidence(words) < _SECOND_LOOK and (len(words) < 2 or certainty(words) > _HOPELESS)
        ]
        for index, words in zip(unsure, read_once(recogniser, [strips[i] for i in unsure], look), strict=True):
            readings[index] = best_of(readings[index], words, partial(_merit_of_a_look, known=known))
    lone = [i for i, strip in enumerate(strips) if _is_lone(strip) and _least_confidence(readings[i]) < _SURE]
    for index, words in zip(lone, _read_in_company(recogniser, [strips[i] for i in lone]), strict=True):
        readings[index] = best_of(readings[index], words, _merit_of_a_look)
    return [_with_leading_sign(recogniser, strip, words) for strip, words in zip(strips, readings, strict=True)]


def _with_leading_sign(recogniser: Recogniser, strip: Strip, words: list[Placed]) -> list[Placed]:
    """Models have seen few lines that begin with a decimal point. They pass over it, or make an A of it and a 4. They
    do read it between digits, so the number is shown after a copy of its own digits."""
    if not words:
        return words
    first = words[0]
    digits, signs = _sign_before(strip.ink[:, first.left : first.right])
    if not signs or first.spelled.symbols[0] in signs:
        return words
    number = strip.pixels[:, first.left : first.right]
    space = np.full((len(number), max(1, len(number) // 10)), quantile(strip.pixels.ravel(), 0.7), np.uint8)
    before = np.hstack([space, number[:, digits:], space])
    (reading,) = recogniser.read([_shown(np.hstack([before, number, space]), recogniser.looks[0])])
    shift = first.left - before.shape[1]
    parts = [
        (symbol, word.bidi_classes[i], (word.spans[i][0] + shift, word.spans[i][1] + shift), word.probabilities[i])
        for word in reading
        for i, symbol in enumerate(word.symbols)
    ]
    if len(parts) < 3 or len(parts) % 2 == 0:
        return words
    symbols, classes, spans, probabilities = zip(*parts[len(parts) // 2 :], strict=True)
    copy = tuple(part[0] for part in parts[: len(parts) // 2])
    if symbols[0] not in signs or not symbols[1].isdecimal() or symbols[1:] not in (copy, first.spelled.symbols):
        return words
    return [replace(first, spelled=Spelled(symbols, classes, spans, probabilities, reading[-1].is_known)), *words[1:]]


def _sign_before(ink: Mask) -> tuple[int, tuple[str, ...]]:
    """The column of a number's first digit, and the signs that a low mark close before it may be. A speck is none."""
    blanks = np.flatnonzero(~ink.any(axis=0))
    if not len(blanks) or not ink[:, 0].any():
        return 0, ()
    mark, rest = ink[:, : blanks[0]], ink[:, blanks[0] :]
    mark_rows, digit_rows = (np.flatnonzero(part.any(axis=1)) for part in (mark, rest))
    height, gap = len(digit_rows), rest.any(axis=0).argmax()
    stroke = np.count_nonzero(rest) / np.count_nonzero(rest[:, 1:] > rest[:, :-1])
    if len(mark_rows) > 0.4 * height or gap > 0.6 * height or np.count_nonzero(mark) < (_THINNEST_DOT * stroke) ** 2:
        return 0, ()
    if digit_rows[-1] - mark_rows[-1] < 0.2 * height:
        return int(blanks[0] + gap), _POINTS if mark.shape[1] < 2 * len(mark_rows) else ()
    return int(blanks[0] + gap), DASHES if mark.shape[1] > 1.5 * len(mark_rows) else ()


def _is_lone(strip: Strip) -> bool:
    height, width = strip.ink.shape
    return width < _LONE * height


def _read_in_company(recogniser: Recogniser, strips: Sequence[Strip]) -> list[list[Placed]]:
    """Models have seen few lines of one character, so it is read between two copies of itself."""
    spaced = [np.pad(strip.pixels, ((0, 0), (len(strip.ink) // 5,) * 2), constant_values=255) for strip in strips]
    tripled = [_shown(np.tile(pixels, 3), Look(recogniser.looks[0].padding)) for pixels in spaced]
    readings = []
    for strip, pixels, words in zip(strips, spaced, recogniser.read(tripled), strict=True):
        width, symbols = pixels.shape[1], [(word, i) for word in words for i in range(len(word.symbols))]
        copies = [[(w, i) for w, i in symbols if sum(w.spans[i]) / 2 // width == copy] for copy in range(3)]
        first, middle, last = (tuple(word.symbols[i] for word, i in copy) for copy in copies)
        if middle and middle in (first, last):
            start = (3 * width - strip.ink.shape[1]) / 2
            parts = [(w.bidi_classes[i], np.subtract(w.spans[i], start), w.probabilities[i]) for w, i in copies[1]]
            classes, spans, probabilities = zip(*parts, strict=True)
            word = Spelled(middle, classes, tuple(map(tuple, spans)), probabilities, copies[1][0][0].is_known)
            readings.append(_placed([word], recogniser.language, strip))
        else:
            readings.append([])
    return readings


def with_capital_stems(rows: Sequence[Row], shapes: Sequence[Shape]) -> list[Row]:
    """A row of nothing but bars or small l's is a Roman numeral, if it stands like capitals among these `shapes`."""
    rows = list(rows)
    bars = [i for i, row in enumerate(rows) if _are_bars(row)]
    for index in compress(bars, stand_like_capitals([rows[i].shape for i in bars], shapes)):
        (word,) = rows[index].words
        count = len(word.spelled.symbols)
        spelled = replace(word.spelled, symbols=("I",) * count, bidi_classes=(BidiClass["L"],) * count)
        rows[index] = replace(rows[index], words=[replace(word, spelled=spelled)])
    return rows


def _are_bars(row: Row) -> bool:
    symbols = [symbol for word in row.words for symbol in word.spelled.symbols]
    is_narrow = row.shape.right - row.shape.left < 0.45 * len(symbols) * row.shape.ascent
    return len(row.words) == 1 and len(symbols) <= 3 and set(symbols) <= {"|", "l"} and is_narrow


def read_raw(recogniser: Recogniser, strip: Strip, like_tesseract: bool) -> list[Placed]:
    return _placed(recogniser.read_raw(strip.pixels, like_tesseract), recogniser.language, strip)


def _unstretched(word: Spelled, stretch: float) -> Spelled:
    return replace(word, spans=tuple((start / stretch, end / stretch) for start, end in word.spans))


def _shown(pixels: Pixels, look: Look) -> Pixels:
    if look.stretch != 1:
        pixels = np.asarray(cv2.resize(pixels, None, fx=look.stretch, fy=1, interpolation=cv2.INTER_CUBIC))
    if not (rows := round(look.padding * len(pixels))):
        return pixels
    paper = quantile(pixels[::2, ::4].ravel(), 0.6)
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
        for index, words in zip(wanted, read_until_sure(recogniser, [strips[i] for i in wanted]), strict=True):
            readings[index] = best_of(readings[index], words)
    return readings


def _least_confidence(words: Sequence[Placed]) -> float:
    return min((word.spelled.confidence for word in words), default=0)


def best_of(
    first: list[Placed], second: list[Placed], key: Callable[[list[Placed]], float] | None = None
) -> list[Placed]:
    """Readings are compared between the spaces on which they agree."""
    stretches: list[defaultdict[int, list[Placed]]] = []
    reached = -1
    candidates = [(side, word) for side, words in enumerate((first, second)) for word in words]
    for side, word in sorted(candidates, key=lambda pair: pair[1].left):
        if word.left >= reached:
            stretches.append(defaultdict(list))
        stretches[-1][side].append(word)
        reached = max(reached, word.right)
    return [word for rivals in stretches for word in max(rivals.values(), key=key or merit)]


def certainty(words: Sequence[Placed]) -> float:
    """The mean probability of the symbols."""
    probabilities = [probability for word in words for probability in word.spelled.probabilities]
    return sum(probabilities) / len(probabilities) if probabilities else 0.0


def _merit_of_a_look(words: Sequence[Placed], known: float = _KNOWN) -> float:
    return certainty(words) + known * all(word.spelled.is_known for word in words)


def merit(words: Sequence[Placed]) -> float:
    """Between models, the least sure symbol counts too: it is often a letter that one of them lacks."""
    count = sum(len(word.spelled.symbols) for word in words)
    return sum(len(w.spelled.symbols) * w.spelled.confidence for w in words) / count + certainty(words)
