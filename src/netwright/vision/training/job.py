"""`netwright caffe train`."""

import atexit
import gc
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, failure
from netwright.files.reading import as_paths
from netwright.formats.caffe.solver import read_solver
from netwright.formats.caffe.users_code import UsersCode
from netwright.training.distributed.launch import Seat
from netwright.training.job import run_job
from netwright.training.options import CHECKPOINT_SECONDS, RunOptions
from netwright.training.state import Listener
from netwright.vision.evaluation import Log
from netwright.vision.plan import Start, make_plan, unfilled_inputs
from netwright.vision.training.request import Effect, Request

if TYPE_CHECKING:
    from netwright.vision.training.rank import Trained


@dataclass(frozen=True)
class TrainingResult:
    """`outputs` are those of the last test, and `output` is the weights of the last snapshot, if there is one.

    `signal` is what stopped the run before its end, or 0.
    """

    iterations: int
    outputs: dict[str, Any]
    output: Path | None
    run_dir: Path
    iterations_per_second: float
    skipped_steps: int
    signal: int
    findings: tuple[Finding, ...]


def train(
    solver: Pathish,
    *,
    weights: Pathish | Sequence[Pathish] = (),
    snapshot: Pathish | None = None,
    stages: Sequence[str] = (),
    level: int | None = None,
    allow_python_layers: bool = False,
    plugins: Sequence[str] = (),
    seed: int = 0,
    run_dir: Pathish | None = None,
    restart: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    processes: int = 1,
    threads: int | None = None,
    device: str = "auto",
    tensorboard: bool = False,
    listener: Listener | None = None,
    log: Log | None = None,
) -> TrainingResult:
    """Trains as the solver's prototxt says, or continues the run in `run_dir`. `log` takes Caffe's log lines."""
    code = UsersCode(allow_python_layers, tuple(plugins))
    start = Start(
        Path(solver), tuple(as_paths(weights)), Path(snapshot) if snapshot else None, tuple(stages), level, code
    )
    options = RunOptions(
        run_dir=Path(run_dir) if run_dir else default_run_dir(start),
        started=time.monotonic(),
        restart=restart,
        checkpoint_seconds=checkpoint_seconds,
        processes=processes,
        threads=threads,
        device=device,
        seed=seed,
        tensorboard=tensorboard,
    )
    return solve(start, options, listener, log, replaces_other_run=bool(snapshot))


def default_run_dir(start: Start) -> Path:
    return Path(f"{read_solver(start.solver)[0].prefix}.run")


def solve(
    start: Start,
    options: RunOptions,
    listener: Listener | None,
    log: Log | None,
    replaces_other_run: bool,
    on_interrupt: Effect = "stop",
    on_hangup: Effect = "snapshot",
) -> TrainingResult:
    """With `replaces_other_run`, a run with other settings or data is set aside, where otherwise it is an error."""
    if start.weights and start.snapshot:
        raise failure(None, None, "--weights and --snapshot exclude each other", "Fine-tune or resume, but not both.")
    plan = make_plan(start, threads=options.threads, seed=options.seed)
    if faults := unfilled_inputs(plan):
        raise NetwrightError(*plan.findings, *faults)
    effects: dict[int, Effect] = {signal.SIGINT: on_interrupt}
    if hasattr(signal, "SIGHUP"):
        effects[signal.SIGHUP] = on_hangup
    if options.device == "auto":
        options = replace(options, device=plan.solver.device)
    request = Request(start, options, effects, plan, log)
    if replaces_other_run and request.is_another_run():
        request.options = replace(options, restart=True)
    if not request.options.restart and request.overshoots():
        message = f"holds a run that is already past the max_iter of {plan.solver.message.max_iter:,}"
        raise failure(options.run_dir, None, message, "Raise max_iter, or add --restart to begin anew.")
    output = plan.solver.snapshot_paths(0)[0]
    trained, findings = run_job(request.options, output, lambda: plan.findings, partial(_run_rank, request), listener)
    state = trained.outcome.state
    return TrainingResult(
        iterations=trained.iterations,
        outputs=state.results,
        output=trained.weights,
        run_dir=options.run_dir,
        iterations_per_second=trained.iterations_per_second,
        skipped_steps=state.guard.skipped_steps,
        signal=trained.outcome.signal,
        findings=findings,
    )


def _run_rank(request: Request, listener: Listener, seat: Seat) -> "Trained":
    from netwright.vision.training.rank import run_rank

    atexit.register(gc.freeze)  # collecting torch's objects on the way out takes half a second
    return run_rank(request, listener, seat)
