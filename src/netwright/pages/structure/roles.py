"""The role of each piece of text outside the tables, from its size, its place and how it begins."""

from collections.abc import Sequence, Set
from statistics import median

from netwright.pages.document import Region
from netwright.pages.structure.footnotes import with_footnotes
from netwright.pages.structure.furniture import find_furniture
from netwright.pages.structure.headings import mark_captions_and_headings, without_run_in_heading
from netwright.pages.structure.level import LevelPage, Phrase, Token
from netwright.pages.structure.lists import with_lists
from netwright.pages.structure.passages import LONGEST_HEADING, size_of

_ABOVE_A_TABLE = 1.35  # times the size of its cells; ordinary text is often somewhat larger than they


def text_regions(level: LevelPage, in_tables: Set[Token]) -> list[tuple[int, Region]]:
    """Each with the place of its first word in the reading order."""
    lines = [[token for token in tokens if token not in in_tables] for tokens in level.lines]
    if not any(lines):
        return []
    wholes = [Phrase(tokens) for tokens in lines if tokens]
    body = _body_size(wholes, in_tables)
    furniture = list(find_furniture(level, in_tables, body))
    set_aside = {token for passage in furniture for line in passage.lines for token in line.tokens}
    remaining = iter([token for token in tokens if token not in set_aside] for tokens in lines)
    paragraphs = [[next(remaining) for _ in paragraph.lines] for paragraph in level.page.paragraphs]
    passages = with_lists([[Phrase(line) for line in paragraph if line] for paragraph in paragraphs], body)
    passages = [part for passage in passages for part in without_run_in_heading(passage, body)]
    passages = with_footnotes(passages, level, body)
    # Where small print is in the majority, the ordinary text must not pass for headings.
    everything = [phrase for line in level.phrases for phrase in line]
    is_full = sum(len(phrase.text) for phrase in everything) > 6 * LONGEST_HEADING
    mark_captions_and_headings(passages, level, max(body, size_of(everything, 0.75)) if is_full else body)
    placed = []
    for passage in (*furniture, *passages):
        tokens = [token for line in passage.lines for token in line.tokens]
        region = Region(passage.role, level.lines_of(tokens), passage.level, passage.marker)
        placed.append((min(token.order for token in tokens), region))
    return placed


def _body_size(lines: Sequence[Phrase], in_tables: Set[Token]) -> float:
    """That of the text outside the tables, unless this is only a title above them."""
    size = size_of(lines)
    if not in_tables or sum(len(line.text) for line in lines) > LONGEST_HEADING:
        return size
    cells = median(token.size for token in in_tables)
    return cells if size > _ABOVE_A_TABLE * cells else size
