import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from netwright.formats.tesseract.pixels import black_and_white, line_size, normalise, scale_line


def row(*levels):
    return np.array([levels], np.uint8)


@given(st.integers(1, 200), st.integers(1, 60), st.sampled_from([0, 1, 36, 48]), st.booleans(), st.booleans())
@example(3000, 20, 36, False, False)
def test_a_line_has_the_announced_size(height, width, target, rgb, colour):
    size = line_size(height, width, target)
    assert size[0] == (target or min(height, 48))
    pixels = np.zeros((height, width, 3) if rgb else (height, width), np.uint8)
    assert scale_line(pixels, target, colour).shape == ((*size, 3) if colour else size)


def test_grey_has_leptonicas_weights():
    primaries = 100 * np.eye(3, dtype=np.uint8)[None]
    assert scale_line(primaries, 0, colour=False).tolist() == [[30, 50, 20]]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ((7,), (1, 256)),
        ((90, 90, 90, 90), (1, 256)),
        ((200, 10, 200), (11, 256)),
        # Both ends of each plateau count: four dips at 0, and two peaks at 255.
        ((255, 0, 0, 255, 255, 0, 0, 255), (0.25, 255.75)),
        # So do both ends of a shelf: 100 is once a peak and once a dip.
        ((0, 100, 100, 200), (101, 101)),
    ],
)
def test_black_and_white(levels, expected):
    assert black_and_white(row(*levels)) == expected


def test_only_the_middle_row_sets_the_levels():
    pixels = np.array([[0, 255, 0, 255], [149, 49, 149, 49]], np.uint8)
    values = normalise(pixels)
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, (pixels - 50.0) / 50 - 1, atol=1e-6)


def test_no_contrast_does_not_divide_by_zero():
    assert normalise(row(0, 100, 100, 200)).tolist() == [[-102, -2, -2, 98]]


def test_rgb_is_not_stretched():
    np.testing.assert_allclose(normalise(np.array([[[0, 51, 255]]], np.uint8)), [[[-1, -0.6, 1]]], atol=1e-6)
