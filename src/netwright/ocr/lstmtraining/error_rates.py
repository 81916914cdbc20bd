"""Tesseract's BCER and BWER. They compare bags of codes and of words, so they are blind to order."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby

SPACE_CODE = 0


def character_error(truth: Sequence[int], output: Iterable[int]) -> float:
    """A substitution counts twice."""
    surplus = Counter(truth)
    surplus.subtract(output)
    return min(sum(map(abs, surplus.values())) / max(len(truth), 1), 1.0)


def word_error(truth: Sequence[Hashable], output: Iterable[Hashable]) -> float:
    """The share of true words that are missing. Extra words are free."""
    return (Counter(truth) - Counter(output)).total() / max(len(truth), 1)


def words_of(codes: Iterable[int]) -> list[tuple[int, ...]]:
    return [tuple(word) for is_space, word in groupby(codes, lambda code: code == SPACE_CODE) if not is_space]


def eval_line(character_errors: Sequence[float], word_errors: Sequence[float]) -> str:
    """Each line weighs the same."""
    characters, words = (100 * sum(errors) / len(errors) for errors in (character_errors, word_errors))
    return f"BCER eval={characters:f}, BWER eval={words:f}"
