"""Reading a page: even out the light, deskew, find rows, read them, drop what is no text, and order the rest."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from netwright.diagnostics.findings import Pathish, counted, failure, warning
from netwright.files.parallel import available_cores
from netwright.formats.tesseract import config
from netwright.imaging.thresholding import otsu
from netwright.ocr.data.lines import COLUMN
from netwright.ocr.dictionary import read_wordlist
from netwright.ocr.geometry import MAX_SCALED_WIDTH
from netwright.pages.boxed import with_boxed_characters
from netwright.pages.document import Block, Page
from netwright.pages.doubts import doubts_about
from netwright.pages.input.image import LEAST_DPI, MOST_DPI, USUAL_DPI, Regions, Scan
from netwright.pages.languages import Languages, is_vertical
from netwright.pages.layout.assembly import block_of, is_right_to_left, tesseracts_direction
from netwright.pages.layout.drop_caps import with_drop_caps
from netwright.pages.layout.non_text import without_non_text
from netwright.pages.layout.paragraphs import grouped
from netwright.pages.layout.reading_order import in_reading_order
from netwright.pages.layout.stacks import common_slope, levelled, levelled_rules, row_by_row
from netwright.pages.leftovers import sideways_rows, with_pale_rows
from netwright.pages.lines.dewarp import Strip
from netwright.pages.lines.find import letter_size, single_row
from netwright.pages.lines.outlines import cells_within, filling_box, without_slack
from netwright.pages.lines.vertical import column_of
from netwright.pages.preprocess.lighting import Threshold
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.recognition import Row, RowReader, best_of, certainty, read_raw, with_capital_stems
from netwright.pages.views import View, best_view

if TYPE_CHECKING:
    from netwright.pages.lines.detector import Detector

Layout = Literal["auto", "block", "line", "raw", "sparse"]
"""Both "line" and "raw" take the image for one line, and "raw" gives it to the network as it is."""
LAYOUTS = get_args(Layout)
Blocks = list[list[list[list[Row]]]]
"""Blocks of paragraphs of lines of rows."""
Parts = list[tuple[Sheet, Blocks]]
"""The blocks that were read on each sheet of a page."""

_ASCENT_INCHES = 0.1  # of ten-point type
_CLEARLY_SURER = 0.05  # in the mean probability of a line's symbols
_REGULAR = 0.7  # of a line's letters on its baseline; Latin type has more, and Arabic fewer
_SURE_WITHOUT_INK = 0.9


@dataclass(frozen=True)
class Orientation:
    """To stand upright, the image must be turned clockwise by `turn` plus `skew` degrees. `confidence` is 0 to 1."""

    turn: int
    skew: float
    confidence: float


class PageReader:
    """Threads may share a reader. `files` are those that it has opened, and `variables` are Tesseract's.

    `like_tesseract` reads single lines as `tesseract --psm 13` does without dictionaries.
    """

    def __init__(
        self,
        languages: Languages,
        *,
        user_words: Pathish | Sequence[str] | None = None,
        detector: Pathish | None = None,
        variables: Mapping[str, str] | None = None,
        like_tesseract: bool = False,
        threshold: Threshold = otsu,
        threads: int | None = None,
    ) -> None:
        words_path = Path(user_words) if isinstance(user_words, str | os.PathLike) else None
        words = read_wordlist(words_path) if words_path else list(user_words or ())  # type: ignore[arg-type]
        words += [word for path in languages.word_lists for word in read_wordlist(path)]
        # As in Tesseract, the main model's character lists hold for all, and the command line replaces them.
        character_lists = {**languages.models[0].settings, **(variables or {})}
        self._recognisers = [model.recogniser(words, character_lists) for model in languages.models]
        self._main_model, models = languages.models[0], [path for model in languages.models for path in model.files]
        self.files = [*models, *languages.word_lists, words_path, detector]
        self._like_tesseract = like_tesseract
        self._may_read_capital_i = config.allows(character_lists, "I") and not self._main_model.missing("I")
        self._threshold, self._threads = threshold, threads or available_cores()
        self._across, self._vertical = (self._row_reader(languages, vertical) for vertical in (False, True))
        self._detector: Detector | None = None
        if detector is not None:
            from netwright.pages.lines import detector as detecting

            self._detector = detecting.Detector(Path(detector), self._threads)
        self.findings = list(languages.findings)
        if unusable := sorted(set.intersection(*(set(recogniser.unusable) for recogniser in self._recognisers))):
            message = f"the model cannot spell {counted(len(unusable), 'word')}, such as {unusable[0]!r}"
            advice = "They are left out. Fine-tuning adds characters to a Tesseract model; PaddleOCR's take no words."
            self.findings.append(warning(words_path, None, message, advice))

    def _row_reader(self, languages: Languages, vertical: bool) -> RowReader | None:
        pairs = zip(self._recognisers, languages.models, strict=True)
        recognisers = [recogniser for recogniser, model in pairs if is_vertical(model) == vertical]
        if not recognisers:
            return None
        siblings = (other for other in self._recognisers if f"{other.language}_vert" == recognisers[0].language)
        return RowReader(recognisers, self._threads, vertical, next(siblings, None))

    def read(self, scan: Scan, *, layout: Layout = "auto", turn: bool = True, dpi: float | None = None) -> Page:
        """Without `turn`, the page is taken to stand upright, though it may be skewed."""
        return self.read_rows(scan, layout=layout, turn=turn, dpi=dpi)[0]

    def read_line(self, scan: Scan) -> str:
        return " ".join(line.text for line in self.read(scan, layout="line").lines)

    def orientation(self, scan: Scan) -> Orientation:
        view = best_view(Sheet.of(scan.pixels, self._threshold, scan.stretch), self._across, self._vertical, turn=True)
        return Orientation(*view.upright, view.merit)

    def read_rows(
        self, scan: Scan, *, layout: Layout, turn: bool, dpi: float | None, characters: bool = True
    ) -> tuple[Page, list[Row]]:
        """Also gives the page's rows, in reading order. Placing the words' `characters` takes a tenth of the time."""
        if layout not in LAYOUTS:
            raise failure(None, None, f"there is no layout {layout!r}", f"Give one of {', '.join(LAYOUTS)}.")
        sheet = Sheet.of(scan.pixels, self._threshold, scan.stretch)
        if layout in ("line", "raw") and scan.regions is None:
            view, line = self._single_line(scan, sheet, may_crop=layout == "line" and not self._like_tesseract)
            parts: Parts = [(view.sheet, [[[[line]]]] if line else [])]
        else:
            view = best_view(sheet, self._across, self._vertical, turn and layout not in ("line", "raw"))
            if scan.regions is None:
                parts = self._found_rows(view, layout)
            else:
                parts = [(view.sheet, self._outlined_rows(view, scan.regions, scan.line_numbers))]
        rows = [row for _, nested in parts for row in _rows_in(nested)]
        by_letters = partial(is_right_to_left, otherwise=is_right_to_left(rows))
        direction = tesseracts_direction if self._like_tesseract else by_letters
        blocks = tuple(block_of(block, own, direction, characters) for own, nested in parts for block in nested)
        dpi, angles = dpi or scan.plausible_dpi or _estimated_dpi(blocks), view.upright if rows else (0, 0.0)
        page = Page(blocks, *sheet.input_size, dpi, *angles, scan.source, scan.number, view.sheet.located_rules())
        found = view.shapes if scan.regions is None else []
        return replace(page, doubts=tuple(doubts_about(page, view.sheet, found, _rows_in(parts[0][1])))), rows

    def _single_line(self, scan: Scan, sheet: Sheet, may_crop: bool) -> tuple[View, Row | None]:
        """The published models read best from a line that is cropped and cleaned as on a page. A user's model does from
        the image as it is, having learnt from such images. The other reading wins only if it is clearly surer."""
        height, width = sheet.flat.shape
        reader = self._across or self._vertical
        assert reader
        degrees, pixels = 0, scan.pixels
        if self._vertical and height > COLUMN * width and not self._like_tesseract:
            reader, degrees, sheet = self._vertical, -90, sheet.turned(-90)
            pixels, height, width = np.ascontiguousarray(np.rot90(pixels)), width, height
        if self._main_model.scaled_width(pixels.shape) > MAX_SCALED_WIDTH:
            message = f"is over {MAX_SCALED_WIDTH:,} pixels wide once scaled"
            raise failure(scan.source or None, None, message, "Cut it into shorter lines.")
        shapes = single_row(sheet.marks)

        def whole() -> Row | None:
            strip = Strip(pixels, sheet.marks.ink, 0, np.zeros(width))
            readings = (read_raw(recogniser, strip, self._like_tesseract) for recogniser in reader.recognisers)
            return Row(shapes[0] if shapes else filling_box(0, 0, width, height), strip, reduce(best_of, readings))

        def cropped(ink: Sheet | None = sheet) -> Row | None:
            ink = ink and ink.cleaned()
            if not ink or not len(ink.marks.boxes):
                return None
            return reader.rows(ink, [column_of(ink.marks.boxes)] if degrees else single_row(ink.marks))[0]

        forms = [(whole, 0.0)]  # each with the lead that it needs over those before it
        if may_crop and reader.recognisers[0].prefers_cropped_lines:
            # The crop is measured from the baseline, so it has no advantage where few letters stand on that.
            is_regular = not shapes or shapes[0].regularity >= _REGULAR
            forms = [(cropped, 0.0), (whole, _CLEARLY_SURER if is_regular else 0.0)]
        elif may_crop:
            forms.append((cropped, _CLEARLY_SURER))
        if may_crop:
            forms.append((lambda: cropped(sheet.negative()), _CLEARLY_SURER))
        row, best = None, -1.0
        for form, lead in forms:
            if best + lead < 1 and (rival := form()) and certainty(rival.words) > best + lead:
                row, best = rival, certainty(rival.words)
        assert row
        # Where no ink was found there may be faint text, but a model also makes up text for blank paper.
        is_blank = not shapes and (not np.ptp(pixels) or certainty(row.words) < _SURE_WITHOUT_INK)
        view = View(degrees, sheet, replace(reader, is_vertical=bool(degrees)), [], {})
        return view, row if row.words and (self._like_tesseract or not is_blank) else None

    def _found_rows(self, view: View, layout: Layout) -> Parts:
        """Text that runs another way comes after the rest."""
        if self._detector:
            size = letter_size(view.sheet.marks.boxes, view.sheet.marks.areas, 4)
            view = replace(view, shapes=self._detector.rows(view.sheet, view.shapes, size), sample={})
        rows = with_boxed_characters(view.all_rows(), view.sheet, view.reader.read)
        rows = with_drop_caps(self._with_capital_stems(rows, view), view.reader.read)
        rows = without_non_text(rows, lenient=self._detector is not None or layout == "sparse" or len(rows) == 1)
        rows, sideways = sideways_rows(view, with_pale_rows(view, rows), self._across, self._vertical)
        return [(each.sheet, _arranged(found, each.sheet, layout)) for each, found in [(view, rows), *sideways]]

    def _outlined_rows(self, view: View, regions: Regions, numbers: Sequence[int]) -> Blocks:
        sheet = view.sheet
        outlines = [
            without_slack(sheet.from_input(outline), sheet.letter_size) for region in regions for outline in region
        ]
        cells = cells_within(outlines, sheet)
        found = iter(self._with_capital_stems(view.reader.rows(sheet, [cell for line in cells for cell in line]), view))
        rows = (
            [replace(row, number_in_file=number) for row in islice(found, len(line)) if row.words]
            for line, number in zip(cells, numbers, strict=True)
        )
        read = [[line for line in islice(rows, len(region)) if line] for region in regions]
        return [[lines] for lines in read if lines]

    def _with_capital_stems(self, rows: list[Row], view: View) -> list[Row]:
        return with_capital_stems(rows, view.shapes) if self._may_read_capital_i else rows


def _rows_in(blocks: Blocks) -> list[Row]:
    return [row for block in blocks for paragraph in block for line in paragraph for row in line]


def _arranged(rows: list[Row], sheet: Sheet, layout: Layout) -> Blocks:
    if not rows:
        return []
    shapes = [row.shape for row in rows]
    cells = levelled(shapes, [row.length for row in rows], [row.words[0].spelled.symbols[0] for row in rows])
    lines_and_marks = sheet.rules.across, sheet.rules.down, np.column_stack(sheet.marks.boxes.sides)
    across, down, ink = (levelled_rules(each, common_slope(shapes)) for each in lines_and_marks)
    if is_right_to_left(rows):
        cells, across, down, ink = [cell.mirrored() for cell in cells], across.mirrored, down.mirrored, ink.mirrored
    ordered = in_reading_order(cells, across, down, ink) if layout == "auto" else row_by_row(cells)
    if layout == "sparse":
        return [[[[rows[cell.row]]]] for line in ordered for cell in line]
    lines = [[rows[cell.row] for cell in line] for line in ordered]
    return [[lines[span.start : span.stop] for span in paragraphs] for paragraphs in grouped(ordered)]


def _estimated_dpi(blocks: Sequence[Block]) -> float:
    ascents = [line.ascent for block in blocks for paragraph in block.paragraphs for line in paragraph.lines]
    return min(max(round(median(ascents) / _ASCENT_INCHES), LEAST_DPI), MOST_DPI) if ascents else USUAL_DPI
