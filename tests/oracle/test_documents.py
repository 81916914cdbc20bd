"""Tables, Markdown and filled XML from the shared data, with Debian's models."""

import csv
import re
from functools import cache
from html import unescape

import numpy as np
import pytest
from lxml import etree
from markdown_it import MarkdownIt
from page_scores import error_rate
from PIL import Image, ImageDraw, ImageFont
from table_toy import drawn_table

import netwright
from netwright.cli.main import run
from netwright.ocr.data.page_and_alto import read_layout
from netwright.pages.input.image import Scan
from netwright.pages.languages import load_languages
from netwright.pages.reader import PageReader

model = cache(netwright.load)
_CHANGING = ("CONTENT", "WC", "conf")


@pytest.mark.parametrize(
    ("case", "columns"), [("ruled-table", 4), ("ruled-table-small", 4), ("dark-table-head", 4), ("dot-leaders", 2)]
)
def test_the_table_cases_are_exact_as_csv(case, columns, shared_data, tmp_path):
    image = shared_data / "cases" / f"{case}.png"
    assert run(["ocr", "read", str(image), "--model", "eng", "--format", "csv", "--output", str(tmp_path)]) == 0
    truth = [line.rsplit(" ", columns - 1) for line in image.with_suffix(".gt.txt").read_text().splitlines()]
    assert list(csv.reader((tmp_path / f"{case}.table1.csv").read_text().splitlines())) == truth


def test_drawn_tables_have_the_right_grid():
    tables = [drawn_table(seed, ("DejaVuSerif.ttf", "NotoSans-Regular.ttf")) for seed in range(1000, 1024)]
    assert sum(table.has_grid_of(model("eng").read(table.image).tables) for table in tables) >= 22


@pytest.mark.parametrize(
    ("name", "language", "roles"),
    [
        ("un-two-columns.jpg", "eng", {"header", "page-number", "footnote"}),
        ("magazine-wrap.tif", "eng", {"caption"}),
        ("magazine-spread.tif", "eng", {"heading"}),
        ("french-1886.jpg", "fra", {"footnote"}),
        ("book-turned-3deg.png", "eng", {"header", "page-number"}),
    ],
)
def test_a_book_has_roles_and_no_table_and_its_markdown_has_every_letter(name, language, roles, shared_data):
    page = model(language).read(shared_data / "pages" / name)
    assert not page.tables and {region.role for region in page.regions} >= roles
    shown = unescape(re.sub("<[^>]*>", "", MarkdownIt().render(page.to_markdown())))
    markers = "".join(region.marker for region in page.regions)
    assert sum(map(str.isalpha, page.text)) - sum(map(str.isalpha, shown)) in range(len(markers) + 1)


def without_text(root):
    return [(each.tag, {k: v for k, v in each.items() if k not in _CHANGING}) for each in root.iter()]


@pytest.mark.parametrize(
    ("name", "language", "most_errors"),
    [
        ("book/test/26_a50c3_default", "fra", 0.15),
        ("fraktur/clauren_mimil_1815_0031", "frk", 0.1),
        ("newspapers/nzz_18060128_0_0_a1_p1_1", "frk", 0.15),
    ],
)
def test_real_exports_come_back_with_all_but_their_text(name, language, most_errors, shared_data, tmp_path):
    source = shared_data / "collections" / f"{name}.xml"
    (result := tmp_path / "filled.xml").write_bytes(model(language).fill(source))
    assert without_text(etree.parse(result)) == without_text(etree.parse(source))
    truth, text = (" ".join(line.text or "" for line in read_layout(path).lines) for path in (source, result))
    assert 0 < error_rate(truth, text) < most_errors


def table_image(rows, font="DejaVuSans.ttf", size=30, column=260, ruled=False):
    image = Image.new("L", (160 + column * len(rows[0]), 120 + 70 * len(rows)), 255)
    draw = ImageDraw.Draw(image)
    for number, row in enumerate(rows):
        for place, text in enumerate(row):
            x, y = 80 + place * column, 60 + number * 70
            if ruled:
                draw.rectangle((x, y, x + column, y + 70), outline=0, width=2)
            draw.text((x + 20, y + 18), text, 0, ImageFont.truetype(font, size))
    return image


def rows_read(image):
    (table,) = model("eng").read(image).tables
    return [list(row) for row in table.rows]


@pytest.mark.parametrize(
    ("font", "size"), [("DejaVuSans.ttf", 30), ("DejaVuSerif.ttf", 42), ("NotoSans-Regular.ttf", 24)]
)
def test_a_cell_keeps_its_leading_decimal_point(font, size):
    rows = [["Group", "Mean", "Count"], ["First", ".47", "52"], ["Second", ".7", "-7"], ["Third", ".031", "18"]]
    assert rows_read(table_image(rows, font, size)) == rows


def test_a_bold_decimal_point_is_no_minus():
    rows = [["Group", "Mean"], ["First", ".66"], ["Second", "-66"], ["Third", ".18"]]
    assert rows_read(table_image(rows, "DejaVuSans-Bold.ttf", 20)) == rows


def test_a_speck_before_a_number_is_no_decimal_point():
    rows = [["Group", "Count"], ["First", "52"], ["Second", "75"], ["Third", "18"]]
    image = table_image(rows)
    ImageDraw.Draw(image).rectangle((355, 165, 357, 167), 0)
    ImageDraw.Draw(image).point((356, 245), 0)
    assert rows_read(image) == rows


@pytest.mark.parametrize("ruled", [False, True])
def test_cells_of_one_character(ruled):
    digits = [list(row) for row in ("8163", "3571", "4920", "1118")]
    assert rows_read(table_image(digits, column=90 if ruled else 150, ruled=ruled)) == digits
    rows = [["Name", "Class", "Note"], ["Adams", "I", "12"], ["Baker", "II", "30"], ["Davis", "I", "*"]]
    assert rows_read(table_image(rows, ruled=ruled)) == rows


def test_a_barred_capital_i_is_not_made_of_a_stem():
    image = table_image([["Name", "Class"], ["Adams", "I"], ["Baker", "II"]])
    reader = PageReader(load_languages("eng", "cpu", 1), variables={"tessedit_char_blacklist": "I"})
    text = reader.read(Scan(np.asarray(image))).text
    assert "Adams" in text and "I" not in text


@pytest.mark.parametrize("ruled", [False, True])
def test_a_table_reads_the_same_from_its_own_alto(ruled, tmp_path):
    rows = [["Item", "Count", "Change"], ["Bolts", "1", "-4.5"], ["Washers", "7", "-"], ["Rivets", "0", ".25"]]
    table_image(rows, ruled=ruled).save(tmp_path / "a.png")
    options = ["--model", "eng", "--threads", "1", "--output", str(tmp_path)]
    assert run(["ocr", "read", str(tmp_path / "a.png"), "--format", "alto", *options]) == 0
    assert rows_read(tmp_path / "a.xml") == rows
