"""Reads data folders and tables from end to end."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netwright.diagnostics.faults import Faults
from netwright.diagnostics.findings import Finding, NetwrightError, Place, failure, note, warning
from netwright.formats.fsmn.stacking import Stacking
from netwright.formats.kaldi.arrays import read_array, read_matrix, read_vector
from netwright.formats.kaldi.channels import read_object
from netwright.formats.kaldi.labels import read_alignment, read_posterior
from netwright.formats.kaldi.source import Source
from netwright.formats.kaldi.tables import Say, archive, lines, opened_entry, read_entry
from netwright.formats.kaldi.transitions import Transitions, read_transitions
from netwright.speech import compatibility
from netwright.speech.ctc.tokens import Tokens, units_for
from netwright.speech.ctc.transcripts import FRAME_SKIPS, Transcripts, word_counts
from netwright.speech.folders import TEXT, Data, Utterance, keyed_lines
from netwright.speech.kinds import ALIGNMENTS, FEATURES, PDFS, RECORDINGS, TRANSITION_MODEL, has_targets, is_script
from netwright.speech.model_files import ModelFiles, with_transform, without_softmax
from netwright.speech.preparation import Preparation
from netwright.speech.scoring import Scorer
from netwright.speech.targets import Targets
from netwright.speech.training.transform import can_splice
from netwright.speech.validate import NOT_FINITE, Labelled, Validator, width_problem

_FRAMES_SCORED = 2000
_READERS = (read_matrix, read_vector, read_alignment, read_posterior)


def targets_in(folder: Path, transitions: Sequence[Transitions], say: Say) -> Targets:
    """Alignments without any transition model still have their keys and lengths checked."""
    model, alignments = folder / TRANSITION_MODEL, tuple(sorted(folder.glob(ALIGNMENTS)))
    if alignments and (model.exists() or transitions):
        return Targets(alignments, read_transitions(model) if model.exists() else transitions[0])
    if alignments and not (folder / PDFS).exists():
        advice = f"Name their {TRANSITION_MODEL} too; training needs it as --transition-model."
        say(warning(folder, None, "has alignments, but without a transition model their labels go unchecked", advice))
        return Targets(alignments, None)
    return Targets.find(folder, None)


@dataclass
class DataCheck:
    folder: Path
    model: ModelFiles | None
    pipes: bool
    findings: list[Finding]

    def run(self, targets: Targets | None, transitions: Sequence[Transitions]) -> None:
        model, transcripts = self.model, self._transcripts()
        preparation, fbank = (model.preparation, model.fbank) if model else (Preparation(), None)
        if not (fbank or (self.folder / FEATURES).exists()):
            _check_recordings(self.folder / RECORDINGS, self.pipes)
            if transcripts:
                self._check_lengths(transcripts)
            return
        data = Data.for_model(self.folder, preparation, fbank, None, self.pipes)
        if model and model.tokens:
            targets = None
        elif not targets and has_targets(self.folder):
            targets = targets_in(self.folder, transitions, self.findings.append)
        are_pdfs = targets and (targets.transitions or targets.files[0].name == PDFS)
        network = model.network if model and are_pdfs and model.network is not model.transform else None
        validator, sample, frames = Validator(self.folder, targets, network), list[Labelled](), 0
        try:
            utterances = map(self._checked_width, data.utterances(self.findings.append))
            for labelled in validator.usable(transcripts.watching(utterances) if transcripts else utterances):
                if frames < _FRAMES_SCORED:
                    features, labels = labelled.features[:_FRAMES_SCORED], labelled.labels[:_FRAMES_SCORED]
                    sample.append(Labelled(labelled.key, features, labels))
                    frames += len(labelled.labels)
        finally:
            self.findings.extend(validator.findings(training=False))
        self.findings.extend(validator.overall_findings())
        if transcripts:
            self._report(transcripts)
        if model and network and targets and not model.foreign:
            self.findings.extend(compatibility.softmax_findings(network))
            if targets.transitions:
                self.findings.extend(compatibility.pdf_findings(network, targets.transitions))
            else:
                self.findings.extend(compatibility.unused_output_findings(network, validator.highest_label))
            if sample and not (network.is_proto or (model.transform and model.transform.is_proto)):
                self._check_loss(model, sample)

    def _transcripts(self) -> Transcripts | None:
        """In the tokens that `speech train --ctc` would use. None where the model is not for that."""
        model = self.model
        if not (self.folder / TEXT).is_file() or (model and not model.tokens):
            return None
        try:
            counts = word_counts(self.folder)
        except NetwrightError:
            if model:
                raise
            return None  # Kaldi's own recipes take text in any encoding
        if model and model.tokens and model.stacking:
            return Transcripts(self.folder, model.tokens.extended(counts), model.stacking)
        units = units_for(counts)
        return Transcripts(self.folder, Tokens.for_words(counts, units), Stacking(skip=FRAME_SKIPS[units]))

    def _check_lengths(self, transcripts: Transcripts) -> None:
        """Of recordings for which nothing names the filter banks. The usual ones have the usual frames."""
        from netwright.speech.audio import usual_options

        options = usual_options(self.folder / RECORDINGS, self.pipes)
        data = Data(self.folder, Preparation(means=False), options, self.pipes)
        for _ in transcripts.watching(data.utterances(self.findings.append)):
            pass
        self._report(transcripts)

    def _report(self, transcripts: Transcripts) -> None:
        if self.model:
            self.findings.extend((*transcripts.findings("error"), *transcripts.overall_findings()))
        else:  # it may never be trained with CTC
            self.findings.extend(transcripts.too_short.findings("warning"))

    def _checked_width(self, utterance: Utterance) -> Utterance:
        if not (self.model and utterance.features.size):
            return utterance
        taker, width = self.model.transform or self.model.network, utterance.features.shape[1]
        if width in (taker.inputs, self.model.width):
            return utterance
        if self.model.stacking:
            raise width_problem(utterance, self.model.network, True, self.model.width)
        if self.model.transform or not taker.is_proto or not can_splice(width, taker):
            raise width_problem(utterance, taker, bool(self.model.transform))
        message = f"takes {taker.inputs} inputs, which is {taker.inputs // width} frames of {width} features"
        advice = "`speech train` splices them itself. Kaldi's tools and the drop-ins need a --feature-transform."
        self.findings.append(note(taker.path, taker.components[0].position, message, advice))
        return utterance

    def _check_loss(self, model: ModelFiles, utterances: Sequence[Labelled]) -> None:
        """A rate that was far too high leaves finite weights, and shows only in the loss."""
        network, total = model.network, 0.0
        if network.components[-1].kind != "Softmax":
            return
        scorer = Scorer(with_transform(model.transform, without_softmax(network)), model.transform, "cpu", 1)
        for utterance in utterances:
            with np.errstate(all="ignore"):
                logits = scorer.scores(utterance.features)
                total += (np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(logits)), utterance.labels]).sum()
        loss = total / sum(len(utterance.labels) for utterance in utterances)
        if compatibility.is_far_above_guessing(loss, network):
            message = f"has a loss of {loss:.3g} on {self.folder}; guessing gives {math.log(network.outputs):.3g}"
            advice = "It was trained at too high a learning rate, or on other features, labels or another transform."
            self.findings.append(warning(network.path, None, message, advice))


def check_table(path: Path, pipes: bool) -> Iterator[Finding]:
    """A table alone. Its first two entries decide what it holds: in text, a posterior begins as a matrix does."""
    if path.name.lower() == RECORDINGS:
        _check_recordings(path, pipes)
        return

    def entries(read: Callable[[Source], Any]) -> Any:
        if is_script(path):
            return ((line.key, read_entry(line, read, pipes)) for line in lines(path))
        return archive(path, read)

    problems, faults = dict[tuple[bool, bool], NetwrightError](), Faults("utterance")
    for read in _READERS:
        first = None
        try:
            with closing(entries(read)) as table:
                if (first := next(table, None)) is None:
                    raise failure(path, None, "is empty", "Check the step that should have written it.")
                next(table, None)
            break
        except NetwrightError as problem:
            problems.setdefault((first is not None, "cut short" in str(problem)), problem)
    else:
        raise problems[max(problems)]  # that of the reader which came furthest
    for key, value in entries(read):
        if read in (read_matrix, read_vector) and not np.isfinite(value).all():
            faults.add(NOT_FINITE, Place(str(path), f"utterance {key}"))
    yield from faults.findings("error")


def check_matrix(path: Path) -> None:
    """Such as CMVN statistics, or a transform."""
    if not np.isfinite(read_object(path, lambda source: read_array(source, 2, "the matrix", np.float64))).all():
        raise failure(path, None, "has a number that is not finite", "Check the features, and make it again.")


def _check_recordings(listing: Path, pipes: bool) -> None:
    with keyed_lines(listing):
        for line in lines(listing):
            with opened_entry(line, pipes) as source:
                if not source.peek(1):
                    raise source.failure("is empty", "Copy the recording again.")
