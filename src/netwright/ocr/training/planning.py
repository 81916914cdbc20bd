"""From checked lines to a run: whether they are enough, their order of use, and a head start for the output."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import NetwrightError, error, warning
from netwright.diagnostics.flags import flag
from netwright.ocr.data import validate
from netwright.ocr.data.cache import LineCache
from netwright.ocr.initial_network import StartingNetwork
from netwright.ocr.training.examples import CachedLines
from netwright.ocr.training.recipe import Data, is_small_set
from netwright.ocr.training.splitting import Split
from netwright.training import run_folder
from netwright.training.session import Session


def require_usable(checked: validate.CheckedLines, data: Path | None, held_out: Path | None) -> None:
    good, bad = len(checked.training), checked.bad_in_training
    problem = None
    if data and (bad > good or not good):
        message = f"most lines are bad: {bad:,} of {good + bad:,}" if good else "there is no usable line to train on"
        problem = error(data, None, message, "Mend the faults above, or name only the good lines in a list.")
    elif held_out and not checked.evaluation:
        problem = error(held_out, None, "has no usable line", f"Mend the faults above, or leave out {flag('eval')}.")
    if problem:
        raise NetwrightError(*checked.bad.findings("error"), problem)


def explain_changed_labels(session: Session, data: run_folder.Values) -> None:
    """Other labels give the same files another fingerprint, which would puzzle a user who has changed nothing."""
    folder = session.options.run_dir
    if session.format_version == 1 and run_folder.read_description(folder)["data"] != data:
        message = "was begun by an earlier netwright, which made wrong labels from some texts"
        advice = (
            "It kept invisible characters and U+FFFD. With python-bidi 0.7, it also mirrored the brackets and moved "
            "the marks of right-to-left text. If your lines are unchanged, it learnt such labels: add --restart."
        )
        session.listener(warning(folder, None, message, advice))


def cached_data(session: Session, cache: LineCache, split: Split, may_close_on_all: bool) -> Data:
    ids, widths = split.training, split.widths
    held_out_ids, held_out_widths = (
        np.array(list(part), np.uint32) for part in (split.held_out, split.held_out.values())
    )
    held_out, random = CachedLines(cache, held_out_ids, held_out_widths), np.random.default_rng(0)
    examples = [replace(held_out.example(index, random), surroundings=None) for index in range(len(held_out_ids))]
    if may_close_on_all and is_small_set(session, len(examples)):
        is_new = ~np.isin(held_out_ids, ids)
        ids, widths = np.append(ids, held_out_ids[is_new]), np.append(widths, held_out_widths[is_new])
    return Data(CachedLines(cache, ids, widths), len(split.training), examples)


def start_at_frequencies(network: StartingNetwork, codes: Mapping[int, int], steps: int) -> None:
    """Sets the output's bias to each class's share of the steps.

    Learning just that is CTC's early plateau, and the layers below are bent to it in ways that take long to undo.
    """
    counts = np.array([codes.get(code, 0) + 0.5 for code in range(network.alphabet.classes)])
    counts[network.alphabet.null] = max(steps - counts.sum(), 1)
    weights = network.lowered.weights
    # Parameters come in the order of their layers, so the last one that is trained is the output's bias.
    *_, bias = (name for name, parameter in network.lowered.graph.parameters.items() if parameter.rate)
    weights[bias][:] = np.log(counts) - np.log(counts).mean()
