"""Tables as CSV that a spreadsheet may open: nothing in it is run, and numbers stay numbers."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from netwright.pages.document import Page, Table
from netwright.pages.writers.template import Template, xml_text

if TYPE_CHECKING:
    from netwright.files.outputs import Outputs

SUFFIX = ".table1.csv"

_NUMBERED = re.compile(r"\.table[0-9]+\.csv$")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
# A printed minus is as long as a dash, and is read as one.
_SIGNED_NUMBER = re.compile(r"([-+−–—]) ?([$€£¥]?\.?[0-9][0-9.,'’ ]*(?:[eE][-+]?[0-9]+)? ?[%$€£]?)")


def cell_text(text: str) -> str:
    if number := _SIGNED_NUMBER.fullmatch(text):
        return ("+" if number[1] == "+" else "-") + number[2]
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and text.strip("-") else text


def table_csv(table: Table) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows([cell_text(xml_text(text)) for text in row] for row in table.rows)
    return stream.getvalue()


def _tables(page: Page, index: int) -> Iterator[str]:
    return (f"{table_csv(table)}\n" for table in page.tables)


CSV = Template(_tables)
"""All tables in one stream, with a blank line after each."""


def none_found(first: Path) -> Path:
    """The empty, hidden file that stands in for the `first` table, so that `--skip-existing` knows the file is done."""
    return first.with_name(f".{first.name.removesuffix(SUFFIX)}.no-tables")


def existing_tables(firsts: Sequence[Path]) -> list[Path]:
    """The files that are there already under the names of these first tables and their followers."""
    wanted = set(firsts)
    found = (path for folder in {path.parent for path in firsts} for path in folder.glob("*.table[0-9]*.csv"))
    return [path for path in found if path.with_name(_NUMBERED.sub(SUFFIX, path.name)) in wanted]


class _FileForEachTable:
    def __init__(self, first: Path, outputs: "Outputs", renames: ExitStack) -> None:
        self._first, self._outputs, self._renames = first, outputs, renames
        self.count = 0

    def path(self, number: int) -> Path:
        return self._first.with_name(f"{self._first.name.removesuffix(SUFFIX)}.table{number}.csv")

    def add(self, page: Page, picture: object = None) -> None:
        for self.count, table in enumerate(page.tables, self.count + 1):  # noqa: B020
            partial = self._renames.enter_context(self._outputs.replacing(self.path(self.count)))
            partial.write_bytes(table_csv(table).encode())


@contextmanager
def writing_files(first: Path, outputs: "Outputs") -> Iterator[_FileForEachTable]:
    """The first is renamed last, and so stands for the whole set. Further tables of an earlier reading are cleared."""
    with ExitStack() as renames:
        yield (writer := _FileForEachTable(first, outputs, renames))
    number = writer.count + 1
    while os.path.lexists(writer.path(number)):
        outputs.withdraw(writer.path(number))
        number += 1
    if not writer.count:
        outputs.write(none_found(first), b"")
    elif none_found(first).exists():
        outputs.withdraw(none_found(first))
