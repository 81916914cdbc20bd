"""Varies features for training, and joins short utterances into longer ones.

A model that has only heard single words learns to answer at an utterance's edges, and then fails on live audio, which
has none. So utterances are joined, with pauses between them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.formats.fsmn.stacking import Stacking
from netwright.graph.model import Array
from netwright.speech.ctc.transcripts import steps_needed

Example = tuple[Array, list[int]]
_TEMPO = 0.2  # the most by which the logarithm of a length changes
_MOST_JOINED, _LONGEST_JOINED = 5, 600  # utterances, and frames
_PAUSE_SHARE, _MEAN_PAUSE, _LONG_PAUSE_SHARE, _LONGEST_PAUSE = 0.5, 15, 0.03, 200  # in frames
_MASKED_SHARE, _LONGEST_MASK, _FRAMES_PER_MASK = 0.15, 10, 100
# For log filter banks, where 1 is 4.3 dB.
_GAIN, _TILT, _WARP = 2.5, 1.0, 0.05
_NOISY_SHARE, _NOISE_BELOW_PEAK, _NOISE_TILT, _NOISE_SPREAD = 0.5, (3.0, 11.0), 2.0, 0.6
_DIGITAL_SILENCE, _DIGITAL_SHARE = float(np.log(np.finfo(np.float32).eps)), 0.3
_LEAST_CORRELATION = 0.7


def is_spectrum(features: Array) -> bool:
    """Neighbouring filter banks rise and fall together. Cepstra do not."""
    centred = features - features.mean(axis=0)
    scaled = centred / np.maximum(centred.std(axis=0), 1e-6)
    return features.shape[1] > 2 and float((scaled[:, 1:] * scaled[:, :-1]).mean()) > _LEAST_CORRELATION


@dataclass(frozen=True)
class Augmentation:
    """`mean` is the features' own. Only a spectrum gets another level, colour, noise and pauses."""

    stacking: Stacking
    mean: Array
    is_spectrum: bool

    def examples(self, utterances: Sequence[Example], share: float, random: np.random.Generator) -> Iterator[Example]:
        """Only this `share` of the utterances is varied."""
        start = round((1 - share) * len(utterances))
        yield from utterances[:start]
        while start < len(utterances):
            candidates = utterances[start : start + int(random.integers(1, _MOST_JOINED + 1))]
            ends = np.cumsum([len(features) for features, _ in candidates])
            count = max(int(np.searchsorted(ends, _LONGEST_JOINED)), 1)
            yield self._joined(candidates[:count], random)
            start += count

    def _joined(self, utterances: Sequence[Example], random: np.random.Generator) -> Example:
        parts, labels = [], [label for _, own in utterances for label in own]
        for features, own in utterances:
            varied = self._masked(self._coloured(self._stretched(features, own, random), random), random)
            parts += [self._pause(features, random), varied]
        joined = np.concatenate([*parts, self._pause(utterances[-1][0], random)])
        # Two equal tokens that meet at a joint need a step between them.
        while self.stacking.stacks_in(len(joined)) < steps_needed(labels):
            joined = np.concatenate([joined, joined[-1:]])
        return self._noisy(joined, random), labels

    def _stretched(self, features: Array, labels: list[int], random: np.random.Generator) -> Array:
        frames = round(len(features) * np.exp(random.uniform(-_TEMPO, _TEMPO)))
        if self.stacking.stacks_in(frames) <= steps_needed(labels):
            frames = max(frames, len(features))
        return features[np.linspace(0, len(features) - 1, frames).round().astype(int)]

    def _coloured(self, features: Array, random: np.random.Generator) -> Array:
        """As from another vocal tract, through another microphone."""
        if not self.is_spectrum:
            return features
        width = len(self.mean)
        places = np.minimum(np.arange(width) * (1 + random.uniform(-_WARP, _WARP)), width - 1)
        below, share = places.astype(int), (places % 1).astype(np.float32)
        warped = features[:, below] * (1 - share) + features[:, np.minimum(below + 1, width - 1)] * share
        return warped + self._curve(_TILT, random) + np.float32(random.uniform(-_GAIN, _GAIN))

    def _masked(self, features: Array, random: np.random.Generator) -> Array:
        """SpecAugment (Park et al., 2019)."""
        frames, width = features.shape
        band = _span(width, _MASKED_SHARE * width, random)
        features[:, band] = self.mean[band]
        for _ in range(1 + frames // _FRAMES_PER_MASK):
            features[_span(frames, min(_MASKED_SHARE * frames, _LONGEST_MASK), random)] = self.mean
        return features

    def _pause(self, neighbour: Array, random: np.random.Generator) -> Array:
        if not self.is_spectrum or random.random() >= _PAUSE_SHARE:
            return neighbour[:0]
        is_long = random.random() < _LONG_PAUSE_SHARE
        shape = round(random.uniform(0, _LONGEST_PAUSE) if is_long else random.exponential(_MEAN_PAUSE)), len(self.mean)
        if random.random() < _DIGITAL_SHARE:
            return np.full(shape, _DIGITAL_SILENCE, np.float32)
        quietest = neighbour.min(axis=0) + np.float32(random.uniform(-_GAIN, 1))
        return quietest + _NOISE_SPREAD * random.standard_normal(shape, np.float32)

    def _noisy(self, features: Array, random: np.random.Generator) -> Array:
        if not self.is_spectrum or random.random() >= _NOISY_SHARE:
            return features
        level = (features - self.mean).mean(axis=1).max() - np.float32(random.uniform(*_NOISE_BELOW_PEAK))
        noise = self.mean + level + self._curve(_NOISE_TILT, random)
        return np.logaddexp(features, noise + _NOISE_SPREAD * random.standard_normal(features.shape, np.float32))

    def _curve(self, reach: float, random: np.random.Generator) -> NDArray[np.float32]:
        """A smooth one over the bins."""
        knots = random.uniform(-reach, reach, 4)
        return np.interp(np.linspace(0, 3, len(self.mean)), range(4), knots).astype(np.float32)


def _span(size: int, longest: float, random: np.random.Generator) -> slice:
    length = int(random.integers(int(longest) + 1))
    start = int(random.integers(size - length + 1))
    return slice(start, start + length)
