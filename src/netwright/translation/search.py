"""Beam search over a batch of sentences, by the sample's rules but in log space.

Each beam offers its best words. v6 looks only at the best of all those extensions, as many as there are beams, and v4
at every one. Of what it looks at, the ones that end compete for the result. The best of the others are the next beams,
as long as they could still win.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright.diagnostics.findings import NetwrightError, error
from netwright.formats.nmt.names import Generation
from netwright.translation.decoder import Decoder

MAX_BEAM, MAX_LENGTH = 100, 10_000
_STEPS_PER_SOURCE_TOKEN = 2


@dataclass(frozen=True)
class Search:
    """Lengths count `</s>`. A score is divided by ((5 + length) / 6) to the power of `length_penalty`, as in GNMT."""

    beam: int = 5
    n_best: int = 1
    length_penalty: float = 0.0
    min_length: int = 0
    max_length: int | None = None

    def __post_init__(self) -> None:
        ranges = {
            "--beam": (self.beam, 1, MAX_BEAM),
            "--n-best": (self.n_best, 1, max(self.beam, 1)),
            "--length-penalty": (self.length_penalty, 0, 10),
            "--max-length": (1 if self.max_length is None else self.max_length, 1, MAX_LENGTH),
            "--min-length": (self.min_length, 0, self.max_length or MAX_LENGTH),
        }
        if findings := [
            error(None, None, f"{flag} is {value}", f"With the other options as they are, give {low} to {high:,}.")
            for flag, (value, low, high) in ranges.items()
            if not low <= value <= high
        ]:
            raise NetwrightError(*findings)

    @property
    def words_per_beam(self) -> int:
        """One more stands in for a `</s>` that comes too early."""
        return self.beam + (self.min_length > 1)

    def limit(self, source_length: int) -> int:
        return min(max(_STEPS_PER_SOURCE_TOKEN * source_length, self.min_length), self.max_length or 2 * MAX_LENGTH)

    def divisor(self, length: int) -> float:
        return ((5 + length) / 6) ** self.length_penalty


@dataclass(frozen=True)
class Hypothesis:
    """`ids` end in `</s>`, unless they were cut off at the limit."""

    ids: tuple[int, ...]
    score: float


def beam_search(
    decoder: Decoder, sentences: Sequence[Sequence[int]], search: Search, generation: Generation, start: int, end: int
) -> list[list[Hypothesis]]:
    """Each sentence's best hypotheses, from the best down. No sentence may be empty."""
    results: list[list[Hypothesis]] = [[] for _ in sentences]
    limits = np.array([search.limit(len(sentence)) for sentence in sentences])
    largest_divisors = np.array([search.divisor(limit) for limit in limits])
    to_beat = np.full(len(sentences), -math.inf)
    state, active = decoder.start(sentences), np.arange(len(sentences))
    scores, paths = np.zeros((len(sentences), 1)), np.full((len(sentences), 1, 1), start)
    while len(active):
        length, rows = paths.shape[2], np.arange(len(active))[:, None]
        likelihoods, words, state = decoder.step(paths[..., -1], state)
        if length < search.min_length:
            likelihoods = np.where(words == end, -math.inf, likelihoods)
        else:
            likelihoods, words = likelihoods[..., : search.beam], words[..., : search.beam]

        extended = (scores[..., None] + likelihoods).reshape(len(active), -1)
        order = np.argsort(-extended, kind="stable")[:, : search.beam if generation == "v6" else None]
        extended, parents = extended[rows, order], order // words.shape[2]
        words = words.reshape(len(active), -1)[rows, order]

        ends, final = (words == end) | (length >= limits[active, None]), extended / search.divisor(length)
        for row, column in np.argwhere(ends & (final > to_beat[active, None])):
            ids = (*paths[row, parents[row, column], 1:].tolist(), int(words[row, column]))
            best = [*results[active[row]], Hypothesis(ids, float(final[row, column]))]
            results[active[row]] = best = sorted(best, key=lambda hypothesis: -hypothesis.score)[: search.n_best]
            if len(best) == search.n_best:
                to_beat[active[row]] = best[-1].score

        lives = ~ends & (extended / largest_divisors[active, None] > to_beat[active, None])
        going = np.flatnonzero(lives.any(1))
        columns = np.argsort(~lives[going], kind="stable")[:, : min(lives.sum(1).max(), search.beam)]
        kept = going[:, None], columns
        scores = np.where(lives[kept], extended[kept], -math.inf)
        paths = np.concatenate([paths[going[:, None], parents[kept]], words[kept][..., None]], axis=2)
        state, active = state.chosen(going, parents[kept]), active[going]
    return results
