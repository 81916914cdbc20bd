from unittest.mock import patch

import pytest
from bidi import get_display
from hypothesis import given
from hypothesis import strategies as st

from netwright.ocr import bidi
from netwright.ocr.text import clean, fold, labels_of, reading_order

HEBREW = str.maketrans("ABCDEFGH", "אבגדהוזח")


def test_fold():
    assert fold("\ufeff e\u200e\u0301t\u00a0\t\u2067ſ\u2069 a\u200cb\r\n") == "ét ſ a\u200cb"


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("mor\u00adning mor\u200bning mor\u2060ning 2\u2062x", "morning morning morning 2x"),
        ("a \u200b b \u00ad c", "a b c"),
        ("e\u00ad\u0301", "é"),
        ("a\u200cb\u200dc\ufe0f\u180b", "a\u200cb\u200dc\ufe0f\u180b"),
        ("mor\u00ad\u200f \r\n", "mor-"),
        ("mor\u00ad\nning", "mor- ning"),
        ("mor-\u00ad", "mor-"),
        ("\u00ad", ""),
    ],
)
def test_what_is_invisible_is_dropped_unless_it_shapes_the_text(text, folded):
    assert fold(text) == folded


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
        ("AB <CD> «EF»", "»FE« >DC< BA"),
        ("one (AB) two", "one (BA) two"),
        ("AB CD x(y) EF", "FE x(y) DC BA"),
        ("AB x\u0331y 1,\u200c2 \u05b8C", "C\u05b8 x\u0331y 1,\u200c2 BA"),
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


@given(st.text("אבبab12٣,-%<()[] \u064e\u05b8\u200c"))
def test_labels_do_not_depend_on_whether_the_library_mirrors_brackets(text):
    labels, mirrors = labels_of(text), str.maketrans("()[]<>", ")(][><")

    def mirroring(line, base_dir):
        return get_display(line, base_dir=base_dir).translate(mirrors)

    with patch.object(bidi, "get_display", mirroring):
        assert labels_of(text) == labels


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
