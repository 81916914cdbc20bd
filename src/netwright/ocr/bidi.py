"""How stock Tesseract turns a line's symbols from visual into reading order (ccmain/resultiterator.cpp).

This is not the inverse of Unicode's bidi algorithm. It orders whole words first, and then the symbols of each word
that is read from the right.
"""

import re
from collections.abc import Iterator, Sequence

from netwright.formats.tesseract.unicharset import BidiClass

# A symbol's role is one letter, so that the rules can be patterns. All other classes are "x".
_ROLE_BY_NAME = {"L": "L", "R": "R", "AL": "R", "AN": "A", "EN": "1", "ES": "+", "ET": "%", "CS": ",", "ON": "?"}
_ROLES: dict[int, str] = {BidiClass[name]: role for name, role in _ROLE_BY_NAME.items()}

_NUMBER = re.compile(r"(?:(?<!%)%+)?1+(?:[+,]1+)*%*")
_LEFT_TO_RIGHT_RUN_OR_SYMBOL = re.compile(r"[L1](?:[,?]*[L1])*|.")
# A word is L or R if it has only that direction, B if it has both, and N if it has neither.
_RIGHT_TO_LEFT_WORDS_OR_WORD = re.compile(r"R(?:[^L]*R)?|.")
_LEFT_TO_RIGHT_WORDS_OR_WORD = re.compile(r"L(?:[^R]*L)?|.")


def is_right_to_left(bidi_class: int) -> bool:
    return _ROLES.get(bidi_class) == "R"


def in_reading_order(symbols: Sequence[str], bidi_classes: Sequence[int]) -> str:
    """`symbols` are a line's unichars from left to right, spaces included, and `bidi_classes` holds one for each."""
    roles = _roles(bidi_classes)
    if "R" not in roles:
        return "".join(symbols)
    words = list(_words(symbols))
    directions = "".join(_direction(roles[word]) for word in words)
    return " ".join(
        _from_the_right(symbols[words[index]], roles[words[index]]) if reverse else "".join(symbols[words[index]])
        for index, reverse in word_order(directions, runs_right_to_left(directions))
    )


def word_direction(bidi_classes: Sequence[int]) -> str:
    """L or R for a word with only that direction, B if it has both, and N if it has neither."""
    return _direction(_roles(bidi_classes))


def from_the_right(symbols: Sequence[str], bidi_classes: Sequence[int]) -> str:
    """The text of a word that is read from the right."""
    return _from_the_right(symbols, _roles(bidi_classes))


def _roles(bidi_classes: Sequence[int]) -> str:
    return "".join([_ROLES.get(bidi_class, "x") for bidi_class in bidi_classes])


def _words(symbols: Sequence[str]) -> Iterator[slice]:
    # Stock takes a surplus space as the first symbol of the next word, where it counts towards the direction.
    shape = "".join([" " if symbol == " " else "x" for symbol in symbols])
    return (slice(*match.span(1)) for match in re.finditer(r"(.x*) ?", shape) if match[1] != " ")


def _direction(roles: str) -> str:
    left_to_right = "L" in roles or "A" in roles
    return ("B" if left_to_right else "R") if "R" in roles else ("L" if left_to_right else "N")


def runs_right_to_left(directions: str) -> bool:
    """Stock's guess for a paragraph of one line, from the `word_direction` of each word."""
    outnumbered = directions.count("L") < directions.count("R")
    return directions.startswith("R") or (outnumbered and not directions.endswith("L"))


def word_order(directions: str, right_to_left: bool) -> Iterator[tuple[int, bool]]:
    """Each word's index, in the reading order of such a paragraph, and whether it is read from the right."""
    if not right_to_left:
        for run in _RIGHT_TO_LEFT_WORDS_OR_WORD.finditer(directions):
            yield from ((index, run[0][0] == "R") for index in reversed(range(*run.span())))
        return
    # Neutral words at the right end join a left-to-right word that they follow.
    trimmed = directions.rstrip("N")
    if trimmed.endswith("L"):
        directions = trimmed.ljust(len(directions), "L")
    for run in reversed(list(_LEFT_TO_RIGHT_WORDS_OR_WORD.finditer(directions))):
        yield from ((index, run[0][0] != "L") for index in range(*run.span()))


def _from_the_right(symbols: Sequence[str], roles: str) -> str:
    """Reverses a word, but not the numbers and left-to-right letters within it."""
    roles = _NUMBER.sub(lambda number: "1" * len(number[0]), roles)
    runs = ["".join(symbols[run.start() : run.end()]) for run in _LEFT_TO_RIGHT_RUN_OR_SYMBOL.finditer(roles)]
    return "".join(reversed(runs))
