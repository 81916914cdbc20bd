"""The rule that a reviewed folder gives only its checked lines."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from netwright.diagnostics.faults import Fault
from netwright.diagnostics.findings import NetwrightError, Place, counted, failure
from netwright.ocr.data import names
from netwright.ocr.data.journal import (
    JOURNAL_NAME,
    TRUSTED,
    Journal,
    journal_above,
    line_name,
    name_in,
    stored_text,
)
from netwright.ocr.data.lines import BadLine, KnownBad, Source
from netwright.ocr.data.pairs import Pair

UNCHECKED = Fault(
    "not checked in `ocr review`, and so left out",
    "Check them with `netwright ocr review`, which can also accept all remaining transcriptions at once.",
)
REJECTED = Fault("rejected in `ocr review`, and so left out", "`netwright ocr review` can take that back.")
NOT_REVIEWABLE = Fault(
    "left out of a reviewed folder, since only images with .gt.txt files can be checked",
    "To use such files as they are, name them or list them.",
    noun="file",
)
LEFT_OUT = (UNCHECKED, REJECTED, NOT_REVIEWABLE)


@dataclass(frozen=True)
class _Scope:
    """A folder's journal, and the folder as a path below the journal's."""

    journal: Journal
    is_reviewed: bool
    folder: Path


def only_checked(root: Path, sources: Iterable[Source]) -> Iterator[Source]:
    """`sources` are those in and below `root`. The lines that are left out come as bad ones, so they are counted."""

    @lru_cache(maxsize=256)
    def scope_of(folder: Path) -> _Scope | None:
        if os.path.lexists(folder / JOURNAL_NAME):
            journal = Journal(folder)
            return _Scope(journal, journal.is_reviewed, folder)
        if folder == root or folder == folder.parent:
            above = journal_above(root)
            return _Scope(above, above.is_reviewed, Path(os.path.realpath(root))) if above else None
        outer = scope_of(folder.parent)
        return outer and _Scope(outer.journal, outer.is_reviewed, outer.folder / folder.name)

    left_out = kept = 0
    for source in sources:
        first = source.files[0]
        scope = scope_of(first.parent) if first != root else None
        if scope and _is_scan(source, scope):
            continue
        if scope and (fault := _reason_to_leave_out(source, scope)):
            left_out += 1
            # With the journal among its files, a verdict makes a cache of lines out of date.
            yield KnownBad((*source.files, scope.journal.path), BadLine(Place(str(first)), fault))
        else:
            kept += 1
            yield source
    if left_out and not kept:
        message = f"has no checked line yet, among {counted(left_out, 'line')}"
        raise failure(root, None, message, "Check some with `netwright ocr review`.")


def cut_lines(folder: Path) -> set[str]:
    """The files that review has cut out of the scans in this folder, as `name_in` calls them. They are no pages."""
    journal = Journal(folder)
    lines = (name for name, entry in journal.lines.items() if "page" in entry and journal.scans)
    return {name + suffix for name in lines for suffix in (".png", names.TEXT_SUFFIX)}


def _is_scan(source: Source, scope: _Scope) -> bool:
    """A page that has been cut into the lines beside it."""
    journal = scope.journal
    return bool(journal.scans) and name_in(journal.folder, scope.folder / source.files[0].name) in journal.scans


def _reason_to_leave_out(source: Source, scope: _Scope) -> Fault | None:
    journal, text_file = scope.journal, source.files[-1]
    if names.kind_of(text_file.name) != "text":
        return NOT_REVIEWABLE if scope.is_reviewed and not isinstance(source, KnownBad) else None
    name = line_name(journal.folder, scope.folder / text_file.name)
    try:
        status = journal.status(name, stored_text(text_file))
    except NetwrightError:
        return None  # Reading the line will say what is wrong.
    if status in TRUSTED:
        return None
    if status == "rejected":
        return REJECTED
    is_raw_cut = not isinstance(source, Pair) and "page" in journal.lines.get(name, ())
    return UNCHECKED if scope.is_reviewed or is_raw_cut else None
