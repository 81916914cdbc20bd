"""From a DATA argument to its sources: a folder, a file that holds lines, or a list of such files."""

import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place, failure
from netwright.files.reading import read_head, unreadable
from netwright.formats.tesseract.lstmf import looks_like_lstmf
from netwright.ocr.data import names
from netwright.ocr.data.folders import RUN_FOLDER_SUFFIX, scan_folder
from netwright.ocr.data.lines import BadLine, KnownBad, Source, bad_line
from netwright.ocr.data.lstmf import scan_lstmf
from netwright.ocr.data.pages import Page, page_source
from netwright.ocr.data.pairs import pair_for_image, pair_for_text
from netwright.ocr.data.reviewed import only_checked

FORMS = (
    "Name a folder of line images with .gt.txt files, a UTF-8 list of images or .lstmf files, an .lstmf file, "
    "or PAGE or ALTO XML."
)

MAX_ENTRY_CHARACTERS = 4096

MISSING_ENTRY = Fault(
    "a listed file does not exist", "Give one path on each line, relative to the list or to the working directory."
)
UNKNOWN_ENTRY = Fault("a listed file holds no lines", "List only line images, .lstmf files, and PAGE or ALTO XML.")
UNREADABLE_ENTRY = "a listed file cannot be read"

_USUAL_SUFFIXES = (".txt", ".list", ".lst", ".train", ".eval")


def scan(path: Path) -> Iterator[Source]:
    """Always in the same order. Being a generator, it raises only once it is read."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        raise failure(path, None, "does not exist", f"Check the path. {FORMS}") from None
    except OSError as problem:
        raise unreadable(path, problem) from None
    if stat.S_ISDIR(mode):
        empty = failure(path, None, "is a folder with no lines in it", FORMS)
        yield from _at_least_one(only_checked(path, scan_folder(path)), empty)
    elif not stat.S_ISREG(mode):
        raise failure(path, None, "is a pipe or a device", "Save its contents to a file, and name that.")
    elif sources := file_sources(path):
        yield from sources
    elif not (head := read_head(path)) or looks_like_list(path, head):
        empty = failure(path, None, "is an empty list", "Put the path of one image or .lstmf file on each line.")
        yield from _at_least_one(scan_list(path), empty)
    else:
        raise failure(path, None, "is not OCR data of a known form", FORMS)


def is_data(path: Path) -> bool:
    """Whether `scan` is the one to judge this path. Any folder but a run folder is, even one without lines."""
    try:
        if path.is_dir():
            return not path.name.endswith(RUN_FOLDER_SUFFIX)
        return path.is_file() and bool(file_sources(path) or looks_like_list(path, read_head(path)))
    except (OSError, NetwrightError):
        return False


def _at_least_one(sources: Iterable[Source], otherwise: NetwrightError) -> Iterator[Source]:
    found = False
    for source in sources:
        found = True
        yield source
    if not found:
        raise otherwise


def files_of(paths: Sequence[Path]) -> Iterator[Path]:
    """Every file that the lines of these DATA arguments are read from."""
    for path in paths:
        yield path
        for source in scan(path):
            yield from source.files


def file_sources(path: Path) -> Iterable[Source] | None:
    """The lines that a file holds itself, or None. Only if its name says nothing is the file looked into."""
    match names.kind_of(path.name):
        case "image":
            return [pair_for_image(path)]
        case "text":
            return [pair_for_text(path)]
        case "lstmf":
            return scan_lstmf(path)
        case "xml":
            source = page_source(path)
            return [source] if source else None
    head = read_head(path)
    if looks_like_lstmf(head):
        return scan_lstmf(path)
    if b"<" in head[:8] and isinstance(source := page_source(path), Page):
        return [source]
    return None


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
