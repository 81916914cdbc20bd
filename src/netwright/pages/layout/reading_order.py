"""The order in which a page is read.

The tallest gutter parts a region into what is above it, its left, its right and what is below, and so on inwards. A
gutter ends at a rule or a heading across it, and runs on past what the columns flow round. A region with no gutter is
read row by row. Lengths are in line heights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from netwright.pages.boxes import Boxes, Indices, Mask, quantile
from netwright.pages.layout.columns import BLANK, NARROW, WIDE, Text, are_columns, facing, with_labels_joined
from netwright.pages.layout.stacks import Cell, as_one, row_by_row

_OVERHANG = 2.5  # by which a line may reach past a gutter, as on a crooked page
_MOST_GUTTERS = 16  # that are tried in one region
_DEEPEST = 60
_HEADING = 1.25  # times the size of the text
_PICTURE = 8  # of white, that a picture has left
_ONE_SIZE = 0.92  # of the larger
_NO_RULES = Boxes.of([])


@dataclass(frozen=True)
class _Gutter:
    """It parts the cells `beside` it at `x`. The `insets` lie across it."""

    x: float
    top: float
    bottom: float
    beside: Indices
    insets: Indices
    merit: float


def in_reading_order(
    cells: Sequence[Cell], across: Boxes = _NO_RULES, down: Boxes = _NO_RULES, ink: Boxes | None = None
) -> list[list[Cell]]:
    """`across` and `down` are the page's rules. `ink` has its marks, which tell a picture from bare paper.

    For a page that is read from the right, give all of it mirrored.
    """
    groups = with_labels_joined(Text(cells, across), down)
    text, lines = Text([as_one(group) for group in groups], across), []
    regions = [(np.arange(len(groups)), 0)]
    while regions:
        region, depth = regions.pop()
        gutters = _Region(text, region, across, down, ink).gutters() if len(region) > 2 and depth < _DEEPEST else ()
        if gutter := max(gutters, key=lambda gutter: gutter.merit, default=None):
            regions += [(part, depth + 1) for part in reversed(_parted(text, region, gutter)) if len(part)]
        else:
            lines += row_by_row([cell for index in region.tolist() for cell in groups[index]])
    return lines


def _parted(text: Text, region: Indices, gutter: _Gutter) -> list[Indices]:
    boxes, stacks = text.boxes[region], text.stacks[region]
    above, left, right, inset, below = range(5)
    is_beside, sides = np.isin(region, gutter.beside), np.where(boxes.x < gutter.x, left, right)
    parts = np.where(is_beside, sides, np.where(boxes.y < (gutter.top + gutter.bottom) / 2, above, below))
    parts[np.isin(region, gutter.insets)] = inset
    is_across = _crosses(boxes, gutter.x)
    # Text that is full width above or below, and narrower here, flows round what is on the other side.
    flows = is_beside & text.is_prose[region] & np.isin(stacks, stacks[is_across & ~is_beside])
    for side, other in ((left, right), (right, left)):
        if flows[parts == side].mean() > 0.5 and not flows[parts == other].any():
            is_wrapped = np.isin(stacks, stacks[flows & (parts == side)])
            if boxes.width[is_wrapped & is_across].sum() > 2 * boxes.width[is_wrapped].max():
                return [region[parts != other], region[parts == other]]
    if (parts == below).any():  # A heading does not end a column, but belongs to what follows.
        is_small = boxes.height < _HEADING * quantile(boxes.height[is_beside], 0.5)
        for side in (left, right):
            if ((parts == side) & is_small & text.is_prose[region]).any():
                end = boxes.bottom[(parts == side) & is_small].max()
                parts[(parts == side) & (boxes.top > end)] = below
    # A column further off may run on past the gutter's end, and is not cut there.
    is_further = np.minimum(np.abs(boxes.left - gutter.x), np.abs(boxes.right - gutter.x)) > NARROW * boxes.height
    runs_on = is_further & text.is_prose[region] & (parts == below) & ~np.isin(stacks, stacks[is_across])
    runs_on &= np.isin(text.blocks[region], text.blocks[region[is_beside]])
    parts[runs_on] = sides[runs_on]
    return [region[parts == part] for part in range(5)]


def _crosses(boxes: Boxes, x: float) -> Mask:
    return np.minimum(x - boxes.left, boxes.right - x) > np.minimum(_OVERHANG * boxes.height, 0.2 * boxes.width)


class _Region:
    """Cells are counted within the region here, from top to bottom, and within the page in a `_Gutter`."""

    def __init__(self, text: Text, cells: Indices, across: Boxes, down: Boxes, ink: Boxes | None) -> None:
        self._ink = ink
        self._text, self._cells = text, cells[np.argsort(text.boxes.y[cells], kind="stable")]
        self._boxes = boxes = text.boxes[self._cells]
        self._is_prose, self._widths = text.is_prose[self._cells], text.widths[self._cells]
        self._size = quantile(boxes.height, 0.5, boxes.width + 1)
        self._across, self._down = across[(across.y > boxes.y[0]) & (across.y < boxes.y[-1])], down
        self._left, self._right = facing(boxes, _OVERHANG * self._size)

    def gutters(self) -> Iterator[_Gutter]:
        a, b = self._boxes[self._left], self._boxes[self._right]
        places = b.left - np.clip((b.left - a.right) / 2, 0, self._size)
        bins, owners = np.unique(places // self._size, return_inverse=True)
        weights = np.bincount(owners, np.minimum(a.width, b.width), len(bins))
        for index in np.argsort(-weights, kind="stable")[:_MOST_GUTTERS].tolist():
            x = quantile(places[owners == index], 0.5)
            for top, bottom, beside, insets in self._channels(x):
                for section in self._sections(x, beside):
                    start = top if section[0] == beside[0] else self._boxes.top[section].min()
                    end = bottom if section[-1] == beside[-1] else self._boxes.bottom[section].max()
                    within = insets[(self._boxes.y[insets] > start) & (self._boxes.y[insets] < end)]
                    if gutter := self._gutter(x, start, end, section, within):
                        yield gutter

    def _facing(self, x: float, cells: Indices) -> tuple[Indices, Indices]:
        """The pairs among these that face each other across `x`."""
        is_among = np.zeros(len(self._cells), np.bool_)
        is_among[cells] = True
        middles = self._boxes.x
        chosen = is_among[self._left] & is_among[self._right] & (middles[self._left] < x) & (middles[self._right] >= x)
        return self._left[chosen], self._right[chosen]

    def _gutter(self, x: float, top: float, bottom: float, beside: Indices, insets: Indices) -> _Gutter | None:
        left, right = self._facing(x, beside)
        if not len(left):
            return None
        a, b, boxes = self._boxes[left], self._boxes[right], self._boxes[beside]
        rules = self._down[(self._down.x > quantile(a.right, 0.5)) & (self._down.x < quantile(b.left, 0.5))]
        ruled = (np.minimum(rules.bottom, a.bottom.max()) - np.maximum(rules.top, a.top.min())).clip(0).sum()
        is_ruled = bool(ruled > 0.5 * (a.bottom.max() - a.top.min()))
        if not are_columns(self._text, self._cells[left], self._cells[right], is_ruled):
            return None
        # Of gutters of one height, the best is ruled, or wide, and nothing reaches into it.
        width = min(quantile(b.left - a.right, 0.2) / self._size, _PICTURE) / _PICTURE
        grazed = ((boxes.left < x) & (boxes.right > x)).mean()
        merit = (bottom - top) / self._size + is_ruled + width - grazed - bool(len(insets))
        return _Gutter(x, top, bottom, self._cells[beside], self._cells[insets], merit)

    def _channels(self, x: float) -> Iterator[tuple[float, float, Indices, Indices]]:
        """The stretches between what ends a gutter at `x`: top, bottom, the cells beside each, and its insets."""
        boxes, rules, reach = self._boxes, self._across, _OVERHANG * self._size
        is_across = _crosses(boxes, x)
        (crossing,), (others,) = np.nonzero(is_across), np.nonzero(~is_across)
        ends = rules.y[(rules.left < x - reach) & (rules.right > x + reach)].tolist()
        is_inset = np.zeros(len(boxes), np.bool_)
        breaks = np.flatnonzero(np.diff(boxes.y[crossing]) > 3 * boxes.height[crossing[1:]]) + 1
        for group in np.split(crossing, breaks) if len(crossing) else ():
            if self._is_inset(x, group, others):
                is_inset[group] = True
            elif not self._is_stray(x, group, others):
                ends += boxes.y[group].tolist()
            else:
                is_across[group] = False
        for top, bottom in pairwise([boxes.top.min(), *sorted(ends), boxes.bottom.max()]):
            cells = np.arange(np.searchsorted(boxes.y, top, "right"), np.searchsorted(boxes.y, bottom))
            if len(beside := cells[~is_across[cells]]) > 2:
                yield top, bottom, beside, cells[is_inset[cells]]

    def _around(self, x: float, group: Indices, others: Indices) -> tuple[float, float] | None:
        """The white above and below some lines across `x`, if there are columns of prose on both sides of them."""
        boxes, place = self._boxes, np.searchsorted(others, [group[0], group[-1]])
        above, below = others[max(place[0] - 12, 0) : place[0]], others[place[1] : place[1] + 12]
        for cells in (above, below):
            is_left = boxes.x[cells[self._is_prose[cells]]] < x
            if is_left.all() or not is_left.any():
                return None
        return boxes.top[group].min() - boxes.bottom[above].max(), boxes.top[below].min() - boxes.bottom[group].max()

    def _is_stray(self, x: float, group: Indices, others: Indices) -> bool:
        """Two lines that were joined by mistake have no more white round them than any other."""
        if len(group) > 1 or self._boxes.height[group[0]] > _HEADING * self._size:
            return False
        white = self._around(x, group, others)
        return white is not None and max(white) < (self._text.leading + BLANK / 2) * self._size

    def _is_inset(self, x: float, group: Indices, others: Indices) -> bool:
        """A caption or a quotation that the columns flow round, or the caption of a picture that they pass behind."""
        boxes = self._boxes
        top, bottom = boxes.top[group].min(), boxes.bottom[group].max()
        level = others[slice(*np.searchsorted(boxes.y[others], [top - self._size, bottom + self._size]))]
        level = level[self._is_prose[level] | (self._widths[level] >= NARROW)]
        if (boxes.right[level] <= boxes.left[group].min()).any() and (
            boxes.left[level] >= boxes.right[group].max()
        ).any():
            return True
        if len(group) > 4 or quantile(boxes.height[group], 0.5) > 1.05 * self._size:
            return False
        white = self._around(x, group, others)
        return white is not None and max(white) > _PICTURE * self._size

    def _sections(self, x: float, cells: Indices) -> Iterator[Indices]:
        """Without running heads, feet and tables, which leave the channel free by chance. A new article begins one."""
        boxes = self._boxes[cells]
        white = np.minimum.accumulate(boxes.top[::-1])[::-1][1:] - np.maximum.accumulate(boxes.bottom)[:-1]
        blank = np.full(len(white), BLANK)
        blank[:2] = blank[-2:] = BLANK / 2  # A running head or foot may stand close.
        (starts,) = np.nonzero(white > (self._text.leading + blank) * self._size)
        bands, gaps = np.split(cells, starts + 1), white[starts] / self._size
        first, last = 0, len(bands) - 1
        while first < last and self._is_head(x, bands[first], gaps[first], cells[cells > bands[first][-1]][:200]):
            first += 1
        while first < last and self._is_foot(x, bands[last], gaps[last - 1], cells[cells < bands[last][0]]):
            last -= 1
        has_prose = self._is_prose[cells].any()
        section: list[Indices] = []
        for number, (band, following) in enumerate(pairwise([*bands[first : last + 1], cells[:0]]), first):
            is_table = has_prose and self._is_table(x, band)
            is_tier = bool(section) and self._begins_tier(section[-1], band, gaps[number - 1])
            if section and (is_table or is_tier or self._begins_article(x, np.concatenate([band, following]))):
                yield np.concatenate(section)
                section = []
            if not is_table:
                section.append(band)
        if section:
            yield np.concatenate(section)

    def _is_body(self, band: Indices) -> bool:
        pitches = np.ptp(self._boxes.bottom[band]) / ((1 + self._text.leading) * self._size)
        return bool(pitches > (0.7 if self._is_prose[band].any() else 2.5))

    def _is_head(self, x: float, band: Indices, gap: float, rest: Indices) -> bool:
        """The headings of columns stand close above them, at their left edge or their middle."""
        if self._is_body(band):
            return False
        heads, column = (self._boxes[cells[self._boxes.x[cells] >= x]] for cells in (band, rest))
        if not len(heads) or not len(column):
            return True
        column = column[column.left < quantile(column.left, 0.1) + NARROW * self._size]
        left, right = quantile(column.left, 0.2), quantile(column.right, 0.8)
        is_aligned = np.minimum(np.abs(heads.left - left), np.abs(heads.x - (left + right) / 2)) < 2 * self._size
        is_caption = self._widths[band].max() >= WIDE and len(heads) == len(band)
        return not (is_aligned.any() and (gap < _PICTURE / 2 or is_caption))

    def _is_foot(self, x: float, band: Indices, gap: float, rest: Indices) -> bool:
        """A line close under a column that is longer than the next is still that column's."""
        above = self._boxes[rest]
        lead = above.bottom.max() - above.bottom[above.x >= x].max(initial=-np.inf)
        is_paragraph = gap < _PICTURE / 2 and self._widths[band].max() >= NARROW and lead > 3 * self._size
        return not (self._is_body(band) or is_paragraph)

    def _is_table(self, x: float, band: Indices) -> bool:
        if len(band) < 6 or self._is_prose[band].mean() > 0.5:
            return False
        left, right = self._facing(x, band)
        return len(left) >= 3 and not are_columns(self._text, self._cells[left], self._cells[right], False)

    def _begins_tier(self, above: Indices, band: Indices, gap: float) -> bool:
        """White across three columns at once is no chance, unless white parts all their paragraphs. Across two, it
        takes two bare lines, and text of one size: footnotes may begin level too."""
        if min(len(above), len(band)) < 12:
            return False
        boxes = self._boxes
        last, first = boxes.bottom[above].max(), boxes.top[band].min()
        ending = above[(boxes.bottom[above] > last - 3 * self._size) & self._is_prose[above]]
        beginning = band[boxes.top[band] < first + 3 * self._size]
        columns = min(len(np.unique(self._text.stacks[self._cells[cells]])) for cells in (ending, beginning))
        pitch, sizes = 1 + self._text.leading, [quantile(boxes.height[cells], 0.5) for cells in (above, band)]
        is_wide = gap > self._text.leading + 1.5 * pitch and min(sizes) > _ONE_SIZE * max(sizes)
        is_bare = is_wide and self._is_bare(last, first)
        is_enough = (columns >= 3 and gap <= _PICTURE) or (columns >= 2 and is_bare)
        return bool(is_enough and self._text.blank_lines < 0.05)

    def _is_bare(self, top: float, bottom: float) -> bool:
        """Whether less than a letter's worth of ink lies between these levels, hanging letters aside."""
        if (ink := self._ink) is None:
            return False
        is_within = (ink.x > self._boxes.left.min()) & (ink.x < self._boxes.right.max())
        ink = ink[is_within & (ink.y > top + self._size / 2) & (ink.y < bottom - self._size / 2)]
        return bool((ink.width * ink.height).sum() < self._size**2)

    def _begins_article(self, x: float, cells: Indices) -> bool:
        """A heading on the left alone, under which both columns begin again."""
        heading, boxes = self._boxes[cells[0]], self._boxes[cells[:12]]
        tops = boxes.top[boxes.x >= x]
        stands_out = heading.height >= _HEADING * self._size or self._widths[cells[0]] < NARROW
        if heading.x >= x or not stands_out or not len(tops):
            return False
        return bool(0 < tops.min() - heading.bottom < 3 * heading.height)
