"""`speech decode`."""

import math
import os
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, Pathish, Place, failure
from netwright.files.outputs import Outputs
from netwright.formats.kaldi.channels import writing
from netwright.formats.kaldi.inputs import claim
from netwright.formats.kaldi.tables import Line, Shelf, lines
from netwright.speech import compatibility
from netwright.speech.folders import TEXT, Data, keyed_lines
from netwright.speech.forwarding import likelihoods
from netwright.speech.model_files import ModelFiles
from netwright.speech.preparation import Cmvn
from netwright.speech.search import DecodingGraph, Search

_PARTIAL = Fault("no path reached the end of the graph, so the best partial one is given", "Try a wider --beam.")
_UNSCORED = Fault(f"there is no line in {TEXT}, so it does not count in the WER", f"Add it to {TEXT}.")
_NO_FEATURES = Fault(
    f"there is a line in {TEXT} but no features, so all its words count as errors",
    f"Make its features. To score a part of the data, remove the other lines from {TEXT}.",
)


@dataclass(frozen=True)
class Decoded:
    """`wer` is `errors` over the `words` of the reference, and None without one."""

    utterances: int
    wer: float | None
    errors: int
    words: int
    findings: tuple[Finding, ...]


def decode(
    model: Pathish,
    data: Pathish,
    graph: Pathish,
    output: Pathish,
    *,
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
) -> Decoded:
    """Writes a line for each utterance: its key, and its words."""
    if not (0 < acoustic_scale < 1e6 and 0 < beam < math.inf and 1 < max_active < 1 << 31):
        advice = "Give a scale and a beam above 0, and at least 2 active states."
        raise failure(None, None, "--acoustic-scale, --beam or --max-active is out of range", advice)
    files, findings = ModelFiles.read(model, feature_transform, class_frame_counts), list[Finding]()
    source = Data(data, files.preparation.with_cmvn(cmvn), Path(fbank_config) if fbank_config else None, allow_pipes)
    results = likelihoods(files, source, chunk, device, threads, findings.append)
    decoding_graph = DecodingGraph.of(Path(graph), transition_model)
    compatibility.refuse(compatibility.pdf_findings(files.network, decoding_graph.transitions))
    text = source.folder / TEXT if source.folder and (source.folder / TEXT).exists() else None
    outputs = Outputs("speech decode", overwrite)
    claim(outputs, [output], [*files.sources, *source.sources(), *decoding_graph.sources(), text])
    search, faults = Search(decoding_graph, acoustic_scale, beam, max_active), Faults("utterance")
    utterances = errors = words = 0
    with ExitStack() as stack:
        references = stack.enter_context(keyed_lines(text)) if text else None
        decoded = stack.enter_context(closing(Shelf[bool]()))
        file = stack.enter_context(writing(output, outputs))
        for utterance, scores in results:
            hypothesis, is_whole = search.words(scores)
            file.write(os.fsencode(" ".join([utterance.key, *hypothesis]) + "\n"))
            utterances += 1
            if len(scores) and not is_whole:
                faults.add(_PARTIAL, utterance.place())
            if references and (reference := references.get(utterance.key)):
                expected = _words(reference)
                errors, words = errors + Levenshtein.distance(expected, hypothesis), words + len(expected)
                decoded.add(utterance.key, True)
            elif references:
                faults.add(_UNSCORED, utterance.place())
        for reference in lines(text) if text else ():
            if not decoded.get(reference.key):
                missed = len(_words(reference))
                errors, words = errors + missed, words + missed
                faults.add(_NO_FEATURES, Place(reference.path, f"line {reference.number}, utterance {reference.key}"))
    findings += [*faults.findings("warning"), *outputs.take_findings()]
    return Decoded(utterances, errors / words if words else None, errors, words, tuple(findings))


def _words(reference: Line) -> list[str]:
    """Only ASCII's white space parts them, as in Kaldi."""
    return [os.fsdecode(word) for word in os.fsencode(reference.rest).split()]
