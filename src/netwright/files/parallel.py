"""Working through a stream of files on every core, in order and in bounded memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_CGROUPS = Path("/sys/fs/cgroup")
# The files with a CPU quota and its period, in cgroup v2 and in v1. No limit reads "max" in one and -1 in the other.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container sees all of its host's cores, whatever share of their time it may use.
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = (int(number) for name in names for number in (_CGROUPS / name).read_text().split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def blas_threads() -> int | None:
    """The limit that scripts for Kaldi and Caffe set on each of the programs that they run at once."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) or None if limit.isdecimal() else None


def chunked(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None) -> Iterator[Result]:
    """Only a few items are alive at a time, where `Executor.map` would take them all."""
    threads = threads or available_cores()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # After an error or a signal, only the work that has begun is waited for.
        pool.shutdown(cancel_futures=True)
