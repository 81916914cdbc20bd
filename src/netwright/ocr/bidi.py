"""Between reading order and visual order.

Unicode's bidi algorithm says where a printer puts each character. Stock Tesseract's way back is not its inverse: it
orders whole words first, and then the symbols of each word that is read from the right (ccmain/resultiterator.cpp).
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from bidi import get_display

from netwright.formats.tesseract.unicharset import BidiClass

# A symbol's role is one letter, so that the rules can be patterns. All other classes are "x".
_ROLE_BY_NAME = {"L": "L", "R": "R", "AL": "R", "AN": "A", "EN": "1", "ES": "+", "ET": "%", "CS": ",", "ON": "?"}
_ROLES: dict[int, str] = {BidiClass[name]: role for name, role in _ROLE_BY_NAME.items()}

_NUMBER = re.compile(r"(?:(?<!%)%+)?1+(?:[+,]1+)*%*")
_LEFT_TO_RIGHT_RUN_OR_SYMBOL = re.compile(r"[L1](?:[,?]*[L1])*|.")
# A word is L or R if it has only that direction, B if it has both, and N if it has neither.
_RIGHT_TO_LEFT_WORDS_OR_WORD = re.compile(r"R(?:[^L]*R)?|.")
_LEFT_TO_RIGHT_WORDS_OR_WORD = re.compile(r"L(?:[^R]*L)?|.")

# The blocks that Unicode reserves for right-to-left scripts.
MAYBE_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff\U0001e800-\U0001efff]")

# Two characters of each bidi class that have no mirror image. The first stands for a bit of 0, and the second for 1.
_STAND_INS = {
    "L": "ab",
    "R": "\u05d0\u05d1",
    "AL": "\u0627\u0628",
    "EN": "01",
    "AN": "\u0660\u0661",
    "ES": "+-",
    "ET": "#$",
    "CS": ",.",
    "ON": "!?",
}
_BIT_OF_STAND_IN = {stand_in: bit for pair in _STAND_INS.values() for bit, stand_in in enumerate(pair)}
_DIGITS = ("EN", "AN")
_ATTACHED = ("NSM", "BN")  # marks and joiners


def in_visual_order(text: str, right_to_left: bool) -> str:
    """The characters of a line from left to right. None is mirrored, and a right-to-left letter follows its marks."""
    if not any(unicodedata.mirrored(character) or _unicode_class(character) in _ATTACHED for character in set(text)):
        return get_display(text, base_dir="R" if right_to_left else "L")  # ten times as fast
    return "".join([text[index] for index, _ in visual_order(text, right_to_left)])


def visual_order(text: str, right_to_left: bool) -> list[tuple[int, bool]]:
    """Each character's index, from left to right in a paragraph of that direction, and whether it runs from the right.

    python-bidi gives only a text to display, and whether that has brackets mirrored and marks moved depends on its
    version. So it lays out stand-ins, two for each character with its marks. Their order shows the direction.
    """
    classes = [_unicode_class(character) for character in text]
    clusters = _clusters(classes)
    bases = [classes[cluster.start] for cluster in clusters]
    pieces = []
    for number, cluster in enumerate(clusters):
        between_digits = 0 < number < len(bases) - 1 and bases[number - 1] in _DIGITS and bases[number + 1] in _DIGITS
        has_mark = "NSM" in classes[cluster.start : cluster.stop]
        # Only a single separator joins two numbers into one.
        is_single = between_digits and bases[number] in ("ES", "CS") and not has_mark
        # Brackets are resolved in pairs, so they have to stay. What stands between two copies goes where they go.
        base = text[cluster.start]
        bracket = base if unicodedata.mirrored(base) and unicodedata.category(base) in ("Ps", "Pe") else ""
        pieces.append((_STAND_INS.get(bases[number], _STAND_INS["ON"]), bracket, is_single))

    directions: dict[int, bool] = {}
    for tag in _displayed_tags(pieces, right_to_left):
        number, is_second = divmod(tag, 2)
        # A single stand-in runs from the right if the digit after it is displayed first.
        is_single = pieces[number][2]
        directions.setdefault(number, number + 1 in directions if is_single else bool(is_second))
    return [
        (index, backwards)
        for number, backwards in directions.items()
        for index in (reversed(clusters[number]) if backwards else clusters[number])
    ]


def _unicode_class(character: str) -> str:
    return unicodedata.bidirectional(character) or ("R" if MAYBE_RIGHT_TO_LEFT.match(character) else "L")


def _clusters(classes: Sequence[str]) -> list[range]:
    """Marks and joiners go with the character before them, except for joiners that end the line (rules W1, X9, L1)."""
    end = len(classes)
    while end and classes[end - 1] == "BN":
        end -= 1
    starts = [index for index, name in enumerate(classes) if index in (0, end) or name not in _ATTACHED]
    return [range(start, stop) for start, stop in pairwise([*starts, len(classes)])]


def _displayed_tags(pieces: Sequence[tuple[str, str, bool]], right_to_left: bool) -> list[int]:
    """Piece n has the tags 2n and 2n + 1. Each layout of the stand-ins spells one bit of every tag."""
    tags = [0] * sum(1 if is_single else 2 for _, _, is_single in pieces)
    for bit in range((2 * len(pieces) - 1).bit_length()):
        line = []
        for number, (stand_ins, bracket, is_single) in enumerate(pieces):
            first, second = stand_ins[(2 * number) >> bit & 1], stand_ins[(2 * number + 1) >> bit & 1]
            line.append(first if is_single else bracket + first + second + bracket)
        displayed = get_display("".join(line), base_dir="R" if right_to_left else "L")
        values = [_BIT_OF_STAND_IN[character] for character in displayed if character in _BIT_OF_STAND_IN]
        tags = [tag | value << bit for tag, value in zip(tags, values, strict=True)]
    return tags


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
