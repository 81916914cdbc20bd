"""Kaldi's extended file names: `-`, `file:offset`, `command |` and `| command`.

A `Path` is only ever a file, and so is a name that exists, whatever it looks like. Only `-` always keeps its meaning.
"""

import gzip
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from netwright.diagnostics.findings import NetwrightError, Pathish, failure
from netwright.files.atomic import unwritable
from netwright.files.outputs import ALWAYS_REPLACE, Outputs
from netwright.files.reading import unreadable
from netwright.formats.kaldi.source import Source

Value = TypeVar("Value")
_OFFSET = re.compile(r"(.+):([0-9]{1,18})")
_DESCRIPTOR = re.compile(r"/dev/(std(in|out|err)|fd/[0-9]+)|/proc/self/fd/[0-9]+")
# As after `| head`: a later part of the pipeline wanted no more.
_CLOSED_EARLY = 128 + getattr(signal, "SIGPIPE", 13)
_SECONDS_TO_FAIL = 2


def is_command(name: Pathish) -> bool:
    return isinstance(name, str) and name.rstrip().endswith("|") and not os.path.lexists(name)


def is_output_command(name: Pathish) -> bool:
    return isinstance(name, str) and name.lstrip().startswith("|") and not os.path.lexists(name)


def is_file(name: Pathish) -> bool:
    """Whether this name is, or on writing becomes, a plain file."""
    if name == "-" or is_output_command(name) or is_descriptor(name):
        return False
    with suppress(OSError, ValueError):
        mode = Path(name).stat().st_mode
        return not (stat.S_ISCHR(mode) or stat.S_ISFIFO(mode))
    return True


def is_descriptor(name: Pathish) -> bool:
    """Such as /dev/stdin."""
    return bool(_DESCRIPTOR.fullmatch(os.fspath(name)))


def file_of(name: Pathish) -> tuple[Path, int]:
    """The file that a name stands for, and the offset into it."""
    found = _OFFSET.fullmatch(name) if isinstance(name, str) and not os.path.lexists(name) else None
    return (Path(found[1]), int(found[2])) if found else (Path(name), 0)


@contextmanager
def reading(name: Pathish, stdin: int | None = None) -> Iterator[Source]:
    """`stdin` is for a command, as in `subprocess`."""
    if name == "-":
        yield Source(cast(BufferedIOBase, sys.stdin.buffer), "standard input")
    elif is_command(name):
        with _running(str(name).rstrip()[:-1], stdin=stdin, stdout=subprocess.PIPE) as process:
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
def writing(name: Pathish, outputs: Outputs = ALWAYS_REPLACE) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all. A reader of stdout that has had enough gives `BrokenPipeError`."""
    try:
        if name == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif is_output_command(name):
            with _running(str(name).lstrip()[1:], stdin=subprocess.PIPE) as process:
                yield process.stdin
                process.stdin.close()
        elif not is_file(name):
            with Path(name).open("wb") as file:
                yield file
        else:
            with outputs.replacing(Path(name)) as partial, partial.open("wb") as file:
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
