"""The items of lists."""

from collections.abc import Sequence, Set
from itertools import pairwise

from netwright.pages.structure.level import WIDEST_LEADING, Phrase
from netwright.pages.structure.markers import BULLETS, Marker, list_marker
from netwright.pages.structure.passages import Passage, is_raised

_INDENT = 0.7  # sizes of the body text
_LOOK_BACK = 8  # markers of one style, among which the previous item is sought; a nested list may lie between


def with_lists(paragraphs: Sequence[Sequence[Phrase]], body: float) -> list[Passage]:
    """The paragraphs as passages, with each item of a list as one of its own."""
    lines = [line for paragraph in paragraphs for line in paragraph]
    firsts = {paragraph[0] for paragraph in paragraphs if paragraph}
    items = _first_lines_of_items(lines, firsts, body)
    passages: list[Passage] = []
    indents: list[float] = []
    for index, line in enumerate(lines):
        item = passages[-1].lines if passages and passages[-1].role == "list-item" else None
        if line in items:
            indents = [x for x in indents if x < line.left - 1.5 * body] if item and line.base > item[-1].base else []
            indents.append(line.left)
            passages.append(Passage([line], "list-item", len(indents), line.tokens[0].word.text))
        elif item and _continues_item(item, line, line in firsts, body):
            margin = max((o.right for o in lines[max(index - 6, 0) : index] if o.left < line.right), default=line.left)
            had_room = item[-1].right + 3 * body + line.tokens[0].right - line.left < margin
            if had_room and line.text[0].isupper() and line.left > item[0].left + _INDENT * body:
                passages.append(Passage([line], "list-item", passages[-1].level))  # whose bullet was not read
            else:
                item.append(line)
        elif item or line in firsts:
            passages.append(Passage([line]))
        else:
            passages[-1].lines.append(line)
    return passages


def _first_lines_of_items(lines: Sequence[Phrase], firsts: Set[Phrase], body: float) -> set[Phrase]:
    """An item begins with a marker that has a fellow, and its further lines do not start to the left of that."""
    markers = {line: marker for line in lines if (marker := _marker_of(line))}
    for line, below in pairwise(lines):
        is_outdented = (
            below.left < line.left - _INDENT * body and 0 < below.base - line.base < WIDEST_LEADING * line.size
        )
        if is_outdented and below not in markers and below not in firsts:
            markers.pop(line, None)
    items: set[Phrase] = set()
    latest: dict[str, list[tuple[Phrase, Marker]]] = {}  # by style
    for line, marker in markers.items():
        for other, earlier in latest.setdefault(marker.style, [])[-_LOOK_BACK:]:
            follows = marker.number is None or marker.number - 1 == earlier.number
            if follows and (marker.number or abs(line.tokens[1].left - other.tokens[1].left) < _INDENT * body):
                items |= {line, other}
        latest[marker.style].append((line, marker))
    # A lone bullet is an item too, unless it might be a letter, a dash or a footnote's star.
    items |= {line for line in markers if line.tokens[0].word.text in set(BULLETS) - set("*+–-·")}
    if any(markers[line].number is None for line in items):
        items |= {line for line, marker in markers.items() if not marker.number and len(line.tokens[0].word.text) == 1}
    return items


def _marker_of(line: Phrase) -> Marker | None:
    if len(line.tokens) < 2:
        return None
    first = line.tokens[0]
    # Few models have bullets, and they read one as any small round letter. But no letter floats.
    height, width = first.bottom - first.top, first.right - first.left
    floats = first.base - first.bottom > 0.08 * first.size and not is_raised(first)
    is_round = 0.7 * height < width < 1.4 * height and height > 0.15 * first.size
    if sum(map(str.isalnum, first.word.text)) <= 1 and floats and is_round and width < 0.75 * first.size:
        return Marker("bullet")
    return list_marker(first.word.text)


def _continues_item(item: Sequence[Phrase], line: Phrase, begins_paragraph: bool, body: float) -> bool:
    hangs = any(abs(line.left - token.left) < _INDENT * body for token in item[0].tokens[1:2])
    is_next = 0 < line.base - item[-1].base < WIDEST_LEADING * max(line.size, item[-1].size)
    return is_next and (hangs or (not begins_paragraph and item[-1].width > 0.8 * line.width))
