"""The role of each piece of text outside the tables, from its size, its place and how it begins."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

from netwright.pages.document import Region, Role
from netwright.pages.structure.level import LevelPage, Phrase, Token, base_of, text_rows
from netwright.pages.structure.markers import BULLETS, CAPTION, CHAPTER, NOTE, PAGE_NUMBER, SECTION, Marker, list_marker

# Against the size of the body text.
_SMALLER, _LARGER, _TITLE = 0.91, 1.17, 1.55
_SAME_SIZE = 1.1
# In sizes of the body text.
_INDENT = 0.7
_PICTURE = 9.0  # an empty space this tall holds one
_MARGIN = 0.14  # of the page's height, in which running heads and feet lie
_LEAST_LINES = 4  # on a page that has a running head or a number
_LONGEST_HEADING = 110  # characters
_STOPS = tuple(".,;:!?-¬⸗。、")


@dataclass(eq=False)
class _Passage:
    """Lines that get one role."""

    lines: list[Phrase]
    role: Role = "paragraph"
    level: int = 0
    marker: str = ""

    @cached_property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @cached_property
    def size(self) -> float:
        return _size_of(self.lines)

    @cached_property
    def left(self) -> float:
        return min(line.left for line in self.lines)

    @cached_property
    def right(self) -> float:
        return max(line.right for line in self.lines)

    def shares_column(self, other: "_Passage") -> bool:
        return self.left < other.right and other.left < self.right


def text_regions(level: LevelPage, in_tables: Set[Token]) -> list[tuple[int, Region]]:
    """Each with the place of its first word in the reading order."""
    lines = [[token for token in tokens if token not in in_tables] for tokens in level.lines]
    if not any(lines):
        return []
    wholes = [Phrase(tokens) for tokens in lines if tokens]
    body = _size_of(wholes)
    furniture = list(_furniture(level, in_tables, body))
    set_aside = {token for passage in furniture for line in passage.lines for token in line.tokens}
    remaining = iter([token for token in tokens if token not in set_aside] for tokens in lines)
    paragraphs = [[next(remaining) for _ in paragraph.lines] for paragraph in level.page.paragraphs]
    passages = _with_lists([[Phrase(line) for line in paragraph if line] for paragraph in paragraphs], body)
    passages = [part for passage in passages for part in _without_run_in_heading(passage, body)]
    passages = _with_footnotes(passages, level, body)
    # Where small print is in the majority, the ordinary text must not pass for headings.
    everything = [phrase for line in level.phrases for phrase in line]
    is_full = sum(len(phrase.text) for phrase in everything) > 6 * _LONGEST_HEADING
    _mark_captions_and_headings(passages, level, max(body, _size_of(everything, 0.75)) if is_full else body)
    placed = []
    for passage in (*furniture, *passages):
        tokens = [token for line in passage.lines for token in line.tokens]
        region = Region(passage.role, level.lines_of(tokens), passage.level, passage.marker)
        placed.append((min(token.order for token in tokens), region))
    return placed


def _size_of(lines: Sequence[Phrase], share: float = 0.5) -> float:
    """The size that this share of the characters do not pass."""
    remaining = share * sum(len(line.text) for line in lines)
    for line in sorted(lines, key=lambda line: line.size):
        if (remaining := remaining - len(line.text)) <= 0:
            break
    return line.size


def _furniture(level: LevelPage, in_tables: Set[Token], body: float) -> Iterator[_Passage]:
    """Running heads and feet, and page numbers: the first and last rows, if they stand apart or hold a number."""
    rows = text_rows(phrase for line in level.phrases for phrase in line)
    if len(rows) < _LEAST_LINES:
        return
    pitch = median(base_of(lower) - base_of(upper) for upper, lower in pairwise(rows))
    ends: dict[Role, tuple[list[list[Phrase]], float]]
    ends = {"header": (rows, level.top), "footer": (rows[::-1], level.bottom)}
    for role, (inwards, edge) in ends.items():
        for row, following in pairwise(inwards[:3]):
            if any(phrase.tokens[0] in in_tables for phrase in row):
                break
            gap = abs(base_of(row) - base_of(following)) / max(pitch, 1.5 * body)
            is_in_margin = abs(base_of(row) - edge) < _MARGIN * (level.bottom - level.top)
            passages = _furniture_in(row, role, gap, is_in_margin, following, body)
            yield from passages
            if not passages or any(passage.role != "page-number" for passage in passages):
                break


def _furniture_in(
    row: Sequence[Phrase], role: Role, gap: float, is_in_margin: bool, following: Sequence[Phrase], body: float
) -> list[_Passage]:
    """`gap` is the distance to the `following` row, in usual distances between lines."""
    text = " ".join(phrase.text for phrase in row)
    if PAGE_NUMBER.fullmatch(text) and (len(row) == 1 or not text.replace(" ", "").isdigit()):
        is_chapter = role == "header" and (_size_of(row) > _TITLE * body or not (is_in_margin or text.strip("IVXLC.")))
        return [] if is_chapter else [_Passage(list(row), "page-number")]
    if _size_of(row) > _LARGER * body or len(text) > 2 * _LONGEST_HEADING or CAPTION.match(text):
        return []
    if sum(map(str.isalpha, text)) < 3:
        return []
    if len(row) == 1 and is_in_margin and gap > 1.4 and text.isupper() and not CHAPTER.match(text):
        row = _with_number_apart(row[0])
    numbers = [phrase for phrase in (row[0], row[-1]) if PAGE_NUMBER.fullmatch(phrase.text)]
    numbers = [phrase for phrase in numbers if not re.fullmatch(r"(1[5-9]|20)[0-9]{2}", phrase.text)]  # not a year
    is_number_apart = bool(numbers) and (text.isupper() or row[-1].left - row[0].right > 3 * body)
    if role == "footer" and NOTE.match(text) and not is_number_apart:
        return []
    is_small = _size_of(row) < _SMALLER * body
    # A page that begins in mid-sentence has no heading above that.
    interrupts = role == "header" and following[0].text[0].islower() and (text.isupper() or gap > 1.5)
    stands_apart = gap > 1.4 and is_in_margin and (is_small or len(row) > 1) and len(text) < _LONGEST_HEADING
    is_sentence = role == "footer" and text.endswith(".") and len(row) == 1 and not is_small
    if is_sentence or not ((numbers and gap > 1.15) or interrupts or (stands_apart and not CHAPTER.match(text))):
        return []
    if not numbers and max(len(phrase.text) for phrase in row) > 0.9 * max(len(p.text) for p in following) > 30:
        return []  # the first line of a paragraph, or of one in each column
    passages: list[_Passage] = []
    for before, phrase in zip([None, *row], row, strict=False):
        if before and before not in numbers and phrase not in numbers and phrase.left - before.right < 4 * body:
            passages[-1].lines.append(phrase)
        else:
            passages.append(_Passage([phrase], "page-number" if phrase in numbers else role))
    return passages


def _with_number_apart(line: Phrase) -> list[Phrase]:
    """A page number may stand only a space from its running head. A year is none."""
    tokens = line.tokens
    for number, rest in ((tokens[:1], tokens[1:]), (tokens[-1:], tokens[:-1])) if len(tokens) > 2 else ():
        if number[0].word.text.isdecimal() and len(number[0].word.text) <= 3:
            return sorted([Phrase(number), Phrase(rest)], key=lambda phrase: phrase.left)
    return [line]


def _is_raised(token: Token) -> bool:
    return token.base - (token.top + token.bottom) / 2 > 0.62 * token.size


def _marker_of(line: Phrase) -> Marker | None:
    if len(line.tokens) < 2:
        return None
    first = line.tokens[0]
    # Few models have bullets, and they read one as any small round letter. But no letter floats.
    height, width = first.bottom - first.top, first.right - first.left
    floats = first.base - first.bottom > 0.08 * first.size and not _is_raised(first)
    is_round = 0.7 * height < width < 1.4 * height and height > 0.15 * first.size
    if sum(map(str.isalnum, first.word.text)) <= 1 and floats and is_round and width < 0.75 * first.size:
        return Marker("bullet")
    return list_marker(first.word.text)


def _with_lists(paragraphs: Sequence[Sequence[Phrase]], body: float) -> list[_Passage]:
    """An item begins with a marker that has a fellow, and its further lines do not start to the left of that."""
    lines = [line for paragraph in paragraphs for line in paragraph]
    firsts = {paragraph[0] for paragraph in paragraphs if paragraph}
    markers = {line: marker for line in lines if (marker := _marker_of(line))}
    for line, below in pairwise(lines):
        is_outdented = below.left < line.left - _INDENT * body and 0 < below.base - line.base < 2.3 * line.size
        if is_outdented and below not in markers and below not in firsts:
            markers.pop(line, None)
    items, latest = set(), dict[str, list[tuple[Phrase, Marker]]]()
    for line, marker in markers.items():
        for other, earlier in latest.setdefault(marker.style, [])[-8:]:
            follows = marker.number is None or marker.number - 1 == earlier.number
            if follows and (marker.number or abs(line.tokens[1].left - other.tokens[1].left) < _INDENT * body):
                items |= {line, other}
        latest[marker.style].append((line, marker))
    # A lone bullet is an item too, unless it might be a letter, a dash or a footnote's star.
    items |= {line for line in markers if line.tokens[0].word.text in set(BULLETS) - set("*+–-·")}
    if any(markers[line].number is None for line in items):
        items |= {line for line, marker in markers.items() if not marker.number and len(line.tokens[0].word.text) == 1}
    passages: list[_Passage] = []
    indents: list[float] = []
    for index, line in enumerate(lines):
        item = passages[-1].lines if passages and passages[-1].role == "list-item" else None
        if line in items:
            indents = [x for x in indents if x < line.left - 1.5 * body] if item and line.base > item[-1].base else []
            indents.append(line.left)
            passages.append(_Passage([line], "list-item", len(indents), line.tokens[0].word.text))
        elif item and _continues_item(item, line, line in firsts, body):
            margin = max((o.right for o in lines[max(index - 6, 0) : index] if o.left < line.right), default=line.left)
            had_room = item[-1].right + 3 * body + line.tokens[0].right - line.left < margin
            if had_room and line.text[0].isupper() and line.left > item[0].left + _INDENT * body:
                passages.append(_Passage([line], "list-item", passages[-1].level))  # whose bullet was not read
            else:
                item.append(line)
        elif item or line in firsts:
            passages.append(_Passage([line]))
        else:
            passages[-1].lines.append(line)
    return passages


def _continues_item(item: Sequence[Phrase], line: Phrase, begins_paragraph: bool, body: float) -> bool:
    hangs = any(abs(line.left - token.left) < _INDENT * body for token in item[0].tokens[1:2])
    is_next = 0 < line.base - item[-1].base < 2.3 * max(line.size, item[-1].size)
    return is_next and (hangs or (not begins_paragraph and item[-1].width > 0.8 * line.width))


def _without_run_in_heading(passage: _Passage, body: float) -> list[_Passage]:
    """A heading with no space beneath it has been taken for a paragraph's first line."""
    first, *rest = passage.lines
    if passage.role != "paragraph" or not rest or first.text.endswith(_STOPS):
        return [passage]
    if first.size > _LARGER * max(body, *(line.size for line in rest)) and not rest[0].text[0].islower():
        return [_Passage([first]), _Passage(rest)]
    is_short = len(rest) > 1 and first.width < 0.6 * rest[0].width and first.right < rest[0].right - 0.2 * rest[0].width
    if is_short and rest[0].is_wordy and rest[0].text[0].isupper() and not first.text[0].islower():
        return [_Passage([first]), _Passage(rest)]
    return [passage]


def _with_footnotes(passages: list[_Passage], level: LevelPage, body: float) -> list[_Passage]:
    """Notes end a column. They are smaller than the text above or have a short rule over them, and mostly a mark."""
    notes: set[_Passage] = set()
    downwards = sorted(passages, key=lambda passage: passage.lines[0].base)
    for index, passage in enumerate(downwards):
        first = passage.lines[0]
        if first.base < 0.6 * level.top + 0.4 * level.bottom or passage in notes or CAPTION.match(passage.text):
            continue
        above = next((other for other in reversed(downwards[:index]) if other.shares_column(passage)), None)
        if not above:
            continue
        # The body may be in the minority on a page of long notes.
        size = max(body, above.size) if len(above.lines) >= 3 else body
        has_rule = any(
            above.lines[-1].base < rule.at < first.base - first.size / 2
            and abs(rule.start - passage.left) < 4 * body
            and rule.end - rule.start < 0.6 * (above.right - above.left)
            for rule in level.horizontals
        )
        is_small = passage.size < _SMALLER * size
        if has_rule + is_small + _has_note_mark(first) >= 2:
            rest = [other for other in downwards[index:] if other.shares_column(passage)]
            if all(other.size < _SAME_SIZE * passage.size or len(other.text) < _LONGEST_HEADING for other in rest):
                notes.update(rest)
    split = []
    for passage in passages:
        if passage not in notes:
            split.append(passage)
            continue
        lines = passage.lines
        starts = [i for i in range(1, len(lines)) if _has_note_mark(lines[i]) and _ends_note(lines[i - 1], passage)]
        split += [_Passage(lines[start:end], "footnote") for start, end in pairwise([0, *starts, len(lines)])]
    return split


def _ends_note(line: Phrase, passage: _Passage) -> bool:
    return line.text.endswith(".") or line.right < passage.right - 3 * line.size


def _has_note_mark(line: Phrase) -> bool:
    """A raised figure is often read as a quote or a degree sign."""
    return len(line.text) > 5 and bool(NOTE.match(line.text) or line.text[0] in "'‘’°®!?" or _is_raised(line.tokens[0]))


def _mark_captions_and_headings(passages: Sequence[_Passage], level: LevelPage, body: float) -> None:
    lines = sorted((phrase for line in level.phrases for phrase in line), key=lambda phrase: phrase.base)
    for passage, following in zip(passages, [*passages[1:], None], strict=False):
        if passage.role == "list-item" and len(passage.lines) == 1 and _is_numbered_heading(passage, following, body):
            passage.role, passage.marker = "heading", ""
        if passage.role != "paragraph" or len(passage.lines) > 8:
            continue
        if (
            CAPTION.match(passage.text) and (len(passage.lines) < 4 or passage.text[-1] == "." or passage.size < body)
        ) or (
            passage.size < _SMALLER * body and len(lines) > _LEAST_LINES and _is_under_picture(passage, lines, level)
        ):
            passage.role = "caption"
        elif _is_heading(passage, following, body):
            passage.role = "heading"
    _mark_levels([passage for passage in passages if passage.role == "heading"], body)


def _is_under_picture(passage: _Passage, lines: Sequence[Phrase], level: LevelPage) -> bool:
    """Nothing stands in a tall space above it, and it is not the page's foot."""
    first = passage.lines[0]
    above = (
        line
        for line in reversed(lines)
        if line.base < first.base - first.size and line.left < first.middle < line.right
    )
    top = next((line.base for line in above), 0.85 * level.top + 0.15 * level.bottom)
    has_words = sum(map(str.isalpha, passage.text)) >= 8
    return has_words and first.base - top > _PICTURE * level.size and first.base < 0.1 * level.top + 0.9 * level.bottom


def _is_numbered_heading(item: _Passage, following: _Passage | None, body: float) -> bool:
    leads_text = following is not None and following.role == "paragraph" and len(following.lines) > 1
    stands_out = item.size > _LARGER * body or (leads_text and item.text.isupper())
    return stands_out and bool(SECTION.match(item.text))


def _is_heading(passage: _Passage, following: _Passage | None, body: float) -> bool:
    text, lines = passage.text, passage.lines
    letters = sum(map(str.isalpha, text))
    if len(lines) > 4 or len(text) > 2 * _LONGEST_HEADING or letters < max(2, 0.4 * len(text)):
        return False
    is_sentence = text.endswith(".") and len(text) > _LONGEST_HEADING / 2
    if passage.size > _LARGER * body:
        return passage.size > _TITLE * body or not (text[0].islower() or text.endswith(_STOPS[1:3]) or is_sentence)
    if len(lines) > 2 or len(text) > _LONGEST_HEADING or text[0].islower() or following is None:
        return False
    if CHAPTER.match(text):
        return True
    # In the size of the text, it must be short, and lead a paragraph that begins with a sentence.
    below = following.lines[0]
    leads = following.shares_column(passage) and 0 < below.base - lines[-1].base < 6 * body
    if not leads or below.text[0].islower() or text.endswith(_STOPS[text.isupper() :]):
        return False
    if following.role == "list-item":
        return len(lines) == 1 and len(text) < _LONGEST_HEADING / 2
    is_short = passage.right - passage.left < 0.8 * (following.right - following.left)
    return below.is_wordy and (text.isupper() or (is_short and len(lines) == 1 and passage.size > _SMALLER * body))


def _mark_levels(headings: Sequence[_Passage], body: float) -> None:
    """By size against the body, so that the pages of a document agree. On one page, a smaller heading is deeper."""
    size, level = 0.0, 0
    for heading in sorted(headings, key=lambda heading: -heading.size):
        if not level or size > _SAME_SIZE * heading.size:
            by_size = 1 + (heading.size < _TITLE * body) + (heading.size < _LARGER * body)
            size, level = heading.size, max(by_size, level + 1)
        section = SECTION.match(heading.text)
        heading.level = min(max(level, 2 + section[1].count(".") if section and section[1] else 0), 6)
