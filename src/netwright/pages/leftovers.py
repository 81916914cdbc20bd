"""Ink that no row explains is read again: as pale print, and as text that runs another way."""

from collections.abc import Iterator, Sequence

import numpy as np

from netwright.pages.boxes import Boxes, Mask, quantile
from netwright.pages.lines.dewarp import covered
from netwright.pages.lines.find import standing_in_rows
from netwright.pages.recognition import Row, RowReader, certainty
from netwright.pages.views import View

_SURE = 0.94  # the certainty of a row that needs no second reading, and that a second reading must have
_LEAST_SYMBOLS = 4  # fewer may be read in anything
_LEAST_LETTERS = 4  # marks in a row


def is_sure(row: Row) -> bool:
    symbols = sum(symbol.isalnum() for word in row.words for symbol in word.spelled.symbols)
    return symbols >= _LEAST_SYMBOLS and certainty(row.words) > _SURE


def with_pale_rows(view: View, rows: list[Row]) -> list[Row]:
    """Pale rows replace the unsure ones that were made of their darkest pieces."""
    sheet = view.sheet.pale([row.shape for row in rows if certainty(row.words) > _SURE])
    if sheet is None:
        return rows
    pale = View.of(sheet, 0, view.reader)
    if not any(map(is_sure, pale.sample.values())):  # It shows through from the other side.
        return rows
    found = [row for row in pale.all_rows() if is_sure(row) or certainty(row.words) > (1 + _SURE) / 2]
    # What is left of a dark row's pale letters lies within that row.
    within = covered(_boxes(found), [row.shape for row in rows if row.length >= 2 * _LEAST_SYMBOLS or is_sure(row)])
    found = [row for row, is_part in zip(found, within, strict=True) if not is_part]
    return _without(rows, covered(_boxes(rows), [row.shape for row in found])) + found


def sideways_rows(
    view: View, rows: list[Row], across: RowReader | None, vertical: RowReader | None
) -> tuple[list[Row], list[tuple[View, list[Row]]]]:
    """`rows` without what was misread in text that runs at right angles to them, and that text, by its direction."""
    marks = view.sheet.marks
    explained = [row.shape for row in rows if is_sure(row) or row.shape.letters > 3 * _LEAST_LETTERS]
    (left,) = np.nonzero(~covered(marks.boxes, explained))
    letters = marks.boxes[left[standing_in_rows(marks.boxes[left].transposed, marks.areas[left], _LEAST_LETTERS)]]
    if not len(letters):
        return rows, []
    sheet = view.sheet.around(letters, 2 * quantile(letters.width, 0.9), explained)
    readings = []
    for quarters, reader in _directions(view, across, vertical):
        turned = View.of(sheet, 90 * quarters, reader)
        if any(map(is_sure, turned.sample.values())):
            readings.append((turned, [row for row in turned.all_rows() if is_sure(row)]))
    # Each piece goes to the direction in which it reads best.
    found = [(turned, row) for turned, sure in readings for row in sure]
    places = Boxes.of(view.sheet.box_from(turned.sheet, row.shape.bounds) for turned, row in found)
    merits = np.array([certainty(row.words) for _, row in found])
    wins = [merits[_centred_in(places, places[index])].max() <= merits[index] for index in range(len(found))]
    is_misread = np.zeros(len(rows), np.bool_)
    boxes, chosen = _boxes(rows), []
    for index in np.flatnonzero(wins).tolist():
        inside = _centred_in(boxes, places[index])
        rivals = [word for other in np.flatnonzero(inside).tolist() for word in rows[other].words]
        # A column of figures is sure of itself as it stands.
        if len(rivals) < found[index][1].length / 2 or certainty(rivals) < merits[index] - (1 - _SURE) / 2:
            is_misread |= inside
            chosen.append(found[index])
    by_view = [(turned, [row for owner, row in chosen if owner is turned]) for turned, _ in readings]
    return _without(rows, is_misread), [(turned, sure) for turned, sure in by_view if sure]


def _directions(view: View, across: RowReader | None, vertical: RowReader | None) -> Iterator[tuple[int, RowReader]]:
    """Quarter turns from the view."""
    if view.reader.is_vertical:
        yield from [(1, across)] if across else []
        return
    yield from [(-1, vertical)] if vertical else []
    yield from ((quarters, view.reader) for quarters in (1, -1))


def _centred_in(boxes: Boxes, box: Boxes) -> Mask:
    return (np.abs(boxes.x - box.x) <= box.width / 2) & (np.abs(boxes.y - box.y) <= box.height / 2)


def _boxes(rows: Sequence[Row]) -> Boxes:
    return Boxes.of(row.shape.bounds for row in rows)


def _without(rows: Sequence[Row], is_gone: Mask) -> list[Row]:
    return [row for row, gone in zip(rows, is_gone, strict=True) if not gone]
