"""Plain text, the boxes of characters, and TSV with a row for each page, block, paragraph, line and word."""

from collections.abc import Iterator

from netwright.pages.document import Box, Page
from netwright.pages.writers.template import Template

_COLUMNS = "level page_num block_num par_num line_num word_num left top width height conf text"
_LEVELS = 5


def _text(page: Page, index: int) -> Iterator[str]:
    yield f"\f{page.text}" if index else page.text


def _rows(page: Page, index: int) -> Iterator[str]:
    number = index + 1
    yield _row((number,), Box(0, 0, page.width, page.height))
    for block_number, block in enumerate(page.blocks, 1):
        yield _row((number, block_number), block.box)
        for paragraph_number, paragraph in enumerate(block.paragraphs, 1):
            yield _row((number, block_number, paragraph_number), paragraph.box)
            for line_number, line in enumerate(paragraph.lines, 1):
                place = (number, block_number, paragraph_number, line_number)
                yield _row(place, line.box)
                for word_number, word in enumerate(line.words, 1):
                    yield _row((*place, word_number), word.box, f"{100 * word.confidence:.6f}", word.text)


def _row(place: tuple[int, ...], box: Box, confidence: str = "-1", text: str = "") -> str:
    numbers = (len(place), *place, *[0] * (_LEVELS - len(place)), box.left, box.top, box.width, box.height)
    # The format has no quoting, so no cell may hold a tab or a line break.
    return "\t".join([*map(str, numbers), confidence, " ".join(text.split())]) + "\n"


def _boxes(page: Page, index: int) -> Iterator[str]:
    """Tesseract's box file, which counts from the bottom left."""
    for word in page.words:
        for character, box in zip(word.characters, word.character_boxes, strict=True):
            bottom, top = page.height - box.bottom, page.height - box.top
            yield f"{character.text} {box.left} {bottom} {box.right} {top} {index}\n"


BOX = Template(_boxes)
TXT = Template(_text)
TSV = Template(_rows, head=lambda _: _COLUMNS.replace(" ", "\t") + "\n")
