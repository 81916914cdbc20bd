import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.lib.stride_tricks import sliding_window_view

from netwright.imaging import thresholding
from netwright.imaging.thresholding import MAX_RADIUS, histograms, otsu, sauvola, sauvola_radius

greys = arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=24))


def row(dark, light):
    return np.array([[30] * dark + [220] * light], np.uint8)


@pytest.mark.parametrize(("dark", "light", "ink_level"), [(1, 9, 30), (4, 6, 30), (5, 5, 220), (9, 1, 220)])
def test_the_smaller_side_is_ink(dark, light, ink_level):
    pixels = row(dark, light)
    np.testing.assert_array_equal(otsu(pixels), pixels == ink_level)


def test_any_lopsided_channel_makes_ink_and_an_even_one_is_ignored():
    pixels = np.dstack([row(1, 9), row(9, 1), row(4, 6)])
    assert np.flatnonzero(otsu(pixels)).tolist() == [0, 9]


def test_of_even_channels_only_the_most_lopsided_counts():
    pixels = np.dstack([row(4, 6), row(7, 3), row(3, 7)])
    assert np.flatnonzero(otsu(pixels)).tolist() == [7, 8, 9]


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (4, 5)])
def test_a_blank_or_empty_image_has_no_ink(shape):
    pixels = np.full(shape, 200, np.uint8)
    for ink in (otsu(pixels), sauvola(pixels, 2)):
        assert (ink.shape, ink.any()) == (shape, False)


def test_counts_stay_exact_beyond_float32():
    assert histograms(np.zeros((4097, 4097), np.uint8))[0, 0] == 4097**2


def sauvola_by_definition(grey, radius):
    window = 2 * radius + 1
    windows = sliding_window_view(np.pad(grey, radius, "symmetric").astype(np.int64), (window, window))
    means = np.floor(windows.sum(axis=(2, 3)).astype(np.float32) * np.float32(1 / window**2)).astype(np.int64)
    variances = np.floor((windows**2).mean(axis=(2, 3)) + 0.5) - means**2
    deviations = np.sqrt(variances.astype(np.float32)).astype(np.float64)
    return grey < np.floor(means * (1 - np.float32(0.34) * (1 - deviations / 128)))


@given(greys, st.integers(1, 9))
def test_sauvola_follows_its_formula(grey, radius):
    np.testing.assert_array_equal(sauvola(grey, radius), sauvola_by_definition(grey, radius))


@pytest.mark.parametrize("paper", [1, 255])
def test_the_largest_window_does_not_overflow(paper):
    grey = np.full((12, 12), paper, np.uint8)
    grey[5, 5] = 0
    np.testing.assert_array_equal(sauvola(grey, MAX_RADIUS), sauvola_by_definition(grey, MAX_RADIUS))


def test_bands_leave_no_seams_and_bound_the_memory(monkeypatch):
    grey = np.random.default_rng(0).integers(0, 256, (4000, 1000), np.uint8)
    expected = otsu(grey), sauvola(grey, 3)
    monkeypatch.setattr(thresholding, "_BAND_PIXELS", 17_000)
    np.testing.assert_array_equal(otsu(grey), expected[0])
    tracemalloc.start()
    ink = sauvola(grey, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(ink, expected[1])
    assert peak < 1.5 * grey.size


@pytest.mark.parametrize(
    ("shape", "dpi", "radius"), [((900, 900), 300, 49), ((40, 900), 300, 18), ((1, 1), 300, 1), ((900, 900), 2400, 127)]
)
def test_the_window_is_a_third_of_an_inch_within_limits(shape, dpi, radius):
    assert sauvola_radius(shape, dpi) == radius
