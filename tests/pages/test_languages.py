"""A model's own config, when it reads."""

from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image, ImageOps
from toy import write_lines
from toy_model import write_toy_model

import netwright
from netwright.formats.tesseract.config import write_config
from netwright.formats.tesseract.container import CONFIG
from netwright.formats.tesseract.model import read_model, write_model
from netwright.ocr.decode.words import WordSearch
from netwright.ocr.dictionary import build_dictionaries
from netwright.pages.languages import load_languages


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))
    write_toy_model(tmp_path)
    write_lines(Path("lines"), 8)


def configured(name, **settings):
    model = read_model(Path("toy.traineddata"))
    write_model(replace(model, parts={**model.parts, CONFIG: write_config(settings)}), Path(f"{name}.traineddata"))
    return name


def letters(model, **options):
    return set("".join(netwright.load(model).read_lines(Path("lines").glob("*.png"), **options)))


@pytest.mark.parametrize("like_tesseract", [False, True])
def test_character_lists(like_tesseract):
    lists = {"tessedit_char_whitelist": "ABE", "tessedit_char_blacklist": "BE", "tessedit_char_unblacklist": "EX"}
    assert letters(configured("some", **lists), like_tesseract=like_tesseract) == set("AEX")
    assert netwright.ocr.evaluate("some", "lines", like_tesseract=like_tesseract).cer > 0.3


def test_the_lists_of_the_first_model_hold_for_all():
    configured("some", tessedit_char_blacklist="E")
    assert letters("toy+some") - letters("some+toy") == {"E"}


@pytest.mark.parametrize(
    ("names", "loaded", "warnings"),
    [
        ("a", "a b toy", 1),
        ("b", "b a toy", 1),
        ("a+~b", "a", 0),
        ("~gone+a+~toy", "a b", 0),
        ("toy+b+~a+~gone", "toy b", 0),
    ],
)
def test_a_model_brings_the_languages_that_it_names(names, loaded, warnings):
    configured("a", tessedit_load_sublangs="b")
    configured("b", tessedit_load_sublangs="a+gone+toy")
    languages = load_languages(names, "cpu", 1)
    assert [model.path.stem for model in languages.models] == loaded.split()
    assert len(languages.findings) == warnings


def test_a_home_folder_is_not_taken_for_a_language_to_leave_out():
    with pytest.raises(netwright.NetwrightError, match="neither a file nor"):
        netwright.load("toy+~/mine.traineddata")


def test_inversion_can_be_tuned_and_switched_off():
    negatives = [ImageOps.invert(Image.open(path)) for path in sorted(Path("lines").glob("*.png"))]
    truths = [path.read_text().strip() for path in sorted(Path("lines").glob("*.gt.txt"))]

    def correct(**settings):
        texts = netwright.load(configured("m", **settings)).read_lines(negatives, like_tesseract=True)
        return sum(map(str.__eq__, texts, truths))

    assert correct(invert_threshold="1.1") > 4 > correct(invert_threshold="1.1", tessedit_do_invert="F")


def test_dictionaries_can_be_added_and_switched_off():
    def confidence(word_list, **settings):
        Path("m.mine").write_text(word_list)
        (word,) = netwright.load(configured("m", **settings)).read("lines/0000.png", layout="line").words
        return word.confidence

    text = Path("lines/0000.gt.txt").read_text()
    assert confidence(text, user_words_suffix="mine") > confidence(text)
    assert confidence(text, user_words_suffix="mine", lstm_use_matrix="0") == confidence(text)


def test_dictionaries_that_lack_a_letter_of_the_model_do_not_correct_a_line(monkeypatch):
    """The toy model's words have no X, and the other model's have all its letters."""
    searched = []
    monkeypatch.setattr(WordSearch, "words", lambda *arguments: searched.append(arguments) or [])
    model = read_model(Path("toy.traineddata"))
    complete, _ = build_dictionaries(["BOX", "SHAKE"], model.alphabet, None)
    write_model(replace(model, parts={**model.parts, **complete}), Path("complete.traineddata"))
    for name, uses_them in (("toy", False), ("complete", True)):
        netwright.load(name).read("lines/0000.png", layout="raw")
        assert bool(searched) == uses_them
