"""The connected pieces of ink, with the kernels and without, against OpenCV's own statistics."""

import os
from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.pages.boxes import quantile
from netwright.pages.marks import Marks


@st.composite
def inks(draw):
    height, width, grain = draw(st.integers(1, 40)), draw(st.integers(1, 600)), draw(st.integers(1, 9))
    blocks = np.random.default_rng(draw(st.integers(0, 99))).random((height, width)) < draw(st.floats(0, 1))
    return blocks.repeat(grain, axis=1)[:, :width]


@pytest.mark.parametrize("no_kernels", ["", "1"])
@given(inks(), st.integers(-9, 50), st.integers(-9, 50), st.integers(1, 60))
def test_marks_are_those_of_opencv(no_kernels, ink, left, top, side):
    _, labels, stats, _ = cv2.connectedComponentsWithStats(ink.astype(np.uint8), connectivity=8)
    with mock.patch.dict(os.environ, NETWRIGHT_NO_KERNELS=no_kernels):
        marks = Marks.of(ink)
        boxes, is_odd = marks.boxes, np.arange(len(marks.areas)) % 2 == 0
        assert np.array_equal(
            np.column_stack([boxes.left, boxes.top, boxes.width, boxes.height, marks.areas]), stats[1:]
        )
        assert np.array_equal(marks.labels, labels) and np.array_equal(marks.mask(is_odd), labels % 2)
        window = marks.window(left, top, left + side, top + side)
        assert np.array_equal(window.labels, np.pad(labels, 120)[120 + top :, 120 + left :][:side, :side])
    values, largest = np.random.default_rng(0).integers(256, size=ink.shape), np.zeros(len(stats))
    np.maximum.at(largest, labels, values)
    assert np.array_equal(marks.maxima(values), largest[1:])


def test_more_marks_than_two_bytes_can_number():
    ink = np.zeros((520, 520), np.bool_)
    ink[::2, ::2] = True
    assert Marks.of(ink).labels[::2, ::2].ravel().tolist() == list(range(1, 260 * 260 + 1))


@given(st.lists(st.integers(0, 255), min_size=1), st.floats(0, 1))
def test_the_quantile_of_grey_levels(levels, share):
    assert quantile(np.array(levels, np.uint8), share) == quantile(np.array(levels), share)
