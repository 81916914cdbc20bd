"""Pairs utterances with their text in tokens, and gathers those that CTC cannot learn from."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, Place, Severity, counted, error, failure
from netwright.formats.fsmn.stacking import Stacking
from netwright.formats.kaldi.tables import Line, Shelf, lines
from netwright.speech.ctc.tokens import Tokens, Units, words_in
from netwright.speech.folders import TEXT, Utterance, keyed_lines
from netwright.speech.validate import Labelled

# A new model's. Characters come at about 15 a second, and need twice as many steps to be safe.
FRAME_SKIPS: dict[Units, int] = {"words": 3, "characters": 2}
_TOO_SHORT = Fault(
    "the audio is too short for its text",
    "CTC needs a step for each token, and one more between two equal ones. Check that the text is this utterance's.",
)
_NO_TEXT = Fault(f"there is no line in {TEXT}", f"Add it to {TEXT}. A key alone means that nothing is said.")
_NO_AUDIO = Fault(
    f"there is a line in {TEXT}, but no usable features or recording", "Check that the keys are the same."
)
_UNSPELT = Fault("the text needs a token that the model lacks", "Add the token, or spell the word in a lexicon.")
_AS_UNKNOWN = Fault(f"{_UNSPELT.message}, so the unknown token stands for it", _UNSPELT.advice)
_TOKENS_SHOWN = 5


def steps_needed(labels: Iterable[int]) -> int:
    tokens = list(labels)
    return len(tokens) + sum(first == second for first, second in pairwise(tokens))


def word_counts(folder: Path) -> Counter[str]:
    if not (folder / TEXT).is_file():
        raise failure(folder, None, f"has no {TEXT}", "Write one, with each utterance's key and its words on a line.")
    return Counter(word for line in lines(folder / TEXT) for word in words_of(line))


def words_of(line: Line) -> list[str]:
    try:
        line.rest.encode()
    except UnicodeEncodeError:
        raise line.failure("is not UTF-8 text", "Save it as UTF-8.") from None
    return words_in(line.rest)


class Transcripts:
    """An utterance's labels are its tokens, and then blanks up to its number of frames."""

    def __init__(self, folder: Path, tokens: Tokens, stacking: Stacking) -> None:
        self._folder, self._tokens, self._stacking = folder, tokens, stacking
        self.too_short, self.skipped, self.remarks = (Faults("utterance") for _ in range(3))
        self.utterances = 0

    def usable(self, utterances: Iterable[Labelled]) -> Iterator[Labelled]:
        with self._opened() as labels_of:
            for utterance in utterances:
                if (tokens := labels_of(utterance.key, len(utterance.features))) is not None:
                    labels = np.full(len(utterance.features), self._tokens.blank, np.int32)
                    labels[: len(tokens)] = tokens
                    yield replace(utterance, labels=labels)

    def watching(self, utterances: Iterable[Utterance]) -> Iterator[Utterance]:
        """Passes on all of them, and only gathers their faults."""
        with self._opened() as labels_of:
            for utterance in utterances:
                labels_of(utterance.key, len(utterance.features))
                yield utterance

    def findings(self, too_short: Severity, outcome: str = "") -> list[Finding]:
        skipped, remarks = self.skipped.findings("warning", outcome), self.remarks.findings("warning")
        return [*self.too_short.findings(too_short, outcome), *skipped, *remarks]

    def overall_findings(self) -> Iterator[Finding]:
        bad = len(self.too_short) + len(self.skipped)
        if bad and bad >= self.utterances:
            advice = f"Check that {TEXT} has the utterances' keys, and the model's tokens."
            if len(self.too_short) > len(self.skipped):
                advice = f"If {TEXT} is right, give a lower --frame-skip, or --units words."
            share = f"{bad:,} of {counted(bad + self.utterances, 'utterance')} cannot be used"
            yield error(self._folder, None, share, advice)

    @contextmanager
    def _opened(self) -> Iterator[Callable[[str, int], list[int] | None]]:
        """Gives the tokens for a key and its number of frames, or None if the utterance cannot be used."""
        text = self._folder / TEXT
        with keyed_lines(text) as shelf, closing(Shelf[bool]()) as seen:

            def labels_of(key: str, frames: int) -> list[int] | None:
                seen.add(key, True)
                if line := shelf.get(key):
                    return self._fitting(line, frames)
                self.skipped.add(_NO_TEXT, Place(str(text), f"utterance {key}"))
                return None

            yield labels_of
            for line in lines(text):
                if not seen.get(line.key):
                    self.remarks.add(_NO_AUDIO, _place(line))

    def _fitting(self, line: Line, frames: int) -> list[int] | None:
        tokens = self._tokens
        spelling = tokens.spelling(words_of(line))
        if missing := tokens.missing(spelling):
            place = _place(line, " ".join(missing[:_TOKENS_SHOWN]))
            if tokens.unknown is None:
                self.skipped.add(_UNSPELT, place)
                return None
            self.remarks.add(_AS_UNKNOWN, place)
        labels = [tokens.unknown or 0 if name in missing else tokens.numbers[name] for name in spelling]
        steps, needed = self._stacking.stacks_in(frames), max(steps_needed(labels), 1)
        if steps < needed:
            detail = f"{counted(frames, 'frame')} give {counted(steps, 'step')}, and it needs {needed:,}"
            self.too_short.add(_TOO_SHORT, _place(line, detail))
            return None
        self.utterances += 1
        return labels


def _place(line: Line, detail: str = "") -> Place:
    return Place(line.path, f"line {line.number}, utterance {line.key}", detail)
