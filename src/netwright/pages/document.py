"""A page that has been read: blocks, paragraphs, lines and words, each in reading order.

All positions are pixels of the input image (as its EXIF data turns it), from the top left, however the text lies on it.
"""

import math
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple

from netwright.pages.hyphens import joined

Point = tuple[float, float]
"""(x, y)"""

Outline = tuple[Point, Point, Point, Point]
"""The top left, top right, bottom right and bottom left corners, as a reader who holds the text upright names them."""

Role = Literal["paragraph", "heading", "list-item", "table", "caption", "footnote", "header", "footer", "page-number"]
"""A header and a footer are a running head and a running foot."""

_LEADERS = re.compile(r" ?(?:[.·…] ?){4,}| (?:[.·…] ?){2,}$")
_NUMBER = re.compile(r"[^\w\s]{0,3} ?\d[\d\s.,:/'’–-]*[^\d\s]{0,3}")


def is_number(text: str) -> bool:
    """An amount, a date or a time, perhaps with a sign or a short unit."""
    return len(text) < 40 and bool(_NUMBER.fullmatch(text))


class Box(NamedTuple):
    """Parallel to the image's sides and within them. `right` and `bottom` are the first pixels outside."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, points: Iterable[Point]) -> "Box":
        xs, ys = zip(*points, strict=True)
        return cls(math.floor(min(xs)), math.floor(min(ys)), math.ceil(max(xs)), math.ceil(max(ys)))

    @classmethod
    def union(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top


class Character(NamedTuple):
    """What the model reads at once: mostly one code point. `confidence` is its probability.

    `place` has its left, top, right and bottom as shares of its word's outline. `Word.character_boxes` has pixels.
    """

    text: str
    confidence: float
    place: tuple[float, float, float, float]


@dataclass(frozen=True)
class Word:
    """`confidence` runs from 0 to 1. `language` names the model that read the word, such as "eng"."""

    text: str
    outline: Outline
    confidence: float
    language: str
    right_to_left: bool = False
    characters: tuple[Character, ...] = field(default=(), repr=False)

    @property
    def box(self) -> Box:
        return Box.around(self.outline)

    @property
    def character_boxes(self) -> tuple[Box, ...]:
        """One for each of `characters`."""
        places = (character.place for character in self.characters)
        return tuple(Box.around(self._at(x, y) for x in place[::2] for y in place[1::2]) for place in places)

    def _at(self, across: float, down: float) -> Point:
        weights = (1 - across) * (1 - down), across * (1 - down), across * down, (1 - across) * down
        x, y = (sum(map(operator.mul, weights, values)) for values in zip(*self.outline, strict=True))
        return round(x, 2), round(y, 2)


@dataclass(frozen=True)
class Line:
    """It has at least one word. `baseline` runs from the left end to the right, also in right-to-left text.

    `ascent` and `descent` are how far the tall and the hanging letters reach from the baseline.
    If a PAGE or ALTO file gave the line, `number_in_file` says which of its lines it is, from 1.
    """

    words: tuple[Word, ...]
    outline: Outline
    baseline: tuple[Point, Point]
    x_height: float
    ascent: float
    descent: float
    right_to_left: bool = False
    number_in_file: int | None = None

    @property
    def box(self) -> Box:
        return Box.around(self.outline)

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @property
    def confidence(self) -> float:
        return fmean(word.confidence for word in self.words)


@dataclass(frozen=True)
class Paragraph:
    """It has at least one line. `language` is that of most of its words."""

    lines: tuple[Line, ...]
    language: str
    right_to_left: bool = False

    @property
    def box(self) -> Box:
        return Box.union(line.box for line in self.lines)

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


@dataclass(frozen=True)
class Block:
    """A column, a heading or a caption. It has at least one paragraph."""

    paragraphs: tuple[Paragraph, ...]

    @property
    def box(self) -> Box:
        return Box.union(paragraph.box for paragraph in self.paragraphs)

    @property
    def text(self) -> str:
        return "\n\n".join(paragraph.text for paragraph in self.paragraphs)


@dataclass(frozen=True)
class Cell:
    """`row` and `column` count from 0, in the direction of reading. An empty cell has no lines."""

    row: int
    column: int
    row_span: int
    column_span: int
    lines: tuple[Line, ...] = field(repr=False)
    outline: Outline

    @property
    def box(self) -> Box:
        return Box.around(self.outline)

    @cached_property
    def text(self) -> str:
        """On one line, with broken words joined, and without the dots that lead to the next column."""
        return joined(_LEADERS.sub(" ", line.text) for line in self.lines)


@dataclass(frozen=True)
class Table:
    """`cells` come row by row, and cover each place of the grid once."""

    cells: tuple[Cell, ...]
    outline: Outline

    @property
    def box(self) -> Box:
        return Box.around(self.outline)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        rows = max(cell.row + cell.row_span for cell in self.cells)
        return rows, max(cell.column + cell.column_span for cell in self.cells)

    @property
    def rows(self) -> list[list[str]]:
        """The texts as a full grid. That of a spanning cell stands in its first place."""
        rows = [[""] * self.shape[1] for _ in range(self.shape[0])]
        for cell in self.cells:
            rows[cell.row][cell.column] = cell.text
        return rows

    @property
    def numeric_columns(self) -> list[bool]:
        """For each column, whether it has mostly numbers below the first row."""
        columns = ([text for text in column[1:] if text] for column in zip(*self.rows, strict=True))
        return [2 * sum(map(is_number, column)) > len(column) for column in columns]

    @property
    def has_head(self) -> bool:
        """The first row is one, unless it has numbers wherever the others do. Years may be a head."""
        first = self.rows[0]
        above_numbers = [text for text, is_numeric in zip(first, self.numeric_columns, strict=True) if is_numeric]
        are_years = len(above_numbers) > 1 and all(re.fullmatch(r"(18|19|20)\d\d", text) for text in above_numbers)
        return are_years or not (above_numbers and first[0] and all(map(is_number, above_numbers)))

    def to_csv(self) -> str:
        from netwright.pages.writers.tables import table_csv

        return table_csv(self)


@dataclass(frozen=True)
class Region:
    """A piece of text with one role. `level` is a heading's or a list item's, from 1.

    A list item's first word is its `marker`, if that was read. A table's `lines` are those of its cells.
    """

    role: Role
    lines: tuple[Line, ...] = field(repr=False)
    level: int = 0
    marker: str = ""
    table: Table | None = field(default=None, repr=False)

    @property
    def box(self) -> Box:
        return self.table.box if self.table else Box.union(line.box for line in self.lines)

    @property
    def text(self) -> str:
        """As running text, with broken words joined."""
        return joined(line.text for line in self.lines)


@dataclass(frozen=True)
class Doubt:
    """Text was "unread" in these `boxes`, or the result is "empty" though the page is not, or the model is "unsure"."""

    kind: Literal["unread", "empty", "unsure"]
    message: str
    boxes: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Page:
    """`source` is the file's name as it was given, or empty, and `number` counts that file's pages from 1.

    To stand upright, the image must be turned clockwise by `turn` (0, 90, 180 or 270) plus `skew` degrees.
    `dpi` is the file's own or, where it has no plausible one, an estimate from the size of the text.
    `rules` are the printed straight lines, each from one end to the other. Tables are built on them.
    """

    blocks: tuple[Block, ...]
    width: int
    height: int
    dpi: float
    turn: int = 0
    skew: float = 0.0
    source: str = ""
    number: int = 1
    rules: tuple[tuple[Point, Point], ...] = ()
    doubts: tuple[Doubt, ...] = ()

    @property
    def confidence(self) -> float:
        """The mean of its words' confidences, or 0 without words."""
        return fmean([word.confidence for word in self.words] or [0])

    @property
    def paragraphs(self) -> tuple[Paragraph, ...]:
        return tuple(paragraph for block in self.blocks for paragraph in block.paragraphs)

    @property
    def lines(self) -> tuple[Line, ...]:
        return tuple(line for paragraph in self.paragraphs for line in paragraph.lines)

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for line in self.lines for word in line.words)

    @property
    def text(self) -> str:
        """As Tesseract prints it: each line ends in a line break, and a blank line stands between paragraphs."""
        return "\n".join(f"{paragraph.text}\n" for paragraph in self.paragraphs)

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        """The same words as in `blocks`, grouped by their role. They are worked out when first asked for."""
        from netwright.pages.structure.regions import regions_of

        return regions_of(self)

    @property
    def tables(self) -> tuple[Table, ...]:
        return tuple(region.table for region in self.regions if region.table)

    def to_markdown(self) -> str:
        from netwright.pages.writers import render

        return render("md", [self]).decode()
