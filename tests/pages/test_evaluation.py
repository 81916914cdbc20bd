"""`ocr eval` on whole pages, and with two models."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from page_toy import Sheet
from toy_model import write_toy_model

import netwright
from netwright.cli.main import run
from netwright.diagnostics.findings import Place
from netwright.ocr.data.lines import Line, laid_flat
from netwright.ocr.data.page_and_alto import read_layout

MODEL = Path(__file__).parent / "fixtures" / "sans.traineddata"
LINES = ["the water was very good", "people came after work"]


@pytest.fixture
def page(tmp_path):
    sheet = Sheet(18, 6)
    for row, text in enumerate(LINES):
        sheet.put(text, 2, 2 + 2 * row)
    sheet.image.save(tmp_path / "a.png")
    return tmp_path / "a.png"


def text_line(text, row, attributes=""):
    coords = f'<Coords points="0,{50 * row} 400,{50 * row} 400,{50 * row + 40} 0,{50 * row + 40}"/>'
    return f"<TextLine {attributes}>{coords}<TextEquiv><Unicode>{text}</Unicode></TextEquiv></TextLine>"


def page_xml(body):
    return f'<PcGts><Page imageFilename="a.png">{body}</Page></PcGts>'


def evaluate(data, **options):
    return netwright.ocr.evaluate(MODEL, data, pages=True, threads=1, **options)


def test_a_wrong_order_costs_characters_but_no_recall(page):
    truth = page.with_suffix(".gt.txt")
    truth.write_bytes("\r\n".join(LINES).encode("utf-8-sig"))
    result = evaluate(page.parent)
    assert (result.pages, result.cer, result.wer, result.word_recall, result.findings) == (1, 0, 0, 1, ())
    truth.write_text("\n".join(reversed(LINES)))
    result = evaluate(truth)
    assert result.cer == result.page_scores[0].cer > 0.5 and result.word_recall == 1


def test_loose_scoring(page):
    page.with_suffix(".gt.txt").write_text("\n".join(LINES).replace("s", "ſ"), "utf-8")
    assert (evaluate(page).cer, evaluate(page, loose=True).cer) == (1 / 46, 0)


def test_truth_from_xml_and_files_that_are_left_out(page):
    body = text_line(LINES[1], 1) + text_line(LINES[0], 0)
    page.with_name("other.xml").write_text(page_xml(f"<TextRegion>{body}</TextRegion>"))
    for name in ("spare.png", "bad.png", "bad.gt.txt", "lonely.gt.txt"):
        page.with_name(name).write_text("x")
    result = evaluate(page.parent)
    assert (result.pages, result.cer, result.skipped_pages) == (1, 0, 1)
    assert sorted(Path(finding.path).name for finding in result.findings) == ["bad.png", "lonely.gt.txt", "spare.png"]
    with pytest.raises(netwright.NetwrightError, match="no usable page"):
        evaluate(page.with_name("spare.png"))


@pytest.mark.parametrize("pages", [[], ["--pages"]])
def test_two_models_and_their_report(page, pages, capfd):
    write_toy_model(page.parent)
    page.with_suffix(".gt.txt").write_text(f"{' '.join(LINES)} <script>&amp;")
    report, other = page.with_name("report.html"), page.with_name("toy.traineddata")
    command = ["ocr", "eval", MODEL, page, *pages, "--against", other, "--report", report, "--threads", 1, "--json"]
    assert run(list(map(str, command))) == 0
    result = json.loads(capfd.readouterr().out)
    assert {"pages" if pages else "lines", "cer", "wer", "word_recall"} <= result.keys() & result["against"].keys()
    assert result["against"]["cer"] == netwright.ocr.evaluate(other, page, pages=bool(pages), threads=1).cer
    assert not pages or (result["better"], result["against"]["better"]) == (1, 0)
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(report.read_text("utf-8"))
    assert "del" in tags and "script" not in tags and f"{' '.join(LINES)} <script>&amp;" in texts


def alto_line(name):
    return f'<TextLine ID="{name}"><String CONTENT="{name}"/></TextLine>'


ORDERS = {
    "a nested region has its parent's place": page_xml(
        '<ReadingOrder><OrderedGroup><RegionRefIndexed index="1" regionRef="p"/>'
        '<RegionRefIndexed index="0" regionRef="t"/></OrderedGroup></ReadingOrder>'
        f'<TextRegion id="p">{text_line("c", 0)}</TextRegion><TableRegion id="t">'
        f'<TableCell row="1" col="0">{text_line("b", 2)}</TableCell>'
        f'<TableCell row="0" col="1">{text_line("a", 1)}</TableCell></TableRegion>'
    ),
    "lines in no order": page_xml(
        f"<TextRegion>{text_line('b', 1)}{text_line('c', 2)}{text_line('a', 0)}</TextRegion>"
    ),
    "lines with indices": page_xml(
        "<TextRegion>"
        + "".join(text_line("abc"[i], 2 - i, f'custom="readingOrder {{index:{i};}}"') for i in (1, 0, 2))
        + "</TextRegion>"
    ),
    "ALTO's order of blocks and lines": (
        '<alto><ReadingOrder><OrderedGroup><ElementRef REF="first"/><ElementRef REF="b c"/></OrderedGroup>'
        f"</ReadingOrder><Layout><Page><TextBlock>{alto_line('c')}{alto_line('b')}</TextBlock>"
        f'<ComposedBlock ID="first"><TextBlock>{alto_line("a")}</TextBlock></ComposedBlock></Page></Layout></alto>'
    ),
}


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_of_given_lines(name, tmp_path):
    (tmp_path / "a.xml").write_text(ORDERS[name])
    assert [line.text for region in read_layout(tmp_path / "a.xml").regions for line in region] == ["a", "b", "c"]


def test_a_hyphen_that_is_given_by_its_number(tmp_path):
    line = '<TextLine><String CONTENT="win"/><HYP CONTENT="172"/></TextLine>'
    (tmp_path / "a.xml").write_text(f"<alto><Layout><Page>{line}</Page></Layout></alto>")
    assert read_layout(tmp_path / "a.xml").lines[0].text == "win¬"


def test_an_upright_column_is_laid_flat_for_training():
    column = np.arange(300, dtype=np.uint8).reshape(30, 10)
    flat, kept = (laid_flat(Line(Place("a.png"), text, column)).image for text in ("春は夜", "1"))
    assert flat[:, 0].tolist() == column[0, ::-1].tolist() and kept is column
