"""Training lines as a page reader would cut them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.ocr.training.augmentation import as_on_a_page
from netwright.ocr.training.examples import Example
from netwright.ocr.training.page_cuts import bare_paper, cut_from_a_page, some_words

WORDS = ["a", "bb", "cccc", "ddd", "eeeee"]


def blocks(gap=12):
    """A black block for each letter, 8 pixels wide."""
    columns = [255] * 20
    for word in WORDS:
        columns += ([0] * 8 + [255] * 3) * len(word) + [255] * (gap - 3)
    pixels = np.full((36, len(columns) + 20), 255, np.uint8)
    pixels[7:29, : len(columns)] = columns
    return Example("", "", " ".join(WORDS), pixels)


def letters_in(pixels):
    return int((np.diff((pixels < 128).any(axis=0).astype(int), prepend=0) == 1).sum())


def test_a_part_of_a_line_has_just_its_words():
    parts = [some_words(blocks(), np.random.default_rng(seed)) for seed in range(40)]
    assert {len(part.labels.split()) for part in parts} == {1, 2, 3}
    assert all(letters_in(part.pixels) == len(part.labels.replace(" ", "")) for part in parts)


def test_a_line_whose_word_gaps_do_not_stand_out_stays_whole():
    assert some_words(line := blocks(gap=3), np.random.default_rng(0)) is line


def test_cuts_keep_every_letter_and_vary_as_tesseracts_do():
    line = blocks()
    alone = np.pad(line.pixels, ((18, 18), (0, 0)), constant_values=255)
    line, heights = Example("", "", line.labels, line.pixels, alone), []
    for seed in range(200):
        cut = cut_from_a_page(line, np.random.default_rng(seed))
        assert len(cut) == 36 and letters_in(cut) > 0
        heights.append(36 / np.median([ink for ink in (cut < 100).sum(axis=0) if ink]))
    low, high = np.percentile(heights, [10, 90])
    assert 0.95 < low < 1.25 and 1.5 < high < 2.1


def test_a_cut_shows_the_real_neighbours_if_the_page_is_known():
    line = blocks()
    line = Example("", "", line.labels, line.pixels, np.pad(line.pixels, ((18, 18), (0, 0)), constant_values=77))
    assert any((cut_from_a_page(line, np.random.default_rng(seed)) == 77).sum() > 500 for seed in range(20))


def test_bare_paper_has_no_text():
    papers = [bare_paper(blocks(), np.random.default_rng(seed)) for seed in range(30)]
    assert all(paper.labels == "" and len(paper.pixels) == 36 and np.median(paper.pixels) > 100 for paper in papers)


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 50), st.integers(1, 200), st.sampled_from([0, 0.1, 0.5, 0.9, 1]), st.integers(0, 1000))
def test_any_line_keeps_its_height(height, width, ink, seed):
    random = np.random.default_rng(seed)
    line = Example("", "", "a b c d e", (random.random((height, width)) >= ink) * np.uint8(255))
    for _ in range(10):
        changed = as_on_a_page(line, random).pixels
        assert len(changed) == height and changed.size and changed.dtype == np.uint8
        assert (paper := bare_paper(line, random)) is None or len(paper.pixels) == height
