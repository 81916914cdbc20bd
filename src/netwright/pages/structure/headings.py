"""Headings with their levels, and captions."""

from collections.abc import Sequence

from netwright.pages.structure.level import LevelPage, Phrase
from netwright.pages.structure.markers import CAPTION, CHAPTER, SECTION
from netwright.pages.structure.passages import LARGER, LONGEST_HEADING, MARGIN, SAME_SIZE, SMALLER, TITLE, Passage

_PICTURE = 9.0  # sizes; an empty space this tall holds one
_LOWEST_CAPTION = 0.9  # of the page's height; below it lies the foot
_STOPS = tuple(".,;:!?-¬⸗。、")


def without_run_in_heading(passage: Passage, body: float) -> list[Passage]:
    """A heading with no space beneath it has been taken for a paragraph's first line."""
    first, *rest = passage.lines
    if passage.role != "paragraph" or not rest or first.text.endswith(_STOPS):
        return [passage]
    if first.size > LARGER * max(body, *(line.size for line in rest)) and not rest[0].text[0].islower():
        return [Passage([first]), Passage(rest)]
    is_short = len(rest) > 1 and first.width < 0.6 * rest[0].width and first.right < rest[0].right - 0.2 * rest[0].width
    if is_short and rest[0].is_wordy and rest[0].text[0].isupper() and not first.text[0].islower():
        return [Passage([first]), Passage(rest)]
    return [passage]


def mark_captions_and_headings(passages: Sequence[Passage], level: LevelPage, body: float) -> None:
    lines = sorted((phrase for line in level.phrases for phrase in line), key=lambda phrase: phrase.base)
    for passage, following in zip(passages, [*passages[1:], None], strict=False):
        if passage.role == "list-item" and len(passage.lines) == 1 and _is_numbered_heading(passage, following, body):
            passage.role, passage.marker = "heading", ""
        if passage.role != "paragraph" or len(passage.lines) > 8:
            continue
        is_small = passage.size < SMALLER * body
        is_labelled = CAPTION.match(passage.text) and (len(passage.lines) < 4 or passage.text[-1] == "." or is_small)
        if is_labelled or (is_small and _is_under_picture(passage, lines, level)):
            passage.role = "caption"
        elif _is_heading(passage, following, body):
            passage.role = "heading"
    _mark_levels([passage for passage in passages if passage.role == "heading"], body)


def _is_under_picture(passage: Passage, lines: Sequence[Phrase], level: LevelPage) -> bool:
    """Nothing stands in a tall space above it, and it is not the page's foot."""
    first = passage.lines[0]
    above = (
        line
        for line in reversed(lines)
        if line.base < first.base - first.size and line.left < first.middle < line.right
    )
    top = next((line.base for line in above), level.at_height(MARGIN))
    has_words = sum(map(str.isalpha, passage.text)) >= 8 and len(lines) > len(passage.lines)
    return has_words and first.base - top > _PICTURE * level.size and first.base < level.at_height(_LOWEST_CAPTION)


def _is_numbered_heading(item: Passage, following: Passage | None, body: float) -> bool:
    leads_text = following is not None and following.role == "paragraph" and len(following.lines) > 1
    stands_out = item.size > LARGER * body or (leads_text and item.text.isupper())
    return stands_out and bool(SECTION.match(item.text))


def _is_heading(passage: Passage, following: Passage | None, body: float) -> bool:
    text, lines = passage.text, passage.lines
    letters = sum(map(str.isalpha, text))
    if len(lines) > 4 or len(text) > 2 * LONGEST_HEADING or letters < max(2, 0.4 * len(text)):
        return False
    is_sentence = text.endswith(".") and len(text) > LONGEST_HEADING / 2
    if passage.size > LARGER * body:
        return passage.size > TITLE * body or not (text[0].islower() or text.endswith((",", ";")) or is_sentence)
    if len(lines) > 2 or len(text) > LONGEST_HEADING or text[0].islower() or following is None:
        return False
    if CHAPTER.match(text):
        return True
    # In the size of the text, it must be short, and lead a paragraph that begins with a sentence.
    below = following.lines[0]
    leads = following.shares_column(passage) and 0 < below.base - lines[-1].base < 6 * body
    if not leads or below.text[0].islower() or (text.removesuffix(".") if text.isupper() else text).endswith(_STOPS):
        return False
    if following.role == "list-item":
        return len(lines) == 1 and len(text) < LONGEST_HEADING / 2
    is_short = passage.right - passage.left < 0.8 * (following.right - following.left)
    return below.is_wordy and (text.isupper() or (is_short and len(lines) == 1 and passage.size > SMALLER * body))


def _mark_levels(headings: Sequence[Passage], body: float) -> None:
    """By size against the body, so that the pages of a document agree. On one page, a smaller heading is deeper."""
    size, level = 0.0, 0
    for heading in sorted(headings, key=lambda heading: -heading.size):
        if not level or size > SAME_SIZE * heading.size:
            by_size = 1 + (heading.size < TITLE * body) + (heading.size < LARGER * body)
            size, level = heading.size, max(by_size, level + 1)
        section = SECTION.match(heading.text)
        heading.level = min(max(level, 2 + section[1].count(".") if section and section[1] else 0), 6)
