import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.ocr.text import clean, fold, labels_of, reading_order

HEBREW = str.maketrans("ABCDEFGH", "אבגדהוזח")


def test_fold():
    assert fold("\ufeff e\u200e\u0301t\u00a0\t\u2067ſ\u2069 a\u200cb\r\n") == "ét ſ a\u200cb"


def test_clean_does_not_reorder_or_compose():
    assert clean("ﬁ ﬂ ـ بـت\u0627\u0654") == "fi fl بت\u0627\u0654"


# Capitals stand for right-to-left letters, so that these lines can be read.
@pytest.mark.parametrize(
    ("text", "visual"),
    [
        ("plain (text) 12", "plain (text) 12"),
        ("AB CD.", ".DC BA"),
        ("AB (CD) 12.5% EF", "FE 12.5% )DC( BA"),
        ("12 AB", "BA 12"),
        ("AB12", "12BA"),
        ("A\u05b8B\u200cC", "C\u200cB\u05b8A"),
        ("AB one two CD EF", "FE DC one two BA"),
        ("one AB CD two", "one DC BA two"),
        ("one AB", "one BA"),
        ("AB one", "one BA"),
        ("one AB CD EF", "FE DC BA one"),
    ],
)
def test_labels_are_in_visual_order(text, visual):
    assert labels_of(text.translate(HEBREW)) == visual.translate(HEBREW)


@pytest.mark.parametrize(
    "text", ["AB CD.", "AB (CD) 12.5% EF", "12 AB", "AB one two CD EF", "one AB CD two", "one AB CD EF two"]
)
def test_labels_read_back(text):
    assert reading_order(labels_of(text.translate(HEBREW))) == text.translate(HEBREW)


def test_labels_follow_the_image_where_stock_cannot_read_them_back():
    # After Arabic letters, Unicode lays out the two numbers of a range from the right. Stock takes them for one.
    assert labels_of("ب 12-34") == "34-12 ب"
    assert reading_order("34-12 ب") == "ب 34-12"


@given(st.text("אבبتab12٣,.-%() \u064e\u200c\u200d") | st.text())
def test_ordering_neither_adds_nor_drops_characters(text):
    text = fold(clean(text))
    assert fold(text) == text
    assert sorted(labels_of(text)) == sorted(reading_order(labels_of(text))) == sorted(text)


@given(st.text("بتث،.!() \u064e\u200c"))
def test_text_of_one_direction_always_reads_back(text):
    text = fold(text + "ب")
    assert reading_order(labels_of(text)) == text
