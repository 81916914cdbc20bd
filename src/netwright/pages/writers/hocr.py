"""hOCR. The quotes and line breaks are Tesseract's, since many scripts read it with regular expressions."""

import math
from collections import Counter
from collections.abc import Iterator

from netwright.pages.document import Box, Line, Page, Paragraph, Word
from netwright.pages.writers.template import Template, escape, software

_HEAD = """\
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN"
    "http://www.w3.org/TR/xhtml1/DTD/xhtml1-transitional.dtd">
<html xmlns="http://www.w3.org/1999/xhtml" xml:lang="en" lang="en">
 <head>
  <title></title>
  <meta http-equiv="Content-Type" content="text/html;charset=utf-8"/>
  <meta name='ocr-system' content='{software}' />
  <meta name='ocr-capabilities' content='ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_lang ocrp_dir ocrp_wconf'/>
 </head>
 <body>
"""


def _page(page: Page, index: int) -> Iterator[str]:
    counts: Counter[str] = Counter()

    def identity(kind: str) -> str:
        counts[kind] += 1
        return f"id='{kind}_{index + 1}_{counts[kind]}'"

    dpi = round(page.dpi)
    title = f'image "{escape(page.source)}"; bbox 0 0 {page.width} {page.height}; ppageno {index}; scan_res {dpi} {dpi}'
    yield f"  <div class='ocr_page' id='page_{index + 1}' title='{title}'>\n"
    for block in page.blocks:
        yield f"   <div class='ocr_carea' {identity('block')} title=\"{_bbox(block.box)}\">\n"
        for paragraph in block.paragraphs:
            yield f"    <p class='ocr_par' {identity('par')} {_paragraph_attributes(paragraph)}>\n"
            for line in paragraph.lines:
                yield f"     <span class='ocr_line' {identity('line')} title=\"{_line_title(line)}\">\n"
                for word in line.words:
                    attributes = f"{identity('word')} {_word_attributes(word, paragraph)}"
                    yield f"      <span class='ocrx_word' {attributes}>{escape(word.text)}</span>\n"
                yield "     </span>\n"
            yield "    </p>\n"
        yield "   </div>\n"
    yield "  </div>\n"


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


def _word_attributes(word: Word, paragraph: Paragraph) -> str:
    attributes = f"title='{_bbox(word.box)}; x_wconf {int(100 * word.confidence)}'"
    if word.language != paragraph.language:
        attributes += f" lang='{escape(word.language)}'"
    if word.right_to_left != paragraph.right_to_left:
        attributes += f" dir='{'rtl' if word.right_to_left else 'ltr'}'"
    return attributes


def _bbox(box: Box) -> str:
    return f"bbox {box.left} {box.top} {box.right} {box.bottom}"


HOCR = Template(_page, head=lambda _: _HEAD.format(software=software()), tail=" </body>\n</html>\n")
