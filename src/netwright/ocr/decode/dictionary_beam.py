"""A beam search over the recoder's codes that favours known words, in Python and through the optional C extension.

It adds up all the paths that spell the same, and a word that leaves the dictionaries pays for that once.
"""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np

from netwright import csrc
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.unicharset import SPACE
from netwright.graph.model import Array
from netwright.ocr.decode.lexicon import PARTS, Lexicon, State
from netwright.ocr.decode.tesseract_beam import Codes

LEAST_PROBABILITY = 0.002  # of a code that is tried
_UNKNOWN_ODDS = 0.03  # of a word outside the dictionaries against one in them; chosen on the shared training lines
_USERS_ODDS = 10.0
_MOST_CODES = 5  # that are tried at a step
_BEAM_WIDTH = 10
_LEAST_SHARE = 1e-3  # of the best path's probability, that keeps a path in the beam
_LARGEST_TABLE = 4_000_000

Symbol = tuple[int, int, int]
"""A unichar, the step at which it appears, and the last of its codes."""

# Paths that agree in this are one: the unichars so far, the codes of an unfinished one, and the last step's code.
_Key = tuple[tuple[int, ...], Codes, int]
# Their summed probability, that of the likeliest, its symbols, and where the current word stands in the dictionaries.
_Paths = tuple[float, float, tuple[Symbol, ...], State]


def new_search(alphabet: Alphabet, unichars: Mapping[Codes, int], lexicon: Lexicon, merge_repeats: bool) -> "Search":
    plain = Search(alphabet, unichars, lexicon, merge_repeats)
    fits = (len(plain.prefixes) + 1) * alphabet.classes <= _LARGEST_TABLE
    return NativeSearch(alphabet, unichars, lexicon, merge_repeats) if fits and csrc.extension() else plain


class Search:
    def __init__(
        self, alphabet: Alphabet, unichars: Mapping[Codes, int], lexicon: Lexicon, merge_repeats: bool
    ) -> None:
        self.prefixes = {codes[:length] for codes in unichars for length in range(1, len(codes))}
        self._unichars, self._null, self._merge_repeats, self._lexicon = unichars, alphabet.null, merge_repeats, lexicon

    def is_word(self, unichars: Sequence[int]) -> bool:
        return self._lexicon.is_word(self._lexicon.follow(unichars))

    def best_symbols(self, probabilities: Array, is_last: bool) -> list[Symbol]:
        """For the (steps, classes) of a stretch. At the end of the line, a word may be hyphenated."""
        beam: dict[_Key, _Paths] = {((), (), self._null): (1.0, 1.0, (), self._lexicon.start)}
        before: list[tuple[int, float]] = []
        for step, candidates in enumerate(self._candidates(probabilities)):
            # The same lone code once more changes nothing.
            if not (self._merge_repeats and len(candidates) == len(before) == 1 and candidates[0][0] == before[0][0]):
                # A sure code may fit no path. The null always does.
                beam = self._advanced(beam, step, candidates) or self._advanced(beam, step, [(self._null, 1.0)])
            before = candidates
        totals: dict[tuple[int, ...], float] = {}
        spellings: dict[tuple[int, ...], tuple[Symbol, ...]] = {}
        for (unichars, pending, _), (total, _, symbols, state) in beam.items():
            odds = _LEAST_SHARE**2 if pending else self._ending_odds(unichars, state, is_last)
            totals[unichars] = totals.get(unichars, 0) + total * odds
            spellings.setdefault(unichars, symbols)
        return list(spellings[max(totals, key=totals.__getitem__)])

    @staticmethod
    def _candidates(probabilities: Array) -> list[list[tuple[int, float]]]:
        steps, codes = np.nonzero(probabilities >= LEAST_PROBABILITY)
        values = probabilities[steps, codes]
        order = np.lexsort((-values, steps))
        candidates: list[list[tuple[int, float]]] = [[] for _ in probabilities]
        for step, code, value in zip(steps[order].tolist(), codes[order].tolist(), values[order].tolist(), strict=True):
            candidates[step].append((code, value))
        return [codes[:_MOST_CODES] for codes in candidates]

    def _advanced(self, beam: dict[_Key, _Paths], step: int, candidates: list[tuple[int, float]]) -> dict[_Key, _Paths]:
        following: dict[_Key, _Paths] = {}

        def add(key: _Key, probability: float, symbols: tuple[Symbol, ...], state: State) -> None:
            total, most, kept, _ = following.get(key) or (0.0, 0.0, symbols, state)
            following[key] = (
                total + probability,
                max(most, probability),
                symbols if probability > most else kept,
                state,
            )

        best = next(iter(beam.values()))[0]
        for (unichars, pending, last), (total, _, symbols, state) in beam.items():
            for rank, (code, alone) in enumerate(candidates):
                probability = total / best * alone
                if rank and probability < _LEAST_SHARE * _UNKNOWN_ODDS:
                    break
                if code == self._null or (code == last and self._merge_repeats):
                    add((unichars, pending, code), probability, symbols, state)
                    continue
                codes = (*pending, code)
                if codes in self.prefixes:
                    add((unichars, codes, code), probability, symbols, state)
                if (unichar := self._unichars.get(codes)) is not None:
                    odds, after = self._reading(unichars, state, unichar)
                    longer = (*symbols, (unichar, step, code))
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
        return (1.0 if after else _UNKNOWN_ODDS), after

    def _ending_odds(self, unichars: tuple[int, ...], state: State, is_last: bool) -> float:
        lexicon = self._lexicon
        if not state:
            # It has paid already, but the beginning of a word that is hyphenated at the end of the line need not.
            word = unichars[len(unichars) - (*unichars[::-1], SPACE).index(SPACE) :]
            is_broken = is_last and len(word) > 1 and word[-1] in lexicon.hyphens and lexicon.follow(word[:-1])
            return 1 / _UNKNOWN_ODDS if is_broken else 1.0
        if lexicon.has_users_words and lexicon.is_users_word(state):
            return _USERS_ODDS
        return 1.0 if not unichars or unichars[-1] == SPACE or lexicon.is_word(state) else _UNKNOWN_ODDS


class NativeSearch(Search):
    """The same, many times faster."""

    def __init__(
        self, alphabet: Alphabet, unichars: Mapping[Codes, int], lexicon: Lexicon, merge_repeats: bool
    ) -> None:
        super().__init__(alphabet, unichars, lexicon, merge_repeats)
        self._native = csrc.extension()
        numbers = {prefix: number for number, prefix in enumerate([(), *sorted(self.prefixes)])}
        self._spellings = np.full((len(numbers), alphabet.classes, 2), -1, np.int32)
        for column, table in enumerate((numbers, unichars)):
            for codes, value in table.items():
                if codes:
                    self._spellings[numbers[codes[:-1]], codes[-1], column] = value
        ids = range(len(alphabet.recoder.spellings))
        kinds = ((unichar in lexicon.digits) + 2 * (unichar in lexicon.hyphens) for unichar in ids)
        self._kinds = np.fromiter(kinds, np.uint8)
        graphs = [lexicon.graphs.get(part) for part in PARTS]
        self._edges = [np.require(graph.edges, np.int64, ["C", "A"]) if graph else None for graph in graphs]
        self._arguments = (
            tuple(0 if edges is None else edges.ctypes.data for edges in self._edges),
            tuple(graph.unichar_count.bit_length() if graph else 0 for graph in graphs),
            *(self._kinds.ctypes.data, lexicon.is_unspaced, merge_repeats, alphabet.null, alphabet.classes),
            *(self._spellings.ctypes.data, _UNKNOWN_ODDS, _USERS_ODDS, LEAST_PROBABILITY, _LEAST_SHARE),
        )

    def is_word(self, unichars: Sequence[int]) -> bool:
        held = array("i", unichars)
        return self._native.is_word(self._arguments, *held.buffer_info())

    def best_symbols(self, probabilities: Array, is_last: bool) -> list[Symbol]:
        rows = np.ascontiguousarray(probabilities, np.float32)
        assert rows.shape[1] == self._spellings.shape[1]
        found = array("i", bytes(12 * len(rows)))
        end = 3 * self._native.best_symbols(
            self._arguments, rows.ctypes.data, len(rows), is_last, found.buffer_info()[0]
        )
        return list(zip(found[0:end:3], found[1:end:3], found[2:end:3], strict=True))
