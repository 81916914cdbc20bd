"""Working through a stream of items in several processes, in order and in bounded memory."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAITING_PER_PROCESS = 4


def process_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    processes: int,
    crashed: Callable[[Item], Result],
    share: Callable[[Item], float] = lambda _: 0,
) -> Generator[Result, None, None]:
    """For work that holds the interpreter's lock. An item that kills its process, even alone, gives `crashed(item)`.

    The items under way have a `share` of the memory that adds up to 1 at most, unless there is only one.
    """
    pool = _Pool(work, processes, crashed)
    try:
        for item in items:
            while pool.pending and (
                len(pool.pending) >= _WAITING_PER_PROCESS * processes
                or share(item) + sum(share(other) for other, future in pool.pending if not future.done()) > 1
            ):
                yield pool.next_result()
            pool.pending.append((item, pool.submit(item)))
        while pool.pending:
            yield pool.next_result()
    finally:
        pool.close()


class _Pool(Generic[Item, Result]):
    def __init__(self, work: Callable[[Item], Result], processes: int, crashed: Callable[[Item], Result]) -> None:
        self.pending: deque[tuple[Item, Future[Result]]] = deque()
        self._work, self._processes, self._crashed = work, processes, crashed
        self._executor: ProcessPoolExecutor | None = None

    def submit(self, item: Item) -> Future[Result]:
        if not self._executor:
            # A fork starts at once, with the models loaded, but is safe only on Linux and with a single thread.
            method = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
            self._executor = ProcessPoolExecutor(self._processes, multiprocessing.get_context(method), _serve_parent)
        try:
            return self._executor.submit(self._work, item)
        except BrokenProcessPool as problem:
            failed: Future[Result] = Future()
            failed.set_exception(problem)
            return failed

    def next_result(self) -> Result:
        item, future = self.pending.popleft()
        try:
            return future.result()
        except BrokenProcessPool:
            # A crash fails all that were under way. Each gets another try, with no other beside it.
            wait([other for _, other in self.pending])
            self.close()
        try:
            return self.submit(item).result()
        except BrokenProcessPool:
            self.close()
            return self._crashed(item)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
        self._executor = None


def _serve_parent() -> None:
    """Ctrl-C is the parent's business, and no worker outlives it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
