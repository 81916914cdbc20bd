"""Which strings of unichars are words: a model's dictionaries and the user's, walked together one unichar at a time.

As in stock (dict/dict.cpp), a word or a number may stand wherever a pattern of punctuation has a space.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import category

import numpy as np

from netwright.diagnostics.findings import Pathish
from netwright.files.binary import Reader
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.dawg import Dawg, read_dawg
from netwright.formats.tesseract.unicharset import SPACE, Property
from netwright.ocr.dictionary import NUMBER_PART, PUNCTUATION_PART, WORD_PART

_USERS = -1  # the user's words, among the numbers of the parts
PARTS = (PUNCTUATION_PART, WORD_PART, NUMBER_PART, _USERS)
_HYPHENS = frozenset("-‐⸗¬=")
_REMEMBERED = 50_000


class _Node(NamedTuple):
    """`first_edge` is None if nothing may follow."""

    first_edge: int | None
    is_end: bool


class _Place(NamedTuple):
    """A node of one part. From the end of a word or a number, the punctuation goes on at `after`."""

    part: int
    node: _Node
    after: _Node | None = None
    is_users: bool = False


State = frozenset[_Place]
"""All the ways to have spelled something. It is empty if no word begins so."""

_ROOT, _END = _Node(0, False), _Node(None, True)


class Lexicon:
    def __init__(
        self, parts: Mapping[int, bytes], alphabet: Alphabet, path: Pathish | None, users: Dawg | None = None
    ) -> None:
        self.graphs = {
            part: read_dawg(Reader(parts[part], f"{path or 'the model'} (part {part})"), allow_loops=True)
            for part in (PUNCTUATION_PART, WORD_PART, NUMBER_PART)
            if parts.get(part)
        }
        if users:
            self.graphs[_USERS] = users
        self.has_users_words = users is not None
        unichars = list(enumerate(alphabet.unicharset.unichars))
        self.digits = {index for index, unichar in unichars if unichar.properties & Property.DIGIT}
        self.hyphens = {index for index, unichar in unichars if unichar.text in _HYPHENS}
        self._children = lru_cache(_REMEMBERED)(self._read_children)
        self.advance = lru_cache(_REMEMBERED)(self._advance)
        self.start: State = frozenset(self._beginnings(_END))
        if PUNCTUATION_PART in self.graphs:
            self.start |= frozenset(self._with_beginnings(_Place(PUNCTUATION_PART, _ROOT)))
        self.is_unspaced = alphabet.has_unspaced_script

    def has_every_letter(self, alphabet: Alphabet) -> bool:
        """Whether each of the alphabet's letters occurs in some word, in either case."""
        unichars, used = alphabet.unicharset.unichars, set[int]()
        for graph in self.graphs.values():
            ids = np.asarray(graph.edges, np.int64) & ((1 << graph.unichar_count.bit_length()) - 1)
            used.update(np.flatnonzero(np.bincount(ids)).tolist())
        listed = {unichar.text.lower() for index, unichar in enumerate(unichars) if index in used}
        texts = (unichar.text.lower() for unichar in unichars)
        return all(text in listed for text in texts if len(text) == 1 and category(text)[0] in "LM")

    def follow(self, unichars: Sequence[int]) -> State:
        state = self.start
        for unichar in unichars:
            state = self.advance(state, unichar)
        return state

    @staticmethod
    def is_word(state: State) -> bool:
        return any(place.node.is_end and (place.after or _END).is_end for place in state)

    def is_users_word(self, state: State) -> bool:
        return self.is_word(frozenset(place for place in state if place.is_users))

    def _advance(self, state: State, unichar: int) -> State:
        places = {successor for place in state for successor in self._successors(place, unichar)}
        # Compounds, and scripts without spaces, run on into the next word.
        if (unichar in self.hyphens and self.is_word(state)) or (self.is_unspaced and self.is_word(frozenset(places))):
            places |= self.start
        return frozenset(places)

    def _successors(self, place: _Place, unichar: int) -> Iterator[_Place]:
        key = SPACE if place.part == NUMBER_PART and unichar in self.digits else unichar
        if node := self._children(place.part, place.node.first_edge).get(key):
            yield from self._with_beginnings(place._replace(node=node))
        after = place.after if place.node.is_end else None
        if after and (node := self._children(PUNCTUATION_PART, after.first_edge).get(unichar)):
            yield _Place(PUNCTUATION_PART, node, None, place.is_users)

    def _with_beginnings(self, place: _Place) -> Iterator[_Place]:
        yield place
        if place.part == PUNCTUATION_PART and (after := self._children(place.part, place.node.first_edge).get(SPACE)):
            yield from self._beginnings(after)

    def _beginnings(self, after: _Node) -> Iterator[_Place]:
        return (_Place(part, _ROOT, after, part == _USERS) for part in self.graphs if part != PUNCTUATION_PART)

    def _read_children(self, part: int, first_edge: int | None) -> dict[int, _Node]:
        if first_edge is None:
            return {}
        return {unichar: _Node(target or None, ends) for unichar, target, ends in self.graphs[part].node(first_edge)}
