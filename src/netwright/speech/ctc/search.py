"""The likeliest words of a CTC model's output, a chunk at a time."""

import math
from dataclasses import dataclass, field

import numpy as np

from netwright.graph.model import Array
from netwright.speech.ctc.tokens import Tokens

_BEAM = 12
_LEAST_TRIED = math.log(1e-3)  # a token's probability in a frame
_SURE_BLANK = math.log(0.999)
# Of all the strings outside the vocabulary, only few are words.
_SPELLING_COST = 4.0


class BestPath:
    """Each frame's likeliest token, without blanks and repeats."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._last, self._found = tokens, tokens.blank, list[int]()

    def push(self, log_posteriors: Array) -> None:
        best = np.concatenate([[self._last], log_posteriors.argmax(axis=1)])
        self._found += best[1:][(best[1:] != best[:-1]) & (best[1:] != self._tokens.blank)].tolist()
        self._last = best[-1]

    def words(self) -> list[str]:
        return self._tokens.words(self._found)


@dataclass(eq=False)
class _Branch:
    """Of the tree of the vocabulary's spellings."""

    following: dict[int, "_Branch"] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Prefix:
    """`branch` is None within a word that the vocabulary lacks. `cost` is that of all such words so far."""

    before: "_Prefix | None"
    token: int
    branch: _Branch | None
    cost: float


class Vocabulary:
    """For a model that spells its words, and ends each with a separator."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.root = tokens, _Branch()
        for word in tokens.vocabulary:
            if not tokens.missing(spelling := tokens.spelling([word])):
                branch = self.root
                for name in spelling[:-1]:
                    branch = branch.following.setdefault(tokens.numbers[name], _Branch())
                branch.following.setdefault(tokens.numbers[spelling[-1]], self.root)
        # Good and Turing's estimate of how often a word is new.
        counts = tokens.vocabulary.values()
        new_share = (sum(count == 1 for count in counts) + 1) / (sum(counts) + 1)
        self.new_word_cost = _SPELLING_COST - math.log(min(new_share, 1))

    def after(self, prefix: _Prefix, token: int) -> _Prefix:
        branch, cost = prefix.branch and prefix.branch.following.get(token), prefix.cost
        is_separator = token == self.tokens.separator
        if prefix.branch and not branch and not (is_separator and prefix.branch is self.root):
            cost += self.new_word_cost
        return _Prefix(prefix, token, self.root if is_separator else branch, cost)


class PrefixSearch:
    """A beam search that sums each prefix's paths, and charges once for each word that the vocabulary lacks."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._blank = vocabulary, vocabulary.tokens.blank
        # The probabilities of a prefix's paths that end in a blank, and of the others, relative to the best prefix.
        self._beam = {_Prefix(None, self._blank, vocabulary.root, 0.0): (1.0, 0.0)}

    def push(self, log_posteriors: Array) -> None:
        for frame in log_posteriors:
            if frame[self._blank] > _SURE_BLANK:
                self._beam = {prefix: (sum(paths), 0.0) for prefix, paths in self._beam.items()}
                continue
            tried = np.argsort(-frame)[:_BEAM]
            tried = tried[frame[tried] >= min(_LEAST_TRIED, frame[tried[0]])]
            self._step(dict(zip(tried.tolist(), np.exp(frame[tried]).tolist(), strict=True)))

    def words(self) -> list[str]:
        separator = self._vocabulary.tokens.separator
        assert separator is not None

        def once_ended(prefix: _Prefix) -> float:
            return math.log(sum(self._beam[prefix])) - self._vocabulary.after(prefix, separator).cost

        prefix, found = max(self._beam, key=once_ended), []
        while prefix.before:
            found.append(prefix.token)
            prefix = prefix.before
        return self._vocabulary.tokens.words(reversed(found))

    def _step(self, probabilities: dict[int, float]) -> None:
        blank = probabilities.pop(self._blank, 0.0)
        kept = {(prefix.before, prefix.token): prefix for prefix in self._beam}
        beam = {
            prefix: [(in_blank + in_token) * blank, in_token * probabilities.get(prefix.token, 0.0)]
            for prefix, (in_blank, in_token) in self._beam.items()
        }
        for prefix, (in_blank, in_token) in self._beam.items():
            for token, probability in probabilities.items():
                longer = kept.get((prefix, token)) or self._vocabulary.after(prefix, token)
                reaching = in_blank if token == prefix.token else in_blank + in_token
                beam.setdefault(longer, [0.0, 0.0])[1] += reaching * probability
        scores = {prefix: math.log(total) - prefix.cost for prefix, paths in beam.items() if (total := sum(paths))}
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_BEAM]
        scale = sum(beam[best[0]])
        self._beam = {prefix: (beam[prefix][0] / scale, beam[prefix][1] / scale) for prefix in best}


class WordSearch:
    """Makes the search for each utterance."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._vocabulary = Vocabulary(tokens) if tokens.vocabulary and tokens.separator is not None else None

    def begin(self) -> BestPath | PrefixSearch:
        return PrefixSearch(self._vocabulary) if self._vocabulary else BestPath(self._tokens)
