"""The options and the summary that every `train` command has."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netwright.cli import options
from netwright.cli.output import Output, command
from netwright.diagnostics.findings import counted
from netwright.training.options import MAX_WORKERS, RunOptions

if TYPE_CHECKING:
    from netwright.training.run import TrainingResult

Command = Callable[..., None]


def _above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above 0")
    return value


_SCHEDULE_OPTIONS = {
    "max_minutes": Annotated[
        float | None, typer.Option(callback=_above_zero, help="Time for the whole command, added up over resumes.")
    ],
    "epochs": Annotated[float | None, typer.Option(callback=_above_zero, help="Passes over the data.")],
    "learning_rate": Annotated[float | None, typer.Option(callback=_above_zero, help="The peak rate.")],
}
_RUN_OPTIONS = {
    "seed": options.Seed,
    "run_dir": Annotated[Path | None, typer.Option(help="For checkpoints and the report; by default OUTPUT.run.")],
    "restart": Annotated[bool, typer.Option("--restart", help="Set an earlier run aside and begin anew.")],
    "overwrite": options.Overwrite,
    "checkpoint_seconds": Annotated[float, typer.Option(min=0, help="Time between checkpoints.")],
    "tensorboard": Annotated[bool, typer.Option("--tensorboard", help="Write event files too.")],
    "device": options.Device,
    "threads": options.Threads,
    "processes": Annotated[
        int, typer.Option(min=1, max=MAX_WORKERS, help="Processes to train with, one for each GPU.")
    ],
}


def with_run_options(has_schedule: bool = True) -> Callable[[Command], Command]:
    """Shows typer the run's options in place of the command's `**run_options`, unless the command has its own."""

    def extend(function: Command) -> Command:
        *parameters, _ = inspect.signature(function).parameters.values()
        shared = {**_SCHEDULE_OPTIONS, **_RUN_OPTIONS} if has_schedule else _RUN_OPTIONS
        for name, annotation in shared.items():
            if name not in function.__annotations__:
                function.__annotations__[name] = annotation
                default = getattr(RunOptions, name, None)
                parameters.append(
                    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
                )
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return function

    return extend


@contextmanager
def training_command(wants_json: bool) -> Iterator[Output]:
    """Under torchrun, only the first rank speaks."""
    with command(wants_json) as output:
        from netwright.training.distributed.launch import rank_from_environment

        output.silent = rank_from_environment().rank > 0
        yield output


def conclude(output: Output, result: "TrainingResult", *summary: str) -> None:
    output.take(result)
    del output.values["signal"]
    output.values |= output.values.pop("figures")
    output.status = 128 + result.signal if result.signal else 0
    for line in summary:
        output.line(line)
    if result.skipped_steps:
        output.line(f"Skipped {counted(result.skipped_steps, 'step')}")
    for name in result.set_aside:
        output.line(f"Set aside: {name}")
    output.line(f"Report: {result.run_dir / 'report.html'}")
