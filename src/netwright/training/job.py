"""What every kind of `train` does around its ranks: check first, keep the findings, and tidy up after a refusal."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from netwright.diagnostics.findings import Finding, NetwrightError
from netwright.training.distributed.launch import PeerLost, Seat, launch
from netwright.training.options import RunOptions
from netwright.training.run_folder import CACHE, DESCRIPTION, LOCK
from netwright.training.state import Listener, Progress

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


@contextmanager
def tidied_on_refusal(run_dir: Path, output: Path) -> Iterator[None]:
    """Removes only folders that were not there before."""
    new = [folder for folder in (run_dir, *run_dir.parents, *output.parents) if not os.path.lexists(folder)]
    try:
        yield
    except PeerLost:
        raise  # a machine without a shared disk has only its cache here, and will need it again
    except NetwrightError:
        # The lock and run.json show whether another run has taken the folder meanwhile.
        with suppress(OSError):
            if run_dir in new and run_dir.is_dir():
                with FileLock(run_dir / LOCK, timeout=0):
                    if not (run_dir / DESCRIPTION).exists():
                        shutil.rmtree(run_dir / CACHE, ignore_errors=True)
                        (run_dir / LOCK).unlink()
        for folder in new:
            with suppress(OSError):
                folder.rmdir()
        raise
