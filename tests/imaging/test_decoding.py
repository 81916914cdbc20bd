import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from netwright.diagnostics.findings import NetwrightError
from netwright.imaging.decoding import MAX_PIXELS, decode_image, encode_png, from_pillow, read_image

# pytest resets the filters that the module under test installs.
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin", "ignore::PIL.Image.DecompressionBombWarning")

GREY = np.random.default_rng(0).integers(0, 256, (12, 40), np.uint8)
RGB = np.random.default_rng(1).integers(0, 256, (12, 40, 3), np.uint8)


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def assert_decodes_to(data, expected):
    np.testing.assert_array_equal(decode_image(data, "x"), np.asarray(expected, np.uint8), strict=True)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "PPM"])
@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "rgb"])
def test_lossless_formats(kind, pixels):
    assert_decodes_to(saved(pixels, kind), pixels)


def test_a_written_png_reads_back(tmp_path):
    (tmp_path / "x.png").write_bytes(encode_png(RGB))
    np.testing.assert_array_equal(read_image(tmp_path / "x.png"), RGB)


@pytest.mark.parametrize(("kind", "options"), [("PNG", {}), ("TIFF", {"compression": "group4"})])
def test_one_bit(kind, options):
    assert_decodes_to(saved(GREY > 127, kind, **options), (GREY > 127) * 255)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_keep_their_high_byte(kind):
    assert_decodes_to(saved(GREY.astype(np.uint16) * 256 + 200, kind), GREY)


def test_sixteen_bit_tiff_in_which_zero_is_white():
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    assert_decodes_to(saved(GREY.astype(np.uint16) * 257, "TIFF").replace(black_is_zero, white_is_zero), 255 - GREY)


@pytest.mark.parametrize("values", [(GREY / 255).astype(np.float32), GREY.astype(np.int32), GREY * np.int32(257)])
def test_thirty_two_bits(values):
    assert_decodes_to(saved(values, "TIFF"), GREY)


def test_a_palette_is_grey_only_if_its_colours_are():
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    image.putpalette([9, 9, 9, 200, 200, 200])
    assert_decodes_to(saved(image), [[9, 200]])
    assert_decodes_to(saved(image, transparency=0), [[255, 200]])
    image.putpalette([9, 9, 9, 200, 0, 0])
    assert_decodes_to(saved(image), [[[9, 9, 9], [200, 0, 0]]])


def test_cmyk():
    assert_decodes_to(saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB)


def test_transparency_lies_on_white():
    black = np.zeros_like(GREY)
    assert_decodes_to(saved(np.dstack([black, GREY])), 255 - GREY)
    assert_decodes_to(saved(np.dstack([black, black, black, GREY])), np.dstack([255 - GREY] * 3))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(np.rot90(GREY), kind, exif=exif)
    assert_decodes_to(data, GREY)
    np.testing.assert_array_equal(from_pillow(Image.open(io.BytesIO(data))), GREY)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG"])
def test_several_frames_are_refused(kind):
    with pytest.raises(NetwrightError, match="more than one page"):
        decode_image(saved(GREY, kind, save_all=True, append_images=[Image.fromarray(255 - GREY)]), "x")


def test_a_preview_is_not_a_page():
    preview = Image.fromarray(GREY[::2, ::2])
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    assert_decodes_to(saved(GREY, "TIFF", save_all=True, append_images=[preview]), GREY)


@pytest.mark.parametrize("side", [17_400, 100_000])
def test_too_many_pixels_are_refused_by_the_header(side):
    assert 13_245 * 18_725 < MAX_PIXELS < side**2  # A0 at 400 dpi fits.
    data = bytearray(encode_png(GREY))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(NetwrightError, match="300,000,000 pixels"):
        decode_image(bytes(data), "x")


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "is empty"), (b"%PDF-1.7", "is not an image"), (saved(GREY)[:300], "is damaged or cut short")],
)
def test_bad_files_say_where_and_why(data, cause):
    with pytest.raises(NetwrightError, match=f"x.lstmf, line 3: {cause}"):
        decode_image(data, "x.lstmf", "line 3")


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(NetwrightError, match="no such file"):
        read_image(tmp_path / "x.png")
    with pytest.raises(NetwrightError, match="is a folder"):
        read_image(tmp_path)


@given(st.sampled_from(["PNG", "JPEG", "TIFF", "GIF"]), st.integers(0, 200), st.integers(0, 255), st.integers(0, 300))
def test_damage_gives_pixels_or_a_finding(kind, offset, value, cut):
    data = bytearray(saved(GREY, kind))
    data[offset] = value
    try:
        assert decode_image(bytes(data[: len(data) - cut]), "x").dtype == np.uint8
    except NetwrightError as problem:
        assert problem.findings[0].advice
