"""A vertical column set as a line, and what is taken from its reading."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.pages.lines.dewarp import Strip
from netwright.pages.marks import Marks
from netwright.pages.recognisers.interface import Spelled
from netwright.pages.upright import set_in_a_line, with_second_opinion


def strip_of(ink):
    return Strip(np.where(ink, 0, 255).astype(np.uint8), ink, 0, np.zeros(ink.shape[1]))


def words(text, probability):
    return [
        Spelled(tuple(word), (0,) * len(word), ((0, 1),) * len(word), (probability,) * len(word), False)
        for word in text.split()
    ]


@pytest.mark.parametrize("pitch", [42, 50])
def test_each_character_is_turned_whole(pitch):
    column = np.zeros((6 * pitch + 8, 50), np.bool_)
    for top in range(4, 6 * pitch, pitch):
        column[top : top + 8, 5:45] = column[top : top + 36, 22:28] = True  # a T
    marks = Marks.of(set_in_a_line(strip_of(np.ascontiguousarray(np.rot90(column))))[0] == 0)
    assert len(marks.areas) == 6
    for index in range(6):
        assert np.array_equal(marks.ink[marks.place(index)], column[4:40, 5:45])


@given(st.integers(1, 40), st.integers(1, 300), st.floats(0, 1))
def test_any_strip_can_be_set(height, width, darkness):
    assert set_in_a_line(strip_of(np.random.default_rng(0).random((height, width)) < darkness))[0].size


@pytest.mark.parametrize(
    ("own", "other", "probability", "expected"),
    [
        ("刘云下谭", "刘云飞谭", 0.99, "刘云飞谭"),
        ("刘云下谭", "刘云飞谭", 0.5, "刘云下谭"),
        ("精疲 力", "精疲力竭", 0.99, "精疲 力竭"),
        ("精疲力竭", "精力", 0.99, "精疲力竭"),
        ("コーヒー。下", "コ一ヒ|°飞", 0.99, "コーヒー。飞"),
    ],
)
def test_only_surer_chinese_characters_are_taken(own, other, probability, expected):
    merged = with_second_opinion(words(own, 0.8), words(other, probability))
    assert " ".join("".join(word.symbols) for word in merged) == expected


@given(*[st.text("一二三あ。 ", max_size=12)] * 2)
def test_nothing_is_lost_to_a_second_opinion(own, other):
    merged = [symbol for word in with_second_opinion(words(own, 0.8), words(other, 0.99)) for symbol in word.symbols]
    assert len(merged) >= len(own.replace(" ", ""))
    assert [symbol for symbol in merged if symbol in "あ。"] == [symbol for symbol in own if symbol in "あ。"]
