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
from netwright.files.parallel import available_cores, parallel_map
from netwright.imaging.thresholding import otsu
from netwright.ocr.dictionary import read_wordlist
from netwright.ocr.geometry import MAX_SCALED_WIDTH
from netwright.pages.document import Block, Page
from netwright.pages.input.image import LEAST_DPI, MOST_DPI, USUAL_DPI, Regions, Scan
from netwright.pages.languages import Languages
from netwright.pages.layout.assembly import block_of, is_right_to_left, tesseracts_direction
from netwright.pages.layout.drop_caps import with_drop_caps
from netwright.pages.layout.non_text import without_non_text
from netwright.pages.layout.paragraphs import grouped
from netwright.pages.layout.reading_order import in_reading_order
from netwright.pages.layout.stacks import common_slope, levelled, levelled_rules, row_by_row
from netwright.pages.lines.dewarp import Shape, Strip, cut_out
from netwright.pages.lines.find import find_rows, letter_size, single_row
from netwright.pages.lines.outlines import filling_box, shapes_within, without_slack
from netwright.pages.preprocess.lighting import Threshold
from netwright.pages.preprocess.rules import Rules
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.preprocess.skew import line_angle
from netwright.pages.recognition import Row, best_of, certainty, read_raw, read_strips

if TYPE_CHECKING:
    from netwright.pages.lines.detector import Detector

Layout = Literal["auto", "block", "line", "raw", "sparse"]
"""Both "line" and "raw" take the image for one line, and "raw" gives it to the network as it is."""
LAYOUTS = get_args(Layout)
Blocks = list[list[list[list[Row]]]]
"""Blocks of paragraphs of lines of rows."""

_ASCENT_INCHES = 0.1  # of ten-point type
_ROWS_AT_ONCE = 32
_SAMPLE_ROWS = 6
_CLEARLY_SURER = 0.05  # in the mean probability of a line's symbols
_SURE_WITHOUT_INK = 0.9
# For each number of quarter turns, the certainty from which it is not tried. Upside down, text gives up to 0.87.
_SURE_ENOUGH = {2: 0.94, 1: 0.88, 3: 0.88}
_DOUBT_LEFT = 0.7  # of the doubt about the page as it came, that a turned one may have


@dataclass(frozen=True)
class Orientation:
    """To stand upright, the image must be turned clockwise by `turn` plus `skew` degrees. `confidence` is 0 to 1."""

    turn: int
    skew: float
    confidence: float


@dataclass(frozen=True)
class _Attempt:
    degrees: float
    sheet: Sheet
    shapes: list[Shape]
    sample: dict[int, Row]
    certainty: float

    @property
    def merit(self) -> float:
        """Most pages come upright, so a turn needs clear evidence."""
        return self.certainty if _turn_and_skew(self.degrees)[0] else 1 - _DOUBT_LEFT * (1 - self.certainty)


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
        self._threshold, self._threads = threshold, threads or available_cores()
        self._detector: Detector | None = None
        if detector is not None:
            from netwright.pages.lines import detector as detecting

            self._detector = detecting.Detector(Path(detector), self._threads)
        self.findings = list(languages.findings)
        if unusable := sorted(set.intersection(*(set(recogniser.unusable) for recogniser in self._recognisers))):
            message = f"the model cannot spell {counted(len(unusable), 'word')}, such as {unusable[0]!r}"
            advice = "They are left out. Fine-tuning adds characters to a Tesseract model; PaddleOCR's take no words."
            self.findings.append(warning(words_path, None, message, advice))

    def read(self, scan: Scan, *, layout: Layout = "auto", turn: bool = True, dpi: float | None = None) -> Page:
        """Without `turn`, the page is taken to stand upright, though it may be skewed."""
        return self.read_rows(scan, layout=layout, turn=turn, dpi=dpi)[0]

    def read_line(self, scan: Scan) -> str:
        return " ".join(line.text for line in self.read(scan, layout="line").lines)

    def orientation(self, scan: Scan) -> Orientation:
        found = self._upright(scan, turn=True)
        return Orientation(*_turn_and_skew(found.degrees), found.certainty)

    def read_rows(self, scan: Scan, *, layout: Layout, turn: bool, dpi: float | None) -> tuple[Page, list[Row]]:
        """Also gives the page's rows, in reading order."""
        if layout not in LAYOUTS:
            raise failure(None, None, f"there is no layout {layout!r}", f"Give one of {', '.join(LAYOUTS)}.")
        if layout in ("line", "raw"):
            found = _Attempt(0, Sheet.of(scan.pixels, self._threshold, scan.stretch), [], {}, 0)
        else:
            found = self._upright(scan, turn)
        if scan.regions is not None:
            nested = self._outlined_rows(found.sheet, scan.regions, scan.line_numbers)
        elif layout in ("line", "raw"):
            line = self._single_line(scan, found.sheet, may_crop=layout == "line" and not self._like_tesseract)
            nested = [[[[line]]]] if line else []
        else:
            nested = _arranged(self._found_rows(found, layout), found.sheet.rules, layout)
        rows = [row for block in nested for paragraph in block for line in paragraph for row in line]
        by_letters = partial(is_right_to_left, otherwise=is_right_to_left(rows))
        direction = tesseracts_direction if self._like_tesseract else by_letters
        blocks = tuple(block_of(block, found.sheet, direction) for block in nested)
        size, dpi = found.sheet.input_size, dpi or scan.plausible_dpi or _estimated_dpi(blocks)
        angles = _turn_and_skew(found.degrees if rows else 0)
        return Page(blocks, *size, dpi, *angles, scan.source, scan.number, found.sheet.located_rules()), rows

    def _single_line(self, scan: Scan, sheet: Sheet, may_crop: bool) -> Row | None:
        """The published models read best from a line that is cropped and cleaned as on a page. A user's model does from
        the image as it is, having learnt from such images. The other reading wins only if it is clearly surer."""
        first, shapes = self._recognisers[0], single_row(sheet.marks)
        if self._main_model.scaled_width(scan.pixels.shape) > MAX_SCALED_WIDTH:
            message = f"is over {MAX_SCALED_WIDTH:,} pixels wide once scaled"
            raise failure(scan.source or None, None, message, "Cut it into shorter lines.")
        height, width = sheet.flat.shape
        shape = shapes[0] if shapes else filling_box(0, 0, width, height)

        def whole() -> Row:
            strip = Strip(scan.pixels, sheet.marks.labels > 0, 0, np.zeros(width))
            readings = (read_raw(recogniser, strip, self._like_tesseract) for recogniser in self._recognisers)
            return Row(shape, strip, reduce(best_of, readings))

        def cropped() -> Row:
            return self._read([shape], [cut_out(shape, sheet.flat, sheet.marks)])[0]

        can_crop = may_crop and bool(shapes)
        usual, other = (cropped, whole) if can_crop and first.prefers_cropped_lines else (whole, cropped)
        row = usual()
        if can_crop and (needed := certainty(row.words) + _CLEARLY_SURER) < 1:
            rival = other()
            row = rival if certainty(rival.words) > needed else row
        # Where no ink was found there may be faint text, but a model also makes up text for blank paper.
        is_blank = not shapes and (not np.ptp(scan.pixels) or certainty(row.words) < _SURE_WITHOUT_INK)
        return row if row.words and (self._like_tesseract or not is_blank) else None

    def _found_rows(self, found: _Attempt, layout: Layout) -> list[Row]:
        sheet, shapes, known = found.sheet, found.shapes, found.sample
        if self._detector:
            shapes, known = self._detector.rows(sheet, shapes, letter_size(sheet.marks.boxes, sheet.marks.areas, 4)), {}
        others = iter(self._rows(sheet, [shape for index, shape in enumerate(shapes) if index not in known]))
        rows = with_drop_caps([known.get(index) or next(others) for index in range(len(shapes))], self._read)
        return without_non_text(rows, lenient=self._detector is not None or layout == "sparse" or len(rows) == 1)

    def _outlined_rows(self, sheet: Sheet, regions: Regions, numbers: Sequence[int]) -> Blocks:
        size = letter_size(sheet.marks.boxes, sheet.marks.areas)
        outlines = [without_slack(sheet.from_input(outline), size) for region in regions for outline in region]
        found = self._rows(sheet, shapes_within(outlines, sheet))
        rows = (replace(row, number_in_file=number) for row, number in zip(found, numbers, strict=True))
        read = [[[row] for row in islice(rows, len(region)) if row.words] for region in regions]
        return [[lines] for lines in read if lines]

    def _rows(self, sheet: Sheet, shapes: Sequence[Shape]) -> list[Row]:
        def read(indices: Sequence[int]) -> list[Row]:
            chosen = [shapes[index] for index in indices]
            return self._read(chosen, [cut_out(shape, sheet.flat, sheet.marks) for shape in chosen])

        order = sorted(range(len(shapes)), key=lambda i: (shapes[i].left - shapes[i].right) / shapes[i].ascent)
        step = _ROWS_AT_ONCE if self._threads == 1 else _ROWS_AT_ONCE // 4
        batches = [order[start : start + step] for start in range(0, len(order), step)]
        results = map(read, batches) if self._threads == 1 else parallel_map(read, batches, self._threads)
        rows = dict(zip(order, (row for batch in results for row in batch), strict=True))
        return [rows[index] for index in range(len(shapes))]

    def _read(self, shapes: Sequence[Shape], strips: Sequence[Strip]) -> list[Row]:
        return [Row(*parts) for parts in zip(shapes, strips, read_strips(self._recognisers, strips), strict=True)]

    def _upright(self, scan: Scan, turn: bool) -> _Attempt:
        """The ink gives the lines' direction. Of the turns that might be meant, the one that reads best is taken."""
        sheet = Sheet.of(scan.pixels, self._threshold, scan.stretch)
        angle = line_angle(sheet.marks, turn)
        best = self._attempt(sheet, -angle)
        for quarters, enough in _SURE_ENOUGH.items() if turn and len(sheet.marks.boxes) else ():
            if best.certainty >= enough:
                break
            other = self._attempt(sheet, 90 * quarters - angle)
            if other.merit > best.merit:
                best = other
        return best

    def _attempt(self, sheet: Sheet, degrees: float) -> _Attempt:
        sheet = sheet.turned(degrees).cleaned()
        shapes = find_rows(sheet.marks, sheet.rules.down)
        chosen = sorted(range(len(shapes)), key=lambda i: -shapes[i].letters * shapes[i].regularity)[:_SAMPLE_ROWS]
        sample = dict(zip(chosen, self._rows(sheet, [shapes[index] for index in chosen]), strict=True))
        words = [word for row in sample.values() for word in row.words]
        # A few letters are no evidence: upside down, 6 is a 9.
        weight = min(1, sum(row.length for row in sample.values()) / 8)
        return _Attempt(degrees, sheet, shapes, sample, certainty(words) * weight)


def _arranged(rows: list[Row], rules: Rules, layout: Layout) -> Blocks:
    if not rows:
        return []
    shapes = [row.shape for row in rows]
    cells = levelled(shapes, [row.length for row in rows], [row.words[0].spelled.symbols[0] for row in rows])
    across, down = (levelled_rules(each, common_slope(shapes)) for each in (rules.across, rules.down))
    if is_right_to_left(rows):
        cells, across, down = [cell.mirrored() for cell in cells], across.mirrored, down.mirrored
    ordered = in_reading_order(cells, across, down) if layout == "auto" else row_by_row(cells)
    if layout == "sparse":
        return [[[[rows[cell.row]]]] for line in ordered for cell in line]
    lines = [[rows[cell.row] for cell in line] for line in ordered]
    return [[lines[span.start : span.stop] for span in paragraphs] for paragraphs in grouped(ordered)]


def _estimated_dpi(blocks: Sequence[Block]) -> float:
    ascents = [line.ascent for block in blocks for paragraph in block.paragraphs for line in paragraph.lines]
    return min(max(round(median(ascents) / _ASCENT_INCHES), LEAST_DPI), MOST_DPI) if ascents else USUAL_DPI


def _turn_and_skew(degrees: float) -> tuple[int, float]:
    quarters = round(degrees / 90)
    return quarters % 4 * 90, round(degrees - 90 * quarters, 2) + 0.0
