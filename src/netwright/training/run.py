"""The shape of a training job, and what happens around each: check first, start the ranks, and keep the findings.

Nothing here loads PyTorch, which takes seconds, so the mistakes that show without it are reported at once.
"""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from filelock import FileLock

from netwright.diagnostics.findings import Finding, NetwrightError
from netwright.training.distributed.launch import PeerLost, RankInfo, launch
from netwright.training.options import RunOptions
from netwright.training.run_folder import CACHE, DESCRIPTION, LOCK
from netwright.training.state import Listener, Progress

if TYPE_CHECKING:
    from netwright.training.session import Session

_MOST_FINDINGS = 1000


@dataclass(frozen=True)
class TrainingResult:
    """Each of the job's `figures`, such as `cer`, is also an attribute.

    `signal` is what stopped the run before its end, or 0. `output` is None if no model was written there.
    """

    output: Path | None
    run_dir: Path
    figures: Mapping[str, Any]
    skipped_steps: int
    set_aside: tuple[str, ...]
    signal: int
    findings: tuple[Finding, ...] = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["figures"][name]
        except KeyError:
            raise AttributeError(f"this training result has no {name!r}") from None


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """What the user asked for. It must be picklable, since each process of the run gets a copy."""

    name: ClassVar[str]
    output: Path
    options: RunOptions

    @property
    def model_file(self) -> Path | None:
        """Where the loop writes the best model. None if the task writes its own results."""
        return self.output

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """What must stay the same for a run to continue. A file counts by its content, not by its path."""

    @abstractmethod
    def check(self) -> list[Finding]:
        """Raises for what can be seen at once, before a run folder is made."""

    @abstractmethod
    def train(self, session: "Session") -> TrainingResult:
        """One rank's share: prepares the data, builds the task, and hands it to `session.train`."""


def run(job: Job, listener: Listener | None) -> TrainingResult:
    findings: list[Finding] = []

    def listen(event: Finding | Progress) -> None:
        if isinstance(event, Finding) and len(findings) < _MOST_FINDINGS:
            findings.append(event)
        if listener:
            listener(event)

    try:
        with _tidied_on_refusal(job.options.run_dir, job.model_file or job.output):
            for finding in job.check():
                listen(finding)
            result = launch(job.options.processes, partial(_run_rank, job, listen), partial(_run_rank, job, _ignore))
    except NetwrightError as problem:
        raise NetwrightError(*findings, *problem.findings) from None
    return replace(result, findings=tuple(findings))


def _run_rank(job: Job, listener: Listener, rank_info: RankInfo) -> TrainingResult:
    from netwright.training.session import open_session

    with open_session(job, rank_info, listener if rank_info.rank == 0 else _ignore) as session:
        return job.train(session)


def _ignore(event: Finding | Progress) -> None:
    """Only the first rank speaks."""


@contextmanager
def _tidied_on_refusal(run_dir: Path, output: Path) -> Iterator[None]:
    """A run that is refused before its first step leaves no new folder behind."""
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
