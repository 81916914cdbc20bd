"""SIGINT and SIGTERM as a request to stop at the end of the step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal: int = 0


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    # Only the main thread can take signals; a program that trains in another one keeps its own handling.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _: setattr(request, "signal", got)) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def postponed() -> Iterator[None]:
    """For work that must not be cut: a signal takes its usual effect afterwards."""
    with stop_requests() as request:
        yield
    if request.signal:
        signal.raise_signal(request.signal)
