"""A Kaldi data folder as a stream of utterances' features, after CMVN and deltas."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, Place, failure, note, warning
from netwright.formats.kaldi.arrays import read_array, read_matrix
from netwright.formats.kaldi.tables import Line, Say, Shelf, entries, is_specifier, lines, read_entry
from netwright.graph.model import Array
from netwright.speech.fbank_options import FbankOptions
from netwright.speech.kinds import FEATURES, RECORDINGS, is_data_folder, recording_name
from netwright.speech.preparation import Preparation, Statistics, statistics_of

SEGMENTS, CMVN, SPEAKERS, TEXT = "segments", "cmvn.scp", "utt2spk", "text"


@dataclass(frozen=True)
class Utterance:
    key: str
    features: Array
    path: str
    line: int | None = None

    def place(self, detail: str = "") -> Place:
        return Place(self.path, f"line {self.line}, " * bool(self.line) + f"utterance {self.key}", detail)

    def failure(self, message: str, advice: str) -> NetwrightError:
        return failure(self.path, self.place().position, message, advice)

    def warning(self, message: str, advice: str) -> Finding:
        return warning(self.path, self.place().position, message, advice)


@contextmanager
def keyed_lines(path: Path) -> Iterator[Shelf[Line]]:
    with closing(Shelf[Line]()) as shelf:
        for line in lines(path):
            if not shelf.add(line.key, line):
                advice = "Remove one of the two, or run Kaldi's utils/fix_data_dir.sh."
                raise failure(path, f"line {line.number}", f"has the key {line.key} a second time", advice)
        yield shelf


@dataclass(frozen=True)
class Data:
    """`name` is a folder, a recording, or a table of features that need no more preparation, such as `ark:-`.

    With `fbank`, a folder's features are computed from its recordings.
    """

    name: Pathish
    preparation: Preparation
    fbank: FbankOptions | None = None
    pipes: bool = False

    @classmethod
    def for_model(
        cls, name: Pathish, preparation: Preparation, own: FbankOptions | None, config: Pathish | None, pipes: bool
    ) -> "Data":
        """A model with filter banks of its `own` takes the recordings where there are any."""
        data = cls(name, preparation, FbankOptions.read(config) if config else own, pipes)
        has_only_features = (folder := data.folder) and is_data_folder(folder) and not (folder / RECORDINGS).exists()
        return replace(data, fbank=None) if has_only_features and not config else data

    @property
    def is_recording(self) -> bool:
        is_table = Path(self.name).suffix.lower() in (".ark", ".scp")
        return self.name == "-" or (os.path.exists(self.name) and not (os.path.isdir(self.name) or is_table))  # noqa: PTH110, PTH112

    @property
    def can_stream(self) -> bool:
        return self.fbank is not None and self.preparation.can_stream(self.fbank)

    @property
    def folder(self) -> Path | None:
        is_table = is_specifier(self.name) and not os.path.isdir(self.name)  # noqa: PTH112
        return None if is_table or self.is_recording else Path(self.name)

    @property
    def removes_means(self) -> bool:
        if self.preparation.means is not None:
            return self.preparation.means
        if not self.fbank:
            return (Path(self.name) / CMVN).exists()
        if not self.preparation.is_centred:
            message = "has recordings, and the model's files do not say whether it was trained with CMVN"
            advice = (
                "Give --cmvn none if only its feature transform normalised the features, --cmvn mean if each speaker's"
                " mean was removed first, or --cmvn mean-variance. Or put its recipe's cmvn_opts beside the model."
            )
            raise failure(self.name, None, message, advice)
        return True

    def sources(self) -> list[Pathish | None]:
        """The table, or the files of the folder that features are made from."""
        config = self.fbank.path if self.fbank else None
        if (folder := self.folder) is None:
            return [self.name, config]
        names = [RECORDINGS, SEGMENTS] if self.fbank else [FEATURES]
        return [config, *(folder / name for name in (*names, CMVN, SPEAKERS))]

    def require_listing(self) -> None:
        folder, listing = self.folder, RECORDINGS if self.fbank else FEATURES
        if self.is_recording and not self.fbank:
            advice = "Name a Kaldi data folder. For a recording, give the model's filter banks as --fbank-config."
            raise failure(self.name, None, f"is not a folder with a {listing}", advice)
        if folder and self.preparation.online:
            advice = "Give prepared features, as in --data 'ark:apply-cmvn-online ... |', or use the drop-ins."
            raise failure(self.preparation.online, None, "asks for online CMVN, which netwright does not apply", advice)
        if folder is None or os.path.isfile(folder / listing):  # noqa: PTH113
            return
        if is_data_folder(folder) and not self.fbank:
            advice = "Give --fbank-config. To train on alignments, run steps/make_fbank.sh."
            raise failure(folder, None, f"has {RECORDINGS}, but no {FEATURES}", advice)
        advice = "Name a Kaldi data folder."
        if os.path.isfile(folder):  # noqa: PTH113
            table = f", or a table of features as {folder.suffix[1:].lower()}:{folder}" * (folder.name != RECORDINGS)
            advice = f"Name the folder that it lies in{table}."
        elif self.fbank:
            advice = f"Name one recording, or list them in {RECORDINGS}: a key and a path on each line."
        raise failure(folder, None, f"is not a folder with a {listing}", advice)

    def utterances(self, say: Say) -> Iterator[Utterance]:
        self.require_listing()
        if self.is_recording:
            yield self._of_recording()
            return
        if (folder := self.folder) is None:
            name = str(self.name)
            yield from (Utterance(key, values, name) for key, values in entries(name, read_matrix, self.pipes, say))
            return
        with ExitStack() as stack:
            statistics = self._statistics(folder, stack, say) if self.removes_means else lambda _: None
            for utterance in self._raw(folder):
                if utterance.features.size:
                    features = self.preparation.apply(utterance.features, statistics(utterance))
                    utterance = replace(utterance, features=features)
                yield utterance

    def _of_recording(self) -> Utterance:
        from netwright.speech.audio import features_in_blocks, whole_features

        assert self.fbank
        removes_means = self.removes_means
        features = whole_features(features_in_blocks(self.name, self.fbank), self.fbank)
        if features.size:
            features = self.preparation.apply(features, statistics_of(features) if removes_means else None)
        return Utterance(recording_name(self.name), features, str(self.name))

    def _raw(self, folder: Path) -> Iterator[Utterance]:
        listing = folder / FEATURES
        if self.fbank:
            listing = folder / (SEGMENTS if (folder / SEGMENTS).exists() else RECORDINGS)
        with keyed_lines(listing) as keys, ExitStack() as stack:
            if keys.first_key() is None:
                raise failure(listing, None, "lists no utterance", "Check the step that should have written it.")
            read = self._computer(listing, self.fbank, stack) if self.fbank else self._stored
            yield from (Utterance(line.key, read(line), line.path, line.number) for line in lines(listing))

    def _stored(self, line: Line) -> Array:
        return read_entry(line, read_matrix, self.pipes)

    def _computer(self, listing: Path, options: FbankOptions, stack: ExitStack) -> Callable[[Line], Array]:
        from netwright.speech.audio import FilterBank

        bank = FilterBank(options, self.pipes)
        if listing.name == RECORDINGS:
            return bank.of_recording
        recordings = stack.enter_context(keyed_lines(listing.with_name(RECORDINGS)))
        samples = lru_cache(1)(bank.samples)

        def of_segment(line: Line) -> Array:
            if not (recording := recordings.get("".join(line.rest.split()[:1]))):
                raise line.failure(f"names a recording that {RECORDINGS} lacks", "Add it there, or remove this line.")
            return bank.of_segment(samples(recording), line)

        return of_segment

    def _statistics(self, folder: Path, stack: ExitStack, say: Say) -> Callable[[Utterance], Statistics]:
        speakers = stack.enter_context(keyed_lines(folder / SPEAKERS)) if (folder / SPEAKERS).exists() else None

        def speaker_of(utterance: Utterance) -> str:
            if speakers and not ((line := speakers.get(utterance.key)) and line.rest):
                advice = "Add it there, or run Kaldi's utils/fix_data_dir.sh."
                raise utterance.failure(f"has no speaker in {SPEAKERS}", advice)
            return line.rest if speakers and line else utterance.key

        if not (folder / CMVN).exists():
            message = f"has no {CMVN}, so each {'speaker' if speakers else 'utterance'}'s own mean is removed"
            advice = (
                "For a model trained without that, put an empty file named cmvn_opts beside it, or give --cmvn none."
            )
            say(note(folder, None, message, advice if speakers else f"{SPEAKERS} would give better means. {advice}"))
            if not speakers:
                return lambda utterance: statistics_of(utterance.features)
            totals = self._totals(folder, speaker_of)
            return lambda utterance: totals.get(speaker_of(utterance), statistics_of(utterance.features))

        listed = stack.enter_context(keyed_lines(folder / CMVN))

        @lru_cache(1024)
        def stored(speaker: str) -> Statistics | None:
            return self._checked(line) if (line := listed.get(speaker)) else None

        def of_utterance(utterance: Utterance) -> Statistics:
            if (statistics := stored(speaker := speaker_of(utterance))) is None:
                advice = "Run steps/compute_cmvn_stats.sh again."
                raise utterance.failure(f"has no statistics in {CMVN} for {speaker}", advice)
            if statistics.shape[1] != (width := utterance.features.shape[1]) + 1:
                message = f"has {width} features a frame, but {CMVN} has {statistics.shape[1] - 1} for {speaker}"
                advice = "Give all utterances the same features, and run steps/compute_cmvn_stats.sh."
                raise utterance.failure(message, advice)
            return statistics

        return of_utterance

    def _totals(self, folder: Path, speaker_of: Callable[[Utterance], str]) -> dict[str, Statistics]:
        totals: dict[str, Statistics] = {}
        for utterance in self._raw(folder):
            if utterance.features.size and np.isfinite(utterance.features).all():
                statistics, earlier = statistics_of(utterance.features), totals.get(speaker := speaker_of(utterance))
                if earlier is not None and earlier.shape != statistics.shape:
                    advice = "Make them again."
                    raise utterance.failure("has another number of features than its speaker's others", advice)
                totals[speaker] = statistics if earlier is None else earlier + statistics
        return totals

    def _checked(self, line: Line) -> Statistics:
        statistics = read_entry(line, lambda source: read_array(source, 2, "the statistics", np.float64), self.pipes)
        if len(statistics) != 2 or not np.isfinite(statistics).all() or statistics[0, -1] < 1:
            message = f"the statistics of {line.key} are not two finite rows that count at least one frame"
            advice = "Remove utterances whose features are not finite, and run steps/compute_cmvn_stats.sh again."
            raise failure(line.path, f"line {line.number}", message, advice)
        return statistics.astype(np.float64)
