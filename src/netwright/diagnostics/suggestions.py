"""The known name that a mistyped one was probably meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_COMPARED, _LEAST_LIKENESS = 100, 0.7


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name[:_LONGEST_COMPARED].lower(), by_lower, 1, _LEAST_LIKENESS)
    return by_lower[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str], otherwise: str) -> str:
    match = nearest(name, known)
    return f"Did you mean {match}?" if match else otherwise
