"""A model on trial with reference sentences: its loss, and whether it is right when it is sure.

A high loss alone cannot tell a vocabulary in the wrong order from a weak model. But a weak model knows that it is weak,
while one with the wrong ids is as sure as ever, and wrong. A vocabulary that was generated anew keeps its commonest
words in place, so the rarer words are judged on their own too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netwright.engines.onnx.session import Session
from netwright.formats.nmt.folder import Folder
from netwright.formats.nmt.lowering import SOURCE, before_projection, forced_graph
from netwright.formats.nmt.names import Generation
from netwright.formats.nmt.vocabulary import END, START, UNKNOWN
from netwright.translation.decoder import padded

Pair = tuple[Sequence[int], Sequence[int]]
_RARE = 0.002  # of all that the model predicts
_LOGITS_AT_ONCE = 1 << 23
_LEAST_EXPECTED, _WRONG_BELOW, _RIGHT_ABOVE = 12.0, 0.35, 0.55


@dataclass(frozen=True)
class Guesses:
    """How many of its first choices were right, and how many should have been by their own probabilities."""

    right: int
    expected: float

    @property
    def are_telling(self) -> bool:
        return self.expected >= _LEAST_EXPECTED

    @property
    def are_wrong(self) -> bool:
        return self.are_telling and self.right < _WRONG_BELOW * self.expected

    @property
    def are_right(self) -> bool:
        return self.are_telling and self.right >= _RIGHT_ABOVE * self.expected


@dataclass(frozen=True)
class Verdict:
    """`loss` is for each target token, and `chance` is that of an even guess."""

    loss: float
    chance: float
    every: Guesses
    rare: Guesses


def put_on_trial(folder: Folder, pairs: Sequence[Pair], generation: Generation) -> Verdict:
    start, end, unknown = folder.vocabularies[1].encode((START, END, UNKNOWN))
    weights = folder.network.weights()
    vectors = _attention_vectors(folder, [(source, [start, *target]) for source, target in pairs], generation)
    labels = np.concatenate([[*target, end] for _, target in pairs])
    totals, losses, choices, certainties = np.zeros(len(folder.vocabularies[1])), [], [], []
    at_once = max(_LOGITS_AT_ONCE // len(totals), 1)
    for first in range(0, len(labels), at_once):
        with np.errstate(all="ignore"):
            logits = vectors[first : first + at_once] @ weights["projection"].T
            logits -= logits.max(1, keepdims=True)
            wanted = logits[np.arange(len(logits)), labels[first : first + at_once]]
            sums = np.exp(logits, out=logits).sum(1)
        totals += (1 / sums) @ logits
        losses.append(np.log(sums) - wanted)
        choices.append(logits.argmax(1))
        certainties.append(1 / sums)
    chosen, certainty = np.concatenate(choices), np.concatenate(certainties)
    # The specials keep their places in any generated vocabulary.
    is_word = (chosen != end) & (chosen != unknown)
    every, rare = (
        Guesses(int((chosen == labels)[own].sum()), float(certainty[own].sum()))
        for own in (is_word, is_word & (totals[chosen] < _RARE * len(labels)))
    )
    return Verdict(float(np.concatenate(losses).mean()), math.log(len(totals)), every, rare)


def _attention_vectors(folder: Folder, pairs: Sequence[Pair], generation: Generation) -> np.ndarray:
    """With only the embeddings' rows that these sentences use, the session is ready in a moment."""
    weights, inputs = folder.network.weights(), []
    for table, sentences in zip(("source_embedding", "target_embedding"), zip(*pairs, strict=True), strict=True):
        rows = padded(sentences)
        used, renumbered = np.unique(rows, return_inverse=True)
        weights[table] = weights[table][used]
        inputs.append(renumbered.reshape(rows.shape).astype(np.float32))
    counts = {"source_words": len(weights["source_embedding"]), "target_words": len(weights["target_embedding"])}
    graph = before_projection(forced_graph(replace(folder.network.sizes, **counts), generation))
    session, vectors = Session(graph, weights), []
    for first in range(0, len(pairs), 16):
        sources, targets = ([len(each) for each in side] for side in zip(*pairs[first : first + 16], strict=True))
        own = [ids[first : first + 16, : max(lengths)] for ids, lengths in zip(inputs, (sources, targets), strict=True)]
        vectors += [row[:length] for row, length in zip(session(own, {SOURCE: sources})[0], targets, strict=True)]
    return np.concatenate(vectors)
