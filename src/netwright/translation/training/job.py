"""`netwright nmt train`."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from netwright.diagnostics.findings import Finding, Pathish
from netwright.formats.nmt import names
from netwright.training.distributed.launch import Seat
from netwright.training.job import run_job
from netwright.training.options import CHECKPOINT_SECONDS, RunOptions, run_dir_beside
from netwright.training.state import Listener
from netwright.translation.load import open_model
from netwright.translation.training.request import Recipe, Request

if TYPE_CHECKING:
    from netwright.translation.training.rank import Trained


@dataclass(frozen=True)
class TrainingResult:
    """The validation figures are the written model's. Tokens are the target's, with `</s>`.

    `signal` is what stopped the run before its end, or 0. `output` is None if the run was stopped before it had gained
    anything, and an older model there was left alone.
    """

    output: Path | None
    run_dir: Path
    valid_loss: float | None
    valid_bleu: float | None
    tokens_seen: int
    tokens_per_second: float
    skipped_steps: int
    set_aside: tuple[str, ...]
    signal: int
    findings: tuple[Finding, ...]


def train(
    source: Pathish,
    target: Pathish,
    valid_source: Pathish,
    valid_target: Pathish,
    output: Pathish,
    *,
    from_model: Pathish | None = None,
    trust_vocabulary: bool = False,
    generation: names.Generation | None = None,
    units: int | None = None,
    layers: int | None = None,
    vocabulary_size: int | None = None,
    min_count: int | None = None,
    bpe: int | None = None,
    tokenise: str | None = None,
    lowercase: bool = False,
    max_length: int | None = None,
    batch_tokens: int | None = None,
    dropout: float | None = None,
    label_smoothing: float | None = None,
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
    recipe = Recipe(
        generation=generation,
        units=units,
        layers=layers,
        vocabulary_size=vocabulary_size,
        min_count=min_count,
        bpe=bpe,
        tokenise=tokenise,
        lowercase=lowercase,
        max_length=max_length,
        batch_tokens=batch_tokens,
        dropout=dropout,
        label_smoothing=label_smoothing,
    )
    start = None if from_model is None else open_model(from_model, generation, trust_vocabulary)
    texts = (Path(source), Path(target)), (Path(valid_source), Path(valid_target))
    request = Request(*texts, folder, start, recipe, options)
    trained, findings = run_job(options, folder / names.RECORD, request.check, partial(_run_rank, request), listener)
    state = trained.outcome.state
    return TrainingResult(
        output=folder if trained.outcome.wrote_output else None,
        run_dir=options.run_dir,
        valid_loss=state.best[1] if state.best else None,
        valid_bleu=100 - state.best[0] if state.best else None,
        tokens_seen=trained.tokens_seen,
        tokens_per_second=trained.tokens_seen / state.training_seconds if state.position else 0.0,
        skipped_steps=state.guard.skipped_steps,
        set_aside=trained.set_aside,
        signal=trained.outcome.signal,
        findings=findings,
    )


def _run_rank(request: Request, listener: Listener, seat: Seat) -> "Trained":
    from netwright.translation.training.rank import run_rank

    return run_rank(request, listener, seat)
