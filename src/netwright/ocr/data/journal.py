"""The journal in which `ocr review` and `ocr align` say which of a folder's lines can be trusted.

It is a file of JSON objects, one on each line, that only ever grows. docs/review.md describes the format.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from netwright.diagnostics.findings import failure
from netwright.files.atomic import unwritable
from netwright.files.reading import read_bytes, unreadable
from netwright.ocr.data import names
from netwright.ocr.data.pairs import MAX_TEXT_BYTES

JOURNAL_NAME = "netwright-review.jsonl"
FORMAT_VERSION = 1

Status = Literal["unchecked", "skipped", "edited", "checked", "aligned", "rejected"]
STATUSES = get_args(Status)
TRUSTED = ("edited", "checked", "aligned")
Entry = dict[str, Any]

_MEND = "Mend or delete that line, or put back a copy of the file."


class Journal:
    """An entry is about the thing that its first key names, and updates what earlier entries said about it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / JOURNAL_NAME
        self.lines: dict[str, Entry] = {}
        self.pages: dict[str, Entry] = {}
        self.scans: dict[str, Entry] = {}
        self.runs: dict[str, Entry] = {}
        self.alignments: dict[str, Entry] = {}
        self._subjects = {
            "line": self.lines,
            "page": self.pages,
            "scan": self.scans,
            "run": self.runs,
            "alignment": self.alignments,
        }
        self._torn_at: int | None = None
        try:
            self._load()
        except FileNotFoundError:
            pass
        except OSError as problem:
            raise unreadable(self.path, problem) from None

    @property
    def is_reviewed(self) -> bool:
        """Looking at a folder changes nothing. It takes a verdict on one of its lines."""
        return any(entry.get("status") in (*TRUSTED, "rejected") for entry in self.lines.values())

    def status(self, name: str, text: str | None) -> Status:
        """`text` is what the line's file holds now. Someone who changed it in an editor has checked it."""
        entry = self.lines.get(name)
        if entry is None:
            return "unchecked"
        status: Status = entry.get("status", "unchecked")
        if status == "rejected":
            return status
        if not text:
            return "unchecked" if status in TRUSTED else status
        return "checked" if status != "edited" and text != entry.get("text") else status

    def add(self, entries: Iterable[Entry]) -> None:
        """They are on the disk when this returns. The caller holds the folder's lock."""
        entries = list(entries)
        if not entries:
            return
        try:
            with self.path.open("a+b", buffering=0) as file:
                if self._torn_at is not None:
                    file.truncate(self._torn_at)
                self._torn_at = size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                start = {b"": _encoded({"format_version": FORMAT_VERSION}), b"\n": b""}.get(file.read(1), b"\n")
                data = start + b"".join(map(_encoded, entries))
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
                self._torn_at = None
        except OSError as problem:
            raise unwritable(self.path, problem) from None
        for entry in entries:
            self._take(dict(entry))

    def _load(self) -> None:
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        self._take(json.loads(line.decode().removeprefix("\ufeff")))
                except (ValueError, TypeError, AttributeError, StopIteration, RecursionError):
                    if line.endswith(b"\n"):
                        raise failure(self.path, f"line {number}", "is damaged", _MEND) from None
                    self._torn_at = file.tell() - len(line)  # Its writer was killed, and had confirmed nothing.

    def _take(self, entry: Entry) -> None:
        subject, name = next(iter(entry.items()))
        if subject == "format_version" and name > FORMAT_VERSION:
            message = f"has format version {name}; this netwright reads up to {FORMAT_VERSION}"
            raise failure(self.path, None, message, "Upgrade netwright to use this folder.")
        if subject in self._subjects:
            if not (isinstance(name, str) and _is_sound(subject, entry)):
                raise ValueError(name)
            self._subjects[subject].setdefault(name, entry).update(entry)


def _is_sound(subject: str, entry: Entry) -> bool:
    def has_numbers(key: str, count: int) -> bool:
        return len(entry.get(key, ())) == count and all(isinstance(number, int) for number in entry[key])

    if subject == "page":
        return isinstance(entry.get("file"), str) and isinstance(entry.get("number"), int) and has_numbers("size", 2)
    if subject != "line":
        return True
    if "page" in entry and not (entry["page"].isalnum() and has_numbers("box", 4)):
        return False
    return entry.get("status", "unchecked") in STATUSES and isinstance(entry.get("suggestion", ""), str)


def _encoded(entry: Entry) -> bytes:
    # A name that is not Unicode has lone surrogates, for which Python's escapes are also JSON's.
    return json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def name_in(folder: Path, path: Path) -> str:
    """What the journal of `folder` calls a file, on any system."""
    return names.composed(path.relative_to(folder).as_posix())


def line_name(folder: Path, text_file: Path) -> str:
    return name_in(folder, text_file)[: -len(names.TEXT_SUFFIX)]


def stored_text(path: Path) -> str | None:
    """A line's text as the journal compares it, or None if it has no file."""
    if not os.path.lexists(path):
        return None
    return read_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig", "replace").strip()


def journal_above(folder: Path) -> Journal | None:
    """That of the nearest folder further up, if it knows lines in this one."""
    folder = Path(os.path.realpath(folder))
    for above in folder.parents:
        if os.path.isfile(above / JOURNAL_NAME):  # noqa: PTH113 (it never raises)
            journal, prefix = Journal(above), f"{name_in(above, folder)}/"
            return journal if any(name.startswith(prefix) for name in journal.lines) else None
    return None
