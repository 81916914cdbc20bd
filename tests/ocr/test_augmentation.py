"""Augmentation changes a line, but not what it says."""

import numpy as np
import pytest
from toy import write_lines

from netwright.formats.tesseract.pixels import normalise
from netwright.imaging.decoding import read_image
from netwright.ocr.training.augmentation import augmented


@pytest.fixture
def pixels(tmp_path):
    return read_image(write_lines(tmp_path, 1) / "0000.png")


def changed(pixels, seed, least_width=1):
    return augmented(pixels, least_width, np.random.default_rng(seed))


def test_the_seed_decides_the_change_and_the_original_is_kept(pixels):
    original = pixels.copy()
    np.testing.assert_array_equal(changed(pixels, 0), changed(pixels, 0))
    assert len({changed(pixels, seed).tobytes() for seed in range(10)}) == 10
    np.testing.assert_array_equal(pixels, original)


@pytest.mark.parametrize("shape", [(16, 80), (16, 80, 3), (36, 1), (1, 50), (1, 1, 3), (4, 40_000)])
def test_any_line_keeps_its_height_and_room_for_its_text(shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    for seed in range(8):
        values = changed(pixels, seed, least_width=shape[1])
        assert values.dtype == np.float32 and np.isfinite(values).all()
        assert (len(values), values.shape[2:]) == (shape[0], shape[2:]) and values.shape[1] >= shape[1]


def test_ink_stays_ink_and_paper_stays_paper(pixels):
    ink = np.mean([(changed(pixels, seed) < 0).mean() for seed in range(30)])
    assert 0.5 < ink / (normalise(pixels) < 0).mean() < 2
