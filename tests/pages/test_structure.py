"""Tables, roles, Markdown and CSV, on pages as a faultless reader would give them."""

import csv
import io
import math
import re
from collections import Counter
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_pages import made_page
from markdown_it import MarkdownIt
from table_toy import Canvas, drawn_table

from netwright.files.outputs import Outputs
from netwright.pages.document import Block, Page, Paragraph
from netwright.pages.hyphens import joined
from netwright.pages.writers import FORMATS, render, writing
from netwright.pages.writers.tables import cell_text

PROSE = [
    "  The harbour was built in the years when the herring came close",
    "to the shore, and every house along the quay kept a boat of its",
    "own. Most of them were lost in the great storm of that winter and",
    "only a few were ever found again.",
]
PRICES = [["Item", "Count", "Change"], ["Brass hinge", "12", "-3.80"], ["=SUM(A1)", "7", "0.45"], ["a|b", "8", "6"]]


def html_of(*pages):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(render("md", pages).decode())


def shown(*pages):
    return unescape(re.sub("<[^>]*>", " ", html_of(*pages))).split()


def set_rows(canvas, rows, xs, y, pitch=32):
    lines = []
    for number, row in enumerate(rows):
        base = y + number * pitch
        lines.append(
            canvas.line([w for text, x in zip(row, xs, strict=True) for w in canvas.words(text, x, base)], base)
        )
    canvas.paragraphs.append(Paragraph(tuple(lines), "eng"))


def page_with(rows, xs=(60, 300, 450)):
    canvas = Canvas(700, 400, 20)
    set_rows(canvas, rows, xs, 60)
    return canvas.page


def moved(page, move, **fields):
    def line_moved(line):
        words = tuple(replace(word, outline=tuple(map(move, word.outline))) for word in line.words)
        outline, baseline = tuple(map(move, line.outline)), tuple(map(move, line.baseline))
        return replace(line, words=words, outline=outline, baseline=baseline, **fields)

    blocks = [Block((replace(each, lines=tuple(map(line_moved, each.lines))),)) for each in page.paragraphs]
    return replace(page, blocks=tuple(blocks), rules=tuple(tuple(map(move, rule)) for rule in page.rules))


def test_drawn_tables_have_the_right_grid_and_text():
    tables = [drawn_table(seed, wear=False) for seed in range(48)]
    right = [table for table in tables if table.has_grid_of(table.page.tables)]
    assert len(right) >= 46
    assert sum(table.cells_read_right(table.page.tables) == len(table.cells) for table in right) >= 45
    cells = [cell for table in right for cell in table.page.tables[0].cells]
    assert all(
        max(map(size, cells)) > 1 for size in (lambda c: c.row_span, lambda c: c.column_span, lambda c: len(c.lines))
    )


@pytest.mark.parametrize("degrees", [2, 90, 183])
def test_a_turned_page_has_the_same_table(degrees):
    page = drawn_table(0, wear=False).page
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turned = moved(page, lambda p: (3000 + cos * p[0] + sin * p[1], 3000 - sin * p[0] + cos * p[1]))
    (table,) = replace(turned, width=6000, height=6000, turn=degrees // 90 * 90, skew=degrees % 90).tables
    assert table.rows == page.tables[0].rows
    for cell in table.cells:
        assert all(cell.box.left <= line.box.left and line.box.bottom <= cell.box.bottom for line in cell.lines)


def test_columns_count_from_the_right_in_such_a_script():
    page = page_with(PRICES)
    assert moved(page, lambda point: (700 - point[0], point[1]), right_to_left=True).tables[0].rows == PRICES


def test_a_table_in_one_column_takes_nothing_from_the_other():
    canvas = Canvas(1400, 700, 20)
    canvas.paragraph(PROSE, 40, 60)
    set_rows(canvas, PRICES, (60, 300, 450), 216, pitch=26)
    canvas.paragraph(PROSE[1:3] * 8, 740, 60)
    assert [table.rows for table in canvas.page.tables] == [PRICES]


def test_two_tables_with_a_sentence_between_them_stay_two():
    canvas = Canvas(700, 600, 20)
    set_rows(canvas, PRICES, (60, 300, 450), 60)
    canvas.paragraph(["A year later the same shop had these in its window:"], 60, 190)
    set_rows(canvas, PRICES, (60, 300, 450), 224)
    assert [region.role for region in canvas.page.regions] == ["table", "paragraph", "table"]


def test_ruled_columns_of_running_text_are_no_table():
    canvas = Canvas(1400, 700, 20)
    for x in (40, 740):
        for y in (60, 400):
            canvas.paragraph(PROSE[1:3] * 4, x, y)
    canvas.rule(700, 30, 700, 650)
    canvas.rule(30, 340, 1370, 340)
    assert not canvas.page.tables


def test_a_list_with_wide_gaps_is_no_table():
    page = page_with([[f"{number}.", "Bring the boat in"] for number in range(1, 7)], (60, 120))
    assert {region.role for region in page.regions} == {"list-item"}


def test_leaders_part_columns_and_are_no_text():
    rows = [["Preface " + "." * 70, "5"], ["The harbour " + "." * 60, "11"], ["Notes " + "." * 72, "203"]]
    page = page_with(rows, (60, 470))
    assert page.tables[0].to_csv() == "Preface,5\nThe harbour,11\nNotes,203\n"
    assert "<th></th>" in html_of(page)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(1)", "-cmd|' /C calc'!A0", "＝1", "- 1 +A1"])
def test_a_formula_stays_text(text):
    assert cell_text(text) == f"'{text}"


def test_a_number_stays_a_number():
    texts = ["-3.80", "−1,200", "–5%", "+2", "-$4", "-", "12"]
    assert list(map(cell_text, texts)) == ["-3.80", "-1,200", "-5%", "+2", "-$4", "-", "12"]


def test_each_table_gets_a_file_and_those_of_an_earlier_reading_go(tmp_path):
    def write(*pages):
        with writing(FORMATS["csv"], tmp_path / "out/a.table1.csv", Outputs("test")) as writer:
            for page in pages:
                writer.add(page)
        return sorted(path.name for path in (tmp_path / "out").iterdir())

    table, plain = page_with(PRICES), made_page("no table")
    assert write(table, plain, table, table) == ["a.table1.csv", "a.table2.csv", "a.table3.csv"]
    rows = list(csv.reader(io.StringIO((tmp_path / "out/a.table2.csv").read_text())))
    assert rows == [*PRICES[:2], ["'=SUM(A1)", "7", "0.45"], PRICES[3]]
    (tmp_path / "out/a.table3.csv").write_text("corrected")
    assert write(plain) == [".a.no-tables", "a.table3.csv.~1~"]
    assert write(table) == ["a.table1.csv", "a.table3.csv.~1~"]


def test_spans_in_hocr_and_page():
    drawn = next(t for t in map(drawn_table, range(0, 200, 8)) if any(cell.column_span > 1 for cell in t.cells))
    expected = [(cell.row_span, cell.column_span) for cell in drawn.page.tables[0].cells]
    hocr, page = (ElementTree.fromstring(render(name, [drawn.page])) for name in ("hocr", "page"))
    assert [(int(c.get("rowspan", 1)), int(c.get("colspan", 1))) for c in hocr.iterfind(".//{*}td")] == expected
    assert [(int(c.get("rowSpan")), int(c.get("colSpan"))) for c in page.iterfind(".//{*}TableCellRole")] == expected
    words = Counter(word.text for word in drawn.page.words)
    assert Counter(word.text for word in hocr.iterfind(".//*[@class='ocrx_word']")) == words
    assert Counter(word.text for word in page.iterfind(".//{*}Word//{*}Unicode")) == words


def article():
    canvas = Canvas(800, 1300, 20)
    canvas.paragraphs.append(
        Paragraph((canvas.line(canvas.words("14", 60, 60) + canvas.words("THE COAST", 330, 60), 60),), "eng")
    )
    canvas.paragraph(["Boats and builders"], 60, 150, 1.8)
    canvas.paragraph(PROSE, 60, 200)
    canvas.paragraph(["What they carried"], 60, 340, 1.3)
    canvas.paragraph(
        [
            "- Nets of every size, which the women mend-",
            "  ed in the winter",
            "    1. Drift nets",
            "    2. Seines",
            "- Salt",
        ],
        60,
        380,
    )
    canvas.paragraph(["Table 1. Prices at the quay"], 60, 550)
    set_rows(canvas, PRICES, (60, 300, 450), 590)
    canvas.paragraph([*PROSE[:3], "the few that were left lay on the beach until the follow-"], 60, 780)
    canvas.rule(60, 1110, 200, 1110)
    canvas.paragraph(["1 The parish register has their names.", "2 See the map."], 60, 1140, 0.8)
    return canvas.page


def test_roles():
    regions = article().regions
    assert [f"{region.role}{region.level or ''}" for region in regions] == [
        *("page-number", "header", "heading1", "paragraph", "heading2"),
        *(
            "list-item1",
            "list-item2",
            "list-item2",
            "list-item1",
            "caption",
            "table",
            "paragraph",
            "footnote",
            "footnote",
        ),
    ]
    kinds = [
        region.get("type") for region in ElementTree.fromstring(render("page", [article()])).iterfind("*/{*}TextRegion")
    ]
    assert kinds == [region.role.replace("list-item", "paragraph") for region in regions if not region.table]


def test_markdown_of_an_article():
    html = "".join(html_of(article(), made_page("ing spring.")).split("\n"))
    assert html.startswith("<blockquote><p><em>14</em></p></blockquote><blockquote><p><em>THE COAST</em></p>")
    assert "<h1>Boats and builders</h1><p>The harbour was" in html and "<h2>What they carried</h2>" in html
    assert "women mended in the winter<ol><li>Drift nets</li><li>Seines</li></ol></li><li>Salt</li></ul>" in html
    assert "<em>Table 1. Prices at the quay</em></p><table><thead><tr><th>Item</th>" in html and "<td>a|b</td>" in html
    assert "until the following spring.</p><blockquote><p>1 The parish register has their names.</p>" in html


def test_a_list_keeps_its_printed_numbers():
    html = html_of(made_page("4. four\n5. five\n1. one\n2. two\n(a) this\n(b) that"))
    assert '<ol start="4">' in html and "<li>1. one</li>" in html and "<li>(b) that</li>" in html


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["a har-", "bour, and"], "a harbour, and"),
        (["die Sen⸗", "ner"], "die Senner"),
        (["HAR-", "BOUR"], "HARBOUR"),
        (["Anglo-", "Saxon"], "Anglo-Saxon"),
        (["out-of-", "date"], "out-of-date"),
        (["the sea-", "wall"], "the sea-wall"),
        (["pre-", "and post-war"], "pre- and post-war"),
        (["1914-", "18"], "1914-18"),
        (["this -", "that"], "this - that"),
        (["港の", "歴史"], "港の歴史"),
    ],
)
def test_broken_words_are_joined(lines, text):
    assert joined(lines, {"sea-wall"}) == text


MARKUP = st.text("*_|<>&#`[]()!\\~+-=.1a;$", min_size=1, max_size=6)


@given(st.lists(MARKUP, min_size=1, max_size=4))
def test_the_pages_own_markup_stays_text(words):
    page = made_page(" ".join(words))
    assert shown(page) == words and set(re.findall("<([a-z0-9]+)", html_of(page))) == {"p"}
    assert shown(page_with([*PRICES, [words[0], "1", "2"]]))[-3] == words[0] or ".." in words[0]


@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.integers(0, 12), st.sampled_from(["7", "1.", "-", "...", "Word", "a b c"]))
    ),
    st.lists(st.tuples(st.booleans(), *[st.integers(0, 12)] * 3), max_size=12),
)
def test_any_page_has_each_word_in_one_region_and_whole_grids(entries, rules):
    canvas = Canvas(900, 400, 14)
    for x, y, text in entries:
        canvas.paragraph([text], 20 + 60 * x, 30 + 11 * y)
    for is_level, at, start, end in rules:
        canvas.rule(
            *(
                (10 + 60 * start, 14 + 11 * at, 10 + 60 * end, 14 + 11 * at)
                if is_level
                else (10 + 60 * at, 14 + 11 * start, 10 + 60 * at, 14 + 11 * end)
            )
        )
    page: Page = canvas.page
    assert Counter(id(word) for region in page.regions for line in region.lines for word in line.words) == Counter(
        map(id, page.words)
    )
    for table in page.tables:
        places = [
            (c.row + down, c.column + across)
            for c in table.cells
            for down in range(c.row_span)
            for across in range(c.column_span)
        ]
        assert len(places) == len(set(places)) == math.prod(table.shape)
    assert all(render(name, [page]) is not None for name in ("md", "csv", "hocr", "page"))


@pytest.mark.parametrize(("drop", "roles"), [(32, ["table"]), (70, ["table", "page-number"])])
def test_a_lone_number_in_step_with_the_rows_is_the_last_row(drop, roles):
    canvas = Canvas(700, 400, 20)
    rows = [["Year", "Rate", "Change"], ["2020", "5", "12"], ["2021", "75", "3"], ["2022", "1", "40"]]
    set_rows(canvas, rows, (60, 300, 450), 60)
    set_rows(canvas, [["2023"]], (60,), 60 + 3 * 32 + drop)
    assert [region.role for region in canvas.page.regions] == roles
    assert canvas.page.tables[0].shape == (6 - len(roles), 3)


@pytest.mark.parametrize(("scale", "role"), [(2.2, "heading"), (1.2, "paragraph")])
def test_a_title_that_has_only_a_table_beneath_it_is_judged_by_the_cells(scale, role):
    canvas = Canvas(700, 400, 20)
    set_rows(canvas, [["Price List"]], (60,), 80)
    (line,) = canvas.paragraphs[0].lines
    canvas.paragraphs[0] = Paragraph((replace(line, ascent=scale * line.ascent),), "eng")
    set_rows(canvas, PRICES, (60, 300, 450), 160)
    assert [region.role for region in canvas.page.regions] == [role, "table"]
