"""What ruled and unruled tables share: which lines of text make one row, and the finished table."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product

from netwright.pages.document import Cell, Table
from netwright.pages.hyphens import HYPHENS
from netwright.pages.structure.level import WIDEST_LEADING, LevelPage, Phrase, Token, base_of, text_rows

# Distances between baselines, in sizes.
_OVERLAPPING = 1.25  # closer than any two lines
_CLOSER = 0.88  # of the distance between rows, below which two lines are one cell's
_FULL = 0.75  # of the columns


@dataclass
class Slot:
    """A cell in the making."""

    row: int
    column: int
    row_span: int = 1
    column_span: int = 1
    phrases: list[Phrase] = field(default_factory=list)

    @property
    def places(self) -> Iterable[tuple[int, int]]:
        return product(range(self.row, self.row + self.row_span), range(self.column, self.column + self.column_span))


@dataclass
class Grid:
    """`xs` and `ys` are the edges of the columns and rows."""

    xs: Sequence[float]
    ys: Sequence[float]
    slots: list[Slot]

    @property
    def tokens(self) -> list[Token]:
        return [token for slot in self.slots for phrase in slot.phrases for token in phrase.tokens]

    def table(self, level: LevelPage) -> Table:
        """Places that no slot takes become empty cells."""
        xs, ys = self.xs, self.ys
        taken = {place for slot in self.slots for place in slot.places}
        empty = [Slot(*place) for place in product(range(len(ys) - 1), range(len(xs) - 1)) if place not in taken]
        cells = []
        for slot in sorted([*self.slots, *empty], key=lambda slot: (slot.row, slot.column)):
            rows = ([token for phrase in row for token in phrase.tokens] for row in text_rows(slot.phrases))
            lines = tuple(level.line_of(sorted(tokens, key=lambda token: token.order)) for tokens in rows)
            right, bottom = xs[slot.column + slot.column_span], ys[slot.row + slot.row_span]
            outline = level.outline(xs[slot.column], ys[slot.row], right, bottom)
            cells.append(Cell(slot.row, slot.column, slot.row_span, slot.column_span, lines, outline))
        return Table(tuple(cells), level.outline(xs[0], ys[0], xs[-1], ys[-1]))


def index_at(edges: Sequence[float], position: float) -> int:
    """Of the column or row. What lies outside counts to the nearest."""
    return min(max(bisect_right(edges, position) - 1, 0), len(edges) - 2)


def columns_under(phrase: Phrase, xs: Sequence[float]) -> range:
    slack = min(0.3 * phrase.size, phrase.width / 2)
    return range(index_at(xs, phrase.left + slack), index_at(xs, phrase.right - slack) + 1)


def table_rows(phrases: Iterable[Phrase]) -> list[list[Phrase]]:
    """As `text_rows`, but a cell that is centred on two lines of its neighbour goes with the first of them."""
    rows: list[list[Phrase]] = []
    for row in text_rows(phrases):
        is_close = rows and base_of(row) - min(phrase.base for phrase in rows[-1]) < _OVERLAPPING * row[0].size
        both = sorted([*rows[-1], *row], key=lambda phrase: phrase.left) if is_close else []
        if both and all(before.right < after.left for before, after in pairwise(both)):
            rows[-1] = both
        else:
            rows.append(row)
    return rows


def row_starts(rows: Sequence[Sequence[Phrase]], xs: Sequence[float], rules: Sequence[float], size: float) -> list[int]:
    """Which of the text rows begin a row of the table. `rules` are the ys of the level rules among them, sorted."""
    bands = [bisect_right(rules, base_of(row) - size / 2) for row in rows]
    ruled = [index for index in range(len(rows)) if not index or bands[index] != bands[index - 1]]
    entries = [{columns_under(phrase, xs)[0]: phrase for phrase in row} for row in rows]
    if len(ruled) >= 3 and not any(
        _holds_several_rows(entries[start:end], len(ruled)) for start, end in pairwise([*ruled, len(rows)])
    ):
        return ruled
    # Further lines seldom fill a row, so the distance between rows is taken from the fuller ones.
    counts = sorted(len(row) for row in rows if len(row) > 1) or [2]
    least = max(2, min(_FULL * (len(xs) - 1), counts[len(counts) // 2]))
    full = [min(phrase.base for phrase in row) for row in rows if len(row) >= least]
    distances = sorted(lower - upper for upper, lower in pairwise(full))
    pitch = distances[len(distances) // 4] if distances else 0
    widths = dict.fromkeys(range(len(xs)), 0.0)
    for row_entries in entries:
        for column, phrase in row_entries.items():
            if len(columns_under(phrase, xs)) == 1:
                widths[column] = max(widths[column], phrase.width)
    starts: list[int] = []
    first: dict[int, Phrase] = {}  # the first and the last line so far of each of the row's cells
    last: dict[int, Phrase] = {}
    for index, new in enumerate(entries):
        is_alike = all(columns_under(new[c], xs) == columns_under(last[c], xs) for c in new.keys() & last.keys())
        is_apart = not index or bands[index] != bands[index - 1] or not is_alike or _collide(last, new, xs)
        if is_apart or not _continues(first, last, new, pitch, widths, size):
            starts.append(index)
            first, last = {}, {}
        first, last = new | first, last | new
    return starts


def _holds_several_rows(band: Sequence[dict[int, Phrase]], bands: int) -> bool:
    """Whether what stands between two rules is more than one row whose cells have several lines."""
    filled = [entries for entries in band if len(entries) >= 2]
    numbers = [column for entries in filled for column, phrase in entries.items() if phrase.is_number]
    return len(numbers) > len(set(numbers)) or (bands <= 3 and len(filled) >= 4)


def _collide(last: dict[int, Phrase], new: dict[int, Phrase], xs: Sequence[float]) -> bool:
    """Whether a phrase that spans columns lies over or under another cell."""
    owners = {under: column for column, phrase in last.items() for under in columns_under(phrase, xs)}
    return any(owners.get(under, column) != column for column, p in new.items() for under in columns_under(p, xs))


def _continues(
    first: dict[int, Phrase],
    last: dict[int, Phrase],
    new: dict[int, Phrase],
    pitch: float,
    widths: dict[int, float],
    size: float,
) -> bool:
    """Whether the `new` phrases are further lines of the row's cells. `pitch` is the usual distance between rows."""
    shared = new.keys() & last.keys()
    if not shared:
        return False
    distance = max(new[column].base - last[column].base for column in shared)
    if distance > WIDEST_LEADING * size or any(new[c].is_number and last[c].is_number for c in shared):
        return False
    if distance < _CLOSER * pitch:
        return True
    # The spacing tells nothing, so the text must: each cell was full, and goes on in mid-sentence.
    for column in shared:
        word = new[column].tokens[0]
        if last[column].width + size + word.right - word.left < widths[column] or last[column].is_number:
            return False
    goes_on = all(
        (new[column].text[0].islower() and not first[column].text[0].islower())
        or new[column].text[0] == "("
        or last[column].text[-1] in HYPHENS | {","}
        for column in shared
    )
    if new.keys() - last.keys():  # as where the amounts stand on a long name's last line
        return goes_on and len(last) == 1
    return goes_on or (
        0 not in new
        and 0 in last
        and not any(phrase.is_number for phrase in new.values())
        and 2 * len(new) <= len(last)
    )
