"""pytesseract and OCRmyPDF, unchanged, with no real tesseract on the path."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import pypdfium2
import pytesseract
import pytest
import stock
from PIL import Image
from rapidfuzz.distance import Levenshtein

from netwright.cli.dropin.__main__ import run as drop_in
from netwright.cli.main import run


@pytest.fixture
def only_shims(tmp_path, monkeypatch, tessdata):
    assert run(["shims", str(tmp_path / "bin"), "--tesseract"]) == 0
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("TESSDATA_PREFIX", str(tessdata))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def page(shared_data):
    return Image.open(shared_data / "pages" / "phototest.tif").convert("L")


@pytest.fixture
def errors(shared_data):
    truth = " ".join((shared_data / "pages" / "phototest.gt.txt").read_text().split())
    return lambda text: Levenshtein.distance(truth, " ".join(text.split()))


def text_of(pdf):
    return pypdfium2.PdfDocument(pdf)[0].get_textpage().get_text_range()


def test_pytesseract(only_shims, page, errors):
    assert "eng" in pytesseract.get_languages()
    assert errors(pytesseract.image_to_string(page, lang="eng")) <= 2
    data = pytesseract.image_to_data(page, config="--oem 3 --psm 6", output_type=pytesseract.Output.DICT)
    assert errors(" ".join(data["text"])) <= 2
    first = data["text"].index("This")
    assert [data[key][first] for key in ("left", "top", "width", "height")] == pytest.approx([36, 92, 60, 24], abs=6)
    assert errors(text_of(pytesseract.image_to_pdf_or_hocr(page))) <= 2
    hocr = ElementTree.fromstring(pytesseract.image_to_pdf_or_hocr(page, extension="hocr"))
    assert errors("".join(hocr.itertext())) <= 2
    alto = ElementTree.fromstring(pytesseract.image_to_alto_xml(page))
    assert errors(" ".join(element.get("CONTENT", "") for element in alto.iter())) <= 2
    boxes = [line.split() for line in pytesseract.image_to_boxes(page).splitlines()]
    assert "".join(box[0] for box in boxes) == "".join(data["text"])
    # As Tesseract 5.3 gives it.
    assert [int(side) for side in boxes[0][1:]] == pytest.approx([36, 364, 55, 388, 0], abs=2)
    spans = ElementTree.fromstring(
        pytesseract.image_to_pdf_or_hocr(page, config="-c hocr_char_boxes=1", extension="hocr")
    )
    assert [span.text for span in spans.iterfind(".//*[@class='ocrx_cinfo']")] == [box[0] for box in boxes]


@pytest.mark.parametrize(
    "options",
    [
        "--plugin netwright.ocrmypdf --rotate-pages --deskew",
        "--plugin netwright.ocrmypdf --pdf-renderer sandwich",
        "--rotate-pages",
    ],
)
def test_ocrmypdf(only_shims, tmp_path, page, errors, options):
    is_turned = "--rotate-pages" in options
    page.rotate(90 * is_turned + 2 * ("--deskew" in options), Image.Resampling.BICUBIC, True, fillcolor=255).save(
        "in.png", dpi=(200, 200)
    )
    if "--plugin" in options:
        (tmp_path / "bin" / "tesseract").unlink()
    common = ["--output-type", "pdf", "--optimize", "0", "--sidecar", "out.txt", "in.png", "out.pdf"]
    done = subprocess.run([sys.executable, "-m", "ocrmypdf", *options.split(), *common], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert errors((tmp_path / "out.txt").read_text()) <= 3
    assert errors(text_of("out.pdf")) <= 3
    width, height = pypdfium2.PdfDocument("out.pdf")[0].get_size()
    assert width > height


def test_the_plugin_passes_on_doubts(only_shims, page):
    page.save("in.png", dpi=(200, 200))
    options = ["--plugin", "netwright.ocrmypdf", "-l", "ara", "--output-type", "pdf", "--optimize", "0"]
    done = subprocess.run(
        [sys.executable, "-m", "ocrmypdf", *options, "in.png", "o.pdf"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "1 the model does not seem to fit the page" in done.stderr, done.stderr


@pytest.mark.parametrize(("degrees", "mode", "key"), [(90, "0", "Orientation in degrees"), (2, "2", "Deskew angle")])
def test_angles_have_stock_s_signs(tmp_path, capsys, page, degrees, mode, key):
    page.rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor=255).save(tmp_path / "in.png", dpi=(200, 200))
    command = ["tesseract", str(tmp_path / "in.png"), "-", "--psm", mode]
    assert drop_in(command) == 0
    theirs = stock.run(*command)
    printed = ("".join(capsys.readouterr()), theirs.stdout + theirs.stderr)
    # Stock makes 2.35 degrees of the 2.
    ours, expected = (float(re.search(f"{key}: (.+)", text)[1]) for text in printed)
    assert ours == pytest.approx(expected, rel=0.25)
