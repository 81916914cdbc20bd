"""PAGE (2019-07-15), with the regions and their roles. Each page is a document of its own."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from statistics import fmean

from netwright.pages.document import Line, Page, Point, Region, Table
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
    if regions := page.regions:  # the schema has no empty group
        yield '\t\t<ReadingOrder>\n\t\t\t<OrderedGroup id="ro" caption="Regions reading order">\n'
        for number in range(len(regions)):
            yield f'\t\t\t\t<RegionRefIndexed index="{number}" regionRef="r{number}"/>\n'
        yield "\t\t\t</OrderedGroup>\n\t\t</ReadingOrder>\n"
    for number, region in enumerate(regions):
        yield from _table(page, region.table, number) if region.table else _region(page, region, number)
    yield "\t</Page>\n</PcGts>\n"


def _region(page: Page, region: Region, number: int) -> Iterator[str]:
    left, top, right, bottom = region.box
    # The schema has no type for a list's items, and Transkribus takes roles from `custom`.
    kind = "paragraph" if region.role == "list-item" else region.role
    order = _order(number, region.lines[0].right_to_left, f" structure {{type:{region.role};}}")
    yield f'\t\t<TextRegion id="r{number}" type="{kind}" {order}>\n'
    yield f"\t\t\t<Coords {_points(page, [(left, top), (right, top), (right, bottom), (left, bottom)])}/>\n"
    yield from _lines(page, region.lines, f"r{number}")
    yield "\t\t</TextRegion>\n"


def _table(page: Page, table: Table, number: int) -> Iterator[str]:
    rows, columns = table.shape
    order = f'custom="readingOrder {{index:{number};}}"'
    yield f'\t\t<TableRegion id="r{number}" rows="{rows}" columns="{columns}" {order}>\n'
    yield f"\t\t\t<Coords {_points(page, table.outline)}/>\n"
    has_head = table.has_head
    for index, cell in enumerate(table.cells):
        place = (
            f'rowIndex="{cell.row}" columnIndex="{cell.column}" rowSpan="{cell.row_span}" colSpan="{cell.column_span}"'
        )
        header = ' header="true"' * (has_head and not cell.row)
        yield f'\t\t\t<TextRegion id="r{number}c{index}">\n'
        yield f"\t\t\t\t<Coords {_points(page, cell.outline)}/>\n"
        yield f"\t\t\t\t<Roles><TableCellRole {place}{header}/></Roles>\n"
        yield from (f"\t{part}" for part in _lines(page, cell.lines, f"r{number}c{index}"))
        yield "\t\t\t</TextRegion>\n"
    yield "\t\t</TableRegion>\n"


def _lines(page: Page, lines: Sequence[Line], name: str) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield from _line(page, line, f"{name}l{number}", number)
    if lines:
        text = "\n".join(line.text for line in lines)
        yield f"\t\t\t{_text(text, fmean(line.confidence for line in lines))}\n"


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


def _order(index: int, right_to_left: bool, custom: str = "") -> str:
    direction = "right-to-left" if right_to_left else "left-to-right"
    return f'readingDirection="{direction}" custom="readingOrder {{index:{index};}}{custom}"'


def _points(page: Page, points: Iterable[Point]) -> str:
    pairs = (f"{min(max(0, round(x)), page.width)},{min(max(0, round(y)), page.height)}" for x, y in points)
    return f'points="{" ".join(pairs)}"'


def _text(text: str, confidence: float) -> str:
    return f'<TextEquiv index="1" conf="{confidence:.4f}"><Unicode>{escape(text)}</Unicode></TextEquiv>'


PAGE = Template(_document)
