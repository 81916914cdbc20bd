"""A CTC model with its searches for words and for keywords."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import NetwrightError, Pathish, failure
from netwright.formats.fsmn.names import TOKENS
from netwright.graph.model import Array
from netwright.speech.ctc.keywords import THRESHOLD, Chains, Spotted, Spotter, spelt_keywords
from netwright.speech.ctc.plain import PlainTokens
from netwright.speech.ctc.search import WordSearch
from netwright.speech.ctc.tokens import Tokens
from netwright.speech.fbank_options import FbankOptions
from netwright.speech.model_files import ModelFiles
from netwright.speech.scoring import Scorer, log_posteriors_of
from netwright.speech.validate import first_not_finite

if TYPE_CHECKING:
    from netwright.speech.audio import FeatureStream

# Longer utterances run in chunks, since there may be thousands of tokens for each frame.
_FRAMES_AT_ONCE = 3000


def tokens_of(files: ModelFiles) -> Tokens:
    if files.rules:
        raise failure(files.network.path, None, "is a voice detector, which gives no words", "Use `speech segment`.")
    if not files.tokens:
        advice = "For a CTC model, give its tokens as --tokens."
        advice += "" if files.foreign else " For a model of pdfs, give its HCLG as --graph."
        raise failure(files.network.path, None, f"has no {TOKENS} beside it", advice)
    return files.tokens


class Recogniser:
    def __init__(
        self,
        files: ModelFiles,
        scorer: Scorer,
        keywords: Pathish | Sequence[str] | None = None,
        threshold: float = THRESHOLD,
    ) -> None:
        self.tokens, self.scorer = tokens_of(files), scorer
        self.search, self.plain, self.chains = WordSearch(self.tokens), PlainTokens(self.tokens), None
        if keywords is not None:
            self.chains = Chains(spelt_keywords(keywords, self.plain), self.plain.tokens, threshold, files.step_seconds)

    def of_features(self, features: Array, chunk: int | None) -> tuple[list[str], list[Spotted]]:
        if not features.size:
            return [], []
        if chunk is None and (len(features) <= _FRAMES_AT_ONCE or not self.can_stream()):
            searches = _Searches(self)
            found = searches.push(self.scorer.scores(features)) + searches.finish()
            return searches.words(), found
        stream, size = WordStream(self), chunk or _FRAMES_AT_ONCE
        found = [hit for start in range(0, len(features), size) for hit in stream.push(features[start : start + size])]
        found += stream.finish()
        return stream.words, found

    def can_stream(self) -> bool:
        try:
            return bool(self.scorer.streamed)
        except NetwrightError:
            return False


class _Searches:
    """Both, for one utterance."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._path, self._search = recogniser.scorer.network.path, recogniser.search.begin()
        self._spotter = Spotter(recogniser.chains) if recogniser.chains else None
        self._plain, self.words = recogniser.plain, self._search.words

    def push(self, logits: Array) -> list[Spotted]:
        if first_not_finite(logits) is not None:
            raise failure(self._path, None, "gives outputs that are not finite", "Check the scale of the features.")
        self._search.push(log_posteriors := log_posteriors_of(logits))
        return self._spotter.push(self._plain.summed(log_posteriors)) if self._spotter else []

    def finish(self) -> list[Spotted]:
        return self._spotter.finish() if self._spotter else []


class WordStream:
    """`push` each chunk of an utterance, and `finish` it. Both give the keywords that have just been spoken.

    With `audio`, which is the filter banks' options and the samples' rate, chunks are samples. Otherwise features.
    """

    def __init__(self, recogniser: Recogniser, audio: tuple[FbankOptions, float] | None = None) -> None:
        self._recogniser, self._audio, self._scores = recogniser, audio, recogniser.scorer.stream()
        self._has_finished = False
        self._begin()

    @property
    def words(self) -> list[str]:
        """So far. After `finish` they stay until the next utterance's first chunk."""
        return self._searches.words()

    def push(self, chunk: ArrayLike) -> list[Spotted]:
        if self._has_finished:
            self._begin()
        if self._features:
            from netwright.speech.recordings import given_samples

            chunk = self._features.push(given_samples(chunk))
        return self._searches.push(self._scores.push(chunk))

    def finish(self) -> list[Spotted]:
        if self._has_finished:
            self._begin()
        last = [self._scores.push(self._features.finish())] if self._features else []
        self._has_finished = True
        return self._searches.push(np.concatenate([*last, self._scores.finish()])) + self._searches.finish()

    def _begin(self) -> None:
        self._searches = _Searches(self._recogniser)
        self._has_finished = False
        self._features: FeatureStream | None = None
        if self._audio:
            from netwright.speech import audio

            self._features = audio.FeatureStream(*self._audio)
