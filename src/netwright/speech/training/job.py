"""`netwright speech train`."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from netwright.diagnostics.findings import Finding, Pathish, failure
from netwright.speech.kinds import MODEL
from netwright.speech.settings import KALDI_RATE, Update
from netwright.speech.training.request import Request, Start, parts_of
from netwright.training.distributed.launch import Seat
from netwright.training.job import run_job
from netwright.training.options import CHECKPOINT_SECONDS, RunOptions, run_dir_beside
from netwright.training.state import Listener

if TYPE_CHECKING:
    from netwright.speech.training.rank import Trained


@dataclass(frozen=True)
class TrainingResult:
    """The cv figures are the written model's. `signal` is what stopped the run before its end, or 0.

    `output` is None if the run was stopped before it had gained anything, and an older model there was left alone.
    """

    output: Path | None
    run_dir: Path
    cv_loss: float | None
    cv_frame_accuracy: float | None
    frames_seen: int
    frames_per_second: float
    skipped_steps: int
    set_aside: tuple[str, ...]
    signal: int
    findings: tuple[Finding, ...]


def train(
    data: Pathish,
    cv: Pathish,
    output: Pathish,
    *,
    proto: Pathish | None = None,
    from_model: Pathish | None = None,
    ali: Pathish | None = None,
    cv_ali: Pathish | None = None,
    transition_model: Pathish | None = None,
    feature_transform: Pathish | None = None,
    rule: Literal["default", "kaldi"] = "default",
    momentum: float = 0.0,
    l1_penalty: float = 0.0,
    l2_penalty: float = 0.0,
    batch_size: int | None = None,
    allow_pipes: bool = False,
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
    """Trains a model into the folder `output`, or continues the run in `run_dir`."""
    folder = Path(output)
    options = RunOptions(
        run_dir=Path(run_dir or run_dir_beside(folder)),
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
    if rule not in ("default", "kaldi"):
        raise failure(None, None, f"--rule is {rule}", "Give default or kaldi.")
    if rule != "kaldi" and (momentum or l1_penalty or l2_penalty):
        raise failure(None, None, "--momentum and the penalties belong to Kaldi's update", "Add --rule kaldi.")
    update = Update(learning_rate or KALDI_RATE, momentum, l1_penalty, l2_penalty) if rule == "kaldi" else None
    start = Start.read(proto, from_model, feature_transform, seed)
    alignments = Path(ali or data), Path(cv_ali or cv)
    training, held_out = parts_of(start, (Path(data), Path(cv)), alignments, transition_model, allow_pipes)
    request = Request(start, training, held_out, folder, update, batch_size, options)
    trained, findings = run_job(options, folder / MODEL, request.check, partial(_run_rank, request), listener)
    state = trained.outcome.state
    return TrainingResult(
        output=folder if trained.outcome.wrote_output else None,
        run_dir=options.run_dir,
        cv_loss=state.best[1] if state.best else None,
        cv_frame_accuracy=1 - state.best[0] if state.best else None,
        frames_seen=trained.frames_seen,
        frames_per_second=trained.frames_seen / state.training_seconds if state.position else 0.0,
        skipped_steps=state.guard.skipped_steps,
        set_aside=trained.set_aside,
        signal=trained.outcome.signal,
        findings=findings,
    )


def _run_rank(request: Request, listener: Listener, seat: Seat) -> "Trained":
    from netwright.speech.training.rank import run_rank

    return run_rank(request, listener, seat)
