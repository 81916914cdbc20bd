"""Putting a page's lines into a folder that has a journal, without touching what a person has decided there."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from netwright.diagnostics.findings import failure
from netwright.files.atomic import unwritable, write_bytes
from netwright.files.outputs import Outputs
from netwright.imaging.decoding import encode_png
from netwright.ocr.data import names
from netwright.ocr.data.journal import JOURNAL_NAME, Entry, Journal, journal_above, name_in, stored_text
from netwright.pages.alignment.matching import Match
from netwright.pages.cutting import CutPage
from netwright.pages.document import Box

CACHE_FOLDER = ".netwright-review"
_SAME_LINE_OVERLAP = 0.7  # intersection over union


@contextmanager
def locked_journal(folder: Path) -> Iterator[Journal]:
    """For the one command that may write to it. The system drops the lock with the process."""
    if above := journal_above(folder):
        message = f"is a part of {above.folder}, whose journal says which of its lines are checked"
        raise failure(folder, None, message, "Name that folder instead.")
    cache = folder / CACHE_FOLDER
    lock = FileLock(cache / "lock", thread_local=False)
    for path in (cache, cache / "pages", folder / JOURNAL_NAME):
        if path.is_symlink():
            raise failure(path, None, "is a link, and netwright would write through it", "Put a copy in its place.")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except Timeout:
        advice = "Use the page that it serves, or stop it first."
        raise failure(folder, None, "another `ocr review` or `ocr align` is using this folder", advice) from None
    except OSError as problem:
        raise unwritable(folder, problem) from None
    try:
        write_bytes(cache / ".gitignore", b"*\n")
        yield Journal(folder)
    finally:
        lock.release()


def preview_path(folder: Path, digest: str) -> Path:
    return folder / CACHE_FOLDER / "pages" / f"{digest}.jpg"


def image_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.png"


def text_path(folder: Path, name: str) -> Path:
    return folder / f"{name}{names.TEXT_SUFFIX}"


class LineFolder:
    """Only a line whose text is sure gets a .gt.txt file, so other tools cannot take a guess for the truth."""

    def __init__(self, journal: Journal, outputs: Outputs) -> None:
        self._journal, self._folder, self._outputs = journal, journal.folder, outputs
        self._confirmed: set[str] = set()  # A file may have the same page twice, and its text once.
        self._on_page: dict[str, list[str]] = defaultdict(list)
        for name, entry in journal.lines.items():
            if "page" in entry and not (Path(name).is_absolute() or ".." in Path(name).parts):
                self._on_page[entry["page"]].append(name)

    def lines_on(self, digest: str) -> list[str]:
        return self._on_page[digest]

    def is_from_another(self, name: str, text_file: Path) -> bool:
        """Whether another transcription gave this line its text. Files with the same pixels share their lines."""
        entry, origin = self._journal.lines[name], self._origin(text_file)
        return entry.get("status") == "aligned" and entry.get("from", origin) != origin

    def add(
        self, page: CutPage, source: str, stem: Path, text_file: Path | None, matches: Sequence[Match | None]
    ) -> list[str]:
        """Gives the names of the page's lines. New ones begin with `stem`, which is relative to the folder."""
        journal, known = self._journal, list(self._on_page[page.digest])
        free = self._free_names(name_in(Path(), stem), page.number)
        line_names = [self._same_line(known, cut.box) or next(free) for cut in page.cuts]
        entries: list[Entry] = []
        if page.digest not in journal.pages:
            entries.append({"page": page.digest, "file": source, "number": page.number, "size": page.size})
        for name, cut in zip(line_names, page.cuts, strict=True):
            if name not in journal.lines:
                entries.append({"line": name, "page": page.digest, "box": list(cut.box)})
                self._on_page[page.digest].append(name)
        # The journal goes first. After a kill, the same lines then get the same names.
        journal.add(entries)
        write_bytes(preview_path(self._folder, page.digest), page.preview)
        for name, cut in zip(line_names, page.cuts, strict=True):
            if not os.path.lexists(image := image_path(self._folder, name)):
                self._outputs.write(image, encode_png(cut.pixels), sync=False)
        if text_file:
            self._transcribe(line_names, text_file, matches)
        return line_names

    def _origin(self, text_file: Path) -> str:
        """Relative, so that the pages and their lines can be moved together."""
        path = Path(os.path.realpath(text_file))
        with suppress(ValueError):  # on another drive
            path = Path(os.path.relpath(path, os.path.realpath(self._folder)))
        return name_in(Path(path.anchor), path)

    def _transcribe(self, line_names: Sequence[str], text_file: Path, matches: Sequence[Match | None]) -> None:
        entries, texts, origin = [], {}, self._origin(text_file)
        for name, match in zip(line_names, matches, strict=True):
            path = text_path(self._folder, name)
            text = stored_text(path)
            status = self._journal.status(name, text)
            is_untouched = status == "aligned" or (status == "unchecked" and text is None)
            if status == "rejected" or not (is_untouched or self._outputs.overwrite):
                continue
            if status == "aligned":
                may_replace = self._outputs.overwrite and match and match.is_sure
                if name in self._confirmed or (self.is_from_another(name, text_file) and not may_replace):
                    continue
                if match and match.text == text:
                    self._confirmed.add(name)
                    continue
                # The page's text has changed, or another model disagrees. Nobody has touched the file.
                _remove(path)
                entries.append({"line": name, "status": "unchecked", "text": None})
            if match and match.is_sure:
                entries.append({"line": name, "status": "aligned", "text": match.text, "from": origin})
                self._confirmed.add(name)
                texts[path] = match.text
            elif match and self._journal.lines[name].get("suggestion") != match.text:
                entries.append({"line": name, "suggestion": match.text})
        self._journal.add(entries)
        for path, text in texts.items():
            self._outputs.write(path, f"{text}\n".encode(), sync=False)

    def _same_line(self, known: list[str], box: Box) -> str | None:
        """By its place, since another model may find a line more or less, and so number them otherwise."""
        for name in known:
            if _overlap(Box(*self._journal.lines[name]["box"]), box) >= _SAME_LINE_OVERLAP:
                known.remove(name)
                return name
        return None

    def _free_names(self, stem: str, page: int) -> Iterator[str]:
        for number in itertools.count(1):
            name = f"{stem}_{page:04}_{number:03}"
            files = image_path(self._folder, name), text_path(self._folder, name)
            if name not in self._journal.lines and not any(map(os.path.lexists, files)):
                yield name


def _remove(path: Path) -> None:
    try:
        path.unlink()
    except OSError as problem:
        raise unwritable(path, problem) from None


def _overlap(first: Box, second: Box) -> float:
    width = min(first.right, second.right) - max(first.left, second.left)
    height = min(first.bottom, second.bottom) - max(first.top, second.top)
    shared = max(width, 0) * max(height, 0)
    return shared / max(first.width * first.height + second.width * second.height - shared, 1)
