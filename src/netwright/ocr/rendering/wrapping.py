"""Breaking a paragraph into lines short enough to train on."""

import unicodedata
from collections.abc import Iterator

_JOINERS = "\u200c\u200d"
_VIRAMA = 9  # a canonical combining class
# Thai and Lao vowels are letters to Unicode, yet belong to the consonant after or before them.
_LEADING_VOWELS = "เแโใไເແໂໃໄ"
_TRAILING_VOWELS = "ะาำๅະາຳ"


def wrap(text: str, limit: int) -> Iterator[str]:
    """`text` has single spaces, and none at its ends. Only a cluster that is longer than `limit` exceeds it."""
    start = 0
    while len(text) - start > limit:
        end = text.rfind(" ", start, start + limit + 1)
        # An early space, in text that otherwise has none, would leave a stub.
        if end < 0 or (end < start + limit // 2 and _word_exceeds(text, end + 1, limit)):
            end = _cluster_boundary(text, start, start + limit)
        yield text[start:end].rstrip(" ")
        start = end + text.startswith(" ", end)
    if start < len(text):
        yield text[start:]


def _word_exceeds(text: str, start: int, limit: int) -> bool:
    return len(text) - start > limit and text.find(" ", start, start + limit + 1) < 0


def _cluster_boundary(text: str, start: int, latest: int) -> int:
    for candidates in (range(latest, start, -1), range(latest + 1, len(text))):
        for index in candidates:
            if not _belong_together(text[index - 1], text[index]):
                return index
    return len(text)


def _belong_together(first: str, second: str) -> bool:
    if second == " ":
        return False
    return (
        unicodedata.category(second).startswith("M")
        or second in _JOINERS + _TRAILING_VOWELS
        or first in _JOINERS + _LEADING_VOWELS
        or unicodedata.combining(first) == _VIRAMA
    )
