"""Markdown, as CommonMark with GitHub's tables. It has every word of the page, and none of them turns into markup."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from netwright.pages.document import Page, Region, Table
from netwright.pages.hyphens import HYPHENS, compounds_in, joined
from netwright.pages.writers.template import xml_text

# Entities, since not every renderer takes a backslash before these.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;"})
_INLINE_MARKUP = re.compile(r"[\\`*_\[\]|#$]")
_BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))")
_NUMBER = re.compile(r"([0-9]+)[.)]")
_ASIDES = {"header": "> *{}*", "footer": "> *{}*", "page-number": "> *{}*", "footnote": "> {}", "caption": "*{}*"}
_SENTENCE_END = tuple(".!?:。")


def _escape(text: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", xml_text(text)).translate(_ENTITIES)


class MarkdownWriter:
    """A paragraph that goes on in the next column or on the next page is made whole. What interrupts it follows it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._is_empty = stream, True
        self._paragraph: list[str] = []  # its lines so far
        self._asides: list[str] = []  # that have come since it began
        self._compounds: set[str] = set()
        self._lists: list[tuple[int, int | None]] = []  # the open ones: their text's indent, and their last number

    def add(self, page: Page, picture: object = None) -> None:
        self._compounds |= compounds_in(line.text for line in page.lines)
        for region in page.regions:
            self._add(region)
        self._stream.flush()

    def finish(self) -> None:
        self._end_paragraph()
        self._stream.flush()

    def _add(self, region: Region) -> None:
        lines = [line.text for line in region.lines]
        if region.role in _ASIDES:
            self._asides.append(_ASIDES[region.role].format(self._running(lines)))
            if not self._paragraph:
                self._end_paragraph()
            return
        if region.role != "paragraph" or not self._goes_on(lines[0]):
            self._end_paragraph()
        if region.table:
            self._write(table_markdown(region.table))
        elif region.role == "heading":
            self._write(f"{'#' * region.level} {self._running(lines)}")
        elif region.role == "list-item":
            self._write_item(region, lines)
        else:
            self._paragraph += lines

    def _goes_on(self, line: str) -> bool:
        last = self._paragraph[-1] if self._paragraph else "."
        is_broken = last[-1] in HYPHENS and last[-2:-1].isalpha()
        return line[0].islower() and (is_broken or (not last.endswith(_SENTENCE_END) and " " in last))

    def _end_paragraph(self) -> None:
        for block in [self._running(self._paragraph)] * bool(self._paragraph) + self._asides:
            self._write(block)
        self._paragraph, self._asides = [], []

    def _running(self, lines: Sequence[str]) -> str:
        return _BLOCK_MARKUP.sub(r"\1\\", _escape(joined(lines, self._compounds)))

    def _write_item(self, region: Region, lines: list[str]) -> None:
        """A renderer counts for itself. So a number that it would change stays text, after a bullet, as letters do."""
        outer, same = self._lists[: region.level - 1], self._lists[region.level - 1 : region.level]
        match = _NUMBER.fullmatch(region.marker)
        number, previous = int(match[1]) if match else None, same[0][1] if same else None
        if previous is not None and number != previous + 1:
            number = None
        is_bullet = not region.marker.rstrip(".)").lstrip("(").isalnum() or region.marker[-1] not in ".)"
        if is_bullet or number is not None:
            lines[0] = lines[0].replace(region.marker, "", 1)
        start = " " * (outer[-1][0] if outer else 0) + ("- " if number is None else f"{region.marker} ")
        # Only a list that begins at 1 may follow a line of text at once.
        is_tight = (
            bool(self._lists) and (number is None) == (previous is None)
            if same
            else bool(outer) and number in (None, 1)
        )
        self._write(start + self._running(lines), is_tight)
        self._lists = [*outer, (len(start), number)]

    def _write(self, block: str, is_tight: bool = False) -> None:
        self._stream.write(("\n" * (not self._is_empty and not is_tight) + f"{block}\n").encode())
        self._is_empty, self._lists = False, []


def table_markdown(table: Table) -> str:
    """It has no spans, so a spanning cell's text stands in its first place. A table without a head gets a blank one."""
    rows = [[_escape(text) for text in row] for row in table.rows]
    head = rows.pop(0) if table.has_head else [""] * len(rows[0])
    lines = [head, ["--:" if is_numeric else "---" for is_numeric in table.numeric_columns], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@contextmanager
def writing_markdown(stream: IO[bytes]) -> Iterator[MarkdownWriter]:
    writer = MarkdownWriter(stream)
    yield writer
    writer.finish()
