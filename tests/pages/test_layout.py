"""Layout without a model: where rows are found, and the order of boxes."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_toy import close_ruled_columns, dark_panels, drawn, scanned, two_columns
from PIL import ImageOps

from netwright.imaging.thresholding import otsu
from netwright.pages.boxes import Boxes, connected, neighbours
from netwright.pages.layout.paragraphs import grouped
from netwright.pages.layout.reading_order import in_reading_order
from netwright.pages.layout.stacks import Cell
from netwright.pages.lines.dewarp import cut_out
from netwright.pages.lines.find import find_rows, single_row
from netwright.pages.lines.vertical import find_columns
from netwright.pages.preprocess.sheet import Sheet
from netwright.pages.preprocess.skew import line_angle


def column(left, right, first, last, size=10):
    return [(left, right, 20 * row, size) for row in range(first, last + 1)]


def cells(boxes):
    return [Cell(row, *box, length=max(1, round((box[1] - box[0]) / 7))) for row, box in enumerate(boxes)]


ORDERS = {
    "heading, columns, footer": column(100, 500, 0, 0, 20)
    + column(0, 290, 2, 20)
    + column(310, 600, 2, 15)
    + column(290, 310, 24, 24),
    "paragraphs that end level": [
        box for left in (0, 310) for top in (0, 12) for box in column(left, left + 290, top, top + 7)
    ],
    "caption across the gutter": [
        *(column(0, 290, 0, 5) + column(0, 180, 6, 14) + column(0, 290, 15, 20)),
        *(column(310, 600, 0, 5) + column(420, 600, 6, 14) + column(310, 600, 15, 20)),
        *column(220, 380, 12, 13, 8),
    ],
    "second column begins higher": column(0, 290, 12, 20) + column(310, 600, 0, 7) + column(310, 600, 12, 20),
    "two articles": [
        box
        for top in (0, 12)
        for box in column(0, 200, top, top, 16) + column(0, 290, top + 2, top + 8) + column(310, 600, top + 2, top + 8)
    ],
    "table": [
        (left, left + width, 20 * row, 10) for row in range(8) for left, width in ((0, 150), (300, 30), (400, 50))
    ],
    "first column begins lower": column(0, 290, 6, 20) + column(310, 600, 0, 20),
    "running head": column(0, 90, 0, 0) + column(560, 600, 0, 0) + column(0, 290, 2, 9) + column(310, 600, 2, 9),
    "marginal note": column(0, 400, 0, 12) + column(420, 490, 4, 7, 8),
    "items of two rows": [(300 * (row % 2), 300 * (row % 2) + 110 - 9 * row, 20 * row, 10) for row in range(8)],
    "three tiers of white": [
        box for top in (0, 17) for left in (0, 210, 420) for box in column(left, left + 190, top, top + 15)
    ],
    "one line across the gutter": [
        *(column(0, 290, 0, 7) + column(0, 590, 8, 8) + column(0, 290, 9, 16)),
        *(column(310, 600, 0, 7) + column(310, 600, 9, 16)),
    ],
    "addresses of a letter": column(400, 520, 0, 2) + column(0, 120, 5, 8) + column(0, 600, 11, 20),
}


@pytest.mark.parametrize("name", ORDERS)
def test_reading_order(name):
    expected = cells(ORDERS[name])
    shuffled = [expected[index] for index in np.random.default_rng(0).permutation(len(expected))]
    assert [cell for line in in_reading_order(shuffled) for cell in line] == expected


@given(
    st.lists(
        st.tuples(*(st.integers(*ends) for ends in ((0, 600), (5, 400), (0, 600), (5, 40)))), min_size=1, max_size=40
    )
)
def test_every_cell_is_read_once_wherever_it_lies(boxes):
    given_cells = cells([(left, left + width, base, size) for left, width, base, size in boxes])
    lines = in_reading_order(given_cells)
    assert sorted(cell.row for line in lines for cell in line) == list(range(len(boxes)))
    assert [number for block in grouped(lines) for paragraph in block for number in paragraph] == list(
        range(len(lines))
    )


def test_paragraphs_begin_at_an_indent_or_a_gap():
    ends = [(0, 300), (0, 300), (0, 120), (20, 300), (0, 300), (0, 200), (0, 300), (0, 300)]
    boxes = [(left, right, 20 * row + 15 * (row >= 6), 10) for row, (left, right) in enumerate(ends)]
    assert grouped([[cell] for cell in cells(boxes)]) == [[range(3), range(3, 6), range(6, 8)]]


def test_neighbours_and_their_groups():
    boxes = Boxes.of([(20, 0, 30, 9), (0, 0, 10, 9), (0, 50, 10, 59), (40, 4, 50, 20)])
    first, second = neighbours(boxes, band=5, reach=1)
    assert list(zip(first, second, strict=True)) == [(0, 3), (1, 0)]
    assert connected(4, first, second).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        (two_columns, lambda image: scanned(image, degrees=-6, shade=0.7, noise=5)),
        (two_columns, ImageOps.invert),
        (close_ruled_columns, lambda image: image),
        (dark_panels, scanned),
    ],
)
def test_each_line_is_one_row(layout, change):
    page = drawn(layout, size=18)
    sheet = Sheet.of(np.asarray(change(page.image)), otsu)
    sheet = sheet.turned(-line_angle(sheet.marks, any_turn=True)).cleaned()
    assert sum(shape.letters >= 3 for shape in find_rows(sheet.marks, sheet.rules.down)) == len(page.lines)


@pytest.mark.parametrize("degrees", [0, 1.3, -20, 88])
def test_the_angle_of_the_lines_and_the_way_back_to_the_input(degrees):
    pixels = np.asarray(scanned(drawn(two_columns, size=14).image, degrees))
    sheet = Sheet.of(pixels, otsu)
    angle = line_angle(sheet.marks, any_turn=True)
    assert (angle + degrees + 90) % 180 - 90 == pytest.approx(0, abs=0.25)
    level = sheet.turned(-angle)
    ys, xs = np.nonzero(level.flat < 70)
    points = np.array(level.located(*zip(xs[::50] + 0.5, ys[::50] + 0.5, strict=True))).astype(int)
    assert (pixels[points[:, 1], points[:, 0]] < 150).mean() > 0.95


@given(st.integers(1, 90), st.integers(1, 200), st.integers(1, 9), st.floats(0, 1), st.integers(0, 99))
def test_any_image_gives_rows_that_can_be_cut_out(height, width, grain, darkness, seed):
    blocks = np.random.default_rng(seed).random((height // grain + 1, width // grain + 1)) > darkness
    pixels = np.kron(blocks, np.full((grain, grain), 200))[:height, :width].astype(np.uint8)
    sheet = Sheet.of(pixels, otsu)
    sheet = sheet.turned(-line_angle(sheet.marks, any_turn=True)).cleaned()
    for shape in find_rows(sheet.marks, sheet.rules.down):
        strip = cut_out(shape, sheet.flat, sheet.marks)
        assert strip.pixels.size and strip.pixels.shape == strip.ink.shape


def test_a_rule_across_the_columns_parts_two_tiers():
    boxes = [box for top in (0, 8) for left in (0, 310) for box in column(left, left + 290, top, top + 7)]
    lines = in_reading_order(cells(boxes), Boxes.of([(0, 145, 600, 145)]))
    assert [cell.row for line in lines for cell in line] == list(range(len(boxes)))


@pytest.mark.parametrize(("ink", "second"), [([], 16), ([(50, 170, 550, 220)], 8)], ids=["bare", "picture"])
def test_bare_paper_across_two_columns_parts_two_tiers(ink, second):
    lines = in_reading_order(cells(ORDERS["paragraphs that end level"]), ink=Boxes.of(ink))
    assert lines[8][0].row == second


def test_an_index_is_read_in_columns_and_a_glossary_in_rows():
    widths = [60, 95, 40, 80, 55, 98, 70, 45]
    boxes = [(left, left + width, 20 * row, 10) for left in (0, 200) for row, width in enumerate(widths)]
    for initials, count in (("aabbcdeffgghijkl", 16), ("aabbcdefzakdwbqc", 8)):
        entries = [replace(cell, initial=initial) for cell, initial in zip(cells(boxes), initials, strict=True)]
        assert len(in_reading_order(entries)) == count


def test_chinese_keeps_its_squares_and_devanagari_its_headline():
    image = np.full((200, 900), 255, np.uint8)
    for left in range(20, 800, 50):
        cv2.rectangle(image, (left, 20), (left + 40, 60), 0, 1)
        cv2.putText(image, "E", (left + 6, 55), cv2.FONT_HERSHEY_SIMPLEX, 1.3, 0, 2)
    cv2.line(image, (20, 120), (500, 120), 0, 3)
    for left in range(30, 500, 18):
        cv2.line(image, (left, 120), (left, 150), 0, 3)
    sheet = Sheet.of(image, otsu)
    assert np.array_equal(sheet.cleaned().flat, sheet.flat)


def test_a_row_has_room_for_the_marks_above_its_letters():
    image = np.full((120, 500), 255, np.uint8)
    for number, left in enumerate(range(20, 460, 22)):
        cv2.rectangle(image, (left, 60), (left + 15, 84), 0, 3)
        image[46:54, left : left + 12] = image[34:42, left + 8 : left + 12] = 255 * bool(number % 3)
    sheet = Sheet.of(image, otsu)
    (shape,) = (shape for shape in find_rows(sheet.marks, sheet.rules.down) if shape.letters > 5)
    assert cut_out(shape, sheet.flat, sheet.marks).ink.sum() == np.count_nonzero(image == 0)


def row_of_squares():
    image = np.full((120, 1000), 255, np.uint8)
    for left in range(60, 940, 22):
        cv2.rectangle(image, (left, 60), (left + 15, 84), 0, 3)
    return image


def ink_in_the_row(image, find=lambda sheet: find_rows(sheet.marks, sheet.rules.down)):
    sheet = Sheet.of(image, otsu)
    (shape,) = (shape for shape in find(sheet) if shape.letters > 5)
    return cut_out(shape, sheet.flat, sheet.marks).ink.sum()


@pytest.mark.parametrize("place", [np.s_[47:54, 62:74], np.s_[50:60, 60:64]], ids=["mark", "tall letter"])
def test_on_a_clean_page_one_letter_is_reason_for_room(place):
    image = row_of_squares()
    image[place] = 0
    assert ink_in_the_row(image) == np.count_nonzero(image == 0)


def test_on_a_dirty_page_a_speck_is_no_reason_for_room():
    image = row_of_squares()
    letters = np.count_nonzero(image == 0)
    image[47:52, 62:67] = image[10:13, 100:900:40] = 0
    assert ink_in_the_row(image) == letters


def test_a_small_spaced_full_stop_is_kept_at_the_left_end():
    image = np.full((160, 1000), 255, np.uint8)
    for left in range(100, 900, 40):
        image[50:100, left : left + 30] = 0
        image[55:95, left + 5 : left + 25] = 255
    image[90:95, 70:75] = 0
    assert ink_in_the_row(image) == np.count_nonzero(image == 0)
    assert ink_in_the_row(image, lambda sheet: single_row(sheet.marks)) == np.count_nonzero(image == 0)


def test_vertical_columns_are_the_bands_that_their_pieces_fill():
    image = np.full((160, 700), 255, np.uint8)
    for top, left in itertools.product((20, 90), (*range(20, 280, 44), *range(420, 660, 44))):
        image[top : top + 16, left : left + 36] = image[top + 22 : top + 40, left + 10 : left + 30] = 0
        image[top : top + 40, left + 38 : left + 41] = 0
    columns = find_columns(Sheet.of(image, otsu).marks, 30)
    assert sorted((round(shape.bounds[1]), round(shape.bounds[3])) for shape in columns) == 2 * [(20, 60)] + 2 * [
        (90, 130)
    ]
