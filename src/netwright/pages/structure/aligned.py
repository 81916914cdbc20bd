"""Tables whose columns are parted only by white space: rows of phrases with channels that run down between them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

import numpy as np

from netwright.pages.structure.grid import Grid, Slot, columns_under, index_at, row_starts, table_rows
from netwright.pages.structure.level import WIDEST_LEADING, LevelPage, Phrase, Rule, Token, base_of, text_rows
from netwright.pages.structure.markers import CAPTION, list_marker

Rows = Sequence[Sequence[Phrase]]

# In sizes.
_FARTHEST_ROW = 7.0
_NARROWEST_CHANNEL = 0.4
_ALIGNED = 0.6
_BREAK = 2.4  # times the usual distance between rows, from which another table begins
_TIGHT_GAP = 0.7  # of the gap that parts phrases; enough where a channel runs through it
_PROSE_LINES = 4
_SENTENCE_END = re.compile(r"[^\W\d_]{3}[.!?:]$")


def aligned_grids(level: LevelPage, phrases: Sequence[Phrase]) -> Iterator[Grid]:
    prose = _running_text(level)
    rows = text_rows(phrases)
    # Running text beside a table is no column of it, and keeps what lies beyond out of it.
    beside = {phrase for row in rows if len(row) > 1 for phrase in row if phrase in prose}
    walls = sorted(beside, key=lambda phrase: phrase.base)
    bases = [phrase.base for phrase in walls]
    for area in _areas(table_rows(phrase for phrase in phrases if phrase not in beside), level.size):
        top, bottom = base_of(area[0]), base_of(area[-1])
        for part in _parted(area, walls[bisect_left(bases, top) : bisect_right(bases, bottom)]):
            yield from _grids(level, part)


def _grids(level: LevelPage, rows: Rows) -> Iterator[Grid]:
    for area in _areas(rows, level.size):
        for start, end in _runs(area, level.size):
            if not (grid := _grid(level, area, start, end)):
                continue
            if prose := _column_of_prose(grid):
                rest = (phrase for row in area[start:end] for phrase in row if prose.isdisjoint(phrase.tokens))
                yield from _grids(level, table_rows(rest))
            else:
                yield grid


def _column_of_prose(grid: Grid) -> set[Token]:
    """The first or last column, if its lines run on from row to row. It only happens to stand beside the rest."""
    for column in (0, len(grid.xs) - 2):
        cells = [sorted(s.phrases, key=lambda phrase: phrase.base) for s in grid.slots if s.column == column]
        widest = max((phrase.width for cell in cells for phrase in cell), default=0)
        run_on = sum(
            upper[-1].is_wordy
            and upper[-1].width > 0.8 * widest
            and lower[0].text[0].islower()
            and lower[0].base - upper[-1].base < WIDEST_LEADING * lower[0].size
            for upper, lower in pairwise(cells)
        )
        if run_on >= max(2, 0.4 * len(cells)):
            return {token for cell in cells for phrase in cell for token in phrase.tokens}
    return set()


def _running_text(level: LevelPage) -> set[Phrase]:
    """The lines of the blocks in which most lines are long, unbroken and about equally wide."""
    prose, lines = set(), iter(level.phrases)
    for block in level.page.blocks:
        own = [next(lines) for paragraph in block.paragraphs for _ in paragraph.lines]
        widths = [phrases[0].width for phrases in own if len(phrases) == 1 and phrases[0].is_wordy]
        usual = median(widths) if widths else 0
        if sum(abs(width - usual) < 0.12 * usual for width in widths) >= max(_PROSE_LINES, 0.5 * len(own)):
            prose |= {phrases[0] for phrases in own if len(phrases) == 1}
    return prose


def _areas(rows: Rows, size: float) -> Iterator[Rows]:
    """Stretches of rows without a tall gap."""
    gaps = [base_of(lower) - base_of(upper) for upper, lower in pairwise(rows)]
    cuts = [index for index, gap in enumerate(gaps, 1) if gap > _FARTHEST_ROW * max(size, rows[index][0].size)]
    return (rows[start:end] for start, end in pairwise([0, *cuts, len(rows)]) if end - start > 1)


def _parted(rows: Rows, walls: Sequence[Phrase]) -> Iterator[Rows]:
    """Rows are taken apart by the side of the running text on which their phrases stand."""
    bases = [wall.base for wall in walls]
    sides: dict[tuple[int, int], list[Phrase]] = {}
    for row in rows:
        base, reach = base_of(row), _FARTHEST_ROW * row[0].size
        near = walls[bisect_left(bases, base - reach) : bisect_right(bases, base + reach)]
        for phrase in row:
            # Beside the first and last rows of a table across the page, the text lies above and below it.
            clear = [wall for wall in near if wall.right < phrase.left or wall.left > phrase.right]
            is_across = not any(abs(wall.base - base) < 2 * wall.size for wall in near)
            side = any(wall.right < phrase.left for wall in clear), any(wall.left > phrase.right for wall in clear)
            sides.setdefault((False, False) if is_across else side, []).append(phrase)
    return map(table_rows, sides.values())


def _runs(rows: Rows, size: float) -> Iterator[tuple[int, int]]:
    """From one row of several phrases to another, with nothing between that belongs to the text round a table."""
    broken = [index for index, row in enumerate(rows) if len(row) > 1 and not CAPTION.match(row[0].text)]
    gaps = [base_of(lower) - base_of(upper) for upper, lower in pairwise(rows)]
    pitch = median([gaps[index - 1] for index in broken[1:]] or [0])
    cuts = []
    for place, (upper, lower) in enumerate(pairwise(broken), 1):
        between = [row[0] for row in rows[upper + 1 : lower]]
        across = [
            phrase for phrase in between if _covered(phrase, rows[upper]) > 1 and _covered(phrase, rows[lower]) > 1
        ]
        is_text = len(across) > 1 or any(_SENTENCE_END.search(phrase.text) for phrase in across)
        is_caption = any(CAPTION.match(phrase.text) for phrase in between)
        is_other = max(gaps[upper:lower]) > 1.3 * pitch and not _are_alike(rows[upper], rows[lower])
        if is_text or is_caption or is_other or max(gaps[upper:lower]) > max(_BREAK * pitch, 3.5 * size):
            cuts.append(place)
    for start, end in pairwise([0, *cuts, len(broken)]):
        if end - start > 1:
            yield broken[start], broken[end - 1] + 1


def _covered(phrase: Phrase, row: Sequence[Phrase]) -> int:
    return sum(other.left < phrase.right and other.right > phrase.left for other in row)


def _are_alike(upper: Sequence[Phrase], lower: Sequence[Phrase]) -> bool:
    """Whether each phrase of the shorter row has one of the other above or below it."""
    shorter, longer = sorted((upper, lower), key=len)
    return len(shorter) == len(longer) or all(_covered(phrase, longer) == 1 for phrase in shorter)


def column_edges(rows: Rows, size: float) -> list[float]:
    """Both ends, and the middles of the channels. A few phrases may cross a channel, and then span."""
    rows = [row for row in rows if len(row) > 1]
    if not rows:
        return []
    phrases = [phrase for row in rows for phrase in row]
    marks = np.unique([side for phrase in phrases for side in (phrase.left, phrase.right)])
    inked = _coverage(marks, [(phrase.left, phrase.right) for phrase in phrases])
    parted = _coverage(marks, [(row[0].left, row[-1].right) for row in rows]) - inked
    plateaus = [(count, list(run)) for count, run in groupby(range(len(inked)), inked.tolist().__getitem__)]
    channels = []
    for (before, _), (count, run), (after, _) in zip(plateaus, plateaus[1:], plateaus[2:], strict=False):
        left, right, gaps = marks[run[0]], marks[run[-1] + 1], parted[run].max()
        if before > count < after and gaps >= max(2 * count, 1) and right - left > _NARROWEST_CHANNEL * size:
            channels.append(float(left + right) / 2)
    return _without_false_columns([float(marks[0]), *channels, float(marks[-1])], rows)


def _coverage(marks: np.ndarray, spans: Sequence[tuple[float, float]]) -> np.ndarray:
    """How many spans cover each stretch between two marks."""
    starts, ends = np.searchsorted(marks, np.array(spans).T)
    return np.cumsum(np.bincount(starts, minlength=len(marks)) - np.bincount(ends, minlength=len(marks)))[:-1]


def _without_false_columns(xs: list[float], rows: Rows) -> list[float]:
    """A head that does not stand above its numbers looks like a column of its own. So does a stray word."""
    columns: list[dict[int, Phrase]] = [{} for _ in xs[1:]]
    for number, row in enumerate(rows):
        for phrase in row:
            if len(under := columns_under(phrase, xs)) == 1:
                columns[under[0]][number] = phrase
    while len(columns) > 1:
        joins = []
        for index, (left, right) in enumerate(pairwise(columns)):
            is_stray = any(len(column) <= 1 and 0 not in column and len(rows) > 2 for column in (left, right))
            if is_stray or left.keys().isdisjoint(right):
                end = max((phrase.right for phrase in left.values()), default=xs[index + 1])
                start = min((phrase.left for phrase in right.values()), default=xs[index + 1])
                joins.append((not left.keys().isdisjoint(right), start - end, index))
        if not joins:
            break
        index = min(joins)[2]
        columns[index] |= columns.pop(index + 1)
        del xs[index + 1]
    return xs


def _grid(level: LevelPage, area: Rows, start: int, end: int) -> Grid | None:
    size = median(phrase.size for row in area[start:end] for phrase in row)
    xs = column_edges(area[start:end], size)
    if len(xs) < 3:
        return None
    rows = [[part for phrase in row for part in _cut(phrase, xs, level)] for row in area[start:end]]
    xs = column_edges(rows, size)
    if len(xs) < 3:
        return None
    if start and (_is_spanning_head(area[start - 1], rows, xs, level) or _is_first_line(area[start - 1], rows[0], xs)):
        rows.insert(0, list(area[start - 1]))
    while end < len(area) and _is_last_row(area[end], rows, xs, size):
        rows.append(list(area[end]))
        end += 1
    known = len(rows)
    rows += [list(row) for row in _further_lines(area[end - 1 :], xs, size)]
    top, bottom = base_of(rows[0]), base_of(rows[-1])
    nearby = [rule for rule in level.horizontals if top - 3 * size < rule.at < bottom + 2 * size]
    rules = [rule.at for rule in nearby if rule.share_of(xs[0], xs[-1]) > 0.2]
    starts = row_starts(rows, xs, rules, size)
    # Of the lines beneath the last sure row, only those stay that continue its cells.
    del rows[min((start for start in starts if start >= known), default=len(rows)) :]
    starts = [start for start in starts if start < known]
    slots = [
        slot
        for number, (first, last) in enumerate(pairwise([*starts, len(rows)]))
        for slot in _slots(number, [phrase for row in rows[first:last] for phrase in row], xs)
    ]
    if not _is_table(slots, len(xs) - 1, is_ruled=len(rules) >= 2, size=size):
        return None
    _span_the_head(slots, len(xs) - 1, nearby)
    inner = [(base_of(rows[start - 1]) + base_of(rows[start])) / 2 - 0.35 * size for start in starts[1:]]
    phrases = [phrase for row in rows for phrase in row]
    left, right = min(phrase.left for phrase in phrases), max(phrase.right for phrase in phrases)
    ys = [top - 1.2 * size, *inner, base_of(rows[-1]) + 0.5 * size]
    return Grid([left - 0.2 * size, *xs[1:-1], right + 0.2 * size], ys, slots)


def _cut(phrase: Phrase, xs: Sequence[float], level: LevelPage) -> list[Phrase]:
    """Where columns stand close, two cells can pass for one phrase."""
    if len(columns_under(phrase, xs)) == 1:
        return [phrase]
    tokens, least = phrase.tokens, _TIGHT_GAP * level.least_gap(phrase.size)
    gaps = {index: after.left - before.right for index, (before, after) in enumerate(pairwise(tokens), 1)}
    in_channels = [i for i in gaps if index_at(xs, tokens[i - 1].right - least) != index_at(xs, tokens[i].left + least)]
    space = max((gap for index, gap in gaps.items() if index not in in_channels), default=0)
    cuts = [index for index in in_channels if gaps[index] > max(least, 1.3 * space)]
    return [Phrase(tokens[start:end]) for start, end in pairwise([0, *cuts, len(tokens)])]


def _is_spanning_head(row: Sequence[Phrase], rows: Rows, xs: Sequence[float], level: LevelPage) -> bool:
    """A lone phrase above some of the later columns. One centred on all is a title, unless it has a rule above."""
    size, base = level.size, base_of(row)
    is_under_rule = any(
        0 < base - rule.at < 3 * size and rule.share_of(xs[0], xs[-1]) > 0.9 for rule in level.horizontals
    )
    pitch = max(base_of(lower) - base_of(upper) for upper, lower in pairwise(rows[:4]))
    is_close = base_of(rows[0]) - base_of(row) < 1.2 * pitch
    is_inside = row[0].left > xs[1] - size and row[-1].right < xs[-1] + size
    is_centred = abs(2 * row[0].middle - xs[0] - xs[-1]) < size
    is_title = (is_centred and not is_under_rule) or CAPTION.match(row[0].text)
    return is_close and is_inside and not is_title and not any(phrase.is_number for phrase in rows[0][:1])


def _is_first_line(row: Sequence[Phrase], below: Sequence[Phrase], xs: Sequence[float]) -> bool:
    """Of a head whose other cells have only their last line."""
    under = [phrase for phrase in below if columns_under(phrase, xs) == columns_under(row[0], xs)]
    is_close = base_of(below) - base_of(row) < WIDEST_LEADING * row[0].size
    return len(row) == 1 and is_close and any(phrase.text[0].islower() or phrase.text[0] == "(" for phrase in under)


def _is_last_row(row: Sequence[Phrase], rows: Rows, xs: Sequence[float], size: float) -> bool:
    """A lone number that goes on a column of numbers, in step with the rows. Its other cells are empty."""
    number, under = row[0], columns_under(row[0], xs)
    above = [phrase for upper in rows[-2:] for phrase in upper if columns_under(phrase, xs) == under]
    if len(row) > 1 or len(rows) < 3 or len(above) < 2 or not all(phrase.is_number for phrase in (number, *above)):
        return False
    pitch = base_of(rows[-1]) - base_of(rows[-2])
    is_in_step = abs(base_of(row) - base_of(rows[-1]) - pitch) < 0.15 * pitch
    offsets = (number.left - above[-1].left, number.middle - above[-1].middle, number.right - above[-1].right)
    return is_in_step and min(map(abs, offsets)) < _ALIGNED * size


def _further_lines(rows: Rows, xs: Sequence[float], size: float) -> Iterator[Sequence[Phrase]]:
    for upper, lower in pairwise(rows):
        is_inside = lower[0].left > xs[0] - size and lower[0].right < xs[-1] + 3 * size
        is_close = base_of(lower) - base_of(upper) < WIDEST_LEADING * size
        if len(lower) > 1 or len(columns_under(lower[0], xs)) > 1 or not (is_inside and is_close):
            return
        yield lower


def _slots(row: int, phrases: Sequence[Phrase], xs: Sequence[float]) -> list[Slot]:
    slots: list[Slot] = []
    for phrase in sorted(phrases, key=lambda phrase: columns_under(phrase, xs)[0]):
        under = columns_under(phrase, xs)
        if not slots or under[0] >= slots[-1].column + slots[-1].column_span:
            slots.append(Slot(row, under[0]))
        slots[-1].column_span = max(slots[-1].column_span, under.stop - slots[-1].column)
        slots[-1].phrases.append(phrase)
    return slots


def _is_table(slots: Sequence[Slot], width: int, is_ruled: bool, size: float) -> bool:
    """Not a list, not columns of running text, and not gaps that happen to lie above each other."""
    rows = [list(row) for _, row in groupby(slots, lambda slot: slot.row)]
    columns: list[list[Phrase]] = [[] for _ in range(width)]
    for slot in slots:
        columns[slot.column] += slot.phrases[:1] * (slot.column_span == 1)
    filled = sum(len(row) > 1 for row in rows)
    has_numbers = any(sum(phrase.is_number for phrase in column) >= max(2, len(column) / 2) for column in columns)
    needed = 2 if is_ruled and width > 2 else 3 if has_numbers or is_ruled or width > 2 else 4
    if filled < max(needed, 0.5 * len(rows)) or sum(map(len, columns)) < 0.75 * len(slots):
        return False
    if width == 2 and sum(list_marker(phrase.text) is not None for phrase in columns[0]) > 0.9 * len(columns[0]):
        return False
    wordy = [2 * sum(phrase.is_wordy for phrase in column) > len(column) for column in columns]
    if sum(wordy) > 1 and not (has_numbers or is_ruled) and 2 * sum(wordy) > width:
        return False
    words = [token.word for slot in slots for phrase in slot.phrases for token in phrase.tokens]
    is_legible = median(word.confidence for word in words) > 0.5
    aligned = sum(len(column) for column in columns if _is_aligned(column, size))
    return is_legible and aligned > 0.75 * sum(map(len, columns))


def _is_aligned(column: Sequence[Phrase], size: float) -> bool:
    """By its left or right edge or its middle. Numbers may hang on their decimal points, and the head is free."""
    if 2 * sum(phrase.is_number for phrase in column) > len(column) >= 3:
        return True
    sides = np.array([(phrase.left, phrase.middle, phrase.right) for phrase in column]).reshape(-1, 3)
    if len(sides) < 2:
        return False
    on_line = (np.abs(sides - np.median(sides, axis=0)) < _ALIGNED * size).sum(axis=0).max()
    return bool(on_line >= max(2, 0.7 * (len(column) - 1)))


def _span_the_head(slots: list[Slot], width: int, rules: Sequence[Rule]) -> None:
    """In a head of two rows, an upper cell spans the free columns that it is centred on, or that its rule covers."""
    upper, lower = ([slot for slot in slots if slot.row == row] for row in (0, 1))
    if len(lower) < 2 or len(upper) == width or all(slot.phrases[0].is_number for slot in lower[1:]):
        return
    columns: dict[int, list[Phrase]] = {slot.column: [] for slot in lower if slot.column}
    for slot in slots:
        if slot.row and slot.column_span == 1 and slot.column in columns:
            columns[slot.column] += slot.phrases
    sides = {c: (min(p.left for p in column), max(p.right for p in column)) for c, column in columns.items() if column}
    for index, slot in enumerate(upper):
        low = upper[index - 1].column + upper[index - 1].column_span if index else 0
        high = upper[index + 1].column if index + 1 < len(upper) else width
        free = {column: extent for column, extent in sides.items() if low <= column < high}
        label, floor = slot.phrases[-1], min(phrase.base for cell in lower for phrase in cell.phrases)
        beneath = [rule for rule in rules if label.base < rule.at < floor and rule.start < label.middle < rule.end]
        if slot.column and (span := _columns_of_label(slot, free, beneath)):
            slot.column, slot.column_span = span[0], span[-1] - span[0] + 1
    if any(slot.column_span > 1 for slot in upper):
        taken = {column for slot in upper for _, column in slot.places}
        covered = {column for slot in lower for _, column in slot.places}
        for slot in upper:
            slot.row_span += covered.isdisjoint(column for _, column in slot.places)
        for slot in lower:
            if taken.isdisjoint(column for _, column in slot.places):
                slot.row, slot.row_span = 0, 2


def _columns_of_label(slot: Slot, free: dict[int, tuple[float, float]], beneath: Sequence[Rule]) -> list[int]:
    """`free` has the left and right of each column that it may take. Of equally good spans, the widest wins."""
    label, end = slot.phrases[0], slot.column + slot.column_span
    if beneath:
        free = {column: sides for column, sides in free.items() if beneath[0].share_of(*sides) > 0.5}
    misses = {
        (first, last): abs(free[first][0] + free[last][1] - 2 * label.middle)
        for first in free
        for last in free
        if first <= slot.column and last >= end - 1
    }
    least = min(misses.values(), default=0)
    good = [span for span, miss in misses.items() if miss <= least + 2 * label.size]
    return list(max(good, key=lambda span: span[1] - span[0], default=()))
