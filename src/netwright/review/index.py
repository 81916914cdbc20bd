"""What is known about a folder's lines, in SQLite, so that the page opens at once. All of it can be found again."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from netwright.ocr.data.journal import Status
from netwright.pages.cutting import Words

_FILE_NAME = "index-1.sqlite"  # The number goes up with any change to the tables.
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA journal_mode = TRUNCATE;
CREATE TABLE IF NOT EXISTS lines (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name BLOB UNIQUE, image BLOB, text_file BLOB, stamp, status, text,
    draw, is_test, words, model, is_draft, priority
);
CREATE INDEX IF NOT EXISTS by_priority ON lines (status, is_test, priority DESC);
CREATE INDEX IF NOT EXISTS by_draw ON lines (status, is_test, draw);
CREATE INDEX IF NOT EXISTS by_model ON lines (status, model, draw);
CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, value);
"""


@dataclass(frozen=True)
class Row:
    """`image` and `text_file` are relative to the folder. `stamp` changes with the image.

    `draw` is a random number from 0 to 1. `words` were read by the `model` with that fingerprint.
    A line `is_draft` if its text is only an earlier reading.
    """

    id: int | None
    name: str
    image: str
    text_file: str
    stamp: str
    status: Status
    text: str | None
    draw: float
    is_test: bool = False
    words: Words | None = None
    model: str = ""
    is_draft: bool = False
    priority: float = 0.0

    @property
    def transcription(self) -> str | None:
        return None if self.is_draft else self.text


class Index:
    """Its user lets in one thread at a time."""

    def __init__(self, folder: Path) -> None:
        try:
            self._database = _connect(folder / _FILE_NAME)
        except sqlite3.DatabaseError:
            (folder / _FILE_NAME).unlink(missing_ok=True)
            self._database = _connect(folder / _FILE_NAME)
        self.counts = Counter(dict(self._database.execute("SELECT status, count(*) FROM lines GROUP BY status")))

    def close(self) -> None:
        self._database.close()

    def row(self, line: int) -> Row | None:
        return next(self._rows("id = ?", line), None)

    def named(self, name: str) -> Row | None:
        return next(self._rows("name = ?", os.fsencode(name)), None)

    def ids(self) -> set[int]:
        return {line for (line,) in self._database.execute("SELECT id FROM lines")}

    def by_priority(self, status: Status, is_test: bool, count: int) -> list[Row]:
        return list(self._rows("status = ? AND is_test = ? ORDER BY priority DESC LIMIT ?", status, is_test, count))

    def by_draw(self, status: Status, is_test: bool, count: int) -> list[Row]:
        return list(self._rows("status = ? AND is_test = ? ORDER BY draw LIMIT ?", status, is_test, count))

    def after(self, line: int, statuses: Sequence[Status], count: int) -> list[Row]:
        marks = ", ".join("?" * len(statuses))
        return list(self._rows(f"id > ? AND +status IN ({marks}) ORDER BY id LIMIT ?", line, *statuses, count))

    def count(self, status: Status, is_test: bool, most: int) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM lines WHERE status = ? AND is_test = ? LIMIT ?)"
        return self._database.execute(query, [status, is_test, most]).fetchone()[0]

    def not_read_by(self, model: str) -> list[int]:
        """In random order, so that the first ones come from all pages."""
        query = "SELECT id FROM lines WHERE status IN ('unchecked', 'skipped') AND model != ? ORDER BY draw"
        return [line for (line,) in self._database.execute(query, [model])]

    def put(self, rows: Iterable[Row]) -> list[Row]:
        """Gives them with their ids."""
        stored = []
        with self._database:
            for row in rows:
                self._uncount(row.id)
                statement = f"INSERT OR REPLACE INTO lines VALUES ({', '.join('?' * 13)})"
                stored.append(replace(row, id=self._database.execute(statement, _to_columns(row)).lastrowid))
                self.counts[row.status] += 1
        return stored

    def remove(self, lines: Iterable[int]) -> None:
        with self._database:
            for line in lines:
                self._uncount(line)
                self._database.execute("DELETE FROM lines WHERE id = ?", [line])

    def setting(self, name: str) -> Any:
        found = self._database.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return json.loads(found[0]) if found else None

    def remember(self, name: str, value: Any) -> None:
        with self._database:
            self._database.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [name, json.dumps(value)])

    def _uncount(self, line: int | None) -> None:
        for (status,) in self._database.execute("SELECT status FROM lines WHERE id = ?", [line]):
            self.counts[status] -= 1

    def _rows(self, condition: str, *values: object) -> Iterator[Row]:
        return map(_from_columns, self._database.execute(f"SELECT * FROM lines WHERE {condition}", values).fetchall())


def _connect(path: Path) -> sqlite3.Connection:
    if path.is_symlink():
        path.unlink()
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        database.executescript(_SCHEMA)
        # Writes are not synced, so a power cut can leave it damaged anywhere.
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database


def _to_columns(row: Row) -> tuple[object, ...]:
    paths = map(os.fsencode, (row.name, row.image, row.text_file))  # Not every file name is Unicode.
    state = row.stamp, row.status, row.text, row.draw, row.is_test
    return row.id, *paths, *state, json.dumps(row.words), row.model, row.is_draft, row.priority


def _from_columns(columns: tuple[Any, ...]) -> Row:
    line, name, image, text_file, stamp, status, text, draw, is_test, words, model, is_draft, priority = columns
    paths = os.fsdecode(name), os.fsdecode(image), os.fsdecode(text_file)
    return Row(line, *paths, stamp, status, text, draw, bool(is_test), json.loads(words), model, is_draft, priority)
