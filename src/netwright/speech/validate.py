"""Pairs features with labels, and gathers all that is wrong with them."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import median

import numpy as np

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place, counted, error, warning
from netwright.formats.kaldi.components import Network
from netwright.graph.model import Array
from netwright.speech.folders import Utterance
from netwright.speech.targets import Labels, Targets

LENGTH_TOLERANCE = 5
MINIBATCH = 256
RATIOS_KEPT = 1000
_OTHER_FRAME_RATE = 0.2  # lengths that differ by more than this share are not just badly aligned
_EMPTY = Fault("there are no frames", "Remove it from the data; its recording may be shorter than one frame.")
NOT_FINITE = Fault("a feature is not a finite number", "Check the recording, and make its features again.")
_UNLABELLED = Fault("there are no targets", "A few may fail to align. For many, check that the keys are the same.")
_MISMATCHED = Fault(
    f"features and targets differ by {LENGTH_TOLERANCE} frames or more",
    "Align again, with features of the same recordings and the same frame shift.",
)
_TRIMMED = Fault(
    "features and targets differ by a few frames, so the longer is cut",
    "That is usual for features with another window. Otherwise align again.",
)
_NEGATIVE = Fault("a label is negative", "Labels count from 0. Kaldi would pass over this in silence.")


def first_not_finite(features: Array) -> int | None:
    return None if np.isfinite(features).all() else int(np.isfinite(features).all(axis=1).argmin())


def width_problem(utterance: Utterance, taker: Network, is_transform: bool, wanted: int = 0) -> NetwrightError:
    """`wanted` is for a model that stacks its frames."""
    width, wanted = utterance.features.shape[1], wanted or taker.inputs
    advice = "Use the kind of features that it was made for."
    if not is_transform and wanted % width == 0:
        advice = f"Give its --feature-transform, which should splice {wanted // width} frames."
    elif wanted == taker.inputs and wanted in (2 * width, 3 * width):
        advice = f"If it was made for deltas, put --delta-order={wanted // width - 1} in delta_opts beside it."
    return utterance.failure(f"has {width} features a frame, but {taker.path} takes {wanted}", advice)


def unusable_advice(ratios: list[float], unlabelled: str | None, labelled: str | None) -> str:
    """`ratios` are frames over targets where they differ; the others are a key from each side, if one was missing."""
    if ratios and abs((ratio := median(ratios)) - 1) > _OTHER_FRAME_RATE:
        return f"The features have {ratio:.2g} times as many frames as the targets. Make both at one frame rate."
    if unlabelled:
        theirs = f"the targets have keys like {labelled}" if labelled else "the targets are empty"
        return f"{unlabelled} has no targets, and {theirs}. Give the targets of these utterances."
    return "Mend the faults above."


@dataclass(frozen=True)
class Labelled:
    key: str
    features: Array
    labels: Labels


class Validator:
    """`skipped` utterances are left out of training, and `fatal` ones stop it, since their kind spoils all the rest."""

    def __init__(self, folder: Pathish, targets: Targets | None, network: Network | None) -> None:
        self._folder, self._targets, self._network = folder, targets, network
        self.skipped, self.unlabelled, self.trimmed, self.fatal = (Faults("utterance") for _ in range(4))
        self.utterances, self.frames, self.highest_label = 0, 0, -1
        self._ratios: list[float] = []
        self._keys: tuple[str | None, str | None] = (None, None)

    def usable(self, utterances: Iterable[Utterance]) -> Iterator[Labelled]:
        """Without targets, all labels are 0."""
        first: Utterance | None = None
        with self._targets.opened() if self._targets else nullcontext() as shelf:
            for utterance in utterances:
                if not utterance.features.size:
                    self.skipped.add(_EMPTY, utterance.place())
                    continue
                first = first or utterance
                if (width := utterance.features.shape[1]) != first.features.shape[1]:
                    message = f"has {width} features a frame, but {first.key} has {first.features.shape[1]}"
                    raise utterance.failure(message, "Make all features with one config.")
                stored = shelf.get(utterance.key) if shelf else (0, np.zeros(len(utterance.features), np.int32))
                if (frame := first_not_finite(utterance.features)) is not None:
                    self.skipped.add(NOT_FINITE, utterance.place(f"frame {frame}"))
                elif stored is None:
                    self.unlabelled.add(_UNLABELLED, utterance.place())
                    self._keys = self._keys if self._keys[0] else (utterance.key, shelf.first_key() if shelf else None)
                elif (labels := self._pdfs(utterance.key, *stored)) is None:
                    continue
                elif frames := self._shared(utterance, labels):
                    self.utterances, self.frames = self.utterances + 1, self.frames + frames
                    self.highest_label = max(self.highest_label, int(labels.max()))
                    yield Labelled(utterance.key, utterance.features[:frames], labels[:frames])

    def findings(self, training: bool) -> list[Finding]:
        """In training, an utterance that can be skipped is only a warning."""
        return [
            *self.fatal.findings("error"),
            *(self.skipped.findings("warning", "skipped") if training else self.skipped.findings("error")),
            *self.unlabelled.findings("warning", "skipped" * training),
            *self.trimmed.findings("warning"),
        ]

    def overall_findings(self) -> Iterator[Finding]:
        """On the data as a whole, once all of it has been seen."""
        bad = len(self.skipped) + len(self.unlabelled)
        if bad >= self.utterances and not self.fatal:
            share = f"{bad:,} of {counted(bad + self.utterances, 'utterance')} cannot be used"
            yield error(self._folder, None, share, unusable_advice(self._ratios, *self._keys))
        elif self._targets and self.frames < MINIBATCH and not self.fatal:
            message = f"has only {counted(self.frames, 'frame')}, fewer than a minibatch of {MINIBATCH}"
            yield warning(self._folder, None, message, "Kaldi's trainers crash on that. Give more data.")

    def _shared(self, utterance: Utterance, labels: Labels) -> int:
        """The frames that have labels, or 0 if the two lengths are too far apart."""
        frames, count = len(utterance.features), len(labels)
        if frames == count:
            return frames
        place = utterance.place(f"{counted(frames, 'frame')}, {counted(count, 'target')}")
        if count and abs(frames - count) < LENGTH_TOLERANCE:
            self.trimmed.add(_TRIMMED, place)
            return min(frames, count)
        self.skipped.add(_MISMATCHED, place)
        self._ratios += [frames / count] if count and len(self._ratios) < RATIOS_KEPT else []
        return 0

    def _pdfs(self, key: str, file: int, labels: Labels) -> Labels | None:
        if not self._targets or not len(labels):
            return labels
        transitions, fault = self._targets.transitions, None
        if transitions and (wrong := (labels < 1) | (labels > len(transitions.pdfs))).any():
            message = f"a transition id is not among the 1 to {len(transitions.pdfs)} of {transitions.path}"
            fault = Fault(message, "Give the --transition-model that the alignments were made with.")
        elif (wrong := (labels := transitions.pdfs[labels - 1] if transitions else labels) < 0).any():
            fault = _NEGATIVE
        elif self._network and (wrong := labels >= self._network.outputs).any():
            message = f"a label is beyond the {self._network.outputs} outputs of {self._network.path}"
            advice = "If these are transition ids, convert them with ali-to-pdf. Otherwise give an output for each pdf."
            if transitions:
                advice = f"Give it {transitions.pdf_count} outputs, one for each pdf."
            fault = Fault(message, advice)
        if fault:
            detail = f"label {labels[wrong.argmax()]} in frame {wrong.argmax()}"
            self.fatal.add(fault, Place(str(self._targets.files[file]), f"utterance {key}", detail))
        return None if fault else labels
