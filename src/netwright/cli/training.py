"""What every `train` command prints in the same way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from netwright.cli.output import Output, command
from netwright.diagnostics.findings import counted


@contextmanager
def training_command(wants_json: bool) -> Iterator[Output]:
    """Under torchrun, only the first rank speaks."""
    with command(wants_json) as output:
        from netwright.training.distributed.launch import launcher_seat

        output.silent = launcher_seat().rank > 0
        yield output


def conclude(output: Output, result: Any, *summary: str) -> None:
    """`result` is a job's `TrainingResult`."""
    output.take(result)
    del output.values["signal"]
    output.status = 128 + result.signal if result.signal else 0
    for line in summary:
        output.line(line)
    if result.skipped_steps:
        output.line(f"Skipped {counted(result.skipped_steps, 'step')}")
    for name in output.values.get("set_aside", ()):
        output.line(f"Set aside: {name}")
    output.line(f"Report: {result.run_dir / 'report.html'}")
