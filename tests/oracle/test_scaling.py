"""Our scaling beside the Leptonica that stock Tesseract uses."""

import ctypes
import ctypes.util

import numpy as np
import pytest

from netwright.formats.tesseract.pixels import line_size, scale_line
from netwright.imaging.decoding import decode_image, encode_png, read_image
from netwright.imaging.scaling import scale, scaled_size

PIX = ctypes.c_void_p
FACTORS = [0.01, 0.0199, 0.02, 0.0625, 0.1, 0.125, 0.2, 0.25, 0.3, 36 / 76, 0.5, 0.69, 0.7, 0.75, 1, 1.2, 1.4, 2, 3, 4]


class Leptonica:
    def __init__(self):
        name = ctypes.util.find_library("lept") or ctypes.util.find_library("leptonica")
        assert name, "Leptonica is not installed"
        self.library = ctypes.CDLL(name)
        for function in ("pixReadMem", "pixScale", "pixConvertTo8"):
            getattr(self.library, function).restype = PIX

    def scale(self, png, factor, grey=False):
        library = self.library
        steps = [PIX(library.pixReadMem(png, ctypes.c_size_t(len(png))))]
        if library.pixGetDepth(steps[-1]) < 8:
            steps.append(PIX(library.pixConvertTo8(steps[-1], 0)))
        steps.append(PIX(library.pixScale(steps[-1], ctypes.c_float(factor), ctypes.c_float(factor))))
        if grey:
            steps.append(PIX(library.pixConvertTo8(steps[-1], 0)))
        data, size = ctypes.c_void_p(), ctypes.c_size_t()
        assert library.pixWriteMemPnm(ctypes.byref(data), ctypes.byref(size), steps[-1]) == 0
        pixels = decode_image(ctypes.string_at(data, size.value), "Leptonica's result")
        library.lept_free(data)
        for step in steps:
            library.pixDestroy(ctypes.byref(step))
        return pixels


@pytest.fixture(scope="module")
def leptonica():
    return Leptonica()


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("factor", FACTORS)
def test_every_branch_gives_leptonicas_pixels(leptonica, factor, channels):
    for size in [(1, 1), (2, 7), (5, 4), (17, 33), (76, 431), (203, 160)]:
        if factor >= 0.02 and min(size) * factor < 1:
            continue  # Leptonica refuses to make an empty image.
        pixels = noise(*size, *channels)
        expected = leptonica.scale(encode_png(pixels), factor)
        np.testing.assert_array_equal(scale(pixels, factor), expected, strict=True)
        assert scaled_size(*size, factor) == expected.shape[:2]


@pytest.mark.parametrize("target", [36, 48])
def test_colour_lines_of_every_height(leptonica, target):
    for height in range(8, 200):
        pixels = noise(height, 90 + height, 3)
        expected = leptonica.scale(encode_png(pixels), target / height, grey=True)
        np.testing.assert_array_equal(scale_line(pixels, target, colour=False), expected, strict=True)
        assert line_size(*pixels.shape[:2], target) == expected.shape


@pytest.mark.parametrize("name", ["fraktur", "arabic"])
def test_real_lines(leptonica, request, name):
    for path in sorted((request.getfixturevalue(name) / "lines").glob("*.png"))[::25]:
        pixels = read_image(path)
        for target in (36, 48):
            expected = leptonica.scale(path.read_bytes(), target / len(pixels), grey=True)
            np.testing.assert_array_equal(scale_line(pixels, target, colour=False), expected, strict=True)
