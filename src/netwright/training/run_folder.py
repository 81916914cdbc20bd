"""The run folder: its lock, and `run.json`, which says what the run is."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from netwright.diagnostics.findings import Finding, NetwrightError, error, failure, note
from netwright.diagnostics.flags import flag
from netwright.files.atomic import remove_partials, unwritable, write_bytes
from netwright.files.reading import read_text

FORMAT_VERSION = 2
DESCRIPTION, LOCK, CACHE = "run.json", "lock", "cache"
_MAX_DESCRIPTION_BYTES = 16_000_000
_RESTART = "Use the earlier command to continue it, or add --restart to set it aside and begin anew."

Values = Mapping[str, Any]


@contextmanager
def locked(folder: Path, restart: bool, say: Callable[[Finding], None]) -> Iterator[None]:
    """The system drops the lock with the process, so a killed run leaves none behind."""
    if restart and (folder / DESCRIPTION).exists():
        _lock(folder).release()
        say(note(_set_aside(folder), None, "the earlier run was moved here", "Delete it if you no longer need it."))
    lock = _lock(folder)
    try:
        remove_partials(folder)
        yield
    finally:
        lock.release()


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    try:
        description = json.loads(read_text(path, _MAX_DESCRIPTION_BYTES))
        if description["format_version"] > FORMAT_VERSION:
            message = f"has format version {description['format_version']}; this netwright reads up to {FORMAT_VERSION}"
            raise failure(path, None, message, "Upgrade netwright to continue this run.")
        return description | {key: dict(description[key]) for key in ("settings", "resolved", "data")}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise failure(path, None, "is damaged", "Put back a copy, or add --restart to begin anew.") from None


def format_version(folder: Path) -> int:
    return read_description(folder)["format_version"] if (folder / DESCRIPTION).exists() else FORMAT_VERSION


def require_same_settings(folder: Path, job: str, settings: Values) -> dict[str, Any]:
    """Gives what the earlier run chose for the settings that were left open; nothing for a new run."""
    if not (folder / DESCRIPTION).exists():
        return {}
    earlier = read_description(folder)
    if earlier.get("job") != job:
        raise failure(folder, None, f"holds a run of `{earlier.get('job')}`", f"Choose another {flag('run_dir')}.")
    changes = [
        f"{flag(name)} was {_shown(earlier['settings'].get(name))} and is now {_shown(value)}"
        for name, value in settings.items()
        if earlier["settings"].get(name) != value
    ]
    refuse(folder, "other settings", changes)
    return earlier["resolved"]


def require_same_data(folder: Path, job: str, settings: Values, resolved: Values, data: Values) -> None:
    """`data` has a fingerprint for each named part of the data. For a new run, this writes the description."""
    if (folder / DESCRIPTION).exists():
        earlier = read_description(folder)["data"]
        changes = [
            f"the {name} was {earlier.get(name)} and is now {now}"
            for name, now in data.items()
            if earlier.get(name) != now
        ]
        refuse(folder, "other data", changes)
        return
    description = {
        "format_version": FORMAT_VERSION,
        "job": job,
        "settings": settings,
        "resolved": resolved,
        "data": data,
    }
    write_bytes(folder / DESCRIPTION, json.dumps(description, indent=2).encode() + b"\n")


def _shown(value: object) -> str:
    return "not given" if value is None else str(value)


def refuse(folder: Path, what: str, changes: list[str]) -> None:
    if changes:
        raise NetwrightError(*(error(folder, None, f"holds a run with {what}: {each}", _RESTART) for each in changes))


def _lock(folder: Path) -> FileLock:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if DESCRIPTION not in names and names - {LOCK, CACHE}:
            message = f"holds other files and no {DESCRIPTION}, so it is not a run folder"
            raise failure(folder, None, message, f"Give {flag('run_dir')} a new or empty folder.")
        lock = FileLock(folder / LOCK)
        # A moment's patience, for the processes of a run that was just killed.
        lock.acquire(timeout=1)
    except Timeout:
        advice = f"Wait for it or stop it, or give this run another {flag('output')}."
        raise failure(folder, None, "another run is using this run folder", advice) from None
    except OSError as problem:
        raise unwritable(folder, problem) from None
    return lock


def _set_aside(folder: Path) -> Path:
    folder = folder.resolve()
    stem = folder.name.removesuffix(".run")
    aside = next(path for n in itertools.count(1) if not (path := folder.with_name(f"{stem}.old{n}.run")).exists())
    try:
        folder.rename(aside)
        folder.mkdir()
        if (aside / CACHE).exists():
            (aside / CACHE).rename(folder / CACHE)
    except OSError as problem:
        raise unwritable(folder, problem) from None
    return aside
