"""One process's share of `ocr train`: prepare and check the lines, then run the loop."""

import hashlib

import cv2

from netwright.diagnostics.findings import counted
from netwright.ocr.data import validate
from netwright.ocr.data.cache import LineCache, cached
from netwright.ocr.geometry import Geometry
from netwright.ocr.training.job import FINE_TUNING_RATE, SCRATCH_RATE, OcrJob, rate_findings
from netwright.ocr.training.packaging import packager
from netwright.ocr.training.planning import explain_changed_labels, plan, require_usable, start_at_frequencies
from netwright.ocr.training.splitting import Split, split_by_hash, split_given
from netwright.ocr.training.task import LineTask
from netwright.training.run import TrainingResult
from netwright.training.session import Session


def train(job: OcrJob, session: Session) -> TrainingResult:
    scaling = Geometry.of(job.start.network_for(set(), job.options.seed).lowered).scaling
    cv2.setNumThreads(0)  # lines are small, and the cores are busy with one each
    # One rank of each machine prepares the lines, on the cores of all.
    threads = session.threads * session.local_ranks
    with cached([*job.data, *job.held_out], scaling, session.cache_folder, threads) as cache:
        return _train_on(cache, job, session)


def _train_on(cache: LineCache, job: OcrJob, session: Session) -> TrainingResult:
    start, characters = job.start, validate.characters_of(cache)
    network = start.network_for(characters, job.options.seed)
    findings = [*network.findings, *rate_findings(job.options.learning_rate)]
    if start.model and start.model.alphabet:
        findings += validate.added_characters(start.model.alphabet, characters, start.model.path)
    checked = validate.check_lines(cache, Geometry.of(network.lowered), network.alphabet, len(job.data))
    lines = _usable_split(job, cache, checked)
    package, word_findings = packager(network, characters, start.model, job.words(), job.wordlist)
    findings += [*checked.bad.findings("warning", "skipped"), *checked.doubtful.findings("warning")]
    session.report([*findings, *word_findings, *lines.findings])

    if network.has_new_output:
        start_at_frequencies(network, checked.training)
    order, schedule = plan(session, lines, FINE_TUNING_RATE if network.trained_layers else SCRATCH_RATE)
    task = LineTask(network, cache, lines, order, schedule, job.augment, package)
    alphabet = hashlib.sha256("".join(sorted(characters)).encode()).hexdigest()[:16]
    data = {
        "training data": checked.training.fingerprint,
        "evaluation data": checked.evaluation.fingerprint if job.held_out else "a share of the training data",
        "character set": f"{counted(len(characters), 'character')} with checksum {alphabet}",
    }
    explain_changed_labels(session, data)
    outcome = session.train(task, data)
    state = outcome.state
    return session.result(
        outcome,
        cer=state.best[0] if state.best else None,
        lines_seen=state.position,
        lines_per_second=state.samples_per_second,
        skipped_lines=len(checked.bad),
    )


def _usable_split(job: OcrJob, cache: LineCache, checked: validate.CheckedLines) -> Split:
    require_usable(checked, job.data[0], next(iter(job.held_out), None))
    if job.held_out:
        return split_given(checked, *validate.lines_in_both(cache, len(job.data)))
    return split_by_hash(checked.training)
