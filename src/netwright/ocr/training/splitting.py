"""Which lines are trained on and which choose the best model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.faults import Faults
from netwright.diagnostics.findings import Finding, counted, note, warning
from netwright.ocr.data.validate import CheckedLines, Lines

HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 2000
_FEWEST_HELD_OUT = 16  # or a fifth or a tenth of the lines, if that is fewer
_FEWEST_TEXTS = 100
_MOST_TRAINED_AND_READ = 100


@dataclass(frozen=True)
class Split:
    """Ids in the cache. `widths` goes with `training`, and `held_out` has the width of each of its lines."""

    training: NDArray[np.uint32]
    widths: NDArray[np.uint32]
    held_out: dict[int, int]
    findings: tuple[Finding, ...]


def split_given(checked: CheckedLines, in_both: Sequence[int], twins: Faults) -> Split:
    """A line in both is left out of training, unless that would leave little to train on."""
    training, evaluation = checked.training, checked.evaluation
    kept = ~np.isin(training.ids, in_both)
    if 2 * kept.sum() < len(kept):
        kept[:], findings = True, twins.findings("warning", "trained on although held out")
    else:
        findings = twins.findings("warning", "left out of training")
    chosen = np.argsort(evaluation.image_keys, kind="stable")[:MOST_HELD_OUT]
    if len(chosen) < len(evaluation):
        message = f"{MOST_HELD_OUT:,} of the {len(evaluation):,} evaluation lines choose the best weights"
        findings.append(note(None, None, message, "`ocr eval` measures the finished model on all of them."))
    return _split(training, kept, evaluation, chosen, findings)


def split_by_hash(lines: Lines, closes_on_all: bool = False) -> Split:
    """A line's side depends on its content, not on its name, on the seed, or on the lines added later.

    Only the floor for a few hundred lines, and the cap for tens of thousands, move the boundary between the sides.
    Lines with the same text stay together, so that copies in other fonts cannot flatter the error rate.
    A run that `closes_on_all` the lines can spare more of a small set until then.
    """
    by_text = len(np.unique(lines.text_keys)) >= _FEWEST_TEXTS
    keys = np.asarray(lines.text_keys if by_text else lines.image_keys)
    ranked = np.argsort(keys, kind="stable")
    count = max(
        int((keys < HELD_OUT_SHARE * 2**32).sum()),
        min(_FEWEST_HELD_OUT, math.ceil(len(keys) / (5 if closes_on_all else 10))),
    )
    count = min(count, MOST_HELD_OUT, max(len(keys) // 4, 1))
    kept = keys > keys[ranked[count - 1]]
    if kept.mean() < 0.5:  # one line, or one text that makes up most of the data
        kept[:], kept[ranked[:count]] = True, len(keys) == 1
    chosen = np.flatnonzero(~kept)[:MOST_HELD_OUT] if len(keys) > 1 else ranked
    message = f"{counted(len(chosen), 'line')} held out to measure the error, {kept.sum():,} to train on"
    finding = note(None, None, message, "--eval names other lines for that.")
    if len(keys) == 1:
        finding = warning(None, None, "the only line is both trained on and evaluated", "Add more lines.")
    return _split(lines, kept, lines, chosen, [finding])


def split_none(lines: Lines) -> Split:
    """Every line is trained on, and a few of them choose the best model."""
    chosen = np.argsort(lines.image_keys, kind="stable")[:_MOST_TRAINED_AND_READ]
    return _split(lines, np.ones(len(lines), np.bool_), lines, chosen, [])


def _split(
    training: Lines, kept: NDArray[np.bool_], evaluation: Lines, chosen: NDArray[np.intp], findings: list[Finding]
) -> Split:
    ids, widths = np.asarray(training.ids)[kept], np.asarray(training.sizes)[kept]
    return Split(ids, widths, {evaluation.ids[each]: evaluation.sizes[each] for each in chosen}, tuple(findings))
