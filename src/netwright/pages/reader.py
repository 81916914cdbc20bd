"""Reading a page: light, turn, find rows, read them, sift them, and put them in order."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Literal

from netwright.diagnostics.findings import Finding, Pathish, counted, failure, warning
from netwright.files.parallel import available_cores, parallel_map
from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import otsu
from netwright.ocr.dictionary import read_wordlist
from netwright.pages.assembly import block_of, is_right_to_left
from netwright.pages.document import Block, Page
from netwright.pages.initials import with_initials
from netwright.pages.lighting import Threshold
from netwright.pages.order import in_reading_order
from netwright.pages.orientation import line_angle
from netwright.pages.paragraphs import grouped
from netwright.pages.recognition import Recogniser, Row, certainty, read_strips
from netwright.pages.rows import find_rows, single_row
from netwright.pages.shapes import Shape, Strip, cut_out
from netwright.pages.sheet import Sheet
from netwright.pages.sifting import sifted
from netwright.pages.stacks import Stack, levelled
from netwright.training.options import require_options

if TYPE_CHECKING:
    from netwright.pages.detector import Detector

Layout = Literal["auto", "block", "line", "sparse"]
LAYOUTS = ("auto", "block", "line", "sparse")

_PLAUSIBLE_DPI = (70, 2400)
_ASCENT_INCHES = 0.1  # of ten-point type
_ROWS_AT_ONCE = 32
_SAMPLE_ROWS = 6
_UPRIGHT = 0.85  # the certainty from which no other turn is tried
_TURNING_MARGIN = 0.08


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


class PageReader:
    """`models` are paths or language names, as a list or joined by "+". Threads may share a reader."""

    def __init__(
        self,
        models: Pathish | Sequence[Pathish],
        *,
        user_words: Pathish | Sequence[str] | None = None,
        detector: Pathish | None = None,
        threshold: Threshold = otsu,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        require_options(device, threads)
        words_path = Path(user_words) if isinstance(user_words, str | os.PathLike) else None
        words = read_wordlist(words_path) if words_path else list(user_words or ())  # type: ignore[arg-type]
        self._recognisers = [Recogniser(model, device, words) for model in model_names(models)]
        self._threshold, self._threads = threshold, threads or available_cores()
        self._detector: Detector | None = None
        if detector is not None:
            from netwright.pages import detector as detecting

            self._detector = detecting.Detector(Path(detector), self._threads)
        self.findings: list[Finding] = []
        if unusable := sorted(set.intersection(*(set(each.unusable) for each in self._recognisers))):
            message = f"the model cannot spell {counted(len(unusable), 'word')}, such as {unusable[0]!r}"
            advice = "They are left out. Fine-tuning adds characters to a model."
            self.findings.append(warning(words_path, None, message, advice))

    def read(self, pixels: Pixels, dpi: float | None = None, *, layout: Layout = "auto", turn: bool = True) -> Page:
        """Without `turn`, the page is taken to stand upright, though it may be skewed."""
        return self.read_rows(pixels, dpi, layout=layout, turn=turn)[0]

    def read_rows(
        self, pixels: Pixels, dpi: float | None, *, layout: Layout, turn: bool
    ) -> tuple[Page, list[Sequence[Row]]]:
        """Also gives the rows of each of the page's lines."""
        if layout not in LAYOUTS:
            raise failure(None, None, f"there is no layout {layout!r}", f"Give one of {', '.join(LAYOUTS)}.")
        found = self._upright(Sheet.of(pixels, self._threshold), turn and layout != "line")
        sheet, shapes, known = found.sheet, found.shapes, found.sample
        if layout == "line":
            shapes, known = single_row(sheet.marks), {}
        elif self._detector:
            shapes, known = self._detector.rows(sheet, shapes), {}
        others = iter(self.rows(sheet, [shape for index, shape in enumerate(shapes) if index not in known]))
        rows = with_initials([known.get(index) or next(others) for index in range(len(shapes))], self._read)
        is_text = self._detector is not None or layout == "sparse" or len(rows) == 1
        rows = [row for row in rows if row.words] if layout == "line" else sifted(rows, lenient=is_text)
        right_to_left = is_right_to_left(rows)
        cells = levelled([row.shape for row in rows], [row.length for row in rows])
        if layout == "auto":
            ordered = in_reading_order(cells, right_to_left)
        else:
            ordered = Stack([cell.mirrored() for cell in cells] if right_to_left else cells).lines if cells else []
            ordered = [[cell] for line in ordered for cell in line] if layout == "sparse" else ordered
        lines: list[Sequence[Row]] = [[rows[cell.row] for cell in line] for line in ordered]
        blocks = [
            block_of([lines[own.start : own.stop] for own in paragraphs], sheet, right_to_left)
            for paragraphs in grouped(ordered)
        ]
        return page_of(blocks, sheet, dpi, found.degrees), lines

    def orientation(self, pixels: Pixels) -> Orientation:
        found = self._upright(Sheet.of(pixels, self._threshold), turn=True)
        return Orientation(*_turn_and_skew(found.degrees), found.certainty)

    def sheet(self, pixels: Pixels) -> Sheet:
        return Sheet.of(pixels, self._threshold)

    def rows(self, sheet: Sheet, shapes: Sequence[Shape]) -> list[Row]:
        def read(own: Sequence[int]) -> list[Row]:
            chosen = [shapes[index] for index in own]
            return self._read(chosen, [cut_out(shape, sheet.flat, sheet.marks) for shape in chosen])

        order = sorted(range(len(shapes)), key=lambda i: (shapes[i].left - shapes[i].right) / shapes[i].ascent)
        step = _ROWS_AT_ONCE if self._threads == 1 else _ROWS_AT_ONCE // 4
        batches = [order[start : start + step] for start in range(0, len(order), step)]
        results = map(read, batches) if self._threads == 1 else parallel_map(read, batches, self._threads)
        rows = dict(zip(order, (row for batch in results for row in batch), strict=True))
        return [rows[index] for index in range(len(shapes))]

    def _read(self, shapes: Sequence[Shape], strips: Sequence[Strip]) -> list[Row]:
        return [Row(*parts) for parts in zip(shapes, strips, read_strips(self._recognisers, strips), strict=True)]

    def _upright(self, sheet: Sheet, turn: bool) -> _Attempt:
        """The ink gives the lines' direction. Of the turns that might be meant, the one that reads best is taken."""
        angle = line_angle(sheet.marks, turn)
        best = self._attempt(sheet, -angle)
        for quarters in (2, 1, 3) if turn else ():
            if best.certainty >= (_UPRIGHT if quarters == 2 else _UPRIGHT - 0.2) or not len(sheet.marks.boxes):
                break
            other = self._attempt(sheet, 90 * quarters - angle)
            is_unturned = _turn_and_skew(best.degrees)[0] == 0
            if other.certainty > (max(best.certainty + _TURNING_MARGIN, 0.5) if is_unturned else best.certainty):
                best = other
        return best

    def _attempt(self, sheet: Sheet, degrees: float) -> _Attempt:
        sheet = sheet.turned(degrees).without_grids()
        shapes = find_rows(sheet.marks)
        chosen = sorted(range(len(shapes)), key=lambda i: -shapes[i].letters * shapes[i].regularity)[:_SAMPLE_ROWS]
        sample = dict(zip(chosen, self.rows(sheet, [shapes[index] for index in chosen]), strict=True))
        words = [word for row in sample.values() for word in row.words]
        # A few letters are no evidence: upside down, 6 is a 9.
        weight = min(1, sum(row.length for row in sample.values()) / 8)
        return _Attempt(degrees, sheet, shapes, sample, certainty(words) * weight)


def model_names(models: Pathish | Sequence[Pathish]) -> list[Pathish]:
    if not isinstance(models, str | os.PathLike):
        return list(models)
    if os.path.exists(models):  # noqa: PTH110 (never raises)
        return [models]
    return list(dict.fromkeys(filter(None, os.fspath(models).split("+")))) or [models]


def page_of(blocks: Sequence[Block], sheet: Sheet, dpi: float | None, degrees: float) -> Page:
    if not dpi or not _PLAUSIBLE_DPI[0] <= dpi <= _PLAUSIBLE_DPI[1]:
        ascents = [line.ascent for block in blocks for paragraph in block.paragraphs for line in paragraph.lines]
        dpi = (
            min(max(round(median(ascents) / _ASCENT_INCHES), _PLAUSIBLE_DPI[0]), _PLAUSIBLE_DPI[1]) if ascents else 300
        )
    return Page(tuple(blocks), *sheet.input_size, dpi, *_turn_and_skew(degrees))


def _turn_and_skew(degrees: float) -> tuple[int, float]:
    quarters = round(degrees / 90)
    return quarters % 4 * 90, round(degrees - 90 * quarters, 2) + 0.0
