"""A model's tokens without letter case and punctuation, which cannot be heard.

A model that was trained on sentences has both `The` and `the`, and writes `on.` for `on`. A keyword matches them all.
"""

from dataclasses import replace

import numpy as np

from netwright.graph.model import Array
from netwright.speech.ctc.tokens import BLANK, Tokens, words_in

_PUNCTUATION = '.,;:!?"()…“”„«»¿¡।،؟。，、；：！？（）「」《》'


class PlainTokens:
    """`tokens` has one for all of the model's that differ only so. Punctuation alone counts as the blank.

    A model of phones stays as it is, since `S` and `s`, or `a:` and `a`, may be two phones.
    """

    def __init__(self, tokens: Tokens) -> None:
        self._has_phones = any(_plain(word) != _plain(" ".join(rest)) for word, rest in tokens.lexicon.items())
        blank = _plain(tokens.names[tokens.blank]) or BLANK
        names = [name if self._has_phones else _plain(name) or blank for name in tokens.names]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        groups = np.array([numbers[name] for name in names])
        self._order = np.argsort(groups, kind="stable")
        self._starts = np.searchsorted(groups[self._order], np.arange(len(numbers)))
        synonyms = {_plain(name): int(groups[number]) for name, number in tokens.synonyms.items()}
        plain = replace(tokens, names=tuple(numbers), synonyms=synonyms, lexicon={})
        self.tokens = tokens if self._has_phones else plain

    def words(self, text: str) -> list[str]:
        return words_in(text) if self._has_phones else list(filter(None, map(_plain, words_in(text))))

    def spelling(self, text: str) -> list[str]:
        return [name for name in self.tokens.spelling(self.words(text)) if self._has_phones or _plain(name)]

    def summed(self, log_posteriors: Array) -> Array:
        """From the model's outputs to those of `tokens`."""
        if len(self._starts) == len(self._order):
            return log_posteriors
        return np.logaddexp.reduceat(log_posteriors[:, self._order], self._starts, axis=1)


def _plain(word: str) -> str:
    """A letter stays one letter, since it may be a token: ß does not become ss."""
    letters = word.strip(_PUNCTUATION).replace("\u2019", "'")
    return "".join(letter if len(folded := letter.casefold()) > 1 else folded for letter in letters)
