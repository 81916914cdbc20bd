"""From a network's outputs for one line to its words: a beam search over the recoder's codes that favours known words.

The line is cut at the spaces that are beyond doubt. Most stretches need no search, since their likeliest codes already
spell a known word. In the others, the search adds up all the paths that spell the same, and a word that leaves the
dictionaries pays for it once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.unicharset import SPACE
from netwright.graph.model import Array
from netwright.ocr.decoding import Decoder
from netwright.ocr.lexicon import Lexicon, State

UNKNOWN_ODDS = 0.03  # of a word outside the dictionaries against one in them; chosen on the shared training lines
_USERS_ODDS = 10.0
_SURE_SPACE = 0.98
_LEAST_PROBABILITY = 0.002  # of a code that is tried
_MOST_CODES = 5  # that are tried at a step
_BEAM_WIDTH = 10
_HOPELESS = 0.4  # a stretch with many steps below this is no text, and the costliest to search
_LEAST_SHARE = 1e-3  # of the best path's probability, that keeps a path in the beam
_LONGEST_STRETCH = 300  # steps; paths are compared whole, so a line without spaces is cut at a sure null
# Stock's confidence is 1 + 0.35 x (ln p - 0.085) for the least sure code, with 2.25 times the loss for an unknown word.
_CONFIDENCE_SLOPE, _CONFIDENCE_OFFSET, _UNKNOWN_FACTOR = 0.35, 0.085, 2.25


@dataclass(frozen=True)
class Spelled:
    """A word from left to right. Each symbol has the step at which it appears, and its probability there."""

    symbols: tuple[str, ...]
    bidi_classes: tuple[int, ...]
    steps: tuple[int, ...]
    probabilities: tuple[float, ...]
    is_known: bool

    @property
    def confidence(self) -> float:
        loss = (_CONFIDENCE_OFFSET - math.log(min(self.probabilities))) * (1 if self.is_known else _UNKNOWN_FACTOR)
        return max(0.0, 1 - _CONFIDENCE_SLOPE * loss)


class _Symbol(NamedTuple):
    unichar: int
    step: int
    code: int  # the last of its codes


# Paths that agree in this are one: the unichars so far, the codes of an unfinished one, and the last step's code.
_Key = tuple[tuple[int, ...], tuple[int, ...], int]
# Their summed probability, that of the likeliest, its symbols, and where the current word stands in the dictionaries.
_Paths = tuple[float, float, tuple[_Symbol, ...], State]


class WordSearch:
    def __init__(self, alphabet: Alphabet, lexicon: Lexicon, merge_repeats: bool = True) -> None:
        self._decoder = Decoder(alphabet, merge_repeats)
        self._unichars = self._decoder.unichar_by_codes
        self._prefixes = {codes[:length] for codes in self._unichars for length in range(1, len(codes))}
        self._null, self._merge_repeats, self._lexicon = alphabet.null, merge_repeats, lexicon

    def words(self, probabilities: Array) -> list[Spelled]:
        """From (steps, classes), in the order in which they stand."""
        best, tops = probabilities.argmax(1), probabilities.max(1)
        symbols: list[_Symbol] = []
        for start, end in pairwise(self._cuts(best, tops)):
            plain = self._likeliest(best[start:end].tolist(), start)
            if plain is None or not self._is_settled(plain, tops[start:end]):
                plain = self._searched(probabilities[start:end], start, is_last=end == len(best))
            symbols += plain
        # A code's probability often rises over two or three steps.
        steps, codes = np.array([symbol[1:] for symbol in symbols], np.intp).reshape(-1, 2).T
        near = (steps[:, None] + np.arange(-1, 3)).clip(0, len(best) - 1)
        peaks = np.fmax(probabilities[near, codes[:, None]].max(1, initial=0), _LEAST_PROBABILITY).tolist()
        runs = groupby(zip(symbols, peaks, strict=True), key=lambda pair: pair[0].unichar == SPACE)
        return [self._spelled(*zip(*run, strict=True)) for is_space, run in runs if not is_space]

    def _spelled(self, symbols: Sequence[_Symbol], peaks: Sequence[float]) -> Spelled:
        unichars, steps, _ = zip(*symbols, strict=True)
        return Spelled(
            tuple(self._decoder.texts[unichar] for unichar in unichars),
            tuple(self._decoder.bidi_classes[unichar] for unichar in unichars),
            steps,
            tuple(peaks),
            self._lexicon.is_word(self._lexicon.follow(unichars)),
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

    def _likeliest(self, codes: list[int], first_step: int) -> list[_Symbol] | None:
        """None unless each step's likeliest code spells unichars, and in one way only."""
        symbols, last = [], self._null
        pending: tuple[int, ...] = ()
        for step, code in enumerate(codes, first_step):
            if code != self._null and (code != last or not self._merge_repeats):
                pending = (*pending, code)
                if (pending in self._prefixes) == (pending in self._unichars):
                    return None
                if pending in self._unichars:
                    symbols.append(_Symbol(self._unichars[pending], step, code))
                    pending = ()
            last = code
        return None if pending else symbols

    def _is_settled(self, symbols: list[_Symbol], tops: Array) -> bool:
        if tops.min(initial=1) > 1 - _LEAST_PROBABILITY or (tops < _HOPELESS).sum() > max(3, len(tops) // 4):
            return True
        unichars = [symbol.unichar for symbol in symbols]
        word = unichars[unichars[:1] == [SPACE] :]
        if SPACE in word or self._lexicon.has_users_words:
            return False
        return self._lexicon.is_word(self._lexicon.follow(word))

    def _searched(self, probabilities: Array, first_step: int, is_last: bool) -> list[_Symbol]:
        beam: dict[_Key, _Paths] = {((), (), self._null): (1.0, 1.0, (), self._lexicon.start)}
        before: list[tuple[int, float]] = []
        for step, candidates in enumerate(self._candidates(probabilities), first_step):
            # The same lone code once more changes nothing.
            if not (self._merge_repeats and len(candidates) == len(before) == 1 and candidates[0][0] == before[0][0]):
                # A sure code may fit no path. The null always does.
                beam = self._advanced(beam, step, candidates) or self._advanced(beam, step, [(self._null, 1.0)])
            before = candidates
        totals: dict[tuple[int, ...], float] = {}
        spellings = {}
        for (unichars, pending, _), (total, _, symbols, state) in beam.items():
            odds = _LEAST_SHARE**2 if pending else self._ending_odds(unichars, state, is_last)
            totals[unichars] = totals.get(unichars, 0) + total * odds
            spellings.setdefault(unichars, symbols)
        return list(spellings[max(totals, key=totals.__getitem__)])

    @staticmethod
    def _candidates(probabilities: Array) -> list[list[tuple[int, float]]]:
        steps, codes = np.nonzero(probabilities >= _LEAST_PROBABILITY)
        values = probabilities[steps, codes]
        order = np.lexsort((-values, steps))
        candidates: list[list[tuple[int, float]]] = [[] for _ in probabilities]
        for step, code, value in zip(steps[order].tolist(), codes[order].tolist(), values[order].tolist(), strict=True):
            candidates[step].append((code, value))
        return [each[:_MOST_CODES] for each in candidates]

    def _advanced(self, beam: dict[_Key, _Paths], step: int, candidates: list[tuple[int, float]]) -> dict[_Key, _Paths]:
        following: dict[_Key, _Paths] = {}

        def add(key: _Key, probability: float, symbols: tuple[_Symbol, ...], state: State) -> None:
            total, most, kept, _ = following.get(key) or (0.0, 0.0, symbols, state)
            following[key] = (
                total + probability,
                max(most, probability),
                symbols if probability > most else kept,
                state,
            )

        scale = 1 / next(iter(beam.values()))[0]
        for (unichars, pending, last), (total, _, symbols, state) in beam.items():
            for rank, (code, alone) in enumerate(candidates):
                probability = total * scale * alone
                if rank and probability < _LEAST_SHARE * UNKNOWN_ODDS:
                    break
                if code == self._null or (code == last and self._merge_repeats):
                    add((unichars, pending, code), probability, symbols, state)
                    continue
                codes = (*pending, code)
                if codes in self._prefixes:
                    add((unichars, codes, code), probability, symbols, state)
                if (unichar := self._unichars.get(codes)) is not None:
                    odds, after = self._reading(unichars, state, unichar)
                    longer = (*symbols, _Symbol(unichar, step, code))
                    add(((*unichars, unichar), (), code), probability * odds, longer, after)
        ranked = sorted(following.items(), key=lambda item: -item[1][0])[:_BEAM_WIDTH]
        return {key: paths for key, paths in ranked if paths[0] >= _LEAST_SHARE * ranked[0][1][0]}

    def _reading(self, unichars: tuple[int, ...], state: State, unichar: int) -> tuple[float, State]:
        """The odds that the dictionaries give to one more unichar, and the state after it."""
        if unichar == SPACE:
            return self._ending_odds(unichars, state, is_last=False), self._lexicon.start
        if not state:
            return 1.0, state
        after = self._lexicon.advance(state, unichar)
        return (1.0 if after else UNKNOWN_ODDS), after

    def _ending_odds(self, unichars: tuple[int, ...], state: State, is_last: bool) -> float:
        lexicon = self._lexicon
        if not state:
            # It has paid already, but the beginning of a word that is hyphenated at the end of the line need not.
            word = unichars[len(unichars) - (*unichars[::-1], SPACE).index(SPACE) :]
            is_broken = is_last and len(word) > 1 and word[-1] in lexicon.hyphens and lexicon.follow(word[:-1])
            return 1 / UNKNOWN_ODDS if is_broken else 1.0
        if lexicon.has_users_words and lexicon.is_users_word(state):
            return _USERS_ODDS
        return 1.0 if not unichars or unichars[-1] == SPACE or lexicon.is_word(state) else UNKNOWN_ODDS
