"""Utterances with their targets and weights, paired by key."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from netwright.diagnostics.findings import NetwrightError, counted, failure
from netwright.formats.kaldi.arrays import read_matrix, read_vector
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.labels import Posterior, read_posterior
from netwright.formats.kaldi.tables import Say, Shelf, entries, shelved
from netwright.graph.model import Array
from netwright.speech.folders import Utterance
from netwright.speech.validate import LENGTH_TOLERANCE, RATIOS_KEPT, first_not_finite, unusable_advice, width_problem


@dataclass(frozen=True)
class Tables:
    """Specifiers; those of the weights may be empty."""

    features: str
    targets: str
    frame_weights: str = ""
    utterance_weights: str = ""
    length_tolerance: int = LENGTH_TOLERANCE
    max_frames: float = float("inf")


@dataclass(frozen=True)
class Example:
    key: str
    features: Array
    targets: Posterior
    weights: Array


@dataclass
class Examples:
    """Iterating skips, counts and names each utterance that cannot be used."""

    tables: Tables
    network: Network
    transform: Network | None
    say: Say
    done: int = 0
    frames: int = 0
    without_targets: int = 0
    other_errors: int = 0
    trimmed: int = 0
    _ratios: list[float] = field(default_factory=list)
    _keys: tuple[str | None, str | None] = (None, None)

    def __iter__(self) -> Iterator[Example]:
        tables, say = self.tables, self.say
        with ExitStack() as stack:
            targets = stack.enter_context(shelved(tables.targets, read_posterior, say))
            frame_weights = utterance_weights = None
            if tables.frame_weights:
                frame_weights = stack.enter_context(shelved(tables.frame_weights, read_vector, say))
            if tables.utterance_weights:
                numbers = shelved(tables.utterance_weights, lambda source: source.real("the weight"), say)
                utterance_weights = stack.enter_context(numbers)
            for key, features in entries(tables.features, read_matrix, True, say):
                utterance = Utterance(key, features, tables.features)
                if (posterior := self._targets(utterance, targets)) is None:
                    continue
                weights = frame_weights.get(key) if frame_weights else np.ones(len(features))
                factor = utterance_weights.get(key) if utterance_weights else 1.0
                if weights is None or factor is None:
                    self._skip(utterance, "has no weights", "Give it some, or leave it out.")
                elif example := self._paired(utterance, posterior, (weights * factor).astype(np.float32)):
                    self.done, self.frames = self.done + 1, self.frames + len(example.weights)
                    yield example

    def lack(self, needed: str) -> NetwrightError:
        """For a pass without a single minibatch, on which Kaldi crashes."""
        if self.done:
            message = f"has only {counted(self.frames, 'usable frame')} in {counted(self.done, 'utterance')}"
            return failure(self.tables.features, None, message, f"Give more data, or a smaller {needed}.")
        bad = self.without_targets + self.other_errors
        advice = unusable_advice(self._ratios, *self._keys) if bad else "Check that it has frames with a weight."
        return failure(self.tables.features, None, "has no utterance that can be used", advice)

    def _targets(self, utterance: Utterance, shelf: Shelf[Posterior]) -> Posterior | None:
        if utterance.features.size and utterance.features.shape[1] != (self.transform or self.network).inputs:
            raise width_problem(utterance, self.transform or self.network, bool(self.transform))
        if (posterior := shelf.get(utterance.key)) is None:
            self.without_targets += 1
            self._keys = self._keys if self._keys[0] else (utterance.key, shelf.first_key())
            self.say(utterance.warning("has no targets", "It is skipped."))
            return None
        classes, where = self.network.outputs, (self.tables.targets, f"utterance {utterance.key}")
        if (wrong := (posterior.ids < 0) | (posterior.ids >= classes)).any():
            message = f"has the label {posterior.ids[wrong][0]}, but {self.network.path} has outputs 0 to {classes - 1}"
            advice = "If these are transition ids, convert them with ali-to-pdf. Otherwise give an output for each pdf."
            raise failure(*where, message, advice)
        if not np.isfinite(posterior.weights).all():
            raise failure(*where, "has a target that is not finite", "Make the targets again.")
        return posterior

    def _paired(self, utterance: Utterance, targets: Posterior, weights: Array) -> Example | None:
        frames, lengths = len(utterance.features), (len(utterance.features), len(targets), len(weights))
        if not (np.isfinite(weights) & (weights >= 0)).all():
            name = self.tables.frame_weights or self.tables.utterance_weights
            advice = "Correct it."
            raise failure(name, f"utterance {utterance.key}", "has a weight that is negative or not finite", advice)
        if not utterance.features.size:
            self._skip(utterance, "has no frames", "Remove it from the data.")
        elif frames > self.tables.max_frames:
            self._skip(utterance, f"has {frames:,} frames", "Cut it up, or raise --max-frames.")
        elif (frame := first_not_finite(utterance.features)) is not None:
            self._skip(utterance, f"has a feature that is not finite in frame {frame}", "Make its features again.")
        elif not min(lengths) or max(lengths) - min(lengths) >= max(self.tables.length_tolerance, 1):
            self._ratios += [frames / len(targets)] if len(targets) and len(self._ratios) < RATIOS_KEPT else []
            others = counted(len(targets), "target") + f" and {len(weights):,} weights" * (len(weights) != frames)
            self._skip(utterance, f"has {counted(frames, 'frame')}, but {others}", "Align it again.")
        elif weights[: min(lengths)].any():
            if (shared := min(lengths)) < max(lengths):
                self.trimmed, targets = self.trimmed + 1, targets[np.arange(shared)]
            return Example(utterance.key, utterance.features[:shared], targets, weights[:shared])
        return None

    def _skip(self, utterance: Utterance, message: str, advice: str) -> None:
        self.other_errors += 1
        self.say(utterance.warning(message, f"It is skipped. {advice}"))
