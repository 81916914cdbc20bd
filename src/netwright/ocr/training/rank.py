"""One process's share of `ocr train`: prepare and check the lines, then run the loop."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from netwright.diagnostics.findings import NetwrightError, counted, error
from netwright.ocr import vetting
from netwright.ocr.geometry import Geometry
from netwright.ocr.starting import StartingNetwork
from netwright.ocr.store import LineStore, cached
from netwright.ocr.training.packaging import packager
from netwright.ocr.training.request import FINE_TUNING_RATE, SCRATCH_RATE, Request, rate_findings
from netwright.ocr.training.splitting import Split, split_by_hash, split_given
from netwright.ocr.training.task import LineTask
from netwright.training.launch import Seat
from netwright.training.loop import Outcome
from netwright.training.ordering import SampleOrder
from netwright.training.schedule import FittedSchedule
from netwright.training.session import Session, open_session
from netwright.training.state import Listener

JOB = "ocr train"
# Four lines fill the kernels' tiles. Beyond 64, a step gains little from more.
_LINES_PER_THREAD, _LINES_PER_GPU, _SMALLEST_BATCH, _LARGEST_BATCH = 4, 32, 8, 64
# A small set needs its steps more than it needs every core of a large machine.
_FEWEST_STEPS_PER_EPOCH = 40
# Reading a line costs a third of training on it, so this keeps evaluation near 2% of the time.
_LINES_TRAINED_PER_LINE_READ = 16
_FEWEST_STEPS_BETWEEN_EVALUATIONS = 50
_PATIENCE_STEPS = 600


@dataclass(frozen=True)
class Trained:
    outcome: Outcome
    skipped_lines: int
    set_aside: tuple[str, ...]


def run_rank(request: Request, seat: Seat, listener: Listener) -> Trained:
    start, options = request.start(), request.options
    scaling = Geometry.of(start.network_for(set(), options.seed).lowered).scaling
    paths = [*request.data, *request.held_out]
    cv2.setNumThreads(0)  # lines are small, and the cores are busy with one each
    with (
        open_session(JOB, request.settings(start), options, seat, listener) as session,
        # One rank of each machine prepares the lines, on the cores of all.
        cached(paths, scaling, session.cache_folder, session.threads * seat.local_size) as store,
    ):
        characters = vetting.characters_of(store)
        network = start.network_for(characters, options.seed)
        findings = [*network.findings, *rate_findings(options.learning_rate)]
        if start.model and start.model.alphabet:
            findings += vetting.added_characters(start.model.alphabet, characters, start.model.path)
        vetted = vetting.vet(store, Geometry.of(network.lowered), network.alphabet, len(request.data))
        lines = _usable_split(request, store, vetted)
        package, word_findings = packager(network, start.model, request.words(), request.wordlist)
        findings += [*vetted.bad.findings("warning", "skipped"), *vetted.doubtful.findings("warning")]
        for finding in (*findings, *word_findings, *lines.findings):
            listener(finding)

        if network.has_new_output:
            _start_at_frequencies(network, vetted.training)
        order, schedule = _plan(session, network, lines)
        task = LineTask(network, store, lines, order, schedule, request.augment, package)
        alphabet = hashlib.sha256("".join(sorted(characters)).encode()).hexdigest()[:16]
        data = {
            "training data": vetted.training.fingerprint,
            "evaluation data": vetted.evaluation.fingerprint if request.held_out else "a share of the training data",
            "character set": f"{counted(len(characters), 'character')} with checksum {alphabet}",
        }
        outcome = session.train(task, data, request.output)
        return Trained(outcome, len(vetted.bad), tuple(map(task.sample_name, outcome.state.guard.set_aside)))


def _usable_split(request: Request, store: LineStore, vetted: vetting.Vetted) -> Split:
    good, bad = len(vetted.training), vetted.bad_in_training
    problem = None
    if bad > good or not good:
        message = f"most lines are bad: {bad:,} of {good + bad:,}" if good else "there is no usable line to train on"
        problem = error(request.data[0], None, message, "Mend the faults above, or name only the good lines in a list.")
    elif request.held_out and not vetted.evaluation:
        problem = error(request.held_out[0], None, "has no usable line", "Mend the faults above, or leave out --eval.")
    if problem:
        raise NetwrightError(*vetted.bad.findings("error"), problem)
    if request.held_out:
        return split_given(vetted, *vetting.lines_in_both(store, len(request.data)))
    return split_by_hash(vetted.training)


def _plan(session: Session, network: StartingNetwork, lines: Split) -> tuple[SampleOrder, FittedSchedule]:
    options, ranks = session.options, session.ranks.size
    per_rank = _LINES_PER_THREAD * session.threads if session.device.type == "cpu" else _LINES_PER_GPU
    filling = min(min(per_rank, _LARGEST_BATCH) * ranks, len(lines.training) // _FEWEST_STEPS_PER_EPOCH)
    batch_size = session.resolve("batch_size", max(filling, _SMALLEST_BATCH))
    rate = session.resolve("learning_rate", FINE_TUNING_RATE if network.trained_layers else SCRATCH_RATE)
    between = max(_LINES_TRAINED_PER_LINE_READ * len(lines.held_out) // batch_size, _FEWEST_STEPS_BETWEEN_EVALUATIONS)
    between = min(between, max(len(lines.training) // batch_size, _FEWEST_STEPS_BETWEEN_EVALUATIONS))
    patience = max(_PATIENCE_STEPS, 3 * between)
    schedule = FittedSchedule(rate, len(lines.training), options.epochs, options.max_minutes, between, patience)
    return SampleOrder(lines.widths, batch_size, options.seed), schedule


def _start_at_frequencies(network: StartingNetwork, lines: vetting.Lines) -> None:
    """Sets the output's bias to each class's share of the steps.

    Learning just that is CTC's early plateau, and the layers below are bent to it in ways that take long to undo.
    """
    counts = np.array([lines.codes[code] + 0.5 for code in range(network.alphabet.classes)])
    counts[network.alphabet.null] = max(lines.steps - counts.sum(), 1)
    weights = network.lowered.weights
    # Parameters come in the order of their layers, so the last one that is trained is the output's bias.
    *_, bias = (name for name, parameter in network.lowered.graph.parameters.items() if parameter.rate)
    weights[bias][:] = np.log(counts) - np.log(counts).mean()
