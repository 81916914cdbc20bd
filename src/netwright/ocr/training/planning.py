"""From checked lines to a run: whether they are enough, the batches and schedule, and a head start for the output."""

from pathlib import Path

import numpy as np

from netwright.diagnostics.findings import NetwrightError, error, warning
from netwright.diagnostics.flags import flag
from netwright.ocr.data import validate
from netwright.ocr.initial_network import StartingNetwork
from netwright.ocr.text import LABEL_VERSION
from netwright.ocr.training.splitting import Split
from netwright.training import run_folder
from netwright.training.sampler import SampleOrder
from netwright.training.schedule import FittedSchedule
from netwright.training.session import Session

# Four lines fill the kernels' tiles. Beyond 64, a step gains little from more.
_LINES_PER_THREAD, _LINES_PER_GPU, _SMALLEST_BATCH, _LARGEST_BATCH = 4, 32, 8, 64
# A small set needs its steps more than it needs every core of a large machine.
_FEWEST_STEPS_PER_EPOCH = 40
# Reading a line costs a third of training on it, so this keeps evaluation near 2% of the time.
_LINES_TRAINED_PER_LINE_READ = 16
_FEWEST_STEPS_BETWEEN_EVALUATIONS = 50
_PATIENCE_STEPS = 600


def require_usable(checked: validate.CheckedLines, data: Path, held_out: Path | None) -> None:
    good, bad = len(checked.training), checked.bad_in_training
    problem = None
    if bad > good or not good:
        message = f"most lines are bad: {bad:,} of {good + bad:,}" if good else "there is no usable line to train on"
        problem = error(data, None, message, "Mend the faults above, or name only the good lines in a list.")
    elif held_out and not checked.evaluation:
        problem = error(held_out, None, "has no usable line", f"Mend the faults above, or leave out {flag('eval')}.")
    if problem:
        raise NetwrightError(*checked.bad.findings("error"), problem)


def explain_changed_labels(session: Session, data: run_folder.Values) -> None:
    """Other labels give the same files another fingerprint, which would puzzle a user who has changed nothing."""
    folder = session.options.run_dir
    is_new = not (folder / run_folder.DESCRIPTION).exists()
    version = session.resolve("label_version", LABEL_VERSION if is_new else 1)
    if version < LABEL_VERSION and run_folder.read_description(folder)["data"] != data:
        message = "was begun by an earlier netwright, which made wrong labels from some texts"
        advice = (
            "It kept invisible characters and U+FFFD. With python-bidi 0.7, it also mirrored the brackets and moved "
            "the marks of right-to-left text. If your lines are unchanged, it learnt such labels: add --restart."
        )
        session.listener(warning(folder, None, message, advice))


def plan(session: Session, lines: Split, usual_rate: float) -> tuple[SampleOrder, FittedSchedule]:
    options, ranks = session.options, session.ranks.size
    per_rank = _LINES_PER_THREAD * session.threads if session.device.type == "cpu" else _LINES_PER_GPU
    filling = min(min(per_rank, _LARGEST_BATCH) * ranks, len(lines.training) // _FEWEST_STEPS_PER_EPOCH)
    batch_size = session.resolve("batch_size", max(filling, _SMALLEST_BATCH))
    rate = session.resolve("learning_rate", usual_rate)
    between = max(_LINES_TRAINED_PER_LINE_READ * len(lines.held_out) // batch_size, _FEWEST_STEPS_BETWEEN_EVALUATIONS)
    between = min(between, max(len(lines.training) // batch_size, _FEWEST_STEPS_BETWEEN_EVALUATIONS))
    patience = max(_PATIENCE_STEPS, 3 * between)
    schedule = FittedSchedule(rate, len(lines.training), options.epochs, options.max_minutes, between, patience)
    return SampleOrder(lines.widths, batch_size, options.seed), schedule


def start_at_frequencies(network: StartingNetwork, lines: validate.Lines) -> None:
    """Sets the output's bias to each class's share of the steps.

    Learning just that is CTC's early plateau, and the layers below are bent to it in ways that take long to undo.
    """
    counts = np.array([lines.codes[code] + 0.5 for code in range(network.alphabet.classes)])
    counts[network.alphabet.null] = max(lines.steps - counts.sum(), 1)
    weights = network.lowered.weights
    # Parameters come in the order of their layers, so the last one that is trained is the output's bias.
    *_, bias = (name for name, parameter in network.lowered.graph.parameters.items() if parameter.rate)
    weights[bias][:] = np.log(counts) - np.log(counts).mean()
