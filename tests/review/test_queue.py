from contextlib import closing
from dataclasses import replace

import pytest

from netwright.review import queue
from netwright.review.index import Index, Row
from netwright.review.palette import palette


@pytest.fixture
def index(tmp_path):
    with closing(Index(tmp_path)) as index:
        yield index


def row(name, reading, confidence=0.7, text=None, draw=0.5, status="unchecked"):
    words = [(word, confidence) for word in reading.split()]
    return queue.ranked(Row(None, name, name, name, "", status, text, draw, words=words))


def order(index, rows, checked=()):
    index.put(rows)
    coverage = queue.Coverage()
    for line in checked:
        coverage.add(line)
    return [line.name for line in queue.next_lines(index, coverage, [], len(rows))]


def test_unsure_but_legible_lines_come_first(index):
    rows = [row(name, "the same words", sure) for name, sure in (("smudge", 0.05), ("easy", 0.97), ("unsure", 0.6))]
    assert order(index, rows) == ["unsure", "easy", "smudge"]


def test_rare_characters_come_first(index):
    checked = [row("old", "these are the letters", text="these are the letters")] * 5
    assert order(index, [row("usual", "the letters"), row("rare", "Qxz 1789jkv")], checked) == ["rare", "usual"]


def test_all_pages_get_their_turn(index):
    rows = [row(f"{page}_{number}", "the same words") for page in "ab" for number in range(3)]
    assert {name[0] for name in order(index, rows)[:2]} == {"a", "b"}


def test_a_wrong_word_comes_before_scattered_errors_and_agreement_comes_last(index):
    reading = "one two three four five"
    texts = {"agrees": reading, "scattered": "ona twa threa foua five", "wrong": "one two mouth four five", "raw": None}
    rows = [row(name, reading, text=text, draw=0.01 if text else 0.5) for name, text in texts.items()]
    assert order(index, [*rows, row("half", reading, text="on", status="edited")]) == [
        *("half", "wrong", "scattered", "raw", "agrees")
    ]


def test_test_lines_are_drawn_by_chance_alone(index):
    rows = [row(f"{n}", "some words", 0.5 + n % 7 / 15, draw=queue.draw_for(f"{n}", 0)) for n in range(400)]
    index.put(rows)
    shown = queue.next_lines(index, queue.Coverage(), [], 48)
    assert [line.name for line in shown if line.is_test] == [
        line.name for line in sorted(rows, key=lambda r: r.draw)[:6]
    ]
    assert all(queue.ranked(replace(line, status="checked", text="x")).is_test == line.is_test for line in shown)


def test_the_palette_follows_the_script_and_what_was_typed():
    coverage = queue.Coverage()
    coverage.add(row("a", "", text="ꝗ a"))
    latin, arabic = ([item["text"] for item in palette(coverage.characters, text)] for text in ("abc", "كتاب"))
    assert latin[0] == "ſ" and latin[-1] == "ꝗ" and "a" not in latin and arabic[0] == "،"
