"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from netwright.training.options import DEVICE_PATTERN, MAX_WORKERS

_RUN, _MACHINE = "Run", "Machine"


def _device(value: str) -> str:
    if not re.fullmatch(DEVICE_PATTERN, value):
        raise typer.BadParameter("give auto, cpu, cuda or cuda:N")
    return value


def _above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("give a number above 0")
    return value


Json = Annotated[bool, typer.Option("--json", help="Print exactly one JSON object on stdout.")]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's path, or a language in the tessdata folder.")
]
Device = Annotated[str, typer.Option(callback=_device, help="auto, cpu, cuda or cuda:N.", rich_help_panel=_MACHINE)]
Threads = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_WORKERS, help="Threads of each process; by default all cores.", rich_help_panel=_MACHINE
    ),
]
Processes = Annotated[
    int,
    typer.Option(min=1, max=MAX_WORKERS, help="Processes to train with, one for each GPU.", rich_help_panel=_MACHINE),
]
RunDir = Annotated[
    Path | None, typer.Option(help="For checkpoints and the report; by default OUTPUT.run.", rich_help_panel=_RUN)
]
Restart = Annotated[
    bool, typer.Option("--restart", help="Set an earlier run aside and begin anew.", rich_help_panel=_RUN)
]
CheckpointSeconds = Annotated[float, typer.Option(min=0, help="Time between checkpoints.", rich_help_panel=_RUN)]
Seed = Annotated[int, typer.Option(min=0, help="Decides all that is random.", rich_help_panel=_RUN)]
LearningRate = Annotated[float | None, typer.Option(callback=_above_zero, help="The peak rate.", rich_help_panel=_RUN)]
Epochs = Annotated[float | None, typer.Option(callback=_above_zero, help="Passes over the data.", rich_help_panel=_RUN)]
MaxMinutes = Annotated[
    float | None,
    typer.Option(callback=_above_zero, help="Time for the whole command, added up over resumes.", rich_help_panel=_RUN),
]
Tensorboard = Annotated[bool, typer.Option("--tensorboard", help="Write event files too.", rich_help_panel=_RUN)]
