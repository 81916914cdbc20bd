"""Characters that stand one to a box, as on a form. Alone, an O is like an o or a zero. Its neighbours tell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from netwright.pages.boxes import Boxes, Indices, connected, members, neighbours, quantile
from netwright.pages.layout.separators import is_ruled
from netwright.pages.lines.dewarp import Shape, Strip, cut_out, fitted
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.recognisers.interface import Spelled
from netwright.pages.recognition import Placed, Row, certainty

_LEAST_BOXES, _MOST_BOXES = 3, 60  # that are read at once
_WIDEST_PITCH = 4  # letter heights from one character to the next
_SURE = 0.85
_ALIKE = str.maketrans("0l|", "oii")


def with_boxed_characters(
    rows: list[Row], sheet: Sheet, read: Callable[[Sequence[Shape], Sequence[Strip]], list[Row]]
) -> list[Row]:
    """They are read again, pushed together into a word. Each stays a row of its own, since it may be a table's cell."""
    rows, chains = list(rows), list(_chains(rows, sheet))
    shapes = [fitted(boxes := _letters(rows, chain), boxes.left.min(), boxes.right.max()) for chain in chains]
    strips = [_together(line, _letters(rows, chain), sheet) for line, chain in zip(shapes, chains, strict=True)]
    for chain, line in zip(chains, read(shapes, strips), strict=True):
        places = [(word, index) for word in line.words for index in range(len(word.spelled.symbols))]
        if len(places) == len(chain) and certainty(line.words) > _SURE:
            for number, (word, index) in zip(chain.tolist(), places, strict=True):
                rows[number] = _corrected(rows[number], word, index)
    return rows


def _letters(rows: Sequence[Row], chosen: Indices) -> Boxes:
    shapes = (rows[index].shape for index in chosen.tolist())
    return Boxes.of((shape.left, shape.curve[0] - shape.ascent, shape.right, shape.curve[0]) for shape in shapes)


def _chains(rows: Sequence[Row], sheet: Sheet) -> Iterator[Indices]:
    """Lone marks that follow each other with a rule between, from the left."""
    lone = np.flatnonzero([row.shape.letters == 1 for row in rows])
    boxes = _letters(rows, lone)
    is_narrow = boxes.width < 1.6 * boxes.height
    lone, boxes = lone[is_narrow], boxes[is_narrow]
    if len(lone) < _LEAST_BOXES or not len(sheet.rules.down):
        return
    first, second = neighbours(boxes, band=quantile(boxes.height, 0.5), reach=1)
    a, b = boxes[first], boxes[second]
    taller = np.maximum(a.height, b.height)
    fits = (a.shared_height(b) > 0.5 * taller) & (b.x - a.x < _WIDEST_PITCH * taller)
    fits &= is_ruled(sheet.rules.down, a.x, b.x, a.y)
    for chain in members(connected(len(lone), first[fits], second[fits])):
        if len(chain) >= _LEAST_BOXES:
            yield from np.array_split(lone[chain[np.argsort(boxes.left[chain])]], len(chain) // _MOST_BOXES + 1)


def _together(line: Shape, letters: Boxes, sheet: Sheet) -> Strip:
    ends = zip(letters.left.tolist(), letters.right.tolist(), strict=True)
    strips = [cut_out(line.between(left, right), sheet.flat, sheet.marks) for left, right in ends]
    pixels, ink, tops = (np.hstack(parts) for parts in zip(*((s.pixels, s.ink, s.tops) for s in strips), strict=True))
    return Strip(pixels, ink, strips[0].left, tops)


def _corrected(row: Row, word: Placed, index: int) -> Row:
    """A sure reading gives way only to a character that looks the same."""
    spelled, (inked,) = word.spelled, np.nonzero(row.strip.ink.any(axis=0))
    symbol, own = spelled.symbols[index], "".join(symbol for word in row.words for symbol in word.spelled.symbols)
    is_alike = set(own.lower().translate(_ALIKE)) == {symbol.lower().translate(_ALIKE)}
    if not len(inked) or (certainty(row.words) > _SURE and (own == symbol or not is_alike)):
        return row
    left, right = int(inked[0]), int(inked[-1]) + 1
    alone = Spelled((symbol,), (spelled.bidi_classes[index],), ((left, right),), (spelled.probabilities[index],), False)
    return replace(row, words=[Placed(alone, word.language, left, right)])
