"""Which lines are held out."""

from array import array

import numpy as np
import pytest
from toy import TINY_SPEC, write_lines

from netwright.diagnostics.faults import Faults
from netwright.ocr.data import cache, validate
from netwright.ocr.geometry import Geometry
from netwright.ocr.initial_network import Start
from netwright.ocr.training.splitting import MOST_HELD_OUT, split_by_hash, split_given

KEYS = np.random.default_rng(0).integers(2**32, size=60_000).tolist()


def lines_with(image_keys, text_keys=None, first=0):
    ids = range(first, first + len(image_keys))
    return validate.Lines(*(array("I", each) for each in (ids, ids, image_keys, text_keys or image_keys)))


@pytest.mark.parametrize(("count", "least", "most"), [(2, 1, 1), (20, 2, 5), (200, 16, 16), (4000, 160, 240)])
def test_every_line_is_on_one_side(count, least, most):
    split = split_by_hash(lines_with(KEYS[:count]))
    assert least <= len(split.held_out) <= most
    assert sorted([*split.training, *split.held_out]) == list(range(count))


def test_added_lines_move_no_others():
    fewer, more = split_by_hash(lines_with(KEYS[:600])), split_by_hash(lines_with(KEYS[:9000]))
    assert set(fewer.held_out) == {line for line in more.held_out if line < 600}


def test_at_the_cap_no_trained_line_becomes_held_out():
    fewer, more = split_by_hash(lines_with(KEYS[:30_000])), split_by_hash(lines_with(KEYS))
    assert len(more.held_out) == MOST_HELD_OUT and set(fewer.training) <= set(more.training)


def test_copies_of_a_text_stay_together():
    split = split_by_hash(lines_with(KEYS[:1500], KEYS[:500] * 3))
    assert {line % 500 for line in split.held_out}.isdisjoint(split.training % 500)


def test_identical_lines_still_leave_some_to_train_on():
    split = split_by_hash(lines_with([7] * 40))
    assert (len(split.training), len(split.held_out)) == (30, 10)


def test_names_and_order_do_not_matter(tmp_path):
    network = Start.of(None, TINY_SPEC, None).network_for(set("ABEHKOSX"), seed=0)

    def held_out(folder):
        with cache.without_pixels([folder], 1) as (lines, _):
            split = split_by_hash(
                validate.check_lines(lines, Geometry.of(network.lowered), network.alphabet, 1).training
            )
            return {lines.row(line).text for line in split.held_out}

    before = held_out(write_lines(tmp_path, 40))
    for path in list(tmp_path.iterdir()):
        path.rename(tmp_path / f"x{path.name[3::-1]}{path.name[4:]}")
    assert held_out(tmp_path) == before and len(before) >= 4


def test_given_lines_are_capped_and_their_twins_left_out():
    checked = validate.CheckedLines(lines_with(KEYS[:10]), lines_with(KEYS[:3000], first=10))
    split = split_given(checked, [2, 3], Faults())
    assert split.training.tolist() == [0, 1, 4, 5, 6, 7, 8, 9] and len(split.held_out) == MOST_HELD_OUT
    assert "2,000 of the 3,000" in split.findings[0].message
