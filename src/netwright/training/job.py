"""What every kind of `train` does around its ranks: check first, keep the findings, and tidy up after a refusal."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from netwright.diagnostics.findings import Finding, NetwrightError
from netwright.training.launch import Seat, launch
from netwright.training.options import RunOptions
from netwright.training.state import Listener, Progress
from netwright.training.tidying import tidied_on_refusal

Result = TypeVar("Result")
_MOST_FINDINGS = 1000


def run_job(
    options: RunOptions,
    output: Path,
    check: Callable[[], list[Finding]],
    run_rank: Callable[[Listener, Seat], Result],
    listener: Listener | None,
) -> tuple[Result, tuple[Finding, ...]]:
    """`check` runs before torch is loaded, which takes seconds. `run_rank` must be picklable."""
    findings: list[Finding] = []

    def listen(event: Finding | Progress) -> None:
        if isinstance(event, Finding) and len(findings) < _MOST_FINDINGS:
            findings.append(event)
        if listener:
            listener(event)

    def lead(seat: Seat) -> Result:
        return run_rank(listen if seat.rank == 0 else _ignore, seat)

    try:
        with tidied_on_refusal(options.run_dir, output):
            for finding in check():
                listen(finding)
            return launch(options.processes, lead, partial(run_rank, _ignore)), tuple(findings)
    except NetwrightError as problem:
        raise NetwrightError(*findings, *problem.findings) from None


def _ignore(event: Finding | Progress) -> None:
    """Only the first rank speaks."""
