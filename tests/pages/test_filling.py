"""PAGE and ALTO files that come back with their text."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from lxml import etree
from made_pages import made_page
from PIL import Image, ImageDraw, ImageFont

import netwright
from netwright.cli.main import run
from netwright.ocr.data.page_and_alto import read_layout
from netwright.pages.document import Block, Paragraph
from netwright.pages.writers.filling import filled

MODEL = Path(__file__).parent / "fixtures/sans.traineddata"
FONT = ImageFont.load_default(32)
LINES = ["the water came", "", "before the morn"]
ALTO = """<?xml version="1.0" encoding="{encoding}"?>
<!-- before --><a:alto xmlns:a="http://www.loc.gov/standards/alto/ns-v4#"><a:Description>
<a:MeasurementUnit>mm10</a:MeasurementUnit><a:sourceImageInformation><a:fileName>p.png</a:fileName>
</a:sourceImageInformation></a:Description><a:Tags><a:OtherTag ID="T1" LABEL="Marginé"/></a:Tags>
<a:Layout><a:Page ID="p" WIDTH="1000" HEIGHT="500"><a:PrintSpace><a:TextBlock ID="b" TAGREFS="T1">
<a:TextLine ID="l3" HPOS="20" VPOS="320" WIDTH="800" HEIGHT="110"><a:String ID="s1" CONTENT="x" CC="1" {words[0]}/>
<a:SP/><a:String ID="s2" CONTENT="x" {words[1]}/><a:HYP CONTENT="¬"/></a:TextLine>
<a:TextLine ID="l1" BASELINE="40 110 700 110" HPOS="20" VPOS="40" WIDTH="800" HEIGHT="110"/>
<a:TextLine ID="l2" HPOS="20" VPOS="180" WIDTH="800" HEIGHT="100"><a:String CONTENT="old" WC="1"/></a:TextLine>
<a:TextLine ID="nowhere"><a:String CONTENT="kept"/></a:TextLine>
</a:TextBlock></a:PrintSpace></a:Page></a:Layout></a:alto>"""
PAGE = """<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/2013-07-15">
<Metadata><LastChange>2001-01-01T00:00:00</LastChange><!-- mine --></Metadata>
<Page imageFilename="p.png" imageWidth="500" imageHeight="250"><TextRegion id="r" type="marginalia" custom="mine">
<TextLine id="l3"><Coords points="10,160 410,160 410,215 10,215"/><TextStyle bold="true"/></TextLine>
<TextLine id="l1"><Coords points="10,20 410,20 410,75 10,75"/><Baseline points="20,55 350,55"/>{words}
<TextEquiv><PlainText>old</PlainText><Unicode>old</Unicode></TextEquiv></TextLine>
<TextEquiv><Unicode>old</Unicode></TextEquiv></TextRegion><SeparatorRegion id="s"/></Page></PcGts>"""


def extent(line, start, end):
    return [round(20 + FONT.getlength(LINES[line][:index])) for index in (start, end)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = Image.new("L", (500, 250), 255)
    for row, text in enumerate(LINES):
        ImageDraw.Draw(image).text((20, 55 + 70 * row), text, 0, FONT, "ls")
    image.save("p.png")


def write_alto(encoding="UTF-8"):
    places = [
        f'HPOS="{2 * a}" VPOS="320" WIDTH="{2 * (b - a)}" HEIGHT="110"'
        for a, b in (extent(2, 0, 10), extent(2, 11, 15))
    ]
    Path("a.xml").write_text(ALTO.format(encoding=encoding, words=places), encoding)


def outline(start, end):
    left, right = extent(0, start, end)
    return f'<Coords points="{left},20 {right},20 {right},75 {left},75"/>'


def structure(root):
    """All but the text."""
    changing = ("CONTENT", "WC", "CC", "conf")
    return [
        (each.tag, {k: v for k, v in each.items() if k not in changing})
        for each in root.iter()
        if each.get("id") or each.get("ID") or each.get("points")
    ]


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1", "UTF-16"])
def test_alto_comes_back_filled(encoding):
    write_alto(encoding)
    Path("filled.xml").write_bytes(content := netwright.load(MODEL).fill("a.xml", turn=False))
    root = etree.fromstring(content)
    assert structure(root) == structure(etree.parse("a.xml").getroot())
    assert b"<!-- before --><a:alto" in content and "Marginé".encode() in content and b"CC=" not in content
    assert [each.get("CONTENT") for each in root.iter("{*}String", "{*}HYP")] == [
        "before the",
        "morn",
        LINES[0],
        "",
        "kept",
    ]
    assert [line.text for line in read_layout(Path("filled.xml")).lines] == [LINES[2], LINES[0], "", "kept"]


def test_a_hyphen_goes_into_altos_own_element():
    Path("a.xml").write_text(ALTO.format(encoding="UTF-8", words=["", ""]), "utf-8")
    page = made_page("before the morn -")
    block = Block((Paragraph((replace(page.lines[0], number_in_file=1),), "eng"),))
    line = etree.fromstring(filled(Path("a.xml"), replace(page, blocks=(block,)), [1])).find(".//{*}TextLine")
    assert [each.get("CONTENT") for each in line] == ["before", None, "the morn", "-"]


def test_page_comes_back_filled_down_to_its_words_and_glyphs():
    glyphs = "".join(f'<Glyph id="g{index}">{outline(index, index + 1)}</Glyph>' for index in range(3))
    words = [outline(0, 3) + glyphs, outline(4, 6), outline(6, 9), outline(10, 14)]
    Path("p.xml").write_text(
        PAGE.format(words="".join(f'<Word id="w{i}">{word}</Word>' for i, word in enumerate(words)))
    )
    assert (
        run(["ocr", "read", "p.xml", "--model", str(MODEL), "--format", "page", "--format", "alto", "-o", "out"]) == 0
    )
    root = etree.parse("out/p.page.xml").getroot()
    assert structure(root) == structure(etree.parse("p.xml").getroot())
    texts = {each.get("id"): each.findtext("{*}TextEquiv/{*}Unicode") for each in root.iterfind(".//*[@id]")}
    assert texts == {
        "r": f"{LINES[0]}\n{LINES[2]}",
        "l1": LINES[0],
        "l3": LINES[2],
        "s": None,
        "w0": "the",
        "w1": "wa",
        "w2": "ter",
        "w3": "came",
        "g0": "t",
        "g1": "h",
        "g2": "e",
    }
    assert [etree.QName(each).localname for each in root.find(".//*[@id='l3']")] == ["Coords", "TextEquiv", "TextStyle"]
    assert root.findtext(".//{*}PlainText") == LINES[0] and "2001" not in root.findtext(".//{*}LastChange")
    assert "ns-v3" in Path("out/p.xml").read_text()


def test_stdout_takes_one_file_and_the_input_is_never_replaced(capsys):
    write_alto()
    Path("b.xml").write_bytes(before := Path("a.xml").read_bytes())

    def read(*arguments):
        run(["ocr", "read", *arguments, "--model", str(MODEL), "--format", "alto", "--json", "--threads", "1"])
        result = json.loads(capsys.readouterr().out)
        return result["text"], " ".join(finding["message"] for finding in result["findings"])

    assert etree.fromstring(read("a.xml")[0].encode()).find(".//*[@ID='l1']/{*}String").get("CONTENT") == LINES[0]
    assert "stdout holds one" in read("a.xml", "b.xml")[1]
    assert "is an input" in read("a.xml", "-o", ".", "--overwrite")[1] and Path("a.xml").read_bytes() == before
    with pytest.raises(netwright.NetwrightError, match="neither PAGE nor ALTO"):
        netwright.load(MODEL).fill("p.png")


@pytest.mark.parametrize(("name", "file"), [("alto", "blank.xml"), ("page", "blank.page.xml")])
def test_a_page_without_lines_comes_back_as_it_is(name, file, capsys):
    Image.new("L", (300, 200), 255).save("blank.png")
    options = ["--model", str(MODEL), "--threads", "1", "--format", name, "--output"]
    assert run(["ocr", "read", "blank.png", *options, "."]) == 0
    assert run(["ocr", "read", file, *options, "out"]) == 0
    assert "has no TextLine" in capsys.readouterr().err
    (result,) = Path("out").glob("*.xml")
    assert etree.tostring(etree.parse(result), method="c14n") == etree.tostring(etree.parse(file), method="c14n")
