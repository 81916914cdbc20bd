"""`speech segment`."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, Pathish, Place, failure
from netwright.files.outputs import Outputs
from netwright.files.parallel import parallel_map
from netwright.formats.kaldi.channels import is_file, writing
from netwright.formats.kaldi.inputs import claim
from netwright.formats.kaldi.tables import Line, lines
from netwright.speech import recordings
from netwright.speech.folders import keyed_lines
from netwright.speech.kinds import RECORDINGS, recording_name
from netwright.speech.model_files import ModelFiles
from netwright.speech.scoring import Scorer, require_chunk
from netwright.speech.vad.detector import SpeechStream, rules_of

_NO_SPEECH = Fault("no speech was found", "If it has some, try a lower --threshold.")


@dataclass(frozen=True)
class Segment:
    """In seconds."""

    recording: str
    start: float
    end: float

    def __str__(self) -> str:
        """A line of Kaldi's `segments`. The keys of a recording's segments sort by time."""
        key = f"{self.recording}-{round(1000 * self.start):09}-{round(1000 * self.end):09}"
        return f"{key} {self.recording} {self.start:.3f} {self.end:.3f}"


@dataclass(frozen=True)
class Segmented:
    """`seconds` is the length of all the recordings."""

    segments: tuple[Segment, ...]
    recordings: int
    seconds: float
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Input:
    key: str
    source: Pathish | Line

    @property
    def place(self) -> Place:
        if isinstance(self.source, Line):
            return Place(self.source.path, f"line {self.source.number}, recording {self.key}")
        return Place(os.fspath(self.source))

    def opened(self, pipes: bool) -> AbstractContextManager[recordings.Recording]:
        return (
            recordings.listed(self.source, pipes) if isinstance(self.source, Line) else recordings.opened(self.source)
        )


def segment(
    model: Pathish,
    audio: Pathish | Sequence[Pathish],
    output: Pathish | None = None,
    *,
    max_silence: float | None = None,
    max_length: float | None = None,
    threshold: float | None = None,
    chunk: int | None = None,
    allow_pipes: bool = False,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    listener: Callable[[Segment], None] | None = None,
) -> Segmented:
    """`audio` names recordings, wav.scp files or data folders. `listener` is told of each segment, in order."""
    require_chunk(chunk)
    files, names = ModelFiles.read(model), [audio] if isinstance(audio, str | PathLike) else list(audio)
    rules, scorer = rules_of(files, max_silence, max_length, threshold), Scorer.of(files, device, threads)
    scorer.prepare(chunk=1)
    inputs, outputs = _inputs(names), Outputs("speech segment", overwrite)
    claim(outputs, [output or ""], [*files.sources, *(_listing(name) or name for name in names)])
    block_seconds = chunk and chunk * files.step_seconds / scorer.stacking.skip
    segments, silent, seconds = list[Segment](), Faults("recording"), 0.0

    def search(entry: _Input, tell: Callable[[Segment], None]) -> float:
        """Gives the recording's length."""
        with entry.opened(allow_pipes) as recording:
            stream, samples = SpeechStream(files, scorer, rules, recording.rate), 0
            for block in recording.blocks(block_seconds):
                samples += len(block)
                for speech in stream.push(block):
                    tell(Segment(entry.key, speech.start, speech.end))
            for speech in stream.finish():
                tell(Segment(entry.key, speech.start, speech.end))
            return samples / recording.rate

    def gathered(entry: _Input) -> tuple[list[Segment], float]:
        found: list[Segment] = []
        return found, search(entry, found.append)

    with writing(output, outputs) if output else nullcontext() as file:

        def tell(found: Segment) -> None:
            segments.append(found)
            if file:
                file.write(os.fsencode(f"{found}\n"))
                file.flush()
            if listener:
                listener(found)

        # One recording alone may be live, so its segments are told as they end.
        results = parallel_map(gathered, inputs, threads) if len(inputs) != 1 else [([], search(inputs[0], tell))]
        for entry, (later, length) in zip(inputs, results, strict=True):
            for found in later:
                tell(found)
            seconds += length
            if not segments or segments[-1].recording != entry.key:
                silent.add(_NO_SPEECH, entry.place)
    findings = (*files.remarks, *silent.findings("note"), *outputs.take_findings())
    return Segmented(tuple(segments), len(inputs), round(seconds, 3), findings)


def _listing(name: Pathish) -> Path | None:
    if os.path.isdir(name):  # noqa: PTH112 (it never raises)
        return Path(name) / RECORDINGS
    return Path(name) if Path(name).suffix.lower() == ".scp" else None


def _inputs(names: Sequence[Pathish]) -> list[_Input]:
    """Files that cannot be opened are refused here, before any work."""
    stems = Counter(recording_name(name) for name in names if not _listing(name))
    inputs = {}
    for name in names:
        for entry in _entries(name, stems):
            if entry.key in inputs:
                message = f"is a second recording named {entry.key}"
                raise failure(
                    entry.place.path, entry.place.position, message, "Name it once, or rename one of the two."
                )
            inputs[entry.key] = entry
    return list(inputs.values())


def _entries(name: Pathish, stems: Counter[str]) -> Iterator[_Input]:
    if listing := _listing(name):
        if listing != Path(name) and not os.path.lexists(listing):
            raise failure(name, None, f"is a folder with no {RECORDINGS}", f"Name the recordings, as in {name}/*.wav.")
        with keyed_lines(listing) as keys:
            if keys.first_key() is None:
                raise failure(listing, None, "lists no recording", "Check the step that should have written it.")
        yield from (_Input(line.key, line) for line in lines(listing))
        return
    if is_file(name):
        with recordings.opened(name):
            pass
    key = recording_name(name)
    if stems[key] > 1:  # such as monday/call.wav and tuesday/call.wav
        key = "_".join("_".join(part for part in Path(name).parts if part.strip("/\\.")).split())
    yield _Input(key, name)
