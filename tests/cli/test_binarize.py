import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

from netwright.cli.main import run
from netwright.imaging.thresholding import otsu, sauvola
from netwright.opencl.session import sample_page

GREY = sample_page(120, 131)[..., 0]


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TESSERACT_OPENCL_DEVICE", raising=False)
    Image.fromarray(GREY).save("scan.png", dpi=(100, 100))


@pytest.mark.parametrize("name", ["out.png", "OUT.TIF", "a b/out.pbm", "out.bmp"])
def test_the_result_is_one_bit_with_black_ink(capsys, name):
    assert run(["ocr", "binarize", "scan.png", name, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["device"] == "cpu"
    assert Image.open(name).mode == "1"
    np.testing.assert_array_equal(Image.open(name), ~otsu(GREY))


@pytest.mark.parametrize(("options", "dpi", "radius"), [([], 100, 16), (["--dpi", "30"], 30, 4)])
def test_the_resolution_sizes_the_window_and_is_kept(options, dpi, radius):
    assert run(["ocr", "binarize", "scan.png", "out.png", "--method", "sauvola", *options]) == 0
    np.testing.assert_array_equal(Image.open("out.png"), ~sauvola(GREY, radius))
    assert Image.open("out.png").info["dpi"] == pytest.approx((dpi, dpi), abs=0.1)


def test_pages_go_into_a_tiff_and_nothing_else(capsys):
    Image.fromarray(GREY).save("book.tif", save_all=True, append_images=[Image.fromarray(GREY.T)])
    assert run(["ocr", "binarize", "book.tif", "out.tif"]) == 0
    for page, grey in zip(ImageSequence.Iterator(Image.open("out.tif")), (GREY, GREY.T), strict=True):
        np.testing.assert_array_equal(page, ~otsu(grey))
    assert run(["ocr", "binarize", "book.tif", "out.png"]) == 1
    assert "has 2 pages" in capsys.readouterr().err
    assert not Path("out.png").exists()


@pytest.mark.parametrize(
    ("source", "target", "cause"), [("scan.png", "out.jpg", "End the name in"), ("no.png", "out.png", "cannot be read")]
)
def test_mistakes_leave_a_message_and_no_file(capsys, source, target, cause):
    assert run(["ocr", "binarize", source, target]) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["scan.png"]


def test_the_input_is_never_replaced_and_another_file_is_kept_aside(capsys):
    before = Path("scan.png").read_bytes()
    assert run(["ocr", "binarize", "scan.png", "./scan.png", "--overwrite"]) == 1
    Path("out.png").write_bytes(before)
    for method in ("otsu", "sauvola"):
        assert run(["ocr", "binarize", "scan.png", "out.png", "--method", method]) == 0
    assert "out.png.~1~" in capsys.readouterr().err
    assert sorted(path.name for path in Path().glob("*.png*")) == ["out.png", "out.png.~1~", "scan.png"]
    assert Path("scan.png").read_bytes() == Path("out.png.~1~").read_bytes() == before
