"""A list file: one image, .gt.txt, .lstmf or XML file on each line."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place, failure
from netwright.files.reading import unreadable
from netwright.ocr.data import names
from netwright.ocr.data.lines import BadLine, KnownBad, Source, bad_line
from netwright.ocr.data.single_files import file_sources

MAX_ENTRY_CHARACTERS = 4096

MISSING_ENTRY = Fault(
    "a listed file does not exist", "Give one path on each line, relative to the list or to the working directory."
)
UNKNOWN_ENTRY = Fault("a listed file holds no lines", "List only line images, .lstmf files, and PAGE or ALTO XML.")
UNREADABLE_ENTRY = "a listed file cannot be read"

_USUAL_SUFFIXES = (".txt", ".list", ".lst", ".train", ".eval")


def looks_like_list(path: Path, head: bytes) -> bool:
    """A file that is named like a list but is blank or not text also counts, to be told what is wrong with it."""
    entries = [_entry(line) for line in head.decode("utf-8-sig", "replace").splitlines()]
    if b"\0" in head or not any(entries):
        return path.suffix.lower() in _USUAL_SUFFIXES
    return any(names.kind_of(entry) for entry in entries)


def scan_list(path: Path) -> Iterator[Source]:
    for number, entry in _entries(path):
        yield from _sources(path, entry, Place(str(path), f"line {number}", entry))


def count_entries(path: Path) -> int:
    return sum(1 for _ in _entries(path))


def _entries(path: Path) -> Iterator[tuple[int, str]]:
    try:
        # File names on Linux need not be UTF-8, and `find` writes them as they are.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_ENTRY_CHARACTERS + 2), ""), 1):
                if "\0" in line:
                    raise failure(path, f"line {number}", "is not UTF-8 text", "Save it as UTF-8.")
                if len(line.rstrip("\n")) > MAX_ENTRY_CHARACTERS:
                    message = f"has a line of more than {MAX_ENTRY_CHARACTERS:,} characters"
                    raise failure(path, f"line {number}", message, "Give one path on each line.")
                if entry := _entry(line):
                    yield number, entry
    except OSError as problem:
        raise unreadable(path, problem) from None


def _entry(line: str) -> str:
    # Windows' "Copy as path" and spreadsheets add quotes.
    entry = line.strip()
    return entry[1:-1] if len(entry) > 1 and entry[0] == entry[-1] == '"' else entry


def _sources(path: Path, entry: str, place: Place) -> Iterable[Source]:
    # The list's bytes are the name's bytes, also in a locale that is not UTF-8.
    entry = entry.encode("utf-8", "surrogateescape").decode(sys.getfilesystemencoding(), "surrogateescape")
    spellings = dict.fromkeys((entry, entry.replace("\\", "/")))
    found = names.first_existing(base / spelling for spelling in spellings for base in (path.parent, Path()))
    if not found:
        return [KnownBad((path, path.parent / entry), BadLine(place, MISSING_ENTRY))]
    try:
        return file_sources(found) or [KnownBad((path, found), BadLine(place, UNKNOWN_ENTRY))]
    except NetwrightError as problem:
        return [KnownBad((found,), bad_line(UNREADABLE_ENTRY, problem))]
