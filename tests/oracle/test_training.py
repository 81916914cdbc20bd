"""Stock Tesseract reads what `ocr train` writes, and `ocr train` starts from what stock's tools write."""

import random
from pathlib import Path

import pytest
from stock import read_lines, run
from toy import TINY_SPEC, write_lines
from toy_model import write_starter, write_toy_model

from netwright import check, load, ocr
from netwright.ocr.metrics import ErrorTally

NOTO = Path("/usr/share/fonts/truetype/noto")
DEJAVU = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")
SPEC = "[1,24,0,1 Ct3,3,12 Mp3,2 S8,1 Ct1,3,32 Lbx32 O1c]"


def rendered(folder, words, font, count, seed):
    choose = random.Random(seed)
    text = folder.with_suffix(".txt")
    text.write_text("".join(" ".join(choose.sample(words, 3)) + "\n" for _ in range(count)), "utf-8")
    return ocr.render(text, folder, fonts=[font], height=32, wear=0.1, seed=seed).output


def stock_cer(model, lines):
    images, tally = sorted(lines.rglob("*.png")), ErrorTally()
    for image, text in zip(images, read_lines(model, images), strict=True):
        tally.add(image.name, image.with_suffix(".gt.txt").read_text("utf-8"), text)
    return tally.cer


def assert_stock_reads(model, lines):
    for form in (model, ocr.convert(model, model.with_name("fast.traineddata"), int8=True).output):
        cer = stock_cer(form, lines)
        assert cer <= 0.03
        assert ocr.evaluate(form, lines, like_tesseract=True).cer == pytest.approx(cer, abs=0.015)


@pytest.mark.parametrize(
    ("words", "font"),
    [
        ("Fox box, Öse 42 (so) see buͤx Ex.", DEJAVU),
        ("كتاب باب (قلم) علم 125 38 مال", DEJAVU),
        ("किसान पानी शिक्षक प्रश्न नाम काम", NOTO / "NotoSansDevanagari-Regular.ttf"),
    ],
    ids=["latin", "arabic", "devanagari"],
)
def test_stock_reads_a_new_model_in_reading_order(tmp_path, words, font):
    lines = rendered(tmp_path / "lines", words.split(), font, 100, seed=0)
    (tmp_path / "words").write_text("\n".join(words.split()[:2]), "utf-8")
    options = {"spec": SPEC, "wordlist": tmp_path / "words", "epochs": 22, "threads": 1, "batch_size": 4}
    result = ocr.train(lines, tmp_path / "new.traineddata", **options)
    assert_stock_reads(result.output, rendered(tmp_path / "unseen", words.split(), font, 20, seed=1))


def test_stock_reads_a_han_character_that_fine_tuning_added(tmp_path):
    """The glyph is a Latin X, as the fonts at hand have no Han."""
    lines = write_lines(tmp_path / "lines", 40)
    for text in lines.glob("*.gt.txt"):
        text.write_text(text.read_text().replace("X", "乂"), "utf-8")
    options = {"from_model": write_toy_model(tmp_path), "epochs": 40, "learning_rate": 0.01, "threads": 1}
    assert_stock_reads(ocr.train(lines, tmp_path / "tuned.traineddata", **options).output, lines)


def test_stock_reads_as_before_when_its_own_model_gains_characters(tmp_path, tessdata):
    lines = rendered(tmp_path / "lines", ["ferry", "leaves", "before", "noon"], DEJAVU, 4, seed=0)
    images = sorted(lines.rglob("*.png"))
    images[0].with_suffix(".gt.txt").write_text("".join(map(chr, range(0x430, 0x448))), "utf-8")
    options = {"from_model": "eng", "epochs": 1, "learning_rate": 1e-9, "threads": 1}
    tuned = ocr.train(lines, tmp_path / "tuned.traineddata", **options).output
    assert read_lines(tuned, images) == read_lines(tessdata / "eng.traineddata", images)


def test_a_stock_checkpoint_is_checked_and_trained_from(tmp_path, tessdata):
    lines = write_lines(tmp_path / "lines", 8)
    (lines / "0000.box").write_text("WordStr 0 0 56 16 0 #ABE\n\t 56 0 57 16 0\n")
    run("tesseract", lines / "0000.png", lines / "0000", "--psm", "13", "lstm.train")
    (tmp_path / "list").write_text(f"{lines / '0000.lstmf'}\n")
    starter = write_starter(write_toy_model(tmp_path), tmp_path / "starter.traineddata")
    flags = ["--traineddata", starter, "--net_spec", TINY_SPEC, "--train_listfile", tmp_path / "list"]
    run("lstmtraining", *flags, "--model_output", tmp_path / "stock", "--max_iterations", 2)
    checkpoint = tmp_path / "stock_checkpoint"
    assert {finding.severity for finding in check([checkpoint, starter, tmp_path / "list"])} == {"note"}
    assert any("was not trained with" in each.message for each in check([checkpoint, tessdata / "eng.traineddata"]))
    result = ocr.train(
        write_lines(tmp_path / "more", 100), tmp_path / "new.traineddata", from_model=checkpoint, epochs=25, threads=1
    )
    images = sorted(lines.glob("*.png"))
    assert result.cer < 0.2 and read_lines(result.output, images) == load(result.output).read_lines(
        images, like_tesseract=True
    )


@pytest.mark.parametrize(
    ("language", "digits", "sentence", "font"),
    [
        ("eng", "0123456789", "The quick brown fox jumps over the lazy dog, twice", "NotoSerif-Regular.ttf"),
        ("ara", "0123456789", "ذهب الطالب إلى المدرسة في الصباح الباكر", "NotoNaskhArabic-Regular.ttf"),
        ("hin", "०१२३४५६७८९", "किसान सुबह अपने खेत में काम करता है", "NotoSerifDevanagari-Regular.ttf"),
    ],
)
def test_a_model_tuned_on_numbers_alone_still_reads_its_language_in_stock(tmp_path, language, digits, sentence, font):
    numbers = ["".join(random.Random(seed).choices(digits, k=4)) for seed in range(50)]
    lines = rendered(tmp_path / "numbers", numbers, NOTO / font, 20, seed=0)
    result = ocr.train(lines, tmp_path / "tuned.traineddata", from_model=language, epochs=10, threads=1)
    assert result.general_cer < result.start_general_cer + 0.01
    assert stock_cer(result.output, rendered(tmp_path / "words", sentence.split(), NOTO / font, 12, seed=1)) < 0.03
