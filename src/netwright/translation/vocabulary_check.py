"""Tests a model on reference sentences, to verify its vocabularies' order and to tell its generation.

A high loss alone cannot tell a vocabulary in the wrong order from a weak model. So each reference is predicted twice:
from its own source, and from another. The model's own probabilities say how much lower the first loss should be. A weak
model expects little, while one with the wrong ids expects much and gains nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from netwright.formats.nmt.folder import Folder
from netwright.formats.nmt.lowering import SOURCE, before_projection, forced_graph
from netwright.formats.nmt.names import Generation
from netwright.formats.nmt.vocabulary import END, START
from netwright.graph.model import Array
from netwright.translation.decoder import Ids, padded

Pair = tuple[Sequence[int], Sequence[int]]
# Ids follow frequency, and a vocabulary that was generated anew keeps its commonest words in place.
_FIRST_IDS = (0, 64, 512, 2048)
_LOGITS_AT_ONCE, _PAIRS_AT_ONCE, _NEWTON_STEPS = 1 << 22, 32, 4
_LEAST_EXPECTED, _WRONG_BELOW, _RIGHT_ABOVE = 100.0, 0.3, 0.5
_STANDARD_ERRORS, _SLIGHT, _SMOOTHING = 3.0, 0.01, 0.1
_WORDS_OF_A_LANGUAGE, _LEAST_USE_OF_TEN_WORDS = 1000, 0.03


@dataclass(frozen=True)
class Gain:
    """By how much the right sources lower the summed loss of the words from `first_id` on."""

    first_id: int
    actual: float
    expected: float

    @property
    def share(self) -> float:
        return self.actual / self.expected


@dataclass(frozen=True)
class OrderCheck:
    """`loss` is for each target token, and `chance` is that of an even guess. Only `gains` that tell are kept."""

    loss: float
    chance: float
    gains: tuple[Gain, ...]

    @property
    def worst(self) -> Gain:
        return min(self.gains, key=lambda gain: gain.share)

    @property
    def is_right(self) -> bool:
        return self.worst.share >= _RIGHT_ABOVE

    @property
    def is_wrong(self) -> bool:
        """A model that has learnt its text by heart expects too much of all words, so rarer ones go by the whole."""
        whole = self.gains[0].share
        return whole < _WRONG_BELOW or self.worst.share < _WRONG_BELOW * min(whole, 1)


@dataclass(frozen=True)
class Comparison:
    """The losses as v6 and as v4, of the `kind` that parts them."""

    with_tanh: float
    without: float
    kind: str

    @property
    def is_clear(self) -> bool:
        return abs(self.with_tanh - self.without) > _SLIGHT

    @property
    def generation(self) -> Generation:
        return "v4" if self.is_clear and self.without < self.with_tanh else "v6"


def check_order(folder: Folder, pairs: Sequence[Pair], generation: Generation) -> OrderCheck:
    """Neighbours among the `pairs` should be of about one length."""
    crossed = [(other[0], pair[1]) for pair, other in zip(pairs, [*pairs[1:], pairs[-2 % len(pairs)]], strict=True)]
    vectors, labels, projection = _forced(folder, [*pairs, *crossed], generation)
    count, words = len(labels) // 2, len(projection)
    loss, (use, actual, expected) = 0.0, np.zeros((3, words))
    with np.errstate(all="ignore"):
        for rows in np.array_split(np.arange(count), min(math.ceil(count * words / _LOGITS_AT_ONCE), count)):
            (matched, shares), (other, _) = (_softmax(vectors[half] @ projection.T) for half in (rows, rows + count))
            gains, wanted = np.subtract(matched, other, out=other), (np.arange(len(rows)), labels[rows])
            loss -= matched[wanted].sum()
            np.add.at(actual, labels[rows], gains[wanted])
            expected += np.einsum("ij,ij->j", shares, gains)
            use += shares.sum(0) / count
    # Whatever its ids stand for, a model of a language uses some words far more than others.
    is_random = words >= _WORDS_OF_A_LANGUAGE and np.sort(use)[-10:].sum() < _LEAST_USE_OF_TEN_WORDS
    every = (Gain(first, float(actual[first:].sum()), float(expected[first:].sum())) for first in _FIRST_IDS)
    telling = tuple(gain for gain in every if gain.expected >= _LEAST_EXPECTED and not is_random)
    return OrderCheck(float(loss / count), math.log(words), telling)


def compared_generations(folder: Folder, pairs: Sequence[Pair]) -> Comparison:
    """Leaving out the tanh makes any model surer, which alone lowers the loss of one that is too modest.

    So each is taken at the temperature that suits it best. Where that cannot part them, the loss with label smoothing
    does, which is the one that a modest model was trained on.
    """
    (with_tanh, smoothed_with), (without, smoothed_without) = (_losses(folder, pairs, name) for name in ("v6", "v4"))
    differences = without - with_tanh
    is_clear = abs(differences.mean()) > max(_STANDARD_ERRORS * differences.std() / len(differences) ** 0.5, _SLIGHT)
    if is_clear:
        return Comparison(float(with_tanh.mean()), float(without.mean()), "at the best temperature")
    return Comparison(smoothed_with, smoothed_without, "with label smoothing")


def _losses(folder: Folder, pairs: Sequence[Pair], generation: Generation) -> tuple[Array, float]:
    """Of as many tokens as are quick to take: each one's at the best temperature, and the mean with smoothing."""
    count = sum(len(target) + 1 for _, target in pairs) * folder.network.sizes.target_words
    vectors, labels, projection = _forced(folder, pairs[:: math.ceil(count / (2 * _LOGITS_AT_ONCE))], generation)
    with np.errstate(all="ignore"):
        logits, sharpness, tried = vectors @ projection.T, 1.0, []
        wanted = np.arange(len(logits)), labels
        for _ in range(_NEWTON_STEPS):
            logarithms, shares = _softmax(sharpness * logits)
            tried.append(-logarithms[wanted])
            shares *= logits
            means = shares.sum(1)
            change = np.sum(logits[wanted] - means) / np.sum(np.vecdot(shares, logits) - means**2)
            sharpness = float(np.clip(sharpness + change, sharpness / 2, sharpness * 2))
        smoothed = tried[0].mean() + _SMOOTHING * (logits[wanted].mean() - logits.mean())
    return min(tried, key=lambda losses: losses.sum()), float(smoothed)


def _softmax(logits: Array) -> tuple[Array, Array]:
    """Its logarithm, in place of the logits, and itself."""
    logits -= logits.max(1, keepdims=True)
    sums = (shares := np.exp(logits)).sum(1, keepdims=True)
    return np.subtract(logits, np.log(sums), out=logits), np.divide(shares, sums, out=shares)


def _forced(folder: Folder, pairs: Sequence[Pair], generation: Generation) -> tuple[Array, Ids, Array]:
    """The attention vector before each target token, that token, and the projection."""
    from netwright.engines.onnx.session import Session  # which a refused file need not wait for

    start, end = folder.vocabularies[1].encode((START, END))
    sides: list[list[Sequence[int]]] = [[source for source, _ in pairs], [[start, *target] for _, target in pairs]]
    weights, inputs, lengths = folder.network.weights(), [], [list(map(len, side)) for side in sides]
    # With only the embeddings' rows that these sentences use, the session is ready in a moment.
    for table, rows in zip(("source_embedding", "target_embedding"), map(padded, sides), strict=True):
        used, renumbered = np.unique(rows, return_inverse=True)
        weights[table] = weights[table][used]
        inputs.append(renumbered.reshape(rows.shape).astype(np.float32))
    counts = {"source_words": len(weights["source_embedding"]), "target_words": len(weights["target_embedding"])}
    graph = before_projection(forced_graph(replace(folder.network.sizes, **counts), generation))
    session, vectors = Session(graph, weights), []
    for batch in (slice(first, first + _PAIRS_AT_ONCE) for first in range(0, len(pairs), _PAIRS_AT_ONCE)):
        trimmed = [ids[batch, : max(side_lengths[batch])] for ids, side_lengths in zip(inputs, lengths, strict=True)]
        results = session(trimmed, {SOURCE: lengths[0][batch]})[0]
        vectors += [row[:length] for row, length in zip(results, lengths[1][batch], strict=True)]
    return np.concatenate(vectors), np.concatenate([[*target, end] for _, target in pairs]), weights["projection"]
