"""`nmt score`: the sample's BLEU, which is sacreBLEU's with no tokeniser and no smoothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure, has_errors, missing_extra, warning
from netwright.formats.nmt.text import CONTINUES, read_lines
from netwright.translation.compatibility import paired

_PUNCTUATION = (".", "?", "!")


@dataclass(frozen=True)
class Score:
    """`bleu` and the `precisions` of 1- to 4-grams run from 0 to 100."""

    bleu: float
    sentences: int
    precisions: tuple[float, ...]
    brevity_penalty: float
    length_ratio: float
    findings: tuple[Finding, ...] = ()


def require_scorer() -> None:
    if not find_spec("sacrebleu"):
        raise missing_extra("nmt", "BLEU")


def corpus_bleu(hypotheses: Sequence[str], references: Sequence[str], findings: Sequence[Finding] = ()) -> Score:
    """BPE pieces are joined on both sides."""
    require_scorer()
    from sacrebleu.metrics.bleu import BLEU

    ours, theirs = ([line.replace(f"{CONTINUES} ", "") for line in lines] for lines in (hypotheses, references))
    result = BLEU(tokenize="none", smooth_method="none", force=True).corpus_score(ours, [theirs])
    return Score(result.score, len(ours), tuple(result.precisions), result.bp, result.ratio, tuple(findings))


def score(hypotheses: Pathish, reference: Pathish) -> Score:
    require_scorer()
    ours, theirs = list(read_lines(Path(hypotheses))), list(read_lines(Path(reference)))
    if not any(map(str.strip, theirs)):
        raise failure(reference, None, "has no text", "Give the reference translation.")
    lengths = [np.array([len(line.split()) for line in lines]) for lines in (ours, theirs)]
    count, problems = paired((Path(hypotheses), Path(reference)), lengths)
    if has_errors(problems):
        raise NetwrightError(*problems)
    findings = []
    if abs(_tokenised_share(ours) - _tokenised_share(theirs)) > 0.5:
        message = f"only one of this and {reference} is tokenised, which lowers the score"
        findings.append(warning(hypotheses, None, message, "Prepare both alike: the sample's BLEU has no tokeniser."))
    return corpus_bleu(ours[:count], theirs[:count], findings)


def _tokenised_share(lines: Sequence[str]) -> float:
    """Of the lines that end in punctuation, those that have a space before it. One half if there are none."""
    ends = [line[-2:-1] == " " for line in map(str.rstrip, lines) if line.endswith(_PUNCTUATION)]
    return sum(ends) / len(ends) if ends else 0.5
