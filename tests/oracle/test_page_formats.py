"""The PDF as Poppler reads it."""

import re

import pytest
import stock
from made_pages import made_page

from netwright.pages.writers import render

LATIN = "A line of some length, that slopes with the page,\nand a second one of about the same length (too)\nend 𝔄 <&>"
ARABIC = "هذا كتاب جديد (طبع) سنة 1923 فى مصر\nوفيه كلمة PDF وكلمات أخرى كثيرة أيضاً"


@pytest.mark.parametrize(
    ("text", "degrees"), [(LATIN, 0), (LATIN, 4), (LATIN, -4), (LATIN, 90), (LATIN, 183), (LATIN, 270), (ARABIC, 0)]
)
@pytest.mark.parametrize("options", [(), ("-layout",)])
def test_pdftotext_gives_the_text_back_in_reading_order(tmp_path, text, degrees, options):
    page = made_page(text, right_to_left=text is ARABIC, degrees=degrees)
    (tmp_path / "page.pdf").write_bytes(render("pdf", [page]))
    result = stock.run("pdftotext", *options, tmp_path / "page.pdf", "-")
    assert result.stderr == ""
    # Poppler puts direction marks round Latin letters and digits, and the spaces beside them on either side.
    assert re.sub(r"[\s\u202a-\u202c]", "", result.stdout) == re.sub(r"\s", "", text)
    assert len(re.sub("[\u202a-\u202c]", " ", result.stdout).split()) == len(text.split())


@pytest.mark.parametrize("degrees", [0, 90, 270])
def test_widely_spaced_lines_stay_one_paragraph(tmp_path, degrees):
    text = "the first of three lines\nand the second of them\nwith a third to end on"
    (tmp_path / "page.pdf").write_bytes(render("pdf", [made_page(text, degrees=degrees, pitch=44)]))
    assert stock.run("pdftotext", tmp_path / "page.pdf", "-").stdout.strip() == text
