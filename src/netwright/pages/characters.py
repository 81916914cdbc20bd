"""Where each character of a word stands. The network says roughly, and the ink says exactly."""

from collections.abc import Sequence

from netwright.ocr.bidi import from_the_right
from netwright.ocr.text import fold
from netwright.pages.document import Character
from netwright.pages.recognisers.interface import Span
from netwright.pages.recognition import Placed, Row


def characters_of(row: Row, word: Placed, top: float, bottom: float, reverse: bool) -> tuple[Character, ...]:
    """In reading order. `top` and `bottom` are the word's on the sheet. With `reverse` it is read from the right."""
    spelled, width, height = word.spelled, word.right - word.left, max(bottom - top, 1)
    ink, tops = row.strip.ink[:, word.left : word.right], row.strip.tops[word.left : word.right]
    counts = ink.sum(axis=0).tolist()
    ink_tops = ((tops - top + ink.argmax(axis=0)) / height).tolist()
    ink_bottoms = ((tops - top + len(ink) - ink[::-1].argmax(axis=0)) / height).tolist()
    cuts = _cuts(counts, [(start - word.left, end - word.left) for start, end in spelled.spans])
    characters = []
    for index, symbol in enumerate(spelled.symbols):
        start, end = cuts[index : index + 2]
        if inked := [column for column in range(start, end) if counts[column]]:
            upper, lower = min([ink_tops[i] for i in inked]), max([ink_bottoms[i] for i in inked])
            place = inked[0] / width, upper, (inked[-1] + 1) / width, lower
        else:
            place = start / max(width, 1), 0.0, end / max(width, 1), 1.0
        text = symbol if symbol.isascii() else fold(symbol)
        characters.append(Character(text, spelled.probabilities[index], place))
    if reverse:
        numbered = [chr(index) for index in range(len(characters))]
        characters = [characters[ord(number)] for number in from_the_right(numbered, spelled.bidi_classes)]
    return tuple(character for character in characters if character.text)


def _cuts(counts: Sequence[int], spans: Sequence[Span]) -> list[int]:
    """The columns at which the symbols part, with both ends. `counts` has the ink in each column."""
    gaps = [column for column in range(1, len(counts)) if counts[column] and not counts[column - 1]]
    if len(gaps) == len(spans) - 1:
        return [0, *gaps, len(counts)]
    # Letters touch, or one is in pieces. So each cut goes through the least ink between two symbols' middles.
    middles = [(start + end) / 2 for start, end in spans]
    cuts = [0]
    for index in range(1, len(spans)):
        low, high = max(cuts[-1] + 1, round(middles[index - 1])), min(round(middles[index]) + 1, len(counts))
        halfway = (middles[index - 1] + middles[index]) / 2
        between = ((counts[column], abs(column - halfway), column) for column in range(low, high))
        cuts.append(min(between, default=(0, 0, min(cuts[-1] + 1, len(counts))))[2])
    return [*cuts, len(counts)]
