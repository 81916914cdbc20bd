"""From a DATA argument to its sources, whichever form it has."""

import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.files.reading import read_head, unreadable
from netwright.ocr.data.folders import RUN_FOLDER_SUFFIX, scan_folder
from netwright.ocr.data.lines import Source
from netwright.ocr.data.lists import looks_like_list, scan_list
from netwright.ocr.data.single_files import file_sources

FORMS = (
    "Name a folder of line images with .gt.txt files, a UTF-8 list of images or .lstmf files, an .lstmf file, "
    "or PAGE or ALTO XML."
)


def scan(path: Path) -> Iterator[Source]:
    """Always in the same order. Being a generator, it raises only once it is read."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        raise failure(path, None, "does not exist", f"Check the path. {FORMS}") from None
    except OSError as problem:
        raise unreadable(path, problem) from None
    if stat.S_ISDIR(mode):
        yield from _at_least_one(scan_folder(path), failure(path, None, "is a folder with no lines in it", FORMS))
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
