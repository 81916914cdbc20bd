"""`ocr eval` with Debian's models reads as stock Tesseract does if asked to, and otherwise better."""

from dataclasses import replace

import pytest
from PIL import Image, ImageDraw, ImageFont
from stock import read_lines

from netwright import load, ocr
from netwright.formats.tesseract.model import read_model, write_model
from netwright.ocr.dictionary import NUMBER_PART, PUNCTUATION_PART, WORD_PART
from netwright.ocr.metrics import ErrorTally


@pytest.mark.parametrize(("language", "data", "limit"), [("frk", "fraktur", 0.047), ("ara", "arabic", 0.104)])
def test_eval_is_within_half_a_point_of_stock(tmp_path, request, tessdata, language, data, limit):
    listing = request.getfixturevalue(data) / "eval.txt"
    model = read_model(tessdata / f"{language}.traineddata")
    parts = {slot: part for slot, part in model.parts.items() if slot not in (PUNCTUATION_PART, WORD_PART, NUMBER_PART)}
    write_model(replace(model, parts=parts), tmp_path / "bare.traineddata")
    images, stock = [listing.parent / name for name in listing.read_text().splitlines()], ErrorTally()
    for image, text in zip(images, read_lines(tmp_path / "bare.traineddata", images), strict=True):
        stock.add(image.name, image.with_suffix(".gt.txt").read_text("utf-8"), text)
    ours = ocr.evaluate(language, listing, like_tesseract=True)
    print(f"{language}: netwright {ours.cer:.2%}, stock {stock.cer:.2%}")
    assert ours.lines == len(images) and stock.cer < 0.2
    assert ours.cer == pytest.approx(stock.cer, abs=0.005)
    assert ocr.evaluate(language, listing).cer <= limit


def test_a_models_own_blacklist_is_obeyed_as_in_stock(tmp_path, tessdata):
    line = Image.new("L", (260, 56), 255)
    ImageDraw.Draw(line).text((8, 6), "2019 415", 0, ImageFont.load_default(40))
    line.save(path := tmp_path / "digits.png")
    (stock,) = read_lines(tessdata / "hin.traineddata", [path])
    ours = load("hin").read_line(path)
    assert "1" not in stock + ours and stock.startswith("20") and ours.startswith("20")
