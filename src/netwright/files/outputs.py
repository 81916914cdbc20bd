"""The one place that decides what a command may replace.

An input is never replaced. Any other file is replaced only if the same command wrote those very bytes, or if they
equal the new ones. Otherwise it is first renamed to NAME.~1~, as `cp --backup=numbered` does.
"""

import hashlib
import itertools
import os
import re
import shutil
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_cache_path

from netwright.diagnostics.findings import Finding, Pathish, Place, counted, failure
from netwright.files import atomic

# The record forgets its oldest entries beyond this. A forgotten file is only kept aside once too often.
MAX_RECORDED_FILES = 5_000_000
_BACKUP_NAME = re.compile(r".+\.~[0-9]+~", re.DOTALL)
_ANY_WRITE_PERMISSION = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def cache_folder() -> Path:
    """All that netwright keeps between commands, outside the folders that they name."""
    return user_cache_path("netwright", appauthor=False)


def is_backup(name: str) -> bool:
    """Whether a file was kept aside. No scan of a folder takes such a file for data."""
    return bool(_BACKUP_NAME.fullmatch(name))


@dataclass
class Outputs:
    """The files that one command writes. Threads may share it, and another process may be given a copy.

    `author` names the command, and files count as its own only under the same name. None records nothing.
    """

    author: str | None
    overwrite: bool = False
    _backups: list[Place] = field(default_factory=list)

    def claim(self, paths: Iterable[Path], inputs: Iterable[Pathish | None], size: int = 0) -> None:
        """Fails now, before any work, if one of `paths` is among the `inputs` or could not be written later."""
        paths = list(paths)
        refuse_inputs(paths, inputs)
        for path in paths:
            _refuse_protected(path)
            atomic.require_writable(_through_link(path), size)

    @contextmanager
    def replacing(self, path: Path, sync: bool = True) -> Iterator[Path]:
        """As `atomic.replacing`. A link at `path` stays and leads to the new file, which has the old one's mode."""
        _refuse_protected(path)
        target = _through_link(path)
        with atomic.replacing(target, sync) as partial:
            yield partial
            signature = self._signature(target, partial) if self.author else b""
            if target.exists():
                with suppress(OSError):  # some file systems have no modes
                    shutil.copymode(target, partial)
                if not self._may_replace(target, signature):
                    self._keep_aside(target)
            if self.author:
                _record(signature)

    def write(self, path: Path, data: bytes, sync: bool = True) -> None:
        with self.replacing(path, sync) as partial:
            partial.write_bytes(data)

    def withdraw(self, path: Path) -> None:
        """Removes a result that no longer holds. A file that this command did not write is kept aside instead."""
        _refuse_protected(path)
        try:
            if path.is_file() and self._may_replace(_through_link(path), b""):
                path.unlink()
            else:
                self._keep_aside(path)
        except OSError as problem:
            raise atomic.unwritable(path, problem) from None

    def take_findings(self) -> list[Finding]:
        """Names the files that were kept aside since the last call. Every command must report these."""
        places = tuple(self._backups.pop(0) for _ in range(len(self._backups)))
        if not places:
            return []
        message = f"{counted(len(places), 'file')} had been edited or came from elsewhere, and had to be kept aside"
        advice = "Delete what you no longer need. --overwrite replaces such files without keeping them."
        return [Finding("warning", places[0].path, None, message, advice, places)]

    def _may_replace(self, target: Path, new: bytes) -> bool:
        if self.overwrite or target.stat().st_size == 0:
            return True
        try:
            old = self._signature(target, target)
        except PermissionError:
            return False
        return old == new or _is_recorded(old)

    def _signature(self, path: Path, content: Path) -> bytes:
        """The record holds only these, so it tells nothing of the user's names or data."""
        prefix = os.fsencode(f"{self.author}\0{os.path.realpath(path)}\0")
        with content.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(prefix)).digest()[:16]

    def _keep_aside(self, path: Path) -> None:
        numbered = (path.with_name(f"{path.name}.~{number}~") for number in itertools.count(1))
        backup = next(name for name in numbered if not os.path.lexists(name))
        path.rename(backup)
        self._backups.append(Place(str(backup), None, f"was {path.name}"))


# For the drop-ins, which replace their outputs as the originals do, and for the files of a run folder.
ALWAYS_REPLACE = Outputs(None, overwrite=True)


def refuse_inputs(paths: Iterable[Path], inputs: Iterable[Pathish | None]) -> None:
    """Compares the files themselves, so no name or link gets past. `inputs` is not walked unless an output exists."""
    existing = {identity: path for path in paths if (identity := file_identity(path))}
    if not existing:
        return
    for name in inputs:
        if name is not None and (identity := file_identity(name)) in existing:
            output = existing[identity]
            also = "" if Path(name) == output else f" ({os.fspath(name)})"
            message = f"is an input of this command{also}, and would be replaced by its output"
            raise failure(output, None, message, "Give the output another name or folder.")


def file_identity(path: Pathish) -> tuple[int, int] | None:
    """Equal for all the names of one plain file. None for anything else."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    # Some network file systems number no files. There, the name with its links resolved has to do.
    return status.st_dev, status.st_ino or hash(os.path.normcase(os.path.realpath(path)))


def _through_link(path: Path) -> Path:
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114 (it never raises)


def _refuse_protected(path: Path) -> None:
    """A rename would get round the protection, and so would root."""
    if file_identity(path) and not (path.stat().st_mode & _ANY_WRITE_PERMISSION and os.access(path, os.W_OK)):
        raise failure(path, None, "is write-protected", "Give the output another name, or make this file writable.")


def _is_recorded(signature: bytes) -> bool:
    with suppress(OSError, sqlite3.Error), _open_record() as record:
        return record.execute("SELECT 1 FROM written WHERE signature = ?", [signature]).fetchone() is not None
    return False


def _record(signature: bytes) -> None:
    # Without a usable cache folder, the next command keeps this file aside, which is the safe side to err on.
    with suppress(OSError, sqlite3.Error), _open_record() as record:
        newest = record.execute("INSERT OR REPLACE INTO written VALUES (?)", [signature]).lastrowid or 0
        record.execute("DELETE FROM written WHERE rowid <= ?", [newest - MAX_RECORDED_FILES])


@contextmanager
def _open_record() -> Iterator[sqlite3.Connection]:
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "written.sqlite"
    try:
        with closing(sqlite3.connect(path)) as record, record:
            record.execute("PRAGMA synchronous = OFF")
            record.execute("CREATE TABLE IF NOT EXISTS written (signature BLOB PRIMARY KEY)")
            yield record
    except sqlite3.DatabaseError as problem:
        if problem.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            path.unlink()
        raise
