"""A page as regions in reading order. Each of its words is in exactly one."""

from netwright.pages.document import Page, Region
from netwright.pages.structure.aligned import aligned_grids
from netwright.pages.structure.level import LevelPage
from netwright.pages.structure.roles import text_regions
from netwright.pages.structure.ruled import ruled_grids


def regions_of(page: Page) -> tuple[Region, ...]:
    level = LevelPage(page)
    phrases = [phrase for line in level.phrases for phrase in line]
    grids = list(ruled_grids(level, phrases))
    in_tables = {token for grid in grids for token in grid.tokens}
    for grid in aligned_grids(level, [phrase for phrase in phrases if phrase.tokens[0] not in in_tables]):
        if in_tables.isdisjoint(grid.tokens):
            grids.append(grid)
            in_tables.update(grid.tokens)
    placed = text_regions(level, in_tables)
    for grid in grids:
        table = grid.table(level)
        lines = tuple(line for cell in table.cells for line in cell.lines)
        placed.append((min(token.order for token in grid.tokens), Region("table", lines, table=table)))
    return tuple(region for _, region in sorted(placed, key=lambda pair: pair[0]))
