"""Why a page deserves a look: nothing on it may be lost without a word."""

from collections.abc import Iterator, Sequence

import numpy as np

from netwright.diagnostics.findings import Finding, counted, warning
from netwright.pages.boxes import Boxes
from netwright.pages.document import Box, Doubt, Page
from netwright.pages.lines.dewarp import Shape, covered
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.recognition import Row, certainty

# A model is fairly sure even of a script that it does not know: up to 0.92, against 0.94 and more on a poor scan.
_LOST, _UNSURE = 0.85, 0.935  # the mean probability of the symbols
_KNOWN = 0.35  # of the longer words are in the dictionary of a model that fits
_ENOUGH_SYMBOLS = 12
_LETTERS = 6  # in a row that looks like text
_REGULAR = 0.7  # of them stand on its baseline
_BLANK = 0.001  # of a page may be dust
_MARGIN = 0.04  # of a page's sides, where the scanner leaves its shadows
_ADVICE = {
    "unread": "Look at the page, or at the lines that --overlay draws.",
    "empty": "If it has text, check the model.",
    "unsure": "Check that the model is for this script and language. If it is, fine-tuning may help.",
}


def doubts_about(page: Page, sheet: Sheet, found: Sequence[Shape], kept: Sequence[Row]) -> Iterator[Doubt]:
    """`found` are all the rows on the sheet, also those that were not `kept`."""
    if not page.words:
        if _has_ink(sheet) or any(map(_looks_like_text, found)):
            yield Doubt("empty", "nothing was read, but the page is not blank")
        return
    if sum(row.length for row in kept) >= _ENOUGH_SYMBOLS and _is_unsure(kept):
        yield Doubt("unsure", f"the model does not seem to fit the page: its confidence is {page.confidence:.0%}")
    boxes = Boxes.of(shape.bounds for shape in found if _looks_like_text(shape))
    if len(unread := boxes[~covered(boxes, [row.shape for row in kept])]):
        corners = (sheet.located((x0, y0), (x1, y0), (x1, y1), (x0, y1)) for x0, y0, x1, y1 in np.array(unread.sides).T)
        places = tuple(map(Box.around, corners))
        where = f"x {places[0].left}, y {places[0].top}"
        yield Doubt("unread", f"{counted(len(places), 'line')} of what looks like text not read, as at {where}", places)


def findings_of(page: Page, is_one_of_many: bool, may_try_sparse: bool = False) -> list[Finding]:
    advice = _ADVICE | ({"empty": "If it has text, check the model, or try --layout sparse."} if may_try_sparse else {})
    position = f"page {page.number}" if is_one_of_many else None
    return [warning(page.source or None, position, doubt.message, advice[doubt.kind]) for doubt in page.doubts]


def _is_unsure(rows: Sequence[Row]) -> bool:
    words = [word for row in rows for word in row.words]
    known = [word.spelled.is_known for word in words if sum(map(str.isalpha, word.spelled.symbols)) >= 4]
    return certainty(words) < (_UNSURE if sum(known) < _KNOWN * len(known) else _LOST)


def _looks_like_text(shape: Shape) -> bool:
    pitch = (shape.right - shape.left) / max(shape.letters, 1) / shape.ascent
    return shape.letters >= _LETTERS and shape.regularity >= _REGULAR and 0.4 < pitch < 3


def _has_ink(sheet: Sheet) -> bool:
    height, width = sheet.flat.shape
    boxes = sheet.marks.boxes
    is_inside = (np.minimum(boxes.x, width - boxes.x) > _MARGIN * width) & (boxes.height >= 5)
    is_inside &= np.minimum(boxes.y, height - boxes.y) > _MARGIN * height
    is_inside &= (boxes.width < (1 - _MARGIN) * width) | (boxes.height < (1 - _MARGIN) * height)
    return bool(sheet.marks.areas[is_inside].sum() > _BLANK * width * height)
