"""`speech decode`."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.files.outputs import Outputs
from netwright.files.parallel import parallel_map
from netwright.formats.kaldi.channels import writing
from netwright.formats.kaldi.inputs import claim
from netwright.formats.kaldi.tables import Say
from netwright.graph.model import Array
from netwright.speech import compatibility
from netwright.speech.ctc.keywords import THRESHOLD, Spotted
from netwright.speech.ctc.recogniser import Recogniser, WordStream
from netwright.speech.folders import TEXT, Data, Utterance
from netwright.speech.forwarding import likelihoods
from netwright.speech.kinds import recording_name
from netwright.speech.model_files import ModelFiles
from netwright.speech.preparation import Cmvn
from netwright.speech.references import KeywordScore, References
from netwright.speech.scoring import Scorer, require_chunk
from netwright.speech.search import DecodingGraph, Search

_PARTIAL = Fault("no path reached the end of the graph, so the best partial one is given", "Try a wider --beam.")
_EMPTY = Fault("there are no frames, so the result is empty", "Its recording may be shorter than one frame.")


@dataclass(frozen=True)
class Detection:
    """The times are in seconds from the utterance's start."""

    utterance: str
    keyword: str
    start: float
    end: float
    score: float

    def __str__(self) -> str:
        return f"{self.utterance} {self.start:.2f} {self.end:.2f} {self.score:.3f} {self.keyword}"


@dataclass(frozen=True)
class Decoded:
    """`wer` is `errors` over the `words` of the reference, and None without one.

    `transcripts` are kept only if there is no output. `detections` and `keywords` are None without keywords.
    """

    utterances: int
    wer: float | None
    errors: int
    words: int
    transcripts: dict[str, str] | None
    detections: tuple[Detection, ...] | None
    keywords: tuple[KeywordScore, ...] | None
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Result:
    """`words` is None while the utterance goes on."""

    utterance: Utterance
    words: list[str] | None
    spotted: Sequence[Spotted] = ()


def decode(
    model: Pathish,
    data: Pathish,
    graph: Pathish | None = None,
    output: Pathish | None = None,
    *,
    keywords: Pathish | Sequence[str] | None = None,
    threshold: float = THRESHOLD,
    tokens: Pathish | None = None,
    feature_transform: Pathish | None = None,
    class_frame_counts: Pathish | None = None,
    transition_model: Pathish | None = None,
    fbank_config: Pathish | None = None,
    cmvn: Cmvn | None = None,
    chunk: int | None = None,
    acoustic_scale: float = 0.1,
    beam: float = 13.0,
    max_active: int = 7000,
    allow_pipes: bool = False,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    listener: Callable[[str], None] | None = None,
) -> Decoded:
    """Writes a line for each utterance with its key and its words, or with `keywords` a line for each detection.

    `keywords` is a file or a list. `listener` is told of each line as soon as it is known.
    """
    if not (0 < acoustic_scale < 1e6 and 0 < beam < math.inf and 1 < max_active < 1 << 31):
        advice = "Give a scale and a beam above 0, and at least 2 active states."
        raise failure(None, None, "--acoustic-scale, --beam or --max-active is out of range", advice)
    if graph and (keywords is not None or tokens):
        raise failure(None, None, "--keywords and --tokens are for a CTC model's own search", "Leave out --graph.")
    require_chunk(chunk)
    files = ModelFiles.read(model, feature_transform, class_frame_counts, tokens)
    source = Data.for_model(data, files.preparation.with_cmvn(cmvn), files.fbank, fbank_config, allow_pipes)
    text = source.folder / TEXT if source.folder and (source.folder / TEXT).exists() else None
    inputs = [*files.sources, *source.sources(), text, keywords if isinstance(keywords, str | PathLike) else None]
    findings, faults, phrases = list[Finding](), Faults("utterance"), list[str]()
    if graph:
        scores = likelihoods(files, source, chunk, device, threads, findings.append)
        decoding_graph = DecodingGraph.of(Path(graph), transition_model)
        compatibility.refuse(compatibility.pdf_findings(files.network, decoding_graph.transitions))
        inputs += decoding_graph.sources()
        results = _through_graph(scores, Search(decoding_graph, acoustic_scale, beam, max_active), faults)
    else:
        files = replace(files, fbank=source.fbank or files.fbank)
        recogniser = Recogniser(files, Scorer.of(files, device, threads), keywords, threshold)
        source.require_listing()
        findings += files.remarks
        phrases = recogniser.chains.keywords if recogniser.chains else []
        results = _by_ctc(recogniser, source, chunk, threads, faults, findings.append)
    outputs = Outputs("speech decode", overwrite)
    claim(outputs, [output or ""], inputs)

    utterances, transcripts, detections = 0, dict[str, str](), list[Detection]()
    with ExitStack() as stack:
        references = References(text, None if graph else files.tokens, phrases, faults, stack) if text else None
        file = stack.enter_context(writing(output, outputs)) if output else None
        for result in results:
            key, words = result.utterance.key, result.words
            found = [Detection(key, **asdict(spotted)) for spotted in result.spotted]
            detections += found
            for line in map(str, found) if phrases or words is None else [" ".join([key, *words])]:
                if file:
                    file.write(os.fsencode(f"{line}\n"))
                    file.flush()
                if listener:
                    listener(line)
            if words is not None:
                utterances += 1
                transcripts |= {} if output else {key: " ".join(words)}
                if references:
                    references.compare(result.utterance, words, (detection.keyword for detection in found))
        if references:
            references.count_the_rest()
    errors, expected = (references.errors, references.words) if references else (0, 0)
    return Decoded(
        utterances=utterances,
        wer=errors / expected if expected else None,
        errors=errors,
        words=expected,
        transcripts=None if output else transcripts,
        detections=tuple(detections) if phrases else None,
        keywords=tuple(references.keyword_scores()) if phrases and references else None,
        findings=(*findings, *faults.findings("warning"), *outputs.take_findings()),
    )


def _through_graph(scores: Iterator[tuple[Utterance, Array]], search: Search, faults: Faults) -> Iterator[_Result]:
    for utterance, values in scores:
        words, is_whole = search.words(values)
        if len(values) and not is_whole:
            faults.add(_PARTIAL, utterance.place())
        yield _Result(utterance, words)


def _by_ctc(
    recogniser: Recogniser, source: Data, chunk: int | None, threads: int | None, faults: Faults, say: Say
) -> Iterator[_Result]:
    if source.is_recording and source.can_stream and recogniser.can_stream():
        yield from _while_listening(recogniser, source, chunk)
        return

    def recognised(utterance: Utterance) -> _Result:
        if utterance.features.size:
            recogniser.scorer.require_fit(utterance)
        return _Result(utterance, *recogniser.of_features(utterance.features, chunk))

    recogniser.scorer.prepare(chunk)
    for result in parallel_map(recognised, source.utterances(say), threads):
        if not result.utterance.features.size:
            faults.add(_EMPTY, result.utterance.place())
        yield result


def _while_listening(recogniser: Recogniser, source: Data, chunk: int | None) -> Iterator[_Result]:
    """One recording, which may be live and of any length."""
    from netwright.speech.audio import features_in_blocks

    assert source.fbank
    stream, seconds = WordStream(recogniser), chunk and chunk * source.fbank.shift_samples / source.fbank.rate
    utterance = Utterance(recording_name(source.name), np.zeros((0, source.fbank.width), np.float32), str(source.name))
    recogniser.scorer.require_fit(utterance)
    for features in features_in_blocks(source.name, source.fbank, seconds):
        yield _Result(utterance, None, stream.push(features))
    spotted = stream.finish()
    yield _Result(utterance, stream.words, spotted)
