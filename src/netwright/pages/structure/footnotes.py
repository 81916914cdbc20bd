"""Footnotes."""

from itertools import pairwise

from netwright.pages.structure.level import LevelPage, Phrase
from netwright.pages.structure.markers import CAPTION, NOTE
from netwright.pages.structure.passages import LONGEST_HEADING, SAME_SIZE, SMALLER, Passage, is_raised

_HIGHEST_NOTE = 0.4  # of the page's height, from its top


def with_footnotes(passages: list[Passage], level: LevelPage, body: float) -> list[Passage]:
    """Notes end a column. They are smaller than the text above or have a short rule over them, and mostly a mark."""
    notes: set[Passage] = set()
    downwards = sorted(passages, key=lambda passage: passage.lines[0].base)
    for index, passage in enumerate(downwards):
        first = passage.lines[0]
        if first.base < level.at_height(_HIGHEST_NOTE) or passage in notes or CAPTION.match(passage.text):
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
        is_small = passage.size < SMALLER * size
        if has_rule + is_small + _has_note_mark(first) >= 2:
            rest = [other for other in downwards[index:] if other.shares_column(passage)]
            if all(other.size < SAME_SIZE * passage.size or len(other.text) < LONGEST_HEADING for other in rest):
                notes.update(rest)
    split = []
    for passage in passages:
        if passage not in notes:
            split.append(passage)
            continue
        lines = passage.lines
        starts = [i for i in range(1, len(lines)) if _has_note_mark(lines[i]) and _ends_note(lines[i - 1], passage)]
        split += [Passage(lines[start:end], "footnote") for start, end in pairwise([0, *starts, len(lines)])]
    return split


def _ends_note(line: Phrase, passage: Passage) -> bool:
    return line.text.endswith(".") or line.right < passage.right - 3 * line.size


def _has_note_mark(line: Phrase) -> bool:
    """A raised figure is often read as a quote or a degree sign."""
    return len(line.text) > 5 and bool(NOTE.match(line.text) or line.text[0] in "'‘’°®!?" or is_raised(line.tokens[0]))
