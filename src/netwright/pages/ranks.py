"""Which files of a batch are this process's, under torchrun or in a Slurm array. The ranks do not talk."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from netwright.diagnostics.findings import failure
from netwright.training.distributed.launch import rank_from_environment

Item = TypeVar("Item")

_SECONDS_TO_START = 10  # within which torchrun's other ranks have taken their locks


@dataclass(frozen=True)
class Share:
    """`local_size` ranks use this machine's cores. `job` is the same for all the tasks of an array."""

    rank: int = 0
    size: int = 1
    local_size: int = 1
    job: str = ""

    def of(self, items: Sequence[Item]) -> list[Item]:
        """Each array deals them out in another way, so that a repeat spreads what one lost task left over all."""
        order: Sequence[int] = range(len(items))
        if self.job:
            order = sorted(order, key=lambda index: hashlib.sha256(f"{self.job} {index}".encode()).digest())
        return [items[index] for index in sorted(order[self.rank :: self.size])]


def share_from_environment(files: int) -> Share:
    """Each task of an array may be a torchrun of its own. One that is given a single file was meant to read it."""
    ranks = rank_from_environment()
    task, tasks = _array_task() if files > 1 else (0, 1)
    job = os.environ.get("SLURM_ARRAY_JOB_ID", "") if tasks > 1 else ""
    return Share(task * ranks.size + ranks.rank, tasks * ranks.size, ranks.local_size, job)


def _array_task() -> tuple[int, int]:
    """Its place from 0, and the number of tasks."""
    if "SLURM_ARRAY_TASK_ID" not in os.environ or "SLURM_ARRAY_TASK_COUNT" not in os.environ:
        return 0, 1
    advice = "Give sbatch one range, such as --array=0-9. If each task has files of its own, add --no-share."
    defaults = {"ID": 0, "COUNT": 1, "MIN": 0, "MAX": -1}
    try:
        task, count, first, last = (int(os.environ.get(f"SLURM_ARRAY_TASK_{n}", v)) for n, v in defaults.items())
    except ValueError:
        raise failure(None, None, "a SLURM_ARRAY_TASK variable is not a number", advice) from None
    if count == 1:
        return 0, 1
    step = int(given) if (given := os.environ.get("SLURM_ARRAY_TASK_STEP", "")).isdecimal() else 1
    numbers = range(first, first + count * step, step or 1)
    if task not in numbers or last not in (-1, numbers[-1]):
        raise failure(None, None, "the numbers of this Slurm array's tasks are not evenly spaced", advice)
    return numbers.index(task), count


@contextmanager
def sparing_other_ranks(folder: Path, has_failed: Callable[[], bool]) -> Iterator[None]:
    """torchrun ends all ranks when one exits with an error. So a rank that met a bad file waits for the others.

    Each holds a lock in the output folder while it reads, which the system frees if it dies.
    """
    ranks, started = rank_from_environment(), time.monotonic()
    if ranks.size == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        yield
        return
    from filelock import FileLock

    task = os.environ.get("SLURM_ARRAY_TASK_ID", "0")
    paths = [folder / f".rank-{task}-{rank}.lock" for rank in range(ranks.size)]
    lock = FileLock(paths[ranks.rank])
    with suppress(OSError, NotImplementedError):  # Not every file system has locks.
        lock.acquire(timeout=0)
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            paths[ranks.rank].unlink()
    if has_failed():
        time.sleep(max(0, started + _SECONDS_TO_START - time.monotonic()))
        for path in filter(os.path.exists, paths):
            with suppress(OSError, NotImplementedError):
                with FileLock(path):
                    pass
                path.unlink()
