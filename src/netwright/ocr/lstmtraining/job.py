"""`lstmtraining`, when it trains."""

from collections.abc import Callable
from functools import partial

from netwright.diagnostics.findings import Finding, note
from netwright.files.atomic import require_writable
from netwright.ocr.data.scanning import scan
from netwright.ocr.lstmtraining.log import last_line
from netwright.ocr.lstmtraining.request import Beginning, Request
from netwright.training.distributed.launch import Seat
from netwright.training.job import run_job
from netwright.training.state import Listener


def train(request: Request, listener: Listener, log: Callable[[str], None]) -> int:
    """Gives the signal that stopped the run, or 0. `log` takes the lines of stock's log."""
    beginning = request.beginning()
    for path in filter(None, (request.train_listfile, request.eval_listfile)):
        next(scan(path))
    last, trained = request.last_iteration(), beginning.counters.trained
    if last and last <= trained:
        advice = "Raise --max_iterations to train on, or add --restart to begin anew."
        listener(note(request.checkpoint, None, f"has already been trained for {trained:,} iterations", advice))
        log(last_line(beginning.counters.percentages()[3]))
        return 0

    def check() -> list[Finding]:
        require_writable(request.checkpoint)
        return list(beginning.findings)

    return run_job(request.options, request.checkpoint, check, partial(_run_rank, request, beginning, log), listener)[0]


def _run_rank(
    request: Request, beginning: Beginning, log: Callable[[str], None], listener: Listener, seat: Seat
) -> int:
    # Torch takes seconds to load, so mistakes that show without it are reported first.
    from netwright.ocr.lstmtraining.rank import run_rank

    return run_rank(request, beginning, log, listener, seat)
