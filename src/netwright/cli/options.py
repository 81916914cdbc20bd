"""Options that several commands share."""

import re
from typing import Annotated

import typer

from netwright.engines.devices import DEVICE_PATTERN
from netwright.training.options import MAX_WORKERS


def _device(value: str) -> str:
    if not re.fullmatch(DEVICE_PATTERN, value):
        raise typer.BadParameter("give auto, cpu, cuda or cuda:N")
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
Seed = Annotated[int, typer.Option(min=0, help="Decides all that is random.")]
AllowPipes = Annotated[bool, typer.Option("--allow-pipes", help="Run the commands that scp files name.")]
