"""Tables whose columns are parted by rules. Where a piece of rule is missing, a cell spans."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from statistics import fmean

import numpy as np

from netwright.pages.boxes import connected, members
from netwright.pages.structure.aligned import column_edges
from netwright.pages.structure.grid import Grid, Slot, columns_under, index_at, row_starts, table_rows
from netwright.pages.structure.level import WIDEST_LEADING, LevelPage, Phrase, Rule, base_of, text_rows

# In sizes.
_TOUCHING = 0.8
_NARROWEST = 0.9  # cell; two rules that are closer are a double rule
_TALLEST_HEAD = 4.5
_LABELLED = 0.6  # of the columns, in a head
_PROSE_LINES, _MOST_LINES = 5, 20  # in a cell that may be a column of running text, and in one that must be
_PLAIN_SHARE = 0.3  # of a table's lines, that are not in such cells


def ruled_grids(level: LevelPage, phrases: Sequence[Phrase]) -> Iterator[Grid]:
    """Smaller ones come first, and a phrase goes to one only. So a frame round the page takes nothing away."""
    free = sorted(phrases, key=lambda phrase: phrase.base)
    bases, taken = [phrase.base for phrase in free], set[Phrase]()
    for horizontals, verticals in sorted(_lattices(level), key=lambda pair: max(v.end - v.start for v in pair[1])):
        xs, ys = _edges(verticals, horizontals, level.size), _edges(horizontals, verticals, level.size)
        near = free[bisect_left(bases, ys[0] - _TALLEST_HEAD * level.size) : bisect_right(bases, ys[-1] + level.size)]
        near = [phrase for phrase in near if xs[0] < phrase.middle < xs[-1] and phrase not in taken]
        if len(xs) > 2 and len(ys) > 1 and (grid := _grid(level, near, xs, ys, horizontals, verticals)):
            taken.update(phrase for slot in grid.slots for phrase in slot.phrases)
            yield grid


def _lattices(level: LevelPage) -> Iterator[tuple[list[Rule], list[Rule]]]:
    """The level and the upright rules of each set that hangs together."""
    horizontals, verticals, reach = level.horizontals, level.verticals, _TOUCHING * level.size
    if not (horizontals and verticals):
        return
    x, top, bottom = np.array(verticals).T
    pairs = [
        (index, len(horizontals) + other)
        for index, (y, left, right) in enumerate(horizontals)
        for other in np.flatnonzero((x > left - reach) & (x < right + reach) & (top < y + reach) & (bottom > y - reach))
    ]
    first, second = np.array(pairs, np.intp).reshape(-1, 2).T
    for group in members(connected(len(horizontals) + len(verticals), first, second)):
        if len(group) > 1:
            is_level = group < len(horizontals)
            yield [horizontals[i] for i in group[is_level]], [verticals[i] for i in group[~is_level] - len(horizontals)]


def _edges(rules: Sequence[Rule], crossing: Sequence[Rule], size: float) -> list[float]:
    """Where the rules lie, and where the crossing ones end if the table has no frame there."""
    edges: list[list[float]] = []
    for rule in sorted(rules):
        if edges and rule.at - edges[-1][0] < _NARROWEST * size:
            edges[-1].append(rule.at)
        else:
            edges.append([rule.at])
    middles = list(map(fmean, edges))
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    return [start] * (start < middles[0] - 1.3 * size) + middles + [end] * (end > middles[-1] + 1.3 * size)


def _y(phrase: Phrase) -> float:
    return phrase.base - 0.4 * phrase.size


def _grid(
    level: LevelPage,
    near: Sequence[Phrase],
    xs: list[float],
    ys: list[float],
    horizontals: Sequence[Rule],
    verticals: Sequence[Rule],
) -> Grid | None:
    size = level.size
    head = _head_above([phrase for phrase in near if _y(phrase) <= ys[0]], xs, ys[0], size)
    phrases = [*head, *(phrase for phrase in near if ys[0] < _y(phrase) < ys[-1])]
    ys = [head[0].base - 1.5 * size, *ys] if head else ys
    if len(phrases) < 3 or _is_running_text(phrases, xs, ys):
        return None
    rows = table_rows(phrases)
    ruled_rows = {index_at(ys, _y(row[0])) for row in rows}
    starts = row_starts(rows, xs, ys, size)
    if len(starts) > len(ruled_rows) and len(column_edges(rows, size)) > len(xs):
        return None  # Only some of its columns are ruled, so it goes by its alignment.
    unruled = [
        (max(phrase.base for phrase in upper) + min(phrase.base for phrase in lower)) / 2 - 0.35 * size
        for upper, lower in ((rows[start - 1], rows[start]) for start in starts[1:])
        if index_at(ys, base_of(upper) - size / 2) == index_at(ys, base_of(lower) - size / 2)
    ]
    ys = sorted([*ys, *unruled])
    floors = _walls([*horizontals, *(Rule(y, xs[0], xs[-1]) for y in unruled)], ys, xs)
    slots = list(_slots(phrases, xs, ys, _walls(verticals, xs, ys), floors, size))
    filled = [slot for slot in slots if slot.phrases]
    if len({slot.row for slot in filled}) < 2 or len({slot.column for slot in filled}) < 2 or len(filled) < 3:
        return None
    return Grid(xs, ys, slots)


def _head_above(phrases: Sequence[Phrase], xs: Sequence[float], top: float, size: float) -> list[Phrase]:
    """A head that is white on dark, or open at the top, lies outside the rules."""
    row = text_rows(phrases)[-1] if phrases else []
    columns = [columns_under(phrase, xs) for phrase in row]
    fits = all(len(under) == 1 for under in columns) and len(set(columns)) >= max(2, _LABELLED * (len(xs) - 1))
    return row if fits and top - base_of(row) < 2 * size else []


def _is_running_text(phrases: Sequence[Phrase], xs: Sequence[float], ys: Sequence[float]) -> bool:
    """A newspaper has rules between its columns and its tiers, too."""
    columns, cells = defaultdict(list), defaultdict(list)
    for phrase in phrases:
        columns[index_at(xs, phrase.middle)].append(phrase)
        cells[index_at(ys, _y(phrase)), index_at(xs, phrase.middle)].append(phrase)
    wordy = [column for column in columns.values() if 2 * sum(phrase.is_wordy for phrase in column) > len(column)]
    tall = [cell for cell in cells.values() if sum(phrase.is_wordy for phrase in cell) >= _PROSE_LINES]
    if not tall or sum(map(len, tall)) < 0.5 * len(phrases):
        return False
    labelled = sum(column == 0 and len(cell) <= 2 and (row, 1) in cells for (row, column), cell in cells.items())
    if labelled >= 3 and max(map(len, tall)) < _MOST_LINES:
        return False
    return sum(map(len, wordy)) > (1 - _PLAIN_SHARE) * len(phrases)


def _walls(rules: Sequence[Rule], edges: Sequence[float], crossing: Sequence[float]) -> set[tuple[int, int]]:
    """(edge, stretch) wherever a rule runs along that edge for most of that stretch between two crossing edges."""
    walls = set()
    for rule in rules:
        before = index_at(edges, rule.at)
        edge = min(before, before + 1, key=lambda index: abs(edges[index] - rule.at))
        stretches = range(index_at(crossing, rule.start), index_at(crossing, rule.end) + 1)
        walls |= {(edge, index) for index in stretches if rule.share_of(*crossing[index : index + 2]) > 0.5}
    return walls


def _slots(
    phrases: Sequence[Phrase],
    xs: Sequence[float],
    ys: Sequence[float],
    sides: set[tuple[int, int]],
    floors: set[tuple[int, int]],
    size: float,
) -> Iterator[Slot]:
    placed: defaultdict[tuple[int, int], list[Phrase]] = defaultdict(list)
    for phrase in phrases:
        placed[index_at(ys, _y(phrase)), index_at(xs, phrase.middle)].append(phrase)
    height, width, done = len(ys) - 1, len(xs) - 1, set[tuple[int, int]]()
    for row, column in product(range(height), range(width)):
        if (row, column) in done:
            continue
        right, bottom = column + 1, row + 1
        while right < width and (right, row) not in sides and (row, right) not in done:
            right += 1
        # A rule that is too faint to be found, or hidden by a dark ground, must not join two texts.
        side_by_side = [placed[row, other] for other in range(column, right) if placed[row, other]]
        if len(side_by_side) > 1 and all(len(columns_under(p, xs)) == 1 for cell in side_by_side for p in cell):
            sides |= {(edge, row) for edge in range(column, right)}
            right = column + 1
        held = [phrase for other in range(column, right) for phrase in placed[row, other]]
        while bottom < height and not any((bottom, c) in floors or (bottom, c) in done for c in range(column, right)):
            below = [phrase for other in range(column, right) for phrase in placed[bottom, other]]
            bases = sorted(phrase.base for phrase in (*held, *below))
            is_apart = held and below and any(b - a > WIDEST_LEADING * size for a, b in pairwise(bases))
            is_stacked = any(phrase.is_number for phrase in held) and any(phrase.is_number for phrase in below)
            if is_apart or is_stacked or any((edge, bottom) in sides for edge in range(column + 1, right)):
                break
            held, bottom = held + below, bottom + 1
        slot = Slot(row, column, bottom - row, right - column, held)
        done.update(slot.places)
        yield slot
