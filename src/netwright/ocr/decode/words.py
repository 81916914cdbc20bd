"""From a network's outputs for one line to its words.

The line is cut at the spaces that are beyond doubt. Most stretches need no search, since their likeliest codes already
spell a known word.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.unicharset import SPACE
from netwright.graph.model import Array
from netwright.ocr.bidi import is_right_to_left
from netwright.ocr.decode.decoder import Decoder
from netwright.ocr.decode.dictionary_beam import LEAST_PROBABILITY, Symbol, new_search
from netwright.ocr.decode.lexicon import Lexicon
from netwright.ocr.decode.tesseract_beam import Codes

_SURE_SPACE = 0.98
_HOPELESS = 0.4  # a stretch with many steps below this is no text, and the costliest to search
_LONGEST_STRETCH = 300  # steps; paths are compared whole, so a line without spaces is cut at a sure null


@dataclass(frozen=True)
class DecodedWord:
    """A word from left to right. Each symbol has the step at which it appears, and its probability there."""

    symbols: tuple[str, ...]
    bidi_classes: tuple[int, ...]
    steps: tuple[int, ...]
    probabilities: tuple[float, ...]
    is_known: bool


class WordSearch:
    """With `logical_order`, the dictionaries spell right-to-left words from the right, as the published ones do.

    Stock looks them up from the left, and so finds next to none. Here such a stretch is searched backwards.
    """

    def __init__(
        self,
        alphabet: Alphabet,
        lexicon: Lexicon,
        merge_repeats: bool = True,
        barred: Set[int] = frozenset(),
        logical_order: bool = False,
    ) -> None:
        self._decoder = Decoder(alphabet, merge_repeats, barred)
        self._search = new_search(alphabet, self._decoder.unichar_by_codes, lexicon, merge_repeats)
        self._mask = None
        if barred:
            codes = [code for codes in self._decoder.unichar_by_codes for code in codes]
            self._mask = np.isin(np.arange(alphabet.classes), [alphabet.null, *codes])
        self._spellings = alphabet.recoder.spellings
        self._null, self._merge_repeats, self._has_users_words = alphabet.null, merge_repeats, lexicon.has_users_words
        classes = enumerate(self._decoder.bidi_classes) if logical_order else ()
        self._backwards = {unichar for unichar, bidi_class in classes if is_right_to_left(bidi_class)}
        self._backwards_codes = {code for unichar in self._backwards for code in self._spellings[unichar].codes}

    def words(self, probabilities: Array) -> list[DecodedWord]:
        """From (steps, classes), in the order in which they stand."""
        if self._mask is not None:
            probabilities = np.where(self._mask, probabilities + 1e-12, 0)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        best, tops = probabilities.argmax(1), probabilities.max(1)
        symbols: list[Symbol] = []
        for start, end in pairwise(self._cuts(best, tops)):
            found = self._likeliest(codes := best[start:end].tolist())
            if found is None or not self._is_settled(found, tops[start:end].tolist()):
                if self._backwards_codes.isdisjoint(codes):
                    found = self._search.best_symbols(probabilities[start:end], is_last=end == len(best))
                else:
                    found = self._searched_backwards(probabilities[start:end], codes)
            symbols += [(unichar, start + step, code) for unichar, step, code in found]
        return self._words(symbols, probabilities)

    def words_like_tesseract(self, probabilities: Array) -> list[DecodedWord]:
        """By stock's search, without dictionaries."""
        emitted = self._decoder.search(probabilities)
        symbols = [(unichar, step, self._spellings[unichar].codes[-1]) for unichar, step, _ in emitted]
        return self._words(symbols, probabilities)

    def _searched_backwards(self, probabilities: Array, likeliest: list[int]) -> list[Symbol]:
        symbols, earliest = [], 0
        for unichar, steps_back, code in reversed(self._search.best_symbols(probabilities[::-1], is_last=False)):
            step = len(likeliest) - 1 - steps_back  # the last of those that have the code
            while step > earliest and likeliest[step - 1] == code:
                step -= 1
            symbols.append((unichar, step, code))
            earliest = step + 1
        return symbols

    def _is_word(self, unichars: Sequence[int]) -> bool:
        return self._search.is_word(unichars if self._backwards.isdisjoint(unichars) else unichars[::-1])

    def _words(self, symbols: list[Symbol], probabilities: Array) -> list[DecodedWord]:
        # A code's probability often rises over two or three steps.
        _, steps, codes = np.array(symbols, np.intp).reshape(-1, 3).T
        near = (steps[:, None] + np.arange(-1, 3)).clip(0, len(probabilities) - 1)
        peaks = np.fmax(probabilities[near, codes[:, None]].max(1, initial=0), LEAST_PROBABILITY).tolist()
        runs = groupby(zip(symbols, peaks, strict=True), key=lambda pair: pair[0][0] == SPACE)
        return [self._spelled(*zip(*run, strict=True)) for is_space, run in runs if not is_space]

    def _spelled(self, symbols: Sequence[Symbol], peaks: Sequence[float]) -> DecodedWord:
        unichars, steps, _ = zip(*symbols, strict=True)
        return DecodedWord(
            tuple(self._decoder.texts[unichar] for unichar in unichars),
            tuple(self._decoder.bidi_classes[unichar] for unichar in unichars),
            steps,
            tuple(peaks),
            self._is_word(unichars),
        )

    def _cuts(self, best: Array, tops: Array) -> Iterator[int]:
        last = 0
        yield last
        for cut in [*np.flatnonzero((best == SPACE) & (tops > _SURE_SPACE)).tolist(), len(best)]:
            while cut - last > _LONGEST_STRETCH:
                window = slice(last + _LONGEST_STRETCH // 2, last + _LONGEST_STRETCH)
                last = window.start + int((tops[window] * (best[window] == self._null)).argmax())
                yield last
            yield (last := cut)

    def _likeliest(self, codes: list[int]) -> list[Symbol] | None:
        """None unless each step's likeliest code spells unichars, and in one way only."""
        symbols, last, unichars = [], self._null, self._decoder.unichar_by_codes
        pending: Codes = ()
        for step, code in enumerate(codes):
            if code != self._null and (code != last or not self._merge_repeats):
                pending = (*pending, code)
                if (pending in self._search.prefixes) == (pending in unichars):
                    return None
                if pending in unichars:
                    symbols.append((unichars[pending], step, code))
                    pending = ()
            last = code
        return None if pending else symbols

    def _is_settled(self, symbols: list[Symbol], tops: list[float]) -> bool:
        unichars = [unichar for unichar, _, _ in symbols]
        word = unichars[unichars[:1] == [SPACE] :]
        if SPACE not in word and not self._has_users_words and self._is_word(word):
            return True
        return sum(top < _HOPELESS for top in tops) > max(3, len(tops) // 4)
