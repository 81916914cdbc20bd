"""PAGE and ALTO XML."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import netwright
from netwright.ocr.data import lines as line_faults
from netwright.ocr.data import page_and_alto, pages
from netwright.ocr.data.lines import Line
from netwright.ocr.data.scanning import is_data, scan

PAPER = 200
PIXELS = np.full((100, 200), PAPER, np.uint8)
PIXELS[12:16, 22:30] = PIXELS[27:30, 55:60] = 0
COORDS = '<Coords points="20,10 59,10 59,29 20,29"/>'
BOX = 'HPOS="20" VPOS="10" WIDTH="40" HEIGHT="20"'


def reading(text, attributes=""):
    return f"<TextEquiv {attributes}><Unicode>{text}</Unicode></TextEquiv>"


def page(*lines, image="scan.png", size=(200, 100), version="2019-07-15"):
    body = "".join(f'<TextLine id="l{number}">{line}</TextLine>' for number, line in enumerate(lines, 1))
    return (
        f'<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/{version}">'
        f'<Page imageFilename="{image}" imageWidth="{size[0]}" imageHeight="{size[1]}">'
        f"<TextRegion>{body}{reading('whole region')}</TextRegion></Page></PcGts>"
    )


def alto(content='<String CONTENT="a"/>', box=BOX, unit="pixel", size='WIDTH="200" HEIGHT="100"', version=4):
    return (
        f'<alto xmlns="http://www.loc.gov/standards/alto/ns-v{version}#"><Description>'
        f"<MeasurementUnit>{unit}</MeasurementUnit>"
        "<sourceImageInformation><fileName>scan.png</fileName></sourceImageInformation></Description>"
        f"<Layout><Page {size}><TextBlock><TextLine {box}>{content}</TextLine></TextBlock></Page></Layout></alto>"
    )


GOOD = COORDS + reading("a")


@pytest.fixture
def folder(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "scan.png")
    return tmp_path


def read(path):
    return [line for source in scan(path) for line in source.read()]


def lines_of(folder, xml):
    (folder / "x.xml").write_text(xml, "utf-8")
    assert is_data(folder / "x.xml")
    return read(folder / "x.xml")


def outcomes(lines):
    return [line.text if isinstance(line, Line) else line.fault for line in lines]


@pytest.mark.parametrize(
    "xml",
    [
        page(GOOD),
        page(GOOD, size=(0, 0)),
        page('<Coords points="40,20 118,20 118,58 40,58"/>' + reading("a"), size=(400, 200)),
        page(
            '<Coords><Point x="20" y="10"/><Point x="59" y="10"/><Point x="59" y="29"/><Point x="20" y="29"/></Coords>'
            + reading("a"),
            version="2010-03-19",
        ),
        alto(),
        alto(size="", version=2),
        alto(box='HPOS="50" VPOS="25" WIDTH="100.0" HEIGHT="50"', unit="mm10", size='WIDTH="500" HEIGHT="250"'),
        alto('<Shape><Polygon POINTS="20 10 59 10 59 29 20 29"/></Shape><String CONTENT="a"/>', box=""),
    ],
    ids=["page", "no size", "resized", "2010", "alto", "alto 2", "mm10", "alto polygon"],
)
def test_every_form_cuts_out_the_same_line(folder, xml):
    (line,) = lines_of(folder, xml)
    assert line.text == "a"
    np.testing.assert_array_equal(line.image, PIXELS[10:30, 20:60])


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_outside_the_polygon_is_paper(folder, mode):
    Image.fromarray(PIXELS).convert(mode).save(folder / "scan.png")
    (line,) = lines_of(folder, page('<Coords points="20,10 59,10 59,20 20,29"/>' + reading("a")))
    assert (line.image[2:6, 2:10] == 0).all()
    assert (line.image[10:] == PAPER).all()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (reading("worse", 'index="10"') + reading("best", 'index="2"'), "best"),
        (f"<Word>{reading('wrod')}</Word>" + reading("\n  word\n"), "word"),
        (f"<Word>{reading('a')}</Word><Word><Glyph>{reading('b')}</Glyph><Glyph>{reading('c')}</Glyph></Word>", "a bc"),
        (f"<Word>{reading('a')}</Word><Word/>", pages.UNTRANSCRIBED),
        ("", pages.UNTRANSCRIBED),
        (reading(""), line_faults.EMPTY),
        (reading("a\nb"), line_faults.SEVERAL_LINES),
    ],
)
def test_page_text(folder, content, expected):
    assert outcomes(lines_of(folder, page(COORDS + content))) == [expected]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('<String CONTENT="a"/><String CONTENT="b"/>', "a b"),
        ('<String CONTENT="a"/><SP/><String CONTENT="b"/><String CONTENT="c"/>', "a bc"),
        ('<String CONTENT="Zei" SUBS_CONTENT="Zeitung"/><HYP CONTENT="⸗"/>', "Zei⸗"),
        ('<String CONTENT="Zei-"/><HYP CONTENT="&#173;"/>', "Zei-"),
        ("", pages.UNTRANSCRIBED),
    ],
)
def test_alto_text(folder, content, expected):
    assert outcomes(lines_of(folder, alto(content))) == [expected]


@pytest.mark.parametrize(
    ("points", "fault"),
    [
        ("", pages.NO_OUTLINE),
        ("1,2 3,nan 5,6", pages.NO_OUTLINE),
        ("1,2 9e99,4 5,6", pages.NO_OUTLINE),
        ("5,5 50,5 90,5", pages.OFF_THE_PAGE),
        ("300,10 400,10 400,30", pages.OFF_THE_PAGE),
        ("-90,-90 -10,-90 -10,-10", pages.OFF_THE_PAGE),
    ],
)
def test_a_bad_outline_spoils_only_its_line(folder, points, fault):
    lines = lines_of(folder, page(f'<Coords points="{points}"/>' + reading("b"), GOOD))
    assert outcomes(lines) == [fault, "a"]
    assert lines[0].place.position == 'TextLine 1 "l1"'


def test_the_pixels_of_one_page_are_bounded(folder):
    lines = lines_of(folder, page(*['<Coords points="0,0 200,100"/>' + reading("a")] * 20))
    assert outcomes(lines) == ["a"] * 16 + [pages.OVERLAPPING] * 4


@pytest.mark.parametrize("name", ["scan.png", "C:\\scans\\scan.png", "file:///old/scan.png", "scan.tif"])
def test_the_image_is_found_one_folder_up(folder, name):
    (folder / "page").mkdir()
    assert outcomes(lines_of(folder / "page", page(GOOD, image=name))) == ["a"]
    assert [source.files for source in scan(folder)] == [(folder / "page" / "x.xml", folder / "scan.png")]


def test_an_export_with_both_schemas_counts_each_page_once(folder):
    for name, xml in [("alto", alto()), ("page", page(GOOD))]:
        (folder / name).mkdir()
        (folder / name / "scan.xml").write_text(xml)
    (folder / "mets.xml").write_text("<mets/>")
    Image.fromarray(PIXELS).save(folder / "forgotten.png")
    assert outcomes(read(folder)) == ["a", pages.SPARE_IMAGE]


@pytest.mark.parametrize(
    ("xml", "count", "cause"),
    [
        (page(GOOD, GOOD, image="other.png"), 2, "other.png was not found"),
        (page(GOOD, size=(100, 200)), 1, "is 200 x 100, but the page is 100 x 200"),
        (alto(unit="mm10", size=""), 1, "positions in mm10"),
        (page(), 1, "no TextLine"),
        (alto().replace("</Layout>", "<Page/></Layout>"), 1, "describes 2 pages"),
        (page(GOOD)[:-9], 1, "line 1, column"),
        ("", 1, "is not valid XML"),
        ('<?xml version="1.0" encoding="nonesuch"?><alto/>', 1, "encoding"),
        ('<!DOCTYPE PcGts [<!ENTITY s "ſ">]>' + page(GOOD), 1, "defines entities"),
        (page("<a>" * 200 + "</a>" * 200), 1, "more than 100 deep"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_bad_files_give_their_cause(folder, xml, count, cause):
    assert [cause in f"{line.place} {line.fault.message}" for line in lines_of(folder, xml)] == [True] * count


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ELEMENTS"])
def test_size_limits(folder, monkeypatch, limit):
    monkeypatch.setattr(page_and_alto, limit, 5)
    assert [fault.message for fault in outcomes(lines_of(folder, page(GOOD)))] == [pages.UNREADABLE_XML]


@given(st.sampled_from([page(GOOD), alto()]), st.integers(0, 20), st.text("0123456789-.,e /\\<", max_size=12))
def test_any_attribute_value_gives_a_line_or_a_fault(folder, xml, index, value):
    parts = xml.split('"')
    parts[(2 * index + 1) % (len(parts) - 1)] = value
    assert len(lines_of(folder, '"'.join(parts))) == 1


@given(st.lists(st.tuples(*[st.integers(-300, 300) | st.integers(-(10**6), 10**6)] * 2), max_size=6))
def test_any_polygon_gives_pixels_or_a_fault(folder, points):
    coords = " ".join(f"{x},{y}" for x, y in points)
    (line,) = lines_of(folder, page(f'<Coords points="{coords}"/>' + reading("a")))
    assert not isinstance(line, Line) or 0 < line.image.size <= PIXELS.size


def test_missing_page_images_are_counted_and_shown_by_page(folder):
    (folder / "scan.xml").write_text(page(GOOD))
    for name in "ab":
        (folder / f"{name}.xml").write_text(page(GOOD, GOOD, GOOD, image="lost.png"))
    missing, summary = (finding for finding in netwright.check(folder) if finding.severity != "warning")
    assert missing.message == "2 pages: the page image cannot be used"
    assert [place.path for place in missing.places] == [str(folder / "a.xml"), str(folder / "b.xml")]
    assert summary.message.startswith("1 usable line and 6 bad")


def test_a_spare_page_image_is_no_bad_line(folder):
    (folder / "scan.xml").write_text(page(GOOD))
    Image.fromarray(PIXELS).save(folder / "cover.png")
    spare, summary = netwright.check(folder)
    assert (spare.severity, spare.path) == ("warning", str(folder / "cover.png"))
    assert spare.message.startswith("1 image: no PAGE or ALTO file names")
    assert summary.message.startswith("1 usable line and 0 bad")


def test_a_page_finds_its_image_in_either_normal_form(folder):
    (folder / "scan.png").rename(folder / "e\u0301.png")
    (folder / "x.xml").write_text(page(GOOD, image="\u00e9.png"), "utf-8")
    assert outcomes(read(folder)) == ["a"]
