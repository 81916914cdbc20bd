"""The folder under review. A line's file and the journal are the truth, and the index follows them."""

import hashlib
import os
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, Place, failure
from netwright.files.atomic import unwritable
from netwright.files.outputs import Outputs
from netwright.files.reading import read_text
from netwright.ocr.data.journal import TRUSTED, Entry, Journal, Status, line_name
from netwright.ocr.data.lines import EMPTY, BadLine, checked_text
from netwright.ocr.data.pairs import MAX_TEXT_BYTES
from netwright.ocr.text import fold
from netwright.pages.cutting import Words, text_of_words
from netwright.pages.line_folder import CACHE_FOLDER
from netwright.review import queue
from netwright.review.index import Index, Row

_AT_ONCE = 200  # lines, between which a request gets its turn
_MOST_COVERED = 2000  # checked lines, by which rare characters are judged
_SAVED_BY_READ = re.compile(r".*_\d{4,}(-\d+)?_\d{3,}", re.DOTALL)  # the names that `ocr read --save-lines` gives


class Conflict(Exception):
    """The line is no longer as the page last saw it."""

    def __init__(self, row: Row) -> None:
        super().__init__(row.name)
        self.row = row


def version_of(row: Row) -> str:
    return hashlib.sha256(ascii((row.name, row.text, row.status)).encode()).hexdigest()[:16]


class ReviewFolder:
    """Threads share it. Whoever uses `index` or `journal` directly holds `lock`."""

    def __init__(self, journal: Journal, seed: int) -> None:
        self.path, self.journal, self.lock = journal.folder, journal, threading.RLock()
        self.index = Index(self.path / CACHE_FOLDER)
        self.coverage = queue.Coverage()
        self._seed, self._real_path = seed, Path(os.path.realpath(self.path))
        # The user is looking at the very text that is replaced, and the journal keeps it.
        self._outputs = Outputs(None, overwrite=True)

    def is_inside(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._real_path)

    def file(self, relative: str | Path) -> Path:
        """Every file that the page sees or changes is found through this."""
        if not self.is_inside(path := self.path / relative):
            raise failure(path, None, "leads out of the folder", "Put a copy in its place.")
        return path

    def register(self, pairs: Sequence[tuple[Path, Path]]) -> tuple[list[Row], list[NetwrightError]]:
        """Brings the index up to date with these images and text files. The latter need not exist."""
        same, changed, problems = [], [], []
        with self.lock:
            for image, text_file in pairs:
                try:
                    old, new = self._found(image, text_file)
                except NetwrightError as problem:
                    problems.append(problem)
                    continue
                if new == old:
                    same.append(new)
                else:
                    changed.append(queue.ranked(new))
            # The text that a line came with is noted, so that a later change in an editor can be told from it.
            unknown = [row for row in (*same, *changed) if row.name not in self.journal.lines]
            self.journal.add({"line": row.name, "text": row.text} for row in unknown)
            return [*same, *self.index.put(changed)], problems

    def cover_checked_lines(self) -> None:
        coverage, lines = queue.Coverage(), self.rows("checked", "aligned")
        for _, row in zip(range(_MOST_COVERED), lines, strict=False):
            coverage.add(row)
        self.coverage = coverage

    def rows(self, *statuses: Status) -> Iterator[Row]:
        """Holds the lock only for a few at a time."""
        last = 0
        while True:
            with self.lock:
                rows = self.index.after(last, statuses, _AT_ONCE)
            if not rows:
                return
            yield from rows
            last = rows[-1].id or 0

    def line(self, line: int) -> Row | None:
        """As it is on the disk now."""
        with self.lock:
            row = self.index.row(line)
            return row and self._refreshed(row)

    def next_lines(self, shown: Sequence[int], count: int) -> list[Row]:
        with self.lock:
            rows = [row for row in map(self.index.row, shown) if row and row.status in ("unchecked", "edited")]
            return self._usable(queue.next_lines(self.index, self.coverage, rows, count))

    def lines_with(self, status: Status, after: int, count: int) -> list[Row]:
        with self.lock:
            return self._usable(self.index.after(after, [status], count))

    def set_readings(self, readings: Sequence[tuple[int, Words]], model: str) -> None:
        with self.lock:
            rows = []
            for line, words in readings:
                if row := self.index.row(line):
                    is_draft = row.is_draft or (row.words is None and _is_saved_reading(row, words))
                    rows.append(queue.ranked(replace(row, words=words, model=model, is_draft=is_draft)))
            self.index.put(rows)

    def save(self, line: int, version: str, status: Status, text: str | None) -> Row | None:
        """It is on the disk when this returns. A `text` of None removes the file, to undo its making."""
        with self.lock:
            if not (row := self.line(line)):
                return None
            if version_of(row) != version:
                raise Conflict(row)
            path = self.file(row.text_file)
            known = self.journal.lines.get(row.name, {})
            # Undo puts back what was there, even a text that could not be trained on.
            if status in TRUSTED or text not in (row.text, known.get("was")):
                text = _valid_text(text, status, path)
            entry: Entry = {"line": row.name, "status": status, "text": text}
            if text != row.text:
                is_own_typing = row.status == "edited" and row.text == known.get("text")
                if row.text and not is_own_typing:
                    entry["was"] = row.text
                # The file goes first. If the server dies in between, the line counts as changed in an editor.
                self._write(path, text)
            self.journal.add([entry])
            saved = replace(row, status=self.journal.status(row.name, text), text=text)
            (saved,) = self.index.put([queue.ranked(replace(saved, is_draft=row.is_draft and text == row.text))])
            if status == "checked" != row.status:
                self.coverage.add(saved)
            return saved

    def accept_transcriptions(self) -> int:
        """Marks as checked every unchecked line that came with a usable text. Gives their number."""
        total, last = 0, 0
        while rows := self.lines_with("unchecked", last, _AT_ONCE):
            last = rows[-1].id or 0
            with self.lock:
                current = filter(None, (self.index.row(row.id or 0) for row in rows))
                accepted = [row for row in current if row.status == "unchecked" and _is_usable(row.transcription)]
                self.journal.add({"line": row.name, "status": "checked", "text": row.text} for row in accepted)
                self.index.put(queue.ranked(replace(row, status="checked")) for row in accepted)
            total += len(accepted)
        return total

    def _found(self, image: Path, text_file: Path) -> tuple[Row | None, Row]:
        """The line's row in the index, and what it should be."""
        name = line_name(self.path, text_file)
        relative = str(image.relative_to(self.path)), str(text_file.relative_to(self.path))
        try:
            stat = self.file(relative[0]).stat()
        except OSError as problem:
            raise failure(image, None, f"cannot be read: {problem.strerror}", "Check its permissions.") from None
        text, stamp = _text_in(self.file(relative[1])), f"{stat.st_size}-{stat.st_mtime_ns}"
        status, draw = self.journal.status(name, text), queue.draw_for(name, self._seed)
        old = self.index.named(name)
        if old and (old.image, old.text_file, old.stamp) == (*relative, stamp):
            return old, replace(old, status=status, text=text, draw=draw, is_draft=old.is_draft and text == old.text)
        return old, Row(old.id if old else None, name, *relative, stamp, status, text, draw)

    def _refreshed(self, row: Row) -> Row:
        text = _text_in(self.file(row.text_file))
        status = self.journal.status(row.name, text)
        if (text, status) == (row.text, row.status):
            return row
        return self.index.put([queue.ranked(replace(row, text=text, status=status, is_draft=False))])[0]

    def _usable(self, rows: Sequence[Row]) -> list[Row]:
        """Up to date. A line whose file has become unreadable must not hold up the others."""
        usable = []
        for row in rows:
            try:
                usable.append(self._refreshed(row))
            except NetwrightError:
                self.index.remove([row.id or 0])
        return usable

    def _write(self, path: Path, text: str | None) -> None:
        if text is not None:
            self._outputs.write(path, f"{text}\n".encode())
            return
        try:
            path.unlink(missing_ok=True)
        except OSError as problem:
            raise unwritable(path, problem) from None


def _text_in(path: Path) -> str | None:
    """A file in another encoding is refused: the page would show it garbled, and an edit would destroy it."""
    return read_text(path, MAX_TEXT_BYTES).strip() if os.path.lexists(path) else None


def _is_usable(text: str | None) -> bool:
    return not isinstance(checked_text(text or "", Place("")), BadLine)


def _is_saved_reading(row: Row, words: Words) -> bool:
    """Whether the text is what `ocr read --save-lines` wrote, so that a better model's reading may take its place."""
    return bool(_SAVED_BY_READ.fullmatch(row.name)) and fold(row.text or "") == text_of_words(words)


def _valid_text(text: str | None, status: Status, path: Path) -> str | None:
    if text is None and status not in TRUSTED:
        return None
    checked = checked_text(" ".join((text or "").splitlines()), Place(str(path)))
    if not isinstance(checked, BadLine):
        return " ".join((text or "").splitlines()).strip()
    if checked.fault == EMPTY and status != "checked":
        return ""
    advice = "Type its text, or reject the line if it shows none." if checked.fault == EMPTY else checked.fault.advice
    raise failure(None, None, checked.fault.message, advice)
