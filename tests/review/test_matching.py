import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from page_toy import ARABIC_WORDS, WORDS
from PIL import Image, ImageDraw, ImageFont

from netwright.ocr.text import fold
from netwright.pages.alignment.hyphens import reading_with_hyphen
from netwright.pages.alignment.matching import align_text
from netwright.pages.cutting import Cut

LINES = ["It was the best of times, it was", "the worst of times, it was the age", "of wisdom, and of foolishness."]
TEXT = " ".join(LINES)


def sure(readings, text, hyphen=None):
    matches = align_text(readings, text, hyphen).matches
    return [match.text if match and match.is_sure else None for match in matches]


@pytest.mark.parametrize("separator", [" ", "\n", "\r\n\r\n", "  \t"])
def test_misread_lines_get_their_true_text(separator):
    readings = ["lt was the beft of tirnes,it was", "the worft of times it was thc age", "ofwisdom, and of foolishnefs"]
    assert sure(readings, separator.join(LINES)) == LINES


@pytest.mark.parametrize(
    ("text", "hyphen", "first"),
    [
        ("a word that the printer broke in two halves", None, "a word that the prin-"),
        ("a word that the printer broke in two halves", "¬", "a word that the prin¬"),
        ("a word that the prin⸗ ter broke in two halves", "¬", "a word that the prin⸗"),
        ("a word that the prin-\nter broke in two halves", None, "a word that the prin-"),
        ("a word that the prin-ter broke in two halves", None, "a word that the prin-"),
    ],
)
def test_a_line_ends_in_the_hyphen_that_the_image_shows(text, hyphen, first):
    assert sure(["a word that the prin-", "ter broke in two halves"], text, hyphen) == [
        first,
        "ter broke in two halves",
    ]


def test_a_word_may_be_broken_without_a_hyphen():
    readings = ["a word that the prin", "ter broke in two halves"]
    assert sure(readings, "a word that the printer broke in two halves") == readings


def test_heads_and_notes_that_either_side_lacks_do_no_harm():
    readings = ["A TALE OF TWO CITIES", "17", *LINES, "* See the preface for this"]
    assert sure(readings, f"[fol. 3r] {TEXT} The editor's own remark.") == [None, None, *LINES, None]


def test_the_order_may_differ():
    note = "a note that stands in the margin"
    assert sure([LINES[0], note, *LINES[1:]], f"{TEXT} {note}") == [LINES[0], note, *LINES[1:]]


def test_a_refrain_is_matched_each_time():
    lines = [LINES[0], "and the rain it raineth", LINES[1], "and the rain it raineth", LINES[2]]
    assert sure(lines, " ".join(lines)) == lines


@pytest.mark.parametrize(
    "reading",
    [
        "the worst of all times, it was the age",
        "the worst of times, it the age",
        "15 the worst of times, it was the age",
        "the worst of times, it was the age 5",
        "the worst of xxxxxx it was the age",
    ],
)
def test_a_line_that_shows_other_words_is_only_suggested(reading):
    match = align_text([LINES[0], reading, LINES[2]], TEXT).matches[1]
    assert not match.is_sure and "worst" in match.text


@pytest.mark.parametrize(
    ("read", "typed"),
    [
        ("it went on for six years.", "it went on for ten years."),
        ("it was built in 1842 by them", "it was built in 1942 by them"),
        ("who wanted a safe place", "who wanted safe place"),
        ("who wanted safe place", "who wanted a safe place"),
        ("it was an answer to them", "it was answer to them"),
        ("=A1+B2", "=A1+B2 I"),
    ],
)
def test_a_short_word_or_a_digit_that_differs_is_not_sure(read, typed):
    assert sure([LINES[0], read, LINES[2]], f"{LINES[0]}\n{typed}\n{LINES[2]}") == [LINES[0], None, LINES[2]]


def test_a_word_between_two_lines_that_neither_shows_is_given_to_neither():
    assert sure(LINES[:2], f"{LINES[0]} a {LINES[1]}") == [None, None]


def test_the_papers_edge_and_scraps_in_the_margin_do_no_harm():
    readings = ["| a word that the prinl- |", "e", "r broke in two halves |"]
    assert sure(readings, "a word that the printer broke in two halves")[1] is None
    assert sure([f"{line} |" for line in LINES], TEXT) == LINES


@pytest.mark.parametrize(("mark", "read", "expected"), [("-", "", "-"), ("-", ".", "-"), (".", ".", "."), ("", "", "")])
def test_a_hyphen_that_the_model_missed_is_seen_in_the_ink(mark, read, expected):
    image = Image.new("L", (200, 48), 255)
    ImageDraw.Draw(image).text((4, 36), f"the prin{mark}", 0, ImageFont.load_default(40), "ls")
    assert reading_with_hyphen(Cut(np.asarray(image), [(f"prin{read}", 1.0)], None)) == f"prin{expected}"


def test_another_pages_text_matches_nothing():
    chance = random.Random(0)
    lines = [" ".join(chance.choices(WORDS, k=chance.randint(1, 8))) for _ in range(40)]
    assert not any(line and line not in lines for line in sure(lines, " ".join(chance.choices(WORDS, k=400))))


def test_scripts_without_spaces_or_from_the_right():
    chinese = ["天地玄黃宇宙洪荒日月盈昃", "辰宿列張寒來暑往秋收冬藏"]
    assert sure([chinese[0].replace("宙", "由"), chinese[1]], "".join(chinese)) == chinese
    arabic = [" ".join(ARABIC_WORDS[start : start + 6]) for start in (0, 6, 12)]
    vowelled = [line.replace("ل", "لَ") for line in arabic]
    assert sure(arabic, " ".join(vowelled)) == vowelled


def test_on_noisy_pages_most_lines_are_found_and_nearly_all_are_exact():
    chance, found, exact = random.Random(1), 0, 0
    for _ in range(20):
        lines = [" ".join(chance.choices(WORDS, k=7)) for _ in range(20)]
        edits = [lambda c: c] * 45 + [lambda c: "", lambda c: c + "i", lambda c: chance.choice("ecnl")]
        readings = ["".join(chance.choice(edits)(character) for character in line) for line in lines]
        pairs = [(text, line) for text, line in zip(sure(readings, " ".join(lines)), lines, strict=True) if text]
        found, exact = found + len(pairs), exact + sum(text == line for text, line in pairs)
    assert found >= 0.9 * 400 and exact >= 0.99 * found


@given(st.lists(st.text("ab -\u0301¬\n", max_size=14) | st.text(max_size=9), max_size=6), st.text(max_size=9))
def test_any_match_is_a_part_of_the_text(readings, extra):
    text = " ".join(readings[1:]) + extra
    alignment = align_text(readings, text, "\ue000")
    assert len(alignment.matches) == len(readings) and alignment.matched_characters <= alignment.characters
    for match in filter(None, alignment.matches):
        assert match.text.removesuffix("\ue000") in fold(" ".join(map(fold, text.splitlines())))
