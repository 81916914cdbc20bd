"""`lstmtraining`'s run, from preparing the lines to the last line of the log."""

from collections.abc import Callable
from dataclasses import replace

import cv2

from netwright.diagnostics.findings import note
from netwright.files.atomic import write_bytes
from netwright.files.reading import read_bytes
from netwright.formats.tesseract.model import MAX_BYTES
from netwright.ocr.data import validate
from netwright.ocr.data.cache import LineStore, cached
from netwright.ocr.geometry import Geometry
from netwright.ocr.lstmtraining.request import JOB, Beginning, Request
from netwright.ocr.lstmtraining.task import Settings, StockTask, TargetSchedule
from netwright.ocr.training.packaging import packager
from netwright.ocr.training.planning import plan, require_usable, start_at_frequencies
from netwright.ocr.training.request import RISKY_RATE, SCRATCH_RATE
from netwright.ocr.training.splitting import split_given, split_none
from netwright.training import run_folder
from netwright.training.distributed.launch import Seat
from netwright.training.session import Session, open_session
from netwright.training.state import Listener, RunState
from netwright.training.task import Conduct

_TESSTRAIN_RATE = 0.002
REPLACED = "replaced.checkpoint"


class _OtherLines(Exception):
    pass


def run_rank(request: Request, beginning: Beginning, log: Callable[[str], None], listener: Listener, seat: Seat) -> int:
    """Gives the signal that stopped the run, or 0."""
    options = replace(request.options, restart=not beginning.continues)
    paths = list(filter(None, (request.train_listfile, request.eval_listfile)))
    cv2.setNumThreads(0)  # lines are small, and the cores are busy with one each
    try:
        with (
            open_session(JOB, {"run": beginning.run}, options, seat, listener) as session,
            cached(
                paths, Geometry.of(beginning.network.lowered).scaling, session.cache_folder, session.threads
            ) as store,
        ):
            return _train(request, beginning, session, store, log)
    except _OtherLines:
        listener(note(None, None, "the lines have changed", "A new run continues from the checkpoint's weights."))
        return run_rank(request, replace(beginning, continues=False), log, listener, seat)


def _own_rate(stock_rate: float) -> float:
    """tesstrain's rate stands for netwright's default. The root keeps a short fine-tuning as quick as stock's."""
    return min(SCRATCH_RATE * (stock_rate / _TESSTRAIN_RATE) ** 0.5, RISKY_RATE)


def _train(
    request: Request, beginning: Beginning, session: Session, store: LineStore, log: Callable[[str], None]
) -> int:
    network, folder = beginning.network, session.options.run_dir
    vetted = validate.vet(store, Geometry.of(network.lowered), network.alphabet, 1)
    require_usable(vetted, request.train_listfile, request.eval_listfile)
    data = {"training data": vetted.training.fingerprint, "evaluation data": vetted.evaluation.fingerprint}
    if beginning.continues and run_folder.read_description(folder)["data"] != data:
        raise _OtherLines
    lines = split_given(vetted, *validate.lines_in_both(store, 1)) if vetted.evaluation else split_none(vetted.training)
    for finding in (*vetted.bad.findings("warning", "skipped"), *vetted.doubtful.findings("warning"), *lines.findings):
        session.listener(finding)

    # A run that continues takes its weights from the run folder, so these only need the shape of its first ones.
    network = replace(network, trained_layers=session.resolve("trained_layers", network.trained_layers))
    if network.has_new_output and not beginning.continues:
        start_at_frequencies(network, vetted.training)
    first, last = session.resolve("first_iteration", beginning.counters.trained), request.last_iteration()
    order, fitted = plan(session, lines, _own_rate(beginning.rate))
    fitted = replace(fitted, epochs=last and (last - first) / len(lines.training))
    schedule = TargetSchedule(fitted, request.target_error_rate)
    settings = Settings(
        request.model_output,
        beginning.run,
        beginning.rate,
        beginning.counters,
        request.shows_each_line,
        log,
    )
    package, _ = packager(network, None, None, None)
    task = StockTask(network, store, lines, order, schedule, True, package, settings, bool(vetted.evaluation))
    replaced = None if beginning.continues or not request.checkpoint.exists() else request.checkpoint

    def follow(state: RunState) -> None:
        nonlocal replaced
        if replaced:  # only now is the folder a run folder
            write_bytes(folder / REPLACED, read_bytes(replaced, MAX_BYTES))
            replaced = None
        task.follow(state)

    outcome = session.train(task, data, request.checkpoint, Conduct(follow=follow))
    if not outcome.signal:
        task.history.finish()
    return outcome.signal
