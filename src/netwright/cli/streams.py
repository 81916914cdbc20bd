"""Writing to stdout and stderr, which may close at any time, as after `| head`."""

import io
import os
import signal
import sys
from typing import TextIO

from netwright.diagnostics.findings import failure
from netwright.training.signals import stop_signals

CLOSED_PIPE_STATUS = 128 + 13  # what a shell reports for SIGPIPE


def prepare_process() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding removes half-written files. Training takes the signals over, to write a checkpoint first.
    for number in stop_signals():
        signal.signal(number, lambda got, _: sys.exit(128 + got))


def to_stdout(text: str) -> None:
    """Raises `BrokenPipeError` if the reader has had enough, since the command may then as well stop."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise
    except OSError as problem:
        _discard(sys.stdout)
        message = f"the output cannot be written: {(problem.strerror or str(problem)).lower()}"
        raise failure(None, None, message, "Free some space, or send it elsewhere.") from None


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
