"""Tables, Markdown and filled XML from the shared data, with Debian's models."""

import csv
import re
from functools import cache
from html import unescape

import pytest
from lxml import etree
from markdown_it import MarkdownIt
from page_scores import error_rate
from table_toy import drawn_table

import netwright
from netwright.cli.main import run
from netwright.ocr.data.page_and_alto import read_layout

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
