"""Writing to stdout and stderr, which may close at any time, as after `| head`."""

import io
import os
import signal
import sys
from typing import TextIO

CLOSED_PIPE_STATUS = 128 + 13  # what a shell reports for SIGPIPE


class StdoutLost(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def prepare_process() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding removes half-written files. Training takes both signals over, to write a checkpoint first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda got, _: sys.exit(128 + got))


def to_stdout(text: str) -> None:
    """Raises `StdoutLost`, since a command whose results go nowhere may as well stop."""
    try:
        print(text, flush=True)
    except OSError as problem:
        _discard(sys.stdout)
        if isinstance(problem, BrokenPipeError):
            raise StdoutLost(CLOSED_PIPE_STATUS) from None
        to_stderr(f"error: the output cannot be written: {(problem.strerror or str(problem)).lower()}")
        raise StdoutLost(1) from None


def after_closed_stdout() -> int:
    """The exit status."""
    _discard(sys.stdout)
    return CLOSED_PIPE_STATUS


def to_stderr(text: str) -> None:
    """Never raises: a run must outlive the reader of its log."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    # Otherwise the interpreter fails on what is still buffered when it exits.
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, stream.fileno())
    os.close(null)
