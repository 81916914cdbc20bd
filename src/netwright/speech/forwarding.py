"""`speech forward`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from netwright.diagnostics.findings import Finding, Pathish, warning
from netwright.files.outputs import Outputs
from netwright.formats.kaldi.inputs import claim
from netwright.formats.kaldi.tables import Say, is_specifier, matrix_writer, written_names
from netwright.graph.model import Array
from netwright.speech.folders import Data, Utterance
from netwright.speech.kinds import COUNTS
from netwright.speech.model_files import ModelFiles
from netwright.speech.preparation import Cmvn
from netwright.speech.scoring import Scorer, posteriors_of


@dataclass(frozen=True)
class Forwarded:
    utterances: int
    frames: int
    findings: tuple[Finding, ...]


def forward(
    model: Pathish,
    data: Pathish,
    output: Pathish,
    *,
    feature_transform: Pathish | None = None,
    class_frame_counts: Pathish | None = None,
    fbank_config: Pathish | None = None,
    cmvn: Cmvn | None = None,
    chunk: int | None = None,
    posteriors: bool = False,
    allow_pipes: bool = False,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> Forwarded:
    """Writes each utterance's log-likelihoods to a table such as `ark:out.ark`; a plain path is a binary archive."""
    files, findings = ModelFiles.read(model, feature_transform, class_frame_counts), list[Finding]()
    source = Data.for_model(data, files.preparation.with_cmvn(cmvn), files.fbank, fbank_config, allow_pipes)
    table = f"ark:{output}" if isinstance(output, str) and not is_specifier(output) else output
    outputs = Outputs("speech forward", overwrite)
    claim(outputs, written_names(table)[1:], [*files.sources, *source.sources()])
    utterances = frames = 0
    if posteriors:
        files = replace(files, counts=None)
    results = likelihoods(files, source, chunk, device, threads, findings.append, wants_priors=not posteriors)
    with matrix_writer(table, outputs) as write:
        for utterance, scores in results:
            write(utterance.key, posteriors_of(scores) if posteriors else scores)
            utterances, frames = utterances + 1, frames + len(scores)
    return Forwarded(utterances, frames, (*findings, *outputs.take_findings()))


def likelihoods(
    files: ModelFiles,
    data: Data,
    chunk: int | None,
    device: str,
    threads: int | None,
    say: Say,
    wants_priors: bool = True,
) -> Iterator[tuple[Utterance, Array]]:
    data.require_listing()
    for remark in files.remarks:
        say(remark)
    if wants_priors and files.counts is None and not (files.tokens or files.foreign):
        advice = "Give --class-frame-counts; a decoder does worse without."
        say(warning(files.network.path, None, f"has no {COUNTS} beside it, so no priors are subtracted", advice))
    return Scorer.of(files, device, threads).of_utterances(data.utterances(say), chunk, say)
