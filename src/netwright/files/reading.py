"""Whole files as bytes or text, with a finding in place of an OSError."""

import hashlib
import stat
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, Pathish, failure

HEAD_BYTES = 8192


def as_paths(paths: Pathish | Sequence[Pathish]) -> list[Path]:
    """One path or several, as the API takes them."""
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def unreadable(path: Path, problem: OSError) -> NetwrightError:
    reason = (problem.strerror or str(problem)).lower()
    return failure(path, None, f"cannot be read: {reason}", "Check the path and its permissions.")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise failure(path, None, f"is {kind}, not a file", "Name a file.")
        if status.st_size > limit:
            message = f"has {status.st_size:,} bytes; the limit for this kind of file is {limit:,}"
            raise failure(path, None, message, "Check that this is the file you meant, or split it.")
        return path.read_bytes()
    except OSError as problem:
        raise unreadable(path, problem) from None
    except ValueError:  # such as a NUL, in a name that came from a list
        raise failure(path, None, "is not a possible file name", "Check the path.") from None


def read_text(path: Path, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as problem:
        raise failure(path, f"byte {problem.start}", "is not UTF-8 text", "Save it as UTF-8.") from None


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as problem:
        raise unreadable(path, problem) from None


def read_head(path: Path) -> bytes:
    """Empty for a pipe or a device, where reading could wait for ever."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as problem:
        raise unreadable(path, problem) from None
