"""`speech decode`."""

import math
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from netwright.diagnostics.faults import Fault, Faults
from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.formats.kaldi.channels import writing
from netwright.speech import compatibility
from netwright.speech.folders import TEXT, Data, keyed_lines
from netwright.speech.forwarding import likelihoods
from netwright.speech.model_files import System
from netwright.speech.search import DecodingGraph, Search

_PARTIAL = Fault("no path reached the end of the graph, so the best partial one is given", "Try a wider --beam.")
_UNSCORED = Fault(f"there is no line in {TEXT}, so it does not count in the WER", f"Add it to {TEXT}.")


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
    chunk: int | None = None,
    acoustic_scale: float = 0.1,
    beam: float = 13.0,
    max_active: int = 7000,
    allow_pipes: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> Decoded:
    """Writes a line for each utterance: its key, and its words."""
    if not (0 < acoustic_scale < 1e6 and 0 < beam < math.inf and 1 < max_active < 1 << 31):
        advice = "Give a scale and a beam above 0, and at least 2 active states."
        raise failure(None, None, "--acoustic-scale, --beam or --max-active is out of range", advice)
    system, findings = System.of(model, feature_transform, class_frame_counts), list[Finding]()
    source = Data(data, system.preparation, Path(fbank_config) if fbank_config else None, allow_pipes)
    results = likelihoods(system, source, chunk, device, threads, findings.append)
    decoding_graph = DecodingGraph.of(Path(graph), transition_model)
    compatibility.refuse(compatibility.pdf_findings(system.network, decoding_graph.transitions))
    search, faults = Search(decoding_graph, acoustic_scale, beam, max_active), Faults("utterance")
    utterances = errors = words = 0
    with ExitStack() as stack:
        text = source.folder / TEXT if source.folder else None
        references = stack.enter_context(keyed_lines(text)) if text and text.exists() else None
        file = stack.enter_context(writing(output))
        for utterance, scores in results:
            heard, is_whole = search.words(scores)
            file.write(os.fsencode(" ".join([utterance.key, *heard]) + "\n"))
            utterances += 1
            if len(scores) and not is_whole:
                faults.add(_PARTIAL, utterance.place())
            if references and (reference := references.get(utterance.key)):
                said = [os.fsdecode(word) for word in os.fsencode(reference.rest).split()]
                errors, words = errors + Levenshtein.distance(said, heard), words + len(said)
            elif references:
                faults.add(_UNSCORED, utterance.place())
    return Decoded(
        utterances, errors / words if words else None, errors, words, (*findings, *faults.findings("warning"))
    )
