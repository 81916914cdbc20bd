"""Joining lines into running text, and with them the words that a line's end broke."""

import re
from collections.abc import Iterable, Set

HYPHENS = frozenset("-¬⸗\u00ad\u2010")

_LETTER = r"[^\W\d_]"
_BROKEN = re.compile(rf"(\S*{_LETTER}[\u0300-\u036f]*)[{re.escape(''.join(sorted(HYPHENS)))}]")
_COMPOUND = re.compile(rf"{_LETTER}+(?:-{_LETTER}+)+")
_FIRST_WORD = re.compile(rf"{_LETTER}+")
# Scripts that are written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han, with their punctuation.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef]")
_ALWAYS_HYPHENATED = {"self", "well", "half"}
_AFTER_SUSPENDED_HYPHEN = {"and", "und", "oder", "och", "eller"}  # as in "pre- and post-war"


def compounds_in(texts: Iterable[str]) -> set[str]:
    """The words that have a hyphen within a line, in lower case."""
    return {compound.lower() for text in texts for compound in _COMPOUND.findall(text)}


def joined(lines: Iterable[str], compounds: Set[str] = frozenset()) -> str:
    """A hyphen stays if the word is one of `compounds`, or has a further hyphen, or goes on with a capital."""
    words: list[str] = []
    for line in lines:
        following = line.split()
        if words and following and (whole := _as_one(words[-1], following[0], compounds)):
            words[-1] = whole
            del following[0]
        words += following
    return " ".join(words)


def _as_one(last: str, first: str, compounds: Set[str]) -> str | None:
    if _UNSPACED.match(last[-1]) and _UNSPACED.match(first):
        return last + first
    if last.endswith("-") and len(last) > 1 and last[-2].isalnum() and (last[-2].isdigit() or first[0].isdigit()):
        return last + first  # 1914-18
    broken, rest = _BROKEN.fullmatch(last), _FIRST_WORD.match(first)
    if not (broken and rest) or first in _AFTER_SUSPENDED_HYPHEN:
        return None
    start = broken[1].lstrip("\"'([“‘„«")
    is_compound = (
        f"{start}-{rest[0]}".lower() in compounds
        or start.lower() in _ALWAYS_HYPHENATED
        or bool(_COMPOUND.fullmatch(start))
        or (first[0].isupper() and not start.isupper())
    )
    return last + first if is_compound else broken[1] + first
