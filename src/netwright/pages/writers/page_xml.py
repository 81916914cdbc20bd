"""PAGE (2019-07-15), with a TextRegion for each paragraph. Each page is a document of its own."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from statistics import fmean

from netwright.pages.document import Line, Page, Paragraph, Point
from netwright.pages.writers.template import Template, escape, software

_NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
_HEAD = """\
<?xml version="1.0" encoding="UTF-8"?>
<PcGts xmlns="{namespace}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" \
xsi:schemaLocation="{namespace} {namespace}/pagecontent.xsd">
\t<Metadata>
\t\t<Creator>{software}</Creator>
\t\t<Created>{now}</Created>
\t\t<LastChange>{now}</LastChange>
\t</Metadata>
"""


def _document(page: Page, index: int) -> Iterator[str]:
    yield _HEAD.format(namespace=_NAMESPACE, software=software(), now=datetime.now(UTC).isoformat(timespec="seconds"))
    image = f'imageFilename="{escape(page.source)}" imageWidth="{page.width}" imageHeight="{page.height}"'
    orientation = 180 - (180 - page.turn - page.skew) % 360  # above -180, up to 180
    yield f'\t<Page {image} orientation="{round(orientation, 2) or 0:g}" type="content">\n'
    if paragraphs := page.paragraphs:  # the schema has no empty group
        yield '\t\t<ReadingOrder>\n\t\t\t<OrderedGroup id="ro" caption="Regions reading order">\n'
        for number in range(len(paragraphs)):
            yield f'\t\t\t\t<RegionRefIndexed index="{number}" regionRef="r{number}"/>\n'
        yield "\t\t\t</OrderedGroup>\n\t\t</ReadingOrder>\n"
    for number, paragraph in enumerate(paragraphs):
        yield from _region(page, paragraph, number)
    yield "\t</Page>\n</PcGts>\n"


def _region(page: Page, paragraph: Paragraph, number: int) -> Iterator[str]:
    left, top, right, bottom = paragraph.box
    yield f'\t\t<TextRegion id="r{number}" {_order(number, paragraph.right_to_left)}>\n'
    yield f"\t\t\t<Coords {_points(page, [(left, top), (right, top), (right, bottom), (left, bottom)])}/>\n"
    for line_number, line in enumerate(paragraph.lines):
        yield from _line(page, line, f"r{number}l{line_number}", line_number)
    yield f"\t\t\t{_text(paragraph.text, fmean(line.confidence for line in paragraph.lines))}\n"
    yield "\t\t</TextRegion>\n"


def _line(page: Page, line: Line, name: str, number: int) -> Iterator[str]:
    yield f'\t\t\t<TextLine id="{name}" {_order(number, line.right_to_left)}>\n'
    yield f"\t\t\t\t<Coords {_points(page, line.outline)}/>\n"
    yield f"\t\t\t\t<Baseline {_points(page, line.baseline)}/>\n"
    for word_number, word in enumerate(line.words):
        yield f'\t\t\t\t<Word id="{name}w{word_number}" {_order(word_number, word.right_to_left)}>\n'
        yield f"\t\t\t\t\t<Coords {_points(page, word.outline)}/>\n"
        yield f"\t\t\t\t\t{_text(word.text, word.confidence)}\n"
        yield "\t\t\t\t</Word>\n"
    yield f"\t\t\t\t{_text(line.text, line.confidence)}\n"
    yield "\t\t\t</TextLine>\n"


def _order(index: int, right_to_left: bool) -> str:
    direction = "right-to-left" if right_to_left else "left-to-right"
    return f'readingDirection="{direction}" custom="readingOrder {{index:{index};}}"'


def _points(page: Page, points: Iterable[Point]) -> str:
    pairs = (f"{min(max(0, round(x)), page.width)},{min(max(0, round(y)), page.height)}" for x, y in points)
    return f'points="{" ".join(pairs)}"'


def _text(text: str, confidence: float) -> str:
    return f'<TextEquiv index="1" conf="{confidence:.4f}"><Unicode>{escape(text)}</Unicode></TextEquiv>'


PAGE = Template(_document)
