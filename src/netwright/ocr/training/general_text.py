"""Made-up text in a model's language, from its dictionary and its character set.

A dictionary has no frequencies, and most of its entries are long or capitalised. So words are drawn by the lengths that
running text has, and case, punctuation and numbers are added here.
"""

import unicodedata
from collections.abc import Sequence
from typing import TypeVar

from numpy.random import Generator

from netwright.files.binary import Reader
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.dawg import read_dawg
from netwright.formats.tesseract.model import Model
from netwright.ocr.dictionary import WORD_PART
from netwright.ocr.text import fold, reading_order

Item = TypeVar("Item")

# How many words of each length are drawn.
_WORD_LENGTHS = {1: 150, 2: 800, 3: 1000, 4: 900, 5: 750, 6: 650, 7: 550, 8: 450, 9: 300, 10: 200, 11: 150, 12: 100}
_UNSPACED_WORD_LENGTHS = {1: 1500, 2: 3000, 3: 900, 4: 400, 5: 150, 6: 50}
# What goes round a word, and how often in a thousand words. Those that the model cannot spell are left out.
_PUNCTUATION = {
    "{},": 60, "{}.": 50, "{};": 8, "{}:": 8, "{}?": 5, "{}!": 5, "{} ;": 2, "{} :": 2, "{}...": 1, "{},”": 2,
    "({})": 8, "[{}]": 3, '"{}"': 5, "“{}”": 5, "‘{}’": 2, "« {} »": 4, "«{}»": 2, "„{}“": 3, "{} —": 4, "{} -": 2,
    "{}،": 60, "{}؛": 8, "{}؟": 5, "{}।": 50, "{} ।": 20, "{}，": 70, "{}、": 30, "{}。": 50, "「{}」": 8, "{}：": 6,
}  # fmt: skip
_JOINERS = {"-": 15, "’": 15, "'": 15, "/": 2, "—": 2}
_NUMBERS = (
    "#",
    "##",
    "###",
    "####",
    "#.#",
    "##,##",
    "#,###",
    "##.##.####",
    "##/##",
    "##-##",
    "##:##",
    "##%",
    "####-##",
)
# Shares of the words.
_NUMBER_SHARE, _RARE_SHARE, _CAPITALISED, _UPPER_CASE = 0.05, 0.04, 0.14, 0.03
# Shares of the lines.
_HEADINGS, _HYPHENATED = 0.04, 0.1
_MOSTLY_UNSPACED = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")


def is_unspaced(alphabet: Alphabet) -> bool:
    scripts = [unichar.script for unichar in alphabet.unicharset.unichars if unichar.text.isalpha()]
    return 2 * sum(script in _MOSTLY_UNSPACED for script in scripts) > len(scripts)


def dictionary_words(model: Model, random: Generator) -> list[str]:
    """Some thousands, in reading order. Empty if the model has no dictionary."""
    if not (model.alphabet and model.parts.get(WORD_PART)):
        return []
    dawg = read_dawg(Reader(model.parts[WORD_PART], model.path))
    texts = [unichar.text for unichar in model.alphabet.unicharset.unichars]
    spellings = dawg.sample(_UNSPACED_WORD_LENGTHS if is_unspaced(model.alphabet) else _WORD_LENGTHS, random)
    words = ("".join(texts[index] for index in ids) for ids in spellings if max(ids) < len(texts))
    return [word for visual in words if (word := fold(reading_order(visual))) and " " not in word]


class GeneralText:
    """A `TextSource` that uses only `characters`."""

    def __init__(self, words: Sequence[str], characters: set[str], unspaced: bool) -> None:
        self._characters = characters | {" "}
        self._words = [word for word in words if self._has(word)]
        self._space = "" if unspaced else " "
        self._patterns = [
            pattern for pattern, count in _PUNCTUATION.items() if self._has(pattern.format("")) for _ in range(count)
        ]
        self._joiners = [joiner for joiner, count in _JOINERS.items() if self._has(joiner) for _ in range(count)]
        digits = sorted(character for character in characters if character.isdecimal())
        zeros = [digit for digit in digits if int(digit) == 0]
        self._digit_sets = [[digit for digit in digits if 0 <= ord(digit) - ord(zero) < 10] for zero in zeros]
        self._numbers = [pattern for pattern in _NUMBERS if self._has(pattern.replace("#", ""))]
        self._rare = sorted(character for character in characters if unicodedata.category(character)[0] in "LNPS")

    def __call__(self, random: Generator, length: int) -> str:
        text = self._token(random)
        while len(text) < length - 3:
            text += self._space + self._token(random)
        if random.random() < _HEADINGS:
            return self._if_possible(text.upper(), text)
        is_broken = random.random() < _HYPHENATED and text[-1].islower()
        return self._if_possible(f"{text}-", text) if is_broken else text

    def _token(self, random: Generator) -> str:
        kind = random.random()
        if kind < _NUMBER_SHARE and self._digit_sets:
            digits = _choice(self._digit_sets, random)
            token = "".join(_choice(digits, random) if mark == "#" else mark for mark in _choice(self._numbers, random))
        else:
            token = self._word(random)
            if kind > 1 - _RARE_SHARE:  # so that every character of the model comes up
                place = random.integers(2) * len(token)
                token = token[:place] + _choice(self._rare, random) + token[place:]
        if (index := random.integers(1000)) < len(self._joiners):
            token += self._joiners[index] + self._word(random)
        index = random.integers(max(1000, 2 * len(self._patterns)))
        return self._patterns[index].format(token) if index < len(self._patterns) else token

    def _word(self, random: Generator) -> str:
        word, case = _choice(self._words, random), random.random()
        if case < _UPPER_CASE:
            return self._if_possible(word.upper(), word)
        return self._if_possible(word.capitalize() if case < _UPPER_CASE + _CAPITALISED else word.lower(), word)

    def _if_possible(self, wanted: str, otherwise: str) -> str:
        return wanted if self._has(wanted) else otherwise

    def _has(self, text: str) -> bool:
        return self._characters.issuperset(text)


def _choice(items: Sequence[Item], random: Generator) -> Item:
    return items[int(random.integers(len(items)))]
