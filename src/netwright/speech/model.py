"""What `netwright.load` gives for a model of Kaldi's nnet1, FunASR or wekws."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import Pathish, failure
from netwright.graph.model import Array
from netwright.speech.ctc.keywords import THRESHOLD
from netwright.speech.ctc.recogniser import Recogniser, WordStream
from netwright.speech.fbank_options import FbankOptions
from netwright.speech.kinds import FBANK_CONFIG
from netwright.speech.model_files import ModelFiles
from netwright.speech.preparation import statistics_of
from netwright.speech.scoring import Scorer, Stream, posteriors_of

if TYPE_CHECKING:
    from torch import nn

    from netwright.speech.vad.detector import Speech, SpeechStream


class AcousticModel:
    """With the files that lie beside it.

    Features are (frames, width), after any CMVN for each speaker, and not stacked. `audio` is a recording's path, or
    its samples with their `rate`: (samples,) or (samples, channels), as floats from -1 to 1 or as int16.
    """

    def __init__(self, path: Pathish, *, device: str = "auto", threads: int | None = None) -> None:
        self._files = ModelFiles.read(Path(path))
        self._scorer = Scorer.of(self._files, device, threads)
        self.findings = self._files.remarks

    @property
    def tokens(self) -> tuple[str, ...] | None:
        """A CTC model's, one for each output."""
        return self._files.tokens.names if self._files.tokens else None

    def log_likelihoods(self, features: ArrayLike) -> Array:
        """(steps, classes): the logits, less any log priors."""
        return self._scorer.scores(features)

    def stream(self) -> Stream:
        """The same for live audio: `push` each chunk, and `finish` the utterance."""
        return self._scorer.stream()

    def features(self, audio: Pathish | ArrayLike, rate: float | None = None) -> Array:
        from netwright.speech.audio import FeatureStream, features_in_blocks, whole_features
        from netwright.speech.recordings import given_samples

        options, preparation = self._fbank(), self._files.preparation
        if isinstance(audio, str | PathLike):
            features = whole_features(features_in_blocks(Path(audio), options), options)
        else:
            stream = FeatureStream(options, _required(rate))
            features = whole_features([stream.push(given_samples(audio)), stream.finish()], options)
        if not features.size:
            return np.zeros((0, self._files.width), np.float32)
        return preparation.apply(features, statistics_of(features) if preparation.means else None)

    def posteriors(self, audio: Pathish | ArrayLike, rate: float | None = None) -> Array:
        """(steps, classes)."""
        return posteriors_of(self.log_likelihoods(self.features(audio, rate)))

    def transcribe(self, audio: Pathish | ArrayLike, rate: float | None = None) -> str:
        return " ".join(self._recogniser.of_features(self.features(audio, rate), None)[0])

    def listen(
        self,
        rate: float | None = None,
        *,
        keywords: Pathish | Sequence[str] | None = None,
        threshold: float = THRESHOLD,
    ) -> WordStream:
        """A CTC model's words and keywords in live audio. Without a `rate`, its chunks are features."""
        recogniser = Recogniser(self._files, self._scorer, keywords, threshold)
        if rate is not None and not self._files.preparation.can_stream(self._fbank()):
            message = "takes features with CMVN or deltas, which need the whole utterance"
            raise failure(self._files.network.path, None, message, "Leave out the rate, and push such features.")
        return WordStream(recogniser, None if rate is None else (self._fbank(), rate))

    def segments(
        self,
        audio: Pathish | ArrayLike,
        rate: float | None = None,
        *,
        max_silence: float | None = None,
        max_length: float | None = None,
        threshold: float | None = None,
    ) -> list["Speech"]:
        """Where a voice detector finds speech."""
        from netwright.speech.recordings import opened

        rules = {"max_silence": max_silence, "max_length": max_length, "threshold": threshold}
        if not isinstance(audio, str | PathLike):
            stream = self.segment_stream(_required(rate), **rules)
            return stream.push(audio) + stream.finish()
        with opened(Path(audio)) as recording:
            stream = self.segment_stream(recording.rate, **rules)
            return [speech for block in recording.blocks() for speech in stream.push(block)] + stream.finish()

    def segment_stream(
        self,
        rate: float,
        *,
        max_silence: float | None = None,
        max_length: float | None = None,
        threshold: float | None = None,
    ) -> "SpeechStream":
        """The same for live audio."""
        from netwright.speech.vad.detector import SpeechStream, rules_of

        return SpeechStream(self._files, self._scorer, rules_of(self._files, max_silence, max_length, threshold), rate)

    def to_torch(self) -> "nn.Module":
        """In evaluation mode, on (batch, frames, features). For a padded batch, pass the lengths as `frames=[...]`."""
        from netwright.speech.torch_module import stacking_module

        return stacking_module(self._scorer.lowered, self._scorer.stacking).eval()

    @cached_property
    def _recogniser(self) -> Recogniser:
        return Recogniser(self._files, self._scorer)

    def _fbank(self) -> FbankOptions:
        if not self._files.fbank:
            advice = f"Give it features. Or, for a CTC model, put their options beside it as {FBANK_CONFIG}."
            raise failure(self._files.network.path, None, "does not say what filter banks it takes", advice)
        return self._files.fbank


def _required(rate: float | None) -> float:
    if rate is None:
        raise failure(None, None, "samples were given without their rate", "Pass it, as in rate=16000.")
    return rate
