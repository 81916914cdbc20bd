"""Properties of scaling. tests/oracle/test_scaling.py compares its pixels with Leptonica's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from netwright.imaging.scaling import scale, scaled_size

SIDES = st.integers(1, 130)
FACTORS = st.sampled_from([0.01, 0.0625, 0.25, 0.5, 0.7, 1, 2, 4]) | st.floats(0.005, 4)


@given(SIDES, SIDES, FACTORS, st.integers(0, 255))
def test_a_flat_image_stays_flat_at_the_announced_size(height, width, factor, level):
    scaled = scale(np.full((height, width), level, np.uint8), factor)
    assert scaled.shape == scaled_size(height, width, factor)
    assert scaled.dtype == np.uint8
    assert np.abs(scaled.astype(int) - level).max() <= (factor < 0.02)  # Averaging blocks rounds down.


@given(SIDES, SIDES, FACTORS)
def test_channels_are_scaled_alone_and_the_input_is_kept(height, width, factor):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    pixels.flags.writeable = False
    green = scale(pixels[..., 1], factor)
    np.testing.assert_array_equal(scale(pixels, factor)[..., 1], green)
    assert not np.shares_memory(green, pixels)


def test_doubling_and_halving_round_down():
    assert scale(np.array([[0, 3]], np.uint8), 2).tolist() == [[0, 1, 3, 3]] * 2
    assert scale(np.array([[0, 3, 9], [1, 3, 9]], np.uint8), 0.5).tolist() == [[1]]


def test_an_edge_is_sharpened():
    edge = np.tile(np.repeat(np.array([100, 200], np.uint8), 20), (40, 1))
    scaled = scale(edge, 0.75)
    assert scaled.min() < 100 and scaled.max() > 200
