"""`lstmtraining`'s run, from preparing the lines to the last line of the log."""

from collections import Counter
from dataclasses import replace

import cv2

from netwright.files.atomic import write_bytes
from netwright.files.reading import read_bytes
from netwright.formats.tesseract.model import MAX_BYTES
from netwright.ocr.data import validate
from netwright.ocr.data.cache import LineCache, cached
from netwright.ocr.geometry import Geometry
from netwright.ocr.lstmtraining.job import DataChanged, LstmtrainingJob
from netwright.ocr.lstmtraining.task import Settings, StockTask, TargetSchedule
from netwright.ocr.training.evaluation import LineGuard
from netwright.ocr.training.job import RISKY_RATE, SCRATCH_RATE
from netwright.ocr.training.network import Network
from netwright.ocr.training.packaging import packager
from netwright.ocr.training.planning import (
    cached_data,
    explain_changed_labels,
    require_usable,
    start_at_frequencies,
)
from netwright.ocr.training.recipe import choose_recipe, choose_schedule
from netwright.ocr.training.splitting import split_given, split_none
from netwright.training import run_folder
from netwright.training.run import TrainingResult
from netwright.training.session import Session

_TESSTRAIN_RATE = 0.002
REPLACED = "replaced.checkpoint"


def train(job: LstmtrainingJob, session: Session) -> TrainingResult:
    cv2.setNumThreads(0)  # lines are small, and the cores are busy with one each
    scaling = Geometry.of(job.beginning.network.lowered).scaling
    with cached(job.arguments.lists, scaling, session.cache_folder, session.threads) as cache:
        return _train_on(cache, job, session)


def _peak_rate(stock_rate: float) -> float:
    """tesstrain's rate stands for netwright's default. The root keeps a short fine-tuning as quick as stock's."""
    return min(SCRATCH_RATE * (stock_rate / _TESSTRAIN_RATE) ** 0.5, RISKY_RATE)


def _train_on(cache: LineCache, job: LstmtrainingJob, session: Session) -> TrainingResult:
    arguments, beginning = job.arguments, job.beginning
    start, folder = beginning.network, session.options.run_dir
    checked = validate.check_lines(cache, Geometry.of(start.lowered), start.alphabet, 1)
    require_usable(checked, arguments.train_listfile, arguments.eval_listfile)
    fingerprints = {"training data": checked.training.fingerprint, "evaluation data": checked.evaluation.fingerprint}
    explain_changed_labels(session, fingerprints)
    if beginning.continues and run_folder.read_description(folder)["data"] != fingerprints:
        raise DataChanged
    lines = (
        split_given(checked, *validate.lines_in_both(cache, 1)) if checked.evaluation else split_none(checked.training)
    )
    session.report(
        [*checked.bad.findings("warning", "skipped"), *checked.doubtful.findings("warning"), *lines.findings]
    )

    # A run that continues takes its weights from the run folder, so these only need the shape of its first ones.
    start = replace(start, trained_layers=session.resolve("trained_layers", start.trained_layers))
    if start.has_new_output and not beginning.continues:
        start_at_frequencies(start, checked.training.codes, checked.training.steps)
    first, last = session.resolve("first_iteration", beginning.counters.trained), arguments.last_iteration()
    network, data = Network(start), cached_data(session, cache, lines, may_close_on_all=False)
    # A checkpoint of the same job has no wider range to keep.
    forgets = session.resolve("forget", beginning.start_model is None)
    recipe = choose_recipe(session, data, start, network, beginning.start_model, augment=True, forget=forgets)
    fitted = choose_schedule(session, recipe, _peak_rate(beginning.rate))
    fitted = replace(fitted, epochs=last and (last - first) / data.epoch_size)
    schedule = TargetSchedule(fitted, arguments.target_error_rate)
    settings = Settings(
        prefix=arguments.model_output,
        run=beginning.run,
        rate=beginning.rate,
        first=beginning.counters,
        shows_each_line=arguments.shows_each_line,
        log=job.log,
    )
    package, _ = packager(start, set(), None, None, None, Counter())
    task = StockTask(start, network, recipe, schedule, package, settings, bool(checked.evaluation))
    if not beginning.continues and job.output.exists():
        session.describe_run(fingerprints)  # only then is the folder a run folder
        write_bytes(folder / REPLACED, read_bytes(job.output, MAX_BYTES))
    outcome = session.train(task, fingerprints, LineGuard)
    if not outcome.signal:
        task.history.finish()
    return session.result(outcome)
