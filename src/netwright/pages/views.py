"""Which way is up, and what is ink. The ink proposes, and where it leaves a doubt, reading a few rows decides."""

from collections.abc import Iterator
from dataclasses import dataclass

from netwright.pages.lines.dewarp import Shape
from netwright.pages.lines.find import find_rows
from netwright.pages.lines.vertical import find_columns
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.preprocess.skew import line_angle
from netwright.pages.recognition import Row, RowReader, certainty

_SAMPLE_ROWS = 6
_SURE = 0.94  # the certainty at which nothing else is tried. Upside down, text gives up to 0.87.
_SURE_WITHOUT_WORDS = 0.99
_KNOWN_SHARE = 0.15  # of the symbols, that are in words of the dictionary
_SURE_OF_THE_AXIS = 0.88
_LEGIBLE = 0.7  # the least certainty for which a page is turned
_DOUBT_LEFT = 0.7  # of the doubt about a view, that another may have to replace it
_FEW_SYMBOLS = 5  # in a row count for less, since a speck may read well
_MANY_SYMBOLS = 60  # cannot all read better the wrong way up
_LEAST_GAIN = 0.025  # in their certainty. Less is chance, as with 0, 6, 8 and 9, which read either way up.
_KNOWN_LETTERS = 4  # in words of the dictionary, which are no accident
_CLEAR_AXIS = 12  # letters in one row


@dataclass(frozen=True)
class View:
    """A sheet that has been turned clockwise by `degrees`, its rows, and the readings of a few, by their index."""

    degrees: float
    sheet: Sheet
    reader: RowReader
    shapes: list[Shape]
    sample: dict[int, Row]

    @classmethod
    def of(cls, sheet: Sheet, degrees: float, reader: RowReader) -> "View":
        sheet = sheet.turned(degrees).cleaned()
        marks = sheet.marks
        shapes = find_columns(marks, sheet.letter_size) if reader.is_vertical else find_rows(marks, sheet.rules.down)
        chosen = sorted(range(len(shapes)), key=lambda i: -shapes[i].letters * shapes[i].regularity)[:_SAMPLE_ROWS]
        rows = reader.rows(sheet, [shapes[index] for index in chosen])
        return cls(degrees, sheet, reader, shapes, dict(zip(chosen, rows, strict=True)))

    @property
    def symbols(self) -> int:
        return sum(row.length for row in self.sample.values())

    @property
    def certainty(self) -> float:
        return certainty([word for row in self.sample.values() for word in row.words])

    @property
    def merit(self) -> float:
        longest = max((row.length for row in self.sample.values()), default=0)
        return self.certainty * (0.6 + 0.4 * min(1, longest / _FEW_SYMBOLS))

    @property
    def known_letters(self) -> int:
        words = (word.spelled for row in self.sample.values() for word in row.words if word.spelled.is_known)
        counts = (sum(map(str.isalpha, word.symbols)) for word in words if word.confidence > 0.7)
        return sum(count for count in counts if count >= 3)

    @property
    def is_surely_upright(self) -> bool:
        """A model that has learnt from few typefaces is fairly sure of letters upside down, but finds no words."""
        return self.merit >= (_SURE if self.known_letters > _KNOWN_SHARE * self.symbols else _SURE_WITHOUT_WORDS)

    @property
    def upright(self) -> tuple[int, float]:
        """The turn and the skew that set the page upright. Vertical text is read lying on its side."""
        degrees = self.degrees + 90 * self.reader.is_vertical
        quarters = round(degrees / 90)
        return quarters % 4 * 90, round(degrees - 90 * quarters, 2) + 0.0

    def is_clearly_better(self, other: "View") -> bool:
        return 1 - self.merit < _DOUBT_LEFT * (1 - other.merit)

    def all_rows(self) -> list[Row]:
        unread = [shape for index, shape in enumerate(self.shapes) if index not in self.sample]
        others = iter(self.reader.rows(self.sheet, unread))
        return [self.sample.get(index) or next(others) for index in range(len(self.shapes))]


def best_view(sheet: Sheet, across: RowReader | None, vertical: RowReader | None, turn: bool) -> View:
    """`across` reads ordinary lines, and `vertical` the upright columns of Chinese and Japanese. One may be missing."""
    best = _upright(sheet, across, vertical, turn)
    for other in sheet.alternatives() if best.merit < _SURE else ():
        rival = _upright(other, across, vertical, turn)
        # Worn letters that read as well when mended make better rows so.
        if rival.certainty > _LEGIBLE and (rival.is_clearly_better(best) or _is_fuller(rival, best)):
            best = rival
        if best.merit >= _SURE:
            break
    return best


def _is_fuller(rival: View, best: View) -> bool:
    return rival.merit > best.merit and rival.symbols >= best.symbols and rival.upright[0] == best.upright[0]


def _upright(sheet: Sheet, across: RowReader | None, vertical: RowReader | None, turn: bool) -> View:
    sheet = sheet.legible()
    angle = line_angle(sheet.marks, any_turn=turn or vertical is not None)
    is_sideways = angle > 45
    skew = 90 * is_sideways - angle
    # First as the page came, unless its lines run down and nothing reads such lines.
    if vertical and (is_sideways or not across):
        best = View.of(sheet, skew - 90, vertical)
    else:
        assert across
        best = View.of(sheet, -angle, across)
    for degrees, reader in _other_turns(best, skew, across, vertical, turn) if len(sheet.marks.boxes) else ():
        is_same_axis = round((degrees - best.degrees) / 90) % 2 == 0
        has_axis = max((shape.letters for shape in best.shapes), default=0) >= _CLEAR_AXIS and not vertical
        if best.is_surely_upright or (not is_same_axis and (has_axis or best.merit >= _SURE_OF_THE_AXIS)):
            continue
        if _should_turn(best, rival := View.of(sheet, degrees, reader)):
            best = rival
    return best


def _other_turns(
    first: View, skew: float, across: RowReader | None, vertical: RowReader | None, turn: bool
) -> Iterator[tuple[float, RowReader]]:
    start = round((first.degrees - skew) / 90)
    for quarters in (start, start + 2, start + 1, start + 3):
        for reader in (across, vertical):
            if reader and (quarters != start or reader is not first.reader):
                is_upright = (quarters + reader.is_vertical) % 4 == 0
                if is_upright or (turn and (reader is across or not across or first.merit < _LEGIBLE)):
                    yield skew + 90 * quarters, reader


def _should_turn(best: View, rival: View) -> bool:
    """Most pages come upright, and a model may be unsure of anything. So a turn needs more than a surer reading."""
    if best.upright[0] and not rival.upright[0]:
        return not _should_turn(rival, best)
    if best.upright[0] or not rival.upright[0]:
        return rival.merit > best.merit
    if rival.certainty < _LEGIBLE or not rival.is_clearly_better(best):
        return False
    has_words = rival.known_letters >= max(_KNOWN_LETTERS, 2 * best.known_letters)
    runs_that_way = _longest_row(rival) >= max(5, 3 * _longest_row(best))
    has_lines = rival.symbols >= _MANY_SYMBOLS and len(rival.sample) > 1 and rival.merit > best.merit + _LEAST_GAIN
    return has_words or runs_that_way or has_lines


def _longest_row(view: View) -> int:
    return max((shape.letters for shape in view.shapes), default=0)
