"""ALTO 3.0, with a ComposedBlock for each block and a TextBlock for each paragraph."""

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from netwright.pages.document import Box, Page
from netwright.pages.writers.template import Template, escape, software

_NAMESPACE = "http://www.loc.gov/standards/alto/ns-v3#"
_HEAD = """\
<?xml version="1.0" encoding="UTF-8"?>
<alto xmlns="{namespace}" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" \
xsi:schemaLocation="{namespace} http://www.loc.gov/alto/v3/alto-3-0.xsd">
\t<Description>
\t\t<MeasurementUnit>pixel</MeasurementUnit>
\t\t<sourceImageInformation>
\t\t\t<fileName>{source}</fileName>
\t\t</sourceImageInformation>
\t\t<OCRProcessing ID="OCR_0">
\t\t\t<ocrProcessingStep>
\t\t\t\t<processingSoftware>
\t\t\t\t\t<softwareName>{software}</softwareName>
\t\t\t\t</processingSoftware>
\t\t\t</ocrProcessingStep>
\t\t</OCRProcessing>
\t</Description>
\t<Layout>
"""


def _head(first: Page) -> str:
    return _HEAD.format(namespace=_NAMESPACE, source=escape(first.source), software=software())


def _page(page: Page, index: int) -> Iterator[str]:
    counts: Counter[str] = Counter()

    def placed(kind: str, box: Box) -> str:
        # Tesseract repeats the first page's IDs on the others, which the schema forbids.
        name = f"{kind}_{index}_{counts[kind]}" if index else f"{kind}_{counts[kind]}"
        counts[kind] += 1
        return f'ID="{name}" {_position(box)}'

    yield f'\t\t<Page WIDTH="{page.width}" HEIGHT="{page.height}" PHYSICAL_IMG_NR="{index}" ID="page_{index}">\n'
    yield f"\t\t\t<PrintSpace {_position(Box(0, 0, page.width, page.height))}>\n"
    for block in page.blocks:
        yield f"\t\t\t\t<ComposedBlock {placed('cblock', block.box)}>\n"
        for paragraph in block.paragraphs:
            yield f"\t\t\t\t\t<TextBlock {placed('block', paragraph.box)}>\n"
            for line in paragraph.lines:
                yield f"\t\t\t\t\t\t<TextLine {placed('line', line.box)}>\n"
                for word, following in zip_longest(line.words, line.words[1:]):
                    content = f'WC="{word.confidence:.2f}" CONTENT="{escape(word.text)}"'
                    space = _space(word.box, following.box) if following else ""
                    yield f"\t\t\t\t\t\t\t<String {placed('string', word.box)} {content}/>{space}\n"
                yield "\t\t\t\t\t\t</TextLine>\n"
            yield "\t\t\t\t\t</TextBlock>\n"
        yield "\t\t\t\t</ComposedBlock>\n"
    yield "\t\t\t</PrintSpace>\n\t\t</Page>\n"


def _space(word: Box, following: Box) -> str:
    left, right = min(word.right, following.right), max(word.left, following.left)
    return f'<SP WIDTH="{max(0, right - left)}" VPOS="{word.top}" HPOS="{left}"/>'


def _position(box: Box) -> str:
    return f'HPOS="{box.left}" VPOS="{box.top}" WIDTH="{box.width}" HEIGHT="{box.height}"'


ALTO = Template(_page, _head, tail="\t</Layout>\n</alto>\n")
