"""Finds keywords in a CTC model's output, frame by frame.

Each keyword has CTC's chain of states, which a path may enter at any frame. A path's score is the product of:

- the geometric mean of the model's confidence in the frames where the path enters a token;
- the square root of the path's probability over that of the model's best path through the same frames.

So a keyword that the model itself would write scores its mean probability for a token, whatever its length. One wrong
token costs a long keyword as much as a short one.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import NetwrightError, Pathish, error, failure
from netwright.files.reading import read_text
from netwright.graph.model import Array
from netwright.speech.ctc.plain import PlainTokens
from netwright.speech.ctc.tokens import Tokens

THRESHOLD = 0.4
MAX_KEYWORD_TOKENS = 100_000
PAUSE_SECONDS = 1.5  # no keyword reaches across so long a run of blanks
_MAX_FILE_BYTES = 1 << 20
_TOKENS_SHOWN = 8
_COMMAS = re.compile("[,;\uff0c\uff1b\u3001]")  # FunASR and wekws take several keywords with commas between them


@dataclass(frozen=True)
class Spotted:
    """The times, in seconds, are those at which the model gives the first and the last token."""

    keyword: str
    start: float
    end: float
    score: float


def spelt_keywords(keywords: Pathish | Sequence[str], plain: PlainTokens) -> dict[str, list[int]]:
    """From a file with a word or phrase on each line, or from a list of them."""
    path = Path(keywords) if isinstance(keywords, str | PathLike) else None
    rows = read_text(Path(keywords), _MAX_FILE_BYTES).splitlines() if isinstance(keywords, str | PathLike) else keywords
    tokens, spelt, problems = plain.tokens, dict[tuple[int, ...], str](), []
    for number, row in enumerate(rows, 1):
        phrase = " ".join(row.split())
        if not phrase or (path and phrase.startswith("#")):
            continue
        spelling, position = plain.spelling(phrase), f"line {number}" if path else None
        if not spelling or sum(bool(part.strip()) for part in _COMMAS.split(phrase)) > 1:
            message = f"{phrase} may be one keyword or several" if spelling else f"{phrase} has no word"
            problems.append(error(path, position, message, "Write one keyword on each line, without punctuation."))
        elif missing := tokens.missing(spelling):
            message = f"the keyword {phrase} needs tokens that the model lacks: {' '.join(missing[:_TOKENS_SHOWN])}"
            advice = f"Write one keyword on each line, in the tokens of {tokens.path}, or train the model on it."
            problems.append(error(path, position, message, advice))
        else:
            spelt.setdefault(tuple(tokens.numbers[name] for name in spelling), phrase)
    if problems:
        raise NetwrightError(*problems)
    if not 0 < (total := sum(map(len, spelt))) <= MAX_KEYWORD_TOKENS:
        message = f"the keywords have {total:,} tokens; the limit is {MAX_KEYWORD_TOKENS:,}"
        raise failure(path, None, message if total else "there is no keyword", "Write one word or phrase on each line.")
    return {phrase: list(numbers) for numbers, phrase in spelt.items()}


class Chains:
    """The states of all keywords, end to end: each keyword's tokens, with a blank between each two."""

    def __init__(self, keywords: dict[str, list[int]], tokens: Tokens, threshold: float, step_seconds: float) -> None:
        if not 0 < threshold < 1:
            raise failure(None, None, f"--threshold is {threshold}", "Give a number above 0 and below 1.")
        self.keywords, self.tokens, self.step_seconds = list(keywords), tokens, step_seconds
        self.least_score = math.log(threshold)
        spellings = list(keywords.values())
        sizes = np.array([2 * len(spelling) - 1 for spelling in spellings])
        self.lasts = np.cumsum(sizes) - 1
        self.firsts = self.lasts - sizes + 1
        states = [[state for token in spelling for state in (token, tokens.blank)][:-1] for spelling in spellings]
        self.outputs = np.concatenate(states)
        # The share of a frame's confidence that counts on entering a state.
        self.shares = np.repeat([1 / len(spelling) for spelling in spellings], sizes) * (self.outputs != tokens.blank)
        # A path may skip a blank between two different tokens.
        place = np.arange(len(self.outputs)) - np.repeat(self.firsts, sizes)
        self.may_skip = (place >= 2) & (place % 2 == 0) & (self.outputs != np.roll(self.outputs, 2))
        # A keyword that ends with a separator is of whole words, and so begins after one.
        self.is_whole = self.outputs[self.lasts] == tokens.separator


class Spotter:
    """For one utterance. A keyword is given in the frame after its last token."""

    def __init__(self, chains: Chains) -> None:
        self._chains, states, keywords = chains, len(chains.outputs), len(chains.keywords)
        self._scores, self._starts = np.full(states, -np.inf), np.zeros(states, np.int64)
        self._ends = np.zeros(states, np.int64)  # the last frame in which the path had a token of its words
        self._is_heard = (chains.outputs != chains.tokens.blank) & (chains.outputs != chains.tokens.separator)
        self._pending: dict[int, tuple[float, int, int]] = {}
        self._given_until = np.full(keywords, -1)
        self._frame, self._blanks, self._is_within_word = 0, 0, False
        self._pause = max(round(PAUSE_SECONDS / chains.step_seconds), 1)

    def push(self, log_posteriors: Array) -> list[Spotted]:
        tokens, found = self._chains.tokens, []
        for frame, best in zip(log_posteriors, log_posteriors.argmax(axis=1).tolist(), strict=True):
            found += self._step(frame[self._chains.outputs] - frame[best], frame[best])
            self._frame += 1
            self._blanks = self._blanks + 1 if best == tokens.blank else 0
            if best != tokens.blank:
                self._is_within_word = best != tokens.separator and tokens.is_spelt_with_others(best)
            if self._blanks == self._pause:
                found += self.finish()
        return found

    def finish(self) -> list[Spotted]:
        """The end of an utterance, or a pause, also ends a word."""
        chains = self._chains
        found = self._step(np.where(chains.outputs == chains.tokens.separator, 0.0, -np.inf), 0.0)
        found += [self._spotted(keyword) for keyword in list(self._pending)]
        self._scores.fill(-np.inf)
        self._is_within_word = False
        return found

    def _step(self, shortfalls: Array, confidence: float) -> list[Spotted]:
        """`shortfalls` are the states' log posteriors less the frame's highest, which is `confidence`."""
        chains, scores = self._chains, self._scores
        states = np.arange(len(scores))
        skipping = np.where(chains.may_skip, scores[states - 2 * chains.may_skip], -np.inf)
        sources = states - 1 - (skipping > scores[states - 1])
        entering = scores[sources]
        entering[chains.firsts] = np.where(chains.is_whole & self._is_within_word, -np.inf, 0.0)
        entering += chains.shares * confidence
        enters = entering > scores
        sources = np.where(enters, sources, states)
        self._scores = np.maximum(entering, scores) + shortfalls / 2
        self._starts, self._ends = self._starts[sources], np.where(self._is_heard, self._frame, self._ends[sources])
        self._starts[chains.firsts[enters[chains.firsts]]] = self._frame

        is_new = self._starts[chains.lasts] > self._given_until
        reached = np.flatnonzero((self._scores[chains.lasts] >= chains.least_score) & is_new).tolist()
        for keyword in reached:
            last = chains.lasts[keyword]
            score, start, _ = self._pending.get(keyword, (-math.inf, int(self._starts[last]), 0))
            self._pending[keyword] = max(score, float(self._scores[last])), start, int(self._ends[last])
        return [self._spotted(keyword) for keyword in list(self._pending) if keyword not in reached]

    def _spotted(self, keyword: int) -> Spotted:
        score, start, end = self._pending.pop(keyword)
        self._given_until[keyword], step = end, self._chains.step_seconds
        times = round(start * step, 3), round((end + 1) * step, 3)
        return Spotted(self._chains.keywords[keyword], *times, round(math.exp(score), 4))
