"""Kaldi's extended file names: `-`, `file:offset`, `command |` and `| command`. A `Path` is only ever a file."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from netwright.diagnostics.findings import NetwrightError, Pathish, failure
from netwright.files.atomic import replacing, unwritable
from netwright.files.reading import unreadable
from netwright.formats.kaldi.source import Source

Value = TypeVar("Value")
_OFFSET = re.compile(r"(.+):([0-9]{1,18})")
# As after `| head`: a later part of the pipeline wanted no more.
_CLOSED_EARLY = 128 + getattr(signal, "SIGPIPE", 13)
_SECONDS_TO_FAIL = 2


def is_command(name: Pathish) -> bool:
    return isinstance(name, str) and name.rstrip().endswith("|")


def is_file(name: Pathish) -> bool:
    """Whether writing to this name makes a plain file."""
    if name == "-" or (isinstance(name, str) and name.lstrip().startswith("|")):
        return False
    return not (
        (path := Path(name)).is_char_device() or path.is_fifo() or path.match("/dev/std*") or path.match("/dev/fd/*")
    )


def file_of(name: Pathish) -> tuple[Path, int]:
    """The file that a name stands for, and the offset into it."""
    found = _OFFSET.fullmatch(name) if isinstance(name, str) else None
    return (Path(found[1]), int(found[2])) if found else (Path(name), 0)


@contextmanager
def reading(name: Pathish) -> Iterator[Source]:
    if name == "-":
        yield Source(cast(BufferedIOBase, sys.stdin.buffer), "standard input")
    elif is_command(name):
        with _running(str(name).rstrip()[:-1], stdout=subprocess.PIPE) as process:
            yield Source(process.stdout, str(name))
            while process.stdout.read(1 << 20):
                pass
    else:
        path, offset = file_of(name)
        with _opened(path, offset) as file:
            source = Source(file, os.fspath(path), offset)
            source.skip_bom()
            yield source


def read_object(name: Pathish, read: Callable[[Source], Value]) -> Value:
    """For a file that holds one object, in text or binary."""
    with reading(name) as source:
        source.begin_object()
        return read(source)


@contextmanager
def writing(name: Pathish) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all. A reader of stdout that has had enough gives `BrokenPipeError`."""
    try:
        if name == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif isinstance(name, str) and name.lstrip().startswith("|"):
            with _running(name.lstrip()[1:], stdin=subprocess.PIPE) as process:
                yield process.stdin
                process.stdin.close()
        elif not is_file(name):
            with Path(name).open("wb") as file:
                yield file
        else:
            with replacing(Path(name)) as partial, partial.open("wb") as file:
                is_zipped = _is_zipped(Path(name))
                with gzip.GzipFile("", "wb", fileobj=file, mtime=0) if is_zipped else nullcontext(file) as stream:
                    yield cast(IO[bytes], stream)
    except OSError as problem:
        if name == "-" and isinstance(problem, BrokenPipeError):
            raise
        raise unwritable(Path(name), problem) from None


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _opened(path: Path, offset: int) -> BufferedIOBase:
    try:
        file: BufferedIOBase = gzip.open(path) if _is_zipped(path) else path.open("rb")  # noqa: SIM115
        if offset:
            file.seek(offset)
    except OSError as problem:
        raise unreadable(path, problem) from None
    except (ValueError, EOFError):  # such as a NUL in the name
        raise failure(path, None, "is not a possible file name or offset", "Check it.") from None
    return file


@contextmanager
def _running(command: str, **streams: Any) -> Iterator[Any]:
    # With pipefail, a failure anywhere in the pipeline counts, and not only in its last command.
    bash = shutil.which("bash")
    arguments = [bash, "-o", "pipefail", "-c", command] if bash else command
    try:
        process = subprocess.Popen(arguments, shell=not bash, **streams)
    except (OSError, ValueError) as problem:
        message = f"the command `{command.strip()}` cannot be started: {problem}"
        raise failure(None, None, message, "Check it.") from None
    try:
        try:
            yield process
            process.wait()
        except (NetwrightError, BrokenPipeError) as problem:
            # Data that ends too soon is only the symptom, if the command has failed.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_FAIL)
            if process.returncode in (None, 0, _CLOSED_EARLY):
                raise
            symptoms = problem.findings if isinstance(problem, NetwrightError) else ()
            raise NetwrightError(*_failed(command, process.returncode).findings, *symptoms) from None
        if process.returncode not in (0, _CLOSED_EARLY):
            raise _failed(command, process.returncode)
    finally:
        process.kill()
        with suppress(OSError):
            (process.stdout or process.stdin).close()  # type: ignore[union-attr]
        process.wait()


def _failed(command: str, status: int) -> NetwrightError:
    message = f"the command `{command.strip()}` failed with status {status}"
    return failure(None, None, message, "Its own message is on stderr. Run it alone to find the cause.")
