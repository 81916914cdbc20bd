"""Compares what was recognised with a data folder's `text`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Place
from netwright.formats.kaldi.tables import Shelf, lines
from netwright.speech.ctc.plain import PlainTokens
from netwright.speech.ctc.tokens import Tokens, words_in
from netwright.speech.ctc.transcripts import words_of
from netwright.speech.folders import TEXT, Utterance, keyed_lines

_UNSCORED = Fault(f"there is no line in {TEXT}, so it does not count in the WER", f"Add it to {TEXT}.")
_NO_FEATURES = Fault(
    f"there is a line in {TEXT} but no features, so all its words count as errors",
    f"Make its features. To score a part of the data, remove the other lines from {TEXT}.",
)


@dataclass(frozen=True)
class KeywordScore:
    """In utterances: `found` is of those whose text has the keyword, and `false_alarms` is of the `others`."""

    keyword: str
    spoken: int
    found: int
    others: int
    false_alarms: int


class References:
    """With `tokens`, the words are a CTC model's."""

    def __init__(
        self, text: Path, tokens: Tokens | None, keywords: Sequence[str], faults: Faults, stack: ExitStack
    ) -> None:
        self._text, self._tokens, self._faults = text, tokens, faults
        for line in lines(text) if tokens else ():
            words_of(line)  # refuses another encoding than the tokens' own, before any work
        self._lines, self._decoded = stack.enter_context(keyed_lines(text)), stack.enter_context(closing(Shelf[bool]()))
        self._plain = PlainTokens(tokens) if tokens and keywords else None
        self._phrases = {keyword: self._as_heard(keyword) for keyword in keywords}
        self._outcomes = Counter[tuple[str, bool, bool]]()
        self.errors = self.words = 0

    def compare(self, utterance: Utterance, words: list[str], keywords: Iterable[str]) -> None:
        if reference := self._lines.get(utterance.key):
            self._decoded.add(utterance.key, True)
            self._count(reference.rest, [word.casefold() for word in words] if self._tokens else words, set(keywords))
        else:
            self._faults.add(_UNSCORED, utterance.place())

    def count_the_rest(self) -> None:
        for reference in lines(self._text):
            if not self._decoded.get(reference.key):
                self._count(reference.rest, [], set())
                place = Place(reference.path, f"line {reference.number}, utterance {reference.key}")
                self._faults.add(_NO_FEATURES, place)

    def keyword_scores(self) -> Iterator[KeywordScore]:
        for keyword in self._phrases:
            found, missed = (self._outcomes[keyword, True, was_found] for was_found in (True, False))
            false_alarms, passed = (self._outcomes[keyword, False, was_found] for was_found in (True, False))
            yield KeywordScore(keyword, found + missed, found, false_alarms + passed, false_alarms)

    def _count(self, reference: str, words: list[str], found: set[str]) -> None:
        expected = self._words(reference)
        self.errors, self.words = self.errors + Levenshtein.distance(expected, words), self.words + len(expected)
        spoken = self._as_heard(reference)
        self._outcomes.update(
            (keyword, phrase in spoken, keyword in found) for keyword, phrase in self._phrases.items()
        )

    def _as_heard(self, text: str) -> str:
        """With a space at each end, so that a keyword matches whole words only."""
        return f" {' '.join(self._plain.tokens.comparable(self._plain.words(text)))} " if self._plain else ""

    def _words(self, text: str) -> list[str]:
        if self._tokens:
            return self._tokens.comparable(words_in(text))
        return [os.fsdecode(word) for word in os.fsencode(text).split()]  # only at ASCII's white space, as in Kaldi
