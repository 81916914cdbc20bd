import io
import tracemalloc
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_pages import SIDE, made_page
from PIL import Image

from netwright.files.outputs import ALWAYS_REPLACE
from netwright.imaging.decoding import decode_image
from netwright.pages.writers import FORMATS, pdf, render, writing
from netwright.pages.writers.pictures import Picture, encode_picture

PAGE = made_page("one two\nthree", "four", source="scan.png")
BLANK = made_page()
AWKWARD = '<b>&amp;</b> "it\'s" ]]> (a\\b) {0} 𝔄'


def parsed(format_name, *pages):
    root = ElementTree.fromstring(render(format_name, pages))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def of_class(root, name):
    return [element for element in root.iter() if element.get("class") == name]


def tags(element):
    return [child.tag for child in element]


def test_text_has_form_feeds_only_between_pages():
    assert render("txt", [PAGE, BLANK, made_page("end")]) == b"one two\nthree\n\nfour\n\f\fend\n"


def test_tsv_numbers_rows_within_their_parents():
    rows = render("tsv", [BLANK, PAGE]).decode().replace("\t", "|").splitlines()
    assert rows[:7] == [
        "level|page_num|block_num|par_num|line_num|word_num|left|top|width|height|conf|text",
        "1|1|0|0|0|0|0|0|1000|1000|-1|",
        "1|2|0|0|0|0|0|0|1000|1000|-1|",
        "2|2|1|0|0|0|100|112|84|54|-1|",
        "3|2|1|1|0|0|100|112|84|54|-1|",
        "4|2|1|1|1|0|100|112|84|24|-1|",
        "5|2|1|1|1|1|100|112|36|24|87.500000|one",
    ]
    assert rows[-1] == "5|2|2|1|1|1|100|202|48|24|87.500000|four"


def test_hocr_titles():
    root = parsed("hocr", BLANK, PAGE)
    assert (
        of_class(root, "ocr_page")[1].get("title")
        == 'image "scan.png"; bbox 0 0 1000 1000; ppageno 1; scan_res 200 200'
    )
    assert (
        of_class(root, "ocr_line")[0].get("title")
        == "bbox 100 112 184 136; baseline 0 -6; x_size 24; x_descenders 6; x_ascenders 6"
    )
    assert of_class(root, "ocrx_word")[1].attrib == {
        "class": "ocrx_word",
        "id": "word_2_2",
        "title": "bbox 148 112 184 136; x_wconf 87",
    }


@pytest.mark.parametrize(
    ("degrees", "course"),
    [(3, "baseline -0.052 "), (90, "textangle 90"), (180, "textangle 180"), (270, "textangle 270")],
)
def test_hocr_says_how_a_line_lies(degrees, course):
    assert course in of_class(parsed("hocr", made_page("one two", degrees=degrees)), "ocr_line")[0].get("title")


def test_hocr_marks_a_word_that_runs_against_its_paragraph():
    root = parsed("hocr", made_page("كتاب PDF", right_to_left=True))
    assert [each.get("dir") for each in (*of_class(root, "ocr_par"), *of_class(root, "ocrx_word"))] == [
        "rtl",
        None,
        "ltr",
    ]


def test_alto_keeps_the_schema_s_rules():
    root = parsed("alto", PAGE, BLANK, made_page("كتاب جديد", right_to_left=True))
    names = [element.get("ID") for element in root.iter() if element.get("ID")]
    assert len(names) == len(set(names))
    assert tags(root) == ["Description", "Layout"]
    lines = root.findall("Layout/Page/PrintSpace/ComposedBlock/TextBlock/TextLine")
    assert tags(lines[0]) == ["String", "SP", "String"]
    assert lines[0][0].attrib == {
        "ID": "string_0",
        "HPOS": "100",
        "VPOS": "112",
        "WIDTH": "36",
        "HEIGHT": "24",
        "WC": "0.88",
        "CONTENT": "one",
    }
    assert [(space.get("HPOS"), space.get("WIDTH")) for space in root.iter("SP")] == [("136", "12"), ("840", "12")]


def test_page_keeps_the_schema_s_rules():
    root = parsed("page", made_page("x" * 80 + " over\nthe", "edge", degrees=-40, turn=270, skew=1.5))
    assert datetime.fromisoformat(root.findtext("Metadata/Created"))
    assert root.find("Page").get("orientation") == "-88.5"
    assert tags(root.find("Page")) == ["ReadingOrder", "TextRegion", "TextRegion"]
    assert [each.get("regionRef") for each in root.iter("RegionRefIndexed")] == ["r0", "r1"]
    assert tags(root.find(".//TextRegion")) == ["Coords", "TextLine", "TextLine", "TextEquiv"]
    assert tags(root.find(".//TextLine")) == ["Coords", "Baseline", "Word", "Word", "TextEquiv"]
    numbers = [number for each in root.iter("Coords") for number in each.get("points").replace(",", " ").split()]
    assert all(number.isdigit() and int(number) <= SIDE for number in numbers)
    assert tags(parsed("page", BLANK).find("Page")) == []


def test_page_gets_a_file_for_each_page(tmp_path):
    with writing(FORMATS["page"], tmp_path / "a.b.page.xml", ALWAYS_REPLACE) as writer:
        writer.add(PAGE)
        writer.add(BLANK)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.b.p0002.page.xml", "a.b.page.xml"]
    assert "three" in (tmp_path / "a.b.page.xml").read_text()


def words_in(format_name, page):
    root = parsed(format_name, page)
    if format_name == "hocr":
        return [word.text for word in of_class(root, "ocrx_word")]
    return [each.get("CONTENT") for each in root.iter("String")] or [
        each.findtext(".//Unicode") for each in root.iter("Word")
    ]


@pytest.mark.parametrize("format_name", ["hocr", "alto", "page"])
@given(word=st.text(st.characters(exclude_categories=("Cc", "Cs", "Cn", "Zs")), min_size=1), source=st.text())
def test_text_stays_text_in_xml(format_name, word, source):
    text = f"{AWKWARD} {word}"
    assert words_in(format_name, made_page(text, source=f"{source}\udcff'\"<")) == text.split(" ")


def test_what_xml_cannot_hold_is_replaced():
    assert words_in("alto", made_page("a\x01b")) == ["a\ufffdb"]


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_failure_leaves_no_file(tmp_path, format_name):
    with (
        pytest.raises(KeyError),
        writing(FORMATS[format_name], tmp_path / f"a{FORMATS[format_name].suffix}", ALWAYS_REPLACE) as writer,
    ):
        writer.add(PAGE)
        writer.add(PAGE)
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_pdf_text_is_invisible_and_lies_on_its_words():
    first, second = pypdfium2.PdfDocument(render("pdf", [made_page(AWKWARD), PAGE]))
    assert first.get_textpage().get_text_range().strip() == AWKWARD
    assert second.get_size() == (360, 360)
    assert second.render().to_numpy().min() == 255
    text = second.get_textpage()
    assert text.get_text_range().split() == ["one", "two", "three", "four"]
    left, bottom, _, top = text.get_charbox(4, loose=True)
    right = text.get_charbox(6, loose=True)[2]
    assert np.array([left, 360 - top, right, 360 - bottom]) * 200 / 72 == pytest.approx(PAGE.words[1].box, abs=1.5)


def shown(picture):
    stream = io.BytesIO()
    with writing(FORMATS["pdf"], stream, ALWAYS_REPLACE) as writer:
        writer.add(PAGE, picture)
    (image,) = pypdfium2.PdfDocument(stream.getvalue())[0].get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
    return np.asarray(image.get_bitmap().to_pil().convert("L" if picture.is_grey else "RGB"))


NOISE = np.random.default_rng(0).integers(100, 130, (61, 83, 3), np.uint8)
STRIPES = np.broadcast_to((np.arange(83) // 9 * 20).astype(np.uint8)[:, None], (61, 83, 3)) + np.uint8([0, 20, 40])


@pytest.mark.parametrize(
    ("pixels", "codec", "tolerance"),
    [
        (np.uint8(255) * (NOISE[..., 0] > 105), "CCITTFaxDecode", 0),
        (STRIPES, "FlateDecode", 0),
        (STRIPES[..., 1], "FlateDecode", 0),
        (NOISE, "DCTDecode", 40),
    ],
)
def test_pdf_shows_the_pixels(pixels, codec, tolerance):
    picture = encode_picture(pixels)
    assert picture.codec == codec
    np.testing.assert_allclose(shown(picture).astype(int), pixels, atol=tolerance)


@pytest.mark.parametrize(
    ("mode", "orientation", "is_kept"), [("RGB", 1, True), ("L", 1, True), ("RGB", 3, False), ("CMYK", 1, False)]
)
def test_a_jpeg_is_embedded_only_if_viewers_would_show_it_right(mode, orientation, is_kept):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(STRIPES).convert(mode).save(file, "JPEG", exif=exif)
    pixels = decode_image(file.getvalue(), "a.jpg")
    picture = encode_picture(pixels, file.getvalue())
    assert (picture.data == file.getvalue()) == is_kept
    np.testing.assert_allclose(shown(picture).astype(int), pixels, atol=20)


def test_a_long_pdf_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "_SPOOL_IN_MEMORY", 1)
    tracemalloc.start()
    with writing(FORMATS["pdf"], tmp_path / "long.pdf", ALWAYS_REPLACE) as writer:
        for _ in range(100):
            writer.add(BLANK, Picture(1, 1, True, "DCTDecode", bytes(200_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "long.pdf").stat().st_size / 5
