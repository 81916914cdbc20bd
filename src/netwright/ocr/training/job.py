"""`netwright ocr train`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from netwright.diagnostics.findings import Finding, Pathish
from netwright.files.reading import as_paths
from netwright.formats.tesseract.tessdata import find_model
from netwright.ocr.training.request import Request
from netwright.training.distributed.launch import Seat
from netwright.training.job import run_job
from netwright.training.options import CHECKPOINT_SECONDS, RunOptions
from netwright.training.state import Listener

if TYPE_CHECKING:
    from netwright.ocr.training.rank import Trained


@dataclass(frozen=True)
class TrainingResult:
    """`cer` is the written model's on the held-out lines. `signal` is what stopped the run before its end, or 0.

    `output` is None if the run was stopped before it had gained anything, and an older file there was left alone.
    """

    output: Path | None
    run_dir: Path
    cer: float | None
    lines_seen: int
    lines_per_second: float
    skipped_steps: int
    skipped_lines: int
    set_aside: tuple[str, ...]
    signal: int
    findings: tuple[Finding, ...]


def train(
    data: Pathish | Sequence[Pathish],
    output: Pathish,
    *,
    eval_data: Pathish | Sequence[Pathish] = (),
    spec: str | None = None,
    from_model: Pathish | None = None,
    append_index: int | None = None,
    wordlist: Pathish | None = None,
    batch_size: int | None = None,
    augment: bool = True,
    learning_rate: float | None = None,
    epochs: float | None = None,
    max_minutes: float | None = None,
    seed: int = 0,
    run_dir: Pathish | None = None,
    restart: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    processes: int = 1,
    threads: int | None = None,
    device: str = "auto",
    tensorboard: bool = False,
    listener: Listener | None = None,
) -> TrainingResult:
    """Trains a model, or continues the run in `run_dir`. `listener` gets each finding and each step's progress."""
    options = RunOptions(
        run_dir=Path(run_dir or f"{Path(output)}.run"),
        started=time.monotonic(),
        restart=restart,
        checkpoint_seconds=checkpoint_seconds,
        processes=processes,
        threads=threads,
        device=device,
        seed=seed,
        learning_rate=learning_rate,
        epochs=epochs,
        max_minutes=max_minutes,
        tensorboard=tensorboard,
    )
    model = None if from_model is None else find_model(from_model)
    words = None if wordlist is None else Path(wordlist)
    request = Request(
        as_paths(data),
        as_paths(eval_data),
        Path(output),
        spec,
        model,
        append_index,
        words,
        batch_size,
        augment,
        options,
    )
    trained, findings = run_job(options, request.output, request.check, partial(_run_rank, request), listener)
    state = trained.outcome.state
    return TrainingResult(
        output=request.output if trained.outcome.wrote_output else None,
        run_dir=options.run_dir,
        cer=state.best[0] if state.best else None,
        lines_seen=state.position,
        lines_per_second=state.position / state.training_seconds if state.position else 0.0,
        skipped_steps=state.guard.skipped_steps,
        skipped_lines=trained.skipped_lines,
        set_aside=trained.set_aside,
        signal=trained.outcome.signal,
        findings=findings,
    )


def _run_rank(request: Request, listener: Listener, seat: Seat) -> "Trained":
    # Torch takes seconds to load, so mistakes that show without it are reported first.
    from netwright.ocr.training.rank import run_rank

    return run_rank(request, seat, listener)
