"""hOCR. The quotes and line breaks are Tesseract's, since many scripts read it with regular expressions."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Literal

from netwright.pages.document import Block, Box, Line, Page, Paragraph, Table, Word
from netwright.pages.writers.template import Template, escape, software

_Characters = Literal["title", "spans"] | None

_HEAD = """\
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN"
    "http://www.w3.org/TR/xhtml1/DTD/xhtml1-transitional.dtd">
<html xmlns="http://www.w3.org/1999/xhtml" xml:lang="en" lang="en">
 <head>
  <title></title>
  <meta http-equiv="Content-Type" content="text/html;charset=utf-8"/>
  <meta name='ocr-system' content='{software}' />
  <meta name='ocr-capabilities' content='ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_lang ocrp_dir \
ocrp_wconf{more}'/>
 </head>
 <body>
"""


class _Body:
    """One page. `characters` go into their word's title, or into spans of their own as in Tesseract, or nowhere."""

    def __init__(self, page: Page, index: int, characters: _Characters, with_tables: bool) -> None:
        self._page, self._index, self._characters, self._with_tables = page, index, characters, with_tables
        self._counts: Counter[str] = Counter()

    def __iter__(self) -> Iterator[str]:
        page, index, dpi = self._page, self._index, round(self._page.dpi)
        image = f'image "{escape(page.source)}"; bbox 0 0 {page.width} {page.height}'
        yield f"  <div class='ocr_page' id='page_{index + 1}' title='{image}; ppageno {index}; scan_res {dpi} {dpi}'>\n"
        for part in _with_tables(page) if self._with_tables and page.tables else page.blocks:
            yield from self._table(part) if isinstance(part, Table) else self._block(part)
        yield "  </div>\n"

    def _identity(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"id='{kind}_{self._index + 1}_{self._counts[kind]}'"

    def _block(self, block: Block) -> Iterator[str]:
        yield f"   <div class='ocr_carea' {self._identity('block')} title=\"{_bbox(block.box)}\">\n"
        for paragraph in block.paragraphs:
            yield from self._paragraph(paragraph)
        yield "   </div>\n"

    def _table(self, table: Table) -> Iterator[str]:
        direction = " dir='rtl'" * any(line.right_to_left for line in table.cells[0].lines)
        yield f"   <table class='ocr_table' {self._identity('table')}{direction} title=\"{_bbox(table.box)}\">\n"
        rows = {row: list(cells) for row, cells in groupby(table.cells, lambda cell: cell.row)}
        for row in range(table.shape[0]):
            yield "    <tr>\n"
            for cell in rows.get(row, ()):
                spans = {"rowspan": cell.row_span, "colspan": cell.column_span}
                attributes = "".join(f" {name}='{span}'" for name, span in spans.items() if span > 1)
                yield f'    <td{attributes} title="{_bbox(cell.box)}">\n'
                yield from self._paragraph(_paragraph_of(cell.lines)) if cell.lines else ()
                yield "    </td>\n"
            yield "    </tr>\n"
        yield "   </table>\n"

    def _paragraph(self, paragraph: Paragraph) -> Iterator[str]:
        yield f"    <p class='ocr_par' {self._identity('par')} {_paragraph_attributes(paragraph)}>\n"
        for line in paragraph.lines:
            yield f"     <span class='ocr_line' {self._identity('line')} title=\"{_line_title(line)}\">\n"
            for word in line.words:
                attributes = _word_attributes(word, paragraph, with_characters=self._characters == "title")
                content = _character_spans(word) if self._characters == "spans" else escape(word.text)
                yield f"      <span class='ocrx_word' {self._identity('word')} {attributes}>{content}</span>\n"
            yield "     </span>\n"
        yield "    </p>\n"


def _with_tables(page: Page) -> Iterator[Block | Table]:
    """A table takes its words out of their blocks, so the text round it is grouped anew."""
    blocks = {
        id(word): i
        for i, block in enumerate(page.blocks)
        for p in block.paragraphs
        for line in p.lines
        for word in line.words
    }
    for block, run in groupby(
        page.regions, lambda region: None if region.table else blocks[id(region.lines[0].words[0])]
    ):
        if block is None:
            yield from (region.table for region in run if region.table)
        else:
            yield Block(tuple(_paragraph_of(region.lines) for region in run))


def _paragraph_of(lines: tuple[Line, ...]) -> Paragraph:
    languages = Counter(word.language for line in lines for word in line.words)
    return Paragraph(lines, languages.most_common(1)[0][0], lines[0].right_to_left)


def _character_spans(word: Word) -> str:
    spans = (
        f"<span class='ocrx_cinfo' title='x_bboxes {_corners(box)}; x_conf {100 * share:.2f}'>{escape(text)}</span>"
        for (text, share, _), box in zip(word.characters, word.character_boxes, strict=True)
    )
    return "".join(spans) or escape(word.text)


def _character_properties(word: Word) -> str:
    """A box and a confidence for each code point. Those that were read at once share theirs."""
    pairs = zip(word.characters, word.character_boxes, strict=True)
    each = [(point, character.confidence, box) for character, box in pairs for point in character.text]
    if len(each) != len(word.text):  # A letter and its mark were read apart, and have been composed.
        each = [entry for entry in each if not unicodedata.combining(entry[0]) or entry[0] in word.text]
    if not each or len(each) != len(word.text):
        return ""
    boxes = " ".join(_corners(box) for _, _, box in each)
    return f"; x_bboxes {boxes}; x_confs {' '.join(f'{100 * confidence:.1f}' for _, confidence, _ in each)}"


def _paragraph_attributes(paragraph: Paragraph) -> str:
    direction = " dir='rtl'" if paragraph.right_to_left else ""
    return f"lang='{escape(paragraph.language)}'{direction} title=\"{_bbox(paragraph.box)}\""


def _line_title(line: Line) -> str:
    box = line.box
    (left, left_y), (right, right_y) = line.baseline
    if quarters := round(math.atan2(left_y - right_y, right - left) / (math.pi / 2)) % 4:
        course = f"textangle {90 * quarters}"
    else:
        slope = (right_y - left_y) / (right - left) if right > left else 0
        course = f"baseline {round(slope, 3) or 0:g} {round(left_y + slope * (box.left - left) - box.bottom)}"
    sizes = (line.ascent + line.descent, line.descent, max(0, line.ascent - line.x_height))
    size, descenders, ascenders = (f"{round(value, 2):g}" for value in sizes)
    return f"{_bbox(box)}; {course}; x_size {size}; x_descenders {descenders}; x_ascenders {ascenders}"


def _word_attributes(word: Word, paragraph: Paragraph, with_characters: bool) -> str:
    characters = _character_properties(word) if with_characters else ""
    attributes = f"title='{_bbox(word.box)}; x_wconf {int(100 * word.confidence)}{characters}'"
    if word.language != paragraph.language:
        attributes += f" lang='{escape(word.language)}'"
    if word.right_to_left != paragraph.right_to_left:
        attributes += f" dir='{'rtl' if word.right_to_left else 'ltr'}'"
    return attributes


def _bbox(box: Box) -> str:
    return f"bbox {_corners(box)}"


def _corners(box: Box) -> str:
    return f"{box.left} {box.top} {box.right} {box.bottom}"


def _template(characters: _Characters, with_tables: bool) -> Template:
    more = " ocr_table" * with_tables + " ocrx_cinfo" * (characters == "spans")
    body = partial(_Body, characters=characters, with_tables=with_tables)
    return Template(body, lambda _: _HEAD.format(software=software(), more=more), tail=" </body>\n</html>\n")


HOCR = _template("title", with_tables=True)
TESSERACT_HOCR = _template(None, with_tables=False)
TESSERACT_HOCR_WITH_CHARACTERS = _template("spans", with_tables=False)
