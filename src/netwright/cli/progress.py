"""Training progress on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from netwright.cli.output import Output
from netwright.cli.streams import to_stderr
from netwright.diagnostics.findings import Finding
from netwright.training.state import Listener, Progress

_SECONDS_BETWEEN_LOG_LINES = 15


@contextmanager
def showing_progress(output: Output, noun: str, score: str, score_format: str = ".2%") -> Iterator[Listener]:
    console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
    columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
    use_bar, logged = sys.stderr.isatty() and console.is_interactive and not output.silent, float("-inf")
    with Bar(
        *columns, console=console, transient=True, disable=not use_bar, refresh_per_second=2, redirect_stdout=False
    ) as bar:
        task = bar.add_task(f"preparing the {noun}s", total=None)

        def listen(event: Finding | Progress) -> None:
            nonlocal logged
            if isinstance(event, Finding):
                output.report([event])
            elif use_bar:
                total = None if event.fraction is None else 1
                bar.update(
                    task, description=_summary(event, noun, score, score_format), total=total, completed=event.fraction
                )
            elif time.monotonic() - logged >= _SECONDS_BETWEEN_LOG_LINES:
                logged = time.monotonic()
                to_stderr(f"{_clock(event.seconds)}  {_summary(event, noun, score, score_format)}")

        yield listen


def _summary(event: Progress, noun: str, score: str, score_format: str) -> str:
    parts = [f"{event.samples:,} {noun}s", f"{event.samples_per_second:,.0f} {noun}s/s"]
    if event.score is not None:
        parts.append(f"{score} {event.score:{score_format}}")
    parts.append("until it stalls" if event.seconds_left is None else f"{_clock(event.seconds_left)} left")
    return "  ".join(parts)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e9))))
