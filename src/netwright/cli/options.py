"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from netwright.training.options import DEVICE_PATTERN, MAX_WORKERS


def _device(value: str) -> str:
    if not re.fullmatch(DEVICE_PATTERN, value):
        raise typer.BadParameter("give auto, cpu, cuda or cuda:N")
    return value


def _above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("give a number above 0")
    return value


Json = Annotated[bool, typer.Option("--json", help="Print exactly one JSON object on stdout.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing files without keeping them aside.")]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's path, or a language in the tessdata folder.")
]
Device = Annotated[str, typer.Option(callback=_device, help="auto, cpu, cuda or cuda:N.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_WORKERS, help="Threads of each process; by default all cores."),
]
Processes = Annotated[
    int,
    typer.Option(min=1, max=MAX_WORKERS, help="Processes to train with, one for each GPU."),
]
RunDir = Annotated[Path | None, typer.Option(help="For checkpoints and the report; by default OUTPUT.run.")]
Restart = Annotated[bool, typer.Option("--restart", help="Set an earlier run aside and begin anew.")]
CheckpointSeconds = Annotated[float, typer.Option(min=0, help="Time between checkpoints.")]
Seed = Annotated[int, typer.Option(min=0, help="Decides all that is random.")]
LearningRate = Annotated[float | None, typer.Option(callback=_above_zero, help="The peak rate.")]
Epochs = Annotated[float | None, typer.Option(callback=_above_zero, help="Passes over the data.")]
MaxMinutes = Annotated[
    float | None,
    typer.Option(callback=_above_zero, help="Time for the whole command, added up over resumes."),
]
Tensorboard = Annotated[bool, typer.Option("--tensorboard", help="Write event files too.")]
AllowPipes = Annotated[bool, typer.Option("--allow-pipes", help="Run the commands that scp files name.")]
