"""One process's share of `ocr train`: prepare and check the lines, then run the loop."""

import hashlib
from dataclasses import dataclass

import cv2

from netwright.diagnostics.findings import counted
from netwright.ocr.data import validate
from netwright.ocr.data.cache import LineStore, cached
from netwright.ocr.geometry import Geometry
from netwright.ocr.training.packaging import packager
from netwright.ocr.training.planning import plan, require_usable, start_at_frequencies
from netwright.ocr.training.request import FINE_TUNING_RATE, SCRATCH_RATE, Request, rate_findings
from netwright.ocr.training.splitting import Split, split_by_hash, split_given
from netwright.ocr.training.task import LineTask
from netwright.training.distributed.launch import Seat
from netwright.training.loop import Outcome
from netwright.training.session import open_session
from netwright.training.state import Listener

JOB = "ocr train"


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
        characters = validate.characters_of(store)
        network = start.network_for(characters, options.seed)
        findings = [*network.findings, *rate_findings(options.learning_rate)]
        if start.model and start.model.alphabet:
            findings += validate.added_characters(start.model.alphabet, characters, start.model.path)
        vetted = validate.vet(store, Geometry.of(network.lowered), network.alphabet, len(request.data))
        lines = _usable_split(request, store, vetted)
        package, word_findings = packager(network, start.model, request.words(), request.wordlist)
        findings += [*vetted.bad.findings("warning", "skipped"), *vetted.doubtful.findings("warning")]
        for finding in (*findings, *word_findings, *lines.findings):
            listener(finding)

        if network.has_new_output:
            start_at_frequencies(network, vetted.training)
        order, schedule = plan(session, lines, FINE_TUNING_RATE if network.trained_layers else SCRATCH_RATE)
        task = LineTask(network, store, lines, order, schedule, request.augment, package)
        alphabet = hashlib.sha256("".join(sorted(characters)).encode()).hexdigest()[:16]
        data = {
            "training data": vetted.training.fingerprint,
            "evaluation data": vetted.evaluation.fingerprint if request.held_out else "a share of the training data",
            "character set": f"{counted(len(characters), 'character')} with checksum {alphabet}",
        }
        outcome = session.train(task, data, request.output)
        return Trained(outcome, len(vetted.bad), tuple(map(task.sample_name, outcome.state.guard.set_aside)))


def _usable_split(request: Request, store: LineStore, vetted: validate.Vetted) -> Split:
    require_usable(vetted, request.data[0], next(iter(request.held_out), None))
    if request.held_out:
        return split_given(vetted, *validate.lines_in_both(store, len(request.data)))
    return split_by_hash(vetted.training)
