"""Ctrl-C, SIGTERM and a closed terminal as a request to stop at the end of the step."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


def stop_signals() -> list[int]:
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and under nohup it must stay ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return numbers


@dataclass
class StopRequest:
    signal: int = 0


@contextmanager
def handled(numbers: Sequence[int], take: Callable[[int], None]) -> Iterator[None]:
    # Only the main thread can take signals; a program that trains in another one keeps its own handling.
    numbers = numbers if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _: take(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def stop_requests(numbers: Sequence[int] | None = None) -> Iterator[StopRequest]:
    request = StopRequest()
    with handled(stop_signals() if numbers is None else numbers, lambda got: setattr(request, "signal", got)):
        yield request


@contextmanager
def postponed() -> Iterator[None]:
    """For work that must not be cut: a signal takes its usual effect afterwards."""
    with stop_requests() as request:
        yield
    if request.signal:
        signal.raise_signal(request.signal)
