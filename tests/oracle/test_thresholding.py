"""`ocr binarize` beside the image that stock Tesseract thresholds for itself."""

import numpy as np
import pytest
import stock
from PIL import Image

from netwright.cli.main import run

VARIANTS = {
    "colour": lambda image: image,
    "grey": lambda image: image.convert("L"),
    "white on black": lambda image: image.point(lambda level: 255 - level),
    "no lopsided channel": lambda image: Image.fromarray(
        np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)
    ),
    "mostly black and 1-bit": lambda image: image.convert("L").point(lambda level: 255 * (level < 90), "1"),
    "smaller than the window": lambda image: image.crop((0, 0, 300, 40)),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("method", "number"), [("otsu", 0), ("sauvola", 2)])
def test_every_pixel_is_stock_s(shared_data, tmp_path, monkeypatch, variant, method, number):
    monkeypatch.chdir(tmp_path)
    scan = Image.open(shared_data / "pages" / "typed-dark.jpg").crop((300, 900, 900, 1400))
    VARIANTS[variant](scan).save("page.tif", dpi=(200, 200), compression="raw")
    settings = ["-c", "tessedit_write_images=1", "-c", f"thresholding_method={number}"]
    stock.run("tesseract", "page.tif", "stock", "--psm", "13", *settings)
    assert run(["ocr", "binarize", "page.tif", "ours.png", "--method", method]) == 0
    ours = Image.open("ours.png")
    assert ours.mode == "1"
    np.testing.assert_array_equal(ours, Image.open("stock.processed.tif").convert("1"))
