"""Whole pages with Debian's models: the shared scans, and drawn pages of the kinds that those lack."""

import csv
import io
import re
from functools import cache

import numpy as np
import page_toy
import page_twins
import pytest
import stock
from page_scores import cases, error_rate, images_by_language, pooled, scores, true_text
from page_toy import LAYOUTS, drawn, scanned
from PIL import Image, ImageDraw, ImageFont, ImageOps

import netwright
from netwright.cli.main import run
from netwright.pages.tesseract import layout_for

model = cache(netwright.load)


def test_the_shared_pages_are_read_better_than_by_stock(shared_data, tmp_path):
    folder, found = shared_data / "pages", {}
    for language, images in images_by_language(folder).items():
        assert run(["ocr", "read", *map(str, images), "--model", language, "--output", str(tmp_path)]) == 0
        found |= scores(images, tmp_path)
    table = re.findall(r"^\| ([\w-]+)\.\w+ \|.*?\*\*([\d.]+)\*\*", (folder / "README.md").read_text("utf-8"), re.M)
    assert len(table) == len(found) == 20
    assert pooled(found) < 0.018
    assert not [name for name, by_stock in table if 100 * found[name][0] / found[name][1] > float(by_stock) + 2]


def test_word_boxes_are_those_of_stock(shared_data):
    image = shared_data / "pages" / "phototest.tif"
    rows = csv.DictReader(io.StringIO(stock.run("tesseract", image, "-", "tsv").stdout), delimiter="\t")
    words = [row for row in rows if row["level"] == "5"]
    found = model("eng").read(image).words
    assert [word.text for word in found] == [row["text"] for row in words]
    boxes = [[int(row[name]) for name in ("left", "top", "width", "height")] for row in words]
    assert np.abs(np.array([(*word.box[:2], word.box.width, word.box.height) for word in found]) - boxes).max() <= 2
    assert (
        np.mean([abs(100 * word.confidence - float(row["conf"])) for word, row in zip(found, words, strict=True)]) < 3
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    number = LAYOUTS.index(layout)
    page = drawn(layout, seed=number, font=("DejaVuSerif.ttf", "NotoSans-Regular.ttf")[number % 2])
    turn, skew = 90 * (number % 4), (0, 2, -5)[number % 3]
    read = model("eng").read(scanned(page.image, turn + skew, shade=0.5, noise=3))
    assert error_rate(page.text, read.text) < 0.015
    assert (read.turn, read.skew) == (turn, pytest.approx(skew, abs=0.4))


@pytest.mark.parametrize("layout", [page_toy.two_articles, page_toy.caption_in_the_gutter])
def test_columns_from_the_right(layout):
    page = drawn(layout, font="NotoNaskhArabic-Regular.ttf", size=28, leading=1.7, right_to_left=True)
    read = model("ara").read(page.image)
    assert error_rate(page.text, read.text) < 0.04
    assert all(line.right_to_left and line.words[0].box.left >= line.words[-1].box.left for line in read.lines)


def test_white_on_black_and_pages_without_text():
    page = drawn(page_toy.letter, font="DejaVuSerif.ttf")
    assert error_rate(page.text, model("eng").read(ImageOps.invert(page.image)).text) < 0.005
    empty = page_toy.Sheet(size=12)
    empty.picture(5, 5, 50, 40)
    for image in (scanned(empty.image, noise=6), Image.new("L", (500, 400)), Image.new("1", (1, 1), 1)):
        assert model("eng").read(image).text == ""


def test_each_word_goes_to_the_model_that_knows_it():
    page = page_toy.Sheet(height=8, font="DejaVuSans.ttf", size=30)
    page.put("The street sign said Größe und Gemütlichkeit", 2, 3)
    page.put("مدينة العلم", 2, 6)
    read = model("eng+deu+ara").read(page.image)
    assert error_rate(page.text, read.text) == 0
    assert [read.words[index].language for index in (1, 4, -1)] == ["eng", "deu", "ara"]


def test_the_users_words_and_the_fallback_for_the_kernels(shared_data, monkeypatch):
    image = shared_data / "pages" / "eurotext.tif"
    page = page_toy.Sheet(width=22, height=3, font="DejaVuSans.ttf")
    page.put("We met Dr. Ilyushkin near Illmitz", 1, 2)
    assert "Ilyushkin near Illmitz" in model("eng").read(page.image, user_words=["Ilyushkin", "Illmitz"]).text
    assert "llyushkin" in model("eng").read(page.image, user_words=["llyushkin"]).text
    expected = model("eng").read(image).text
    monkeypatch.setenv("NETWRIGHT_NO_KERNELS", "1")
    assert error_rate(expected, netwright.load("eng").read(image).text) < 0.01


def test_the_upright_boxes_of_alto_serve_on_a_skewed_page(tmp_path):
    page = page_toy.Sheet(width=30, height=7, font="DejaVuSerif.ttf")
    for row in range(3):
        page.put("Nobody in the village knew where it had been", 1, 2 + 1.4 * row)
    page.image.rotate(5, Image.BICUBIC, expand=True, fillcolor=255).save(tmp_path / "a.png")
    options = ["--model", "eng", "--threads", "1", "--output", str(tmp_path)]
    assert run(["ocr", "read", str(tmp_path / "a.png"), "--format", "alto", *options]) == 0
    assert run(["ocr", "read", str(tmp_path / "a.xml"), *options]) == 0
    assert error_rate(page.text, (tmp_path / "a.txt").read_text("utf-8")) == 0


def test_lone_characters_in_the_company_of_text_are_kept():
    image, font = Image.new("L", (1000, 420), 255), ImageFont.load_default(30)
    rows = {
        "The first chapter of many": "1",
        "Another one after that": "5%",
        "Something about water": "7",
        "Last words": "24",
    }
    for at, cells in enumerate(rows.items()):
        for left, text in zip((60, 850), cells, strict=True):
            ImageDraw.Draw(image).text((left, 60 + 60 * at), text, 0, font)
    assert model("eng").read(image).text.split() == " ".join(map(" ".join, rows.items())).split()


def test_the_shared_cases(shared_data):
    rates = {}
    for image, language, mode, score in cases(shared_data / "cases"):
        rates[image.stem] = score(model(language).read(image, layout=layout_for(mode), turn=mode == 3).text)
    assert sum(not rate for rate in rates.values()) >= 27 and max(rates.values()) <= 0.1, rates


def test_a_newspaper_is_read_tier_by_tier(shared_data):
    image = shared_data / "collections" / "newspapers" / "nzz_18600928_0_0_a1_p1_1.tif"
    assert error_rate(true_text(image), model("frk").read(image).text) < 0.06


def test_vertical_japanese_takes_the_vertical_model():
    image, text = page_twins.script_page("jpn", 0, is_vertical=True)
    page = model("jpn").read(image)
    assert error_rate(text, page.text) < 0.04
    assert (page.turn, page.words[0].language) == (0, "jpn_vert") and page.lines[0].box.left > page.lines[-1].box.right


@pytest.mark.parametrize(
    ("language", "seed", "limit"), [("tha", 7, 0.02), ("heb", 7, 0.003), ("ara", 1, 0.01), ("rus", 0, 0.003)]
)
def test_marks_and_right_to_left_words_on_a_clean_page(language, seed, limit):
    image, text = page_twins.script_page(language, seed)
    assert error_rate(text, model(language).read(image).text) < limit


def test_vertical_chinese_gets_a_second_opinion():
    image, text = page_twins.script_page("chi_sim", 1, is_vertical=True)
    assert error_rate(text, model("chi_sim").read(image).text) < 0.05  # chi_sim_vert alone has 11%


@pytest.mark.parametrize(
    ("trait", "seed", "degrees"),
    [
        *(("boxed_characters", seed, 0) for seed in (17, 18, 22, 30)),
        *(("number_plate", 14, degrees) for degrees in (0, 1.5)),
        ("outlined", 12, 0),
    ],
)
def test_twins_of_the_cases(trait, seed, degrees):
    card = page_twins.twin(getattr(page_twins, trait), seed)
    image = card.image.rotate(-degrees, Image.Resampling.BICUBIC, fillcolor=card.image.getpixel((0, 0)))
    assert model("eng").read(image).text.split() == card.text.split()


def test_a_model_for_another_script_is_doubted():
    image, _ = page_twins.script_page("hin", 0)
    assert [[doubt.kind for doubt in model(name).read(image).doubts][:1] for name in ("hin", "eng")] == [[], ["unsure"]]
