"""A voice detector on a stream of samples."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import failure
from netwright.graph.model import Array
from netwright.speech.audio import FbankStream
from netwright.speech.fbank_options import FbankOptions
from netwright.speech.model_files import ModelFiles
from netwright.speech.recordings import Resampler, given_samples
from netwright.speech.scoring import Scorer, posteriors_of
from netwright.speech.vad.endpoints import Endpointer, Span

if TYPE_CHECKING:
    from netwright.formats.fsmn.settings import DetectorRules

_ENERGY_FLOOR = 1e-6
_NO_THRESHOLD = -100.0  # decibels
_SECONDS_AT_ONCE = 10


@dataclass(frozen=True)
class Speech:
    """In seconds."""

    start: float
    end: float


def rules_of(
    files: ModelFiles, max_silence: float | None = None, max_length: float | None = None, threshold: float | None = None
) -> "DetectorRules":
    """The model's own, with the user's changes. These are in seconds, and a frame's probability of speech."""
    if not files.rules:
        advice = "Give FunASR's FSMN detector, with its config.yaml beside it."
        raise failure(files.network.path, None, "is not a voice detector", advice)
    rules = files.rules
    for name, value, most in (
        ("max-silence", max_silence, math.inf),
        ("max-length", max_length, math.inf),
        ("threshold", threshold, 1),
    ):
        if value is not None and not 0 < value < most:
            raise failure(
                None, None, f"--{name} is {value}", "Give a number above 0" + " and below 1" * (most == 1) + "."
            )
    if max_silence:
        rules = replace(rules, max_end_silence_time=1000 * max_silence)
    if max_length:
        # FunASR ends a segment one frame after its limit.
        rules = replace(rules, max_single_segment_time=1000 * (max_length - files.step_seconds))
    if threshold:
        rules = replace(rules, speech_noise_thres=2 * threshold - 1, speech_2_noise_ratio=1.0)
    return rules


class SpeechStream:
    """`push` each chunk of a recording, and `finish` it. Both give the segments that have ended."""

    def __init__(self, files: ModelFiles, scorer: Scorer, rules: "DetectorRules", rate: float) -> None:
        assert files.fbank
        self._options, self._rules, self._rate = files.fbank, rules, rate
        self._scores, self._skip, self._step = scorer.stream(), scorer.stacking.skip, files.step_seconds
        self._reset()

    @property
    def speech_since(self) -> float | None:
        """The start of the segment that is going on, if one is."""
        start = self._endpointer.start
        return None if start is None else self._seconds(start)

    def push(self, samples: ArrayLike) -> list[Speech]:
        mixed, size, found = given_samples(samples).mean(axis=1), int(_SECONDS_AT_ONCE * self._rate), []
        for start in range(0, len(mixed), size):
            found += self._of_samples(self._resampler.push(mixed[start : start + size]))
        return found

    def finish(self) -> list[Speech]:
        """The stream is then ready for another recording."""
        found = self._of_samples(self._resampler.finish())
        found += self._of_scores(np.concatenate([self._scores.push(self._bank.finish()), self._scores.finish()]))
        found += self._in_seconds(self._endpointer.finish())
        self._reset()
        return found

    def _reset(self) -> None:
        self._resampler, self._bank = Resampler(self._rate, self._options.rate), FbankStream(self._options)
        self._endpointer = Endpointer(self._rules, round(1000 * self._step, 6))
        # With FunASR's own values, no frame is quiet enough for its level to count.
        heeds_levels = max(self._rules.decibel_thres, self._rules.snr_thres) > _NO_THRESHOLD
        self._levels = _Levels(self._options, self._skip) if heeds_levels else None

    def _of_samples(self, samples: Array) -> list[Speech]:
        if self._levels:
            self._levels.add(samples)
        return self._of_scores(self._scores.push(self._bank.push(samples)))

    def _of_scores(self, logits: Array) -> list[Speech]:
        if not len(logits):
            return []
        silences = posteriors_of(logits)[:, self._rules.sil_pdf_ids].sum(axis=1)
        levels = self._levels.take(len(logits)) if self._levels else [0.0] * len(logits)
        return self._in_seconds(self._endpointer.push(silences.tolist(), levels))

    def _in_seconds(self, spans: list[Span]) -> list[Speech]:
        return [Speech(self._seconds(start), self._seconds(end)) for start, end in spans]

    def _seconds(self, frame: int) -> float:
        return round(frame * self._step, 3)


class _Levels:
    """The energy of each frame that has an output, in decibels."""

    def __init__(self, options: FbankOptions, skip: int) -> None:
        self._window, self._shift = options.window_samples, options.shift_samples * skip
        self._samples, self._start = np.zeros(0, np.float32), 0

    def add(self, samples: Array) -> None:
        self._samples = np.concatenate([self._samples, samples])

    def take(self, count: int) -> list[float]:
        end = self._start + (count - 1) * self._shift + self._window
        samples = np.pad(self._samples[:end], (0, max(end - len(self._samples), 0)))[self._start :]
        frames = sliding_window_view(samples, self._window)[:: self._shift]
        following = self._start + count * self._shift
        done = min(following, len(self._samples))
        self._samples, self._start = self._samples[done:], following - done
        return (10 * np.log10(np.einsum("ij,ij->i", frames, frames) + _ENERGY_FLOOR)).tolist()
