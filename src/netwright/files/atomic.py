"""Writes that leave either the old file or the whole new one, whatever happens in between.

These replace whatever is there, so they are for netwright's own folders. A command's results go through `outputs`.
"""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, failure

PARTIAL_SUFFIX = ".partial"


def unwritable(path: Path, problem: OSError) -> NetwrightError:
    full = problem.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    advice = "Free some space, then run the same command again." if full else "Choose a place that you may write to."
    return failure(path, None, f"cannot be written: {(problem.strerror or str(problem)).lower()}", advice)


@contextmanager
def replacing(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yields a path beside `path` to fill. It is renamed if the block ends well, and removed otherwise.

    Without `sync` the file survives a kill but not a power cut, which is much faster for many small files.
    """
    partial = _beside(path)
    try:
        _require_replaceable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if sync:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
        if sync:
            _sync_folder(path.parent)
    except OSError as problem:
        raise unwritable(path, problem) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def require_writable(path: Path, size: int = 0) -> None:
    """Fails now if a file of `size` bytes could not be written at `path` later."""
    try:
        _require_replaceable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = _beside(path)
        probe.touch()
        probe.unlink()
        free = shutil.disk_usage(path.parent).free
    except OSError as problem:
        raise unwritable(path, problem) from None
    if free < size:
        message = f"the disk is too full: {size / 1e6:,.1f} MB are needed, and {free / 1e6:,.1f} MB are free"
        raise failure(path.parent, None, message, "Free some space, or choose a place on another disk.")


def remove_partials(folder: Path) -> None:
    """Clears what a killed writer left. Only for a folder that the caller has locked."""
    for partial in folder.rglob(f".*{PARTIAL_SUFFIX}"):
        partial.unlink()


def _require_replaceable(path: Path) -> None:
    if path.is_dir():
        raise failure(path, None, "is a folder, but a file is to be written there", "Name a file.")
    if path.exists() and not path.is_file():
        raise failure(path, None, "is a device or a pipe, which a new file would replace", "Name a file.")


def _beside(path: Path) -> Path:
    return path.parent / f".{path.name[:48]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}"


def _sync_folder(folder: Path) -> None:
    # Makes the rename durable. Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
