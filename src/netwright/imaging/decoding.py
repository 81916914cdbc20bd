"""Image files of any depth and colour model, as upright 8-bit grey or RGB pixels on white."""

import io
import stat
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from netwright.diagnostics.findings import NetwrightError, Pathish, failure

Pixels = NDArray[np.uint8]
"""(height, width) grey or (height, width, 3) RGB."""

MAX_PIXELS = 300_000_000  # A0 at 400 dpi has 248 million.

# Pillow also knows icons, textures and scientific data, and formats (EPS) for which it starts another program.
# TGA comes last, since it has no signature.
_FORMATS = (
    *("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000"),
    *("AVIF", "PSD", "PCX", "DCX", "QOI", "SGI", "SUN", "MSP", "XBM", "XPM", "DIB", "TGA"),
)
# From phones, cameras and scanners.
_UNKNOWN_TO_PILLOW = ".heic .heif .hif .jxl .jxr .djvu .djv .jb2 .jbig2 .svg .dng .cr2 .cr3 .nef .arw .orf .raf .rw2"
_SAVE_AGAIN = "Copy it again, or save it as PNG, TIFF or JPEG."
_LIGHT = 200
# Pillow makes dozens of small system calls on a file, and at each the threads trade the interpreter's lock.
_READ_AT_ONCE = 1 << 20

# Pillow's own limit is lower than ours, and it can be set only for the whole process. Its warnings about size and
# about damaged tags would repeat our findings without naming the file.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def image_suffixes() -> tuple[set[str], set[str]]:
    """The endings of the images that can be read, and of those that cannot."""
    kinds = Image.registered_extensions()
    readable = {suffix for suffix, kind in kinds.items() if kind in (*_FORMATS, "MPO")}
    others = {suffix for suffix, kind in kinds.items() if kind not in ("PDF", "HDF5", "MPEG")}
    return readable, {*others, *_UNKNOWN_TO_PILLOW.split()} - readable


def read_image(path: Path) -> Pixels:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise failure(path, None, f"is {kind}, not an image file", "Name a file.")
        if status.st_size <= _READ_AT_ONCE:
            return decode_image(path.read_bytes(), path)
        with path.open("rb") as file:
            return _decode(file, status.st_size, path, None)
    except OSError as problem:
        reason = (problem.strerror or str(problem)).lower()
        raise failure(path, None, f"cannot be read: {reason}", "Check the path and its permissions.") from None


def decode_image(data: bytes, path: Pathish, position: str | None = None) -> Pixels:
    """`path` and `position` say where `data` came from, for findings."""
    return _decode(io.BytesIO(data), len(data), path, position)


def from_pillow(image: Image.Image) -> Pixels:
    """The current frame, turned as its EXIF data says."""
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        return _from_deep_grey(image)
    grey = image.mode in ("1", "L", "LA", "La") or _has_grey_palette(image)
    if image.has_transparency_data:
        straight = image.convert("LA") if image.mode == "La" else image
        layer = straight.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, _backdrop(layer)), layer)
    mode = "L" if grey else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def encode_png(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def open_image(file: IO[bytes]) -> Image.Image:
    """Only the header is read. Use it under `decoding`."""
    image = Image.open(file, formats=_FORMATS)
    # libjpeg fills in whatever is missing. Even a blank page takes a bit for each block of 64 pixels.
    if image.format in ("JPEG", "MPO") and image.width * image.height > 512 * max(file.seek(0, io.SEEK_END), 8192):
        raise OSError(f"it has too few bytes for {image.width:,} x {image.height:,} pixels")
    return image


def require_size(width: int, height: int, path: Pathish | None, position: str | None) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(path, position)


@contextmanager
def decoding(path: Pathish | None, position: str | None = None) -> Iterator[None]:
    """Turns what Pillow raises into findings."""
    try:
        yield
    except NetwrightError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(path, position) from None
    except UnidentifiedImageError:
        message = "is not an image of a known kind, or has lost its header"
        raise failure(path, position, message, _SAVE_AGAIN) from None
    except Exception as problem:  # Pillow's decoders answer damage with almost any type of exception.
        reason = str(problem) or type(problem).__name__
        raise failure(path, position, f"is damaged or cut short: {reason}", _SAVE_AGAIN) from None


def page_frames(image: Image.Image) -> Iterator[int]:
    """The frames that are pages, each while it is the current one."""
    # The further pictures in a camera's JPEG (MPO) and a TIFF's reduced copies are previews, not pages.
    # Photoshop's frames are layers.
    if image.format in ("MPO", "PSD") or not getattr(image, "is_animated", False):
        yield image.tell()
        return
    for index, frame in enumerate(ImageSequence.Iterator(image)):
        if not index or not _tiff_tags(frame).get(ExifTags.Base.NewSubfileType, 0) & 1:
            yield index


def _backdrop(layer: Image.Image) -> str:
    """White, unless the image is mostly transparent and light letters would be lost on white."""
    alpha = np.asarray(layer.getchannel("A"))
    if np.count_nonzero(visible := alpha > 127) > alpha.size / 2 or not visible.any():
        return "white"
    return "black" if (np.asarray(layer.convert("L"))[visible] > _LIGHT).mean() > 0.4 else "white"


def _too_large(path: Pathish | None, position: str | None) -> NetwrightError:
    message = f"has more than {MAX_PIXELS:,} pixels, which is the limit"
    return failure(path, position, message, "Scale it down, or cut it into parts.")


def _decode(file: IO[bytes], size: int, path: Pathish, position: str | None) -> Pixels:
    if not size:
        raise failure(path, position, "is empty", _SAVE_AGAIN)
    with decoding(path, position), open_image(file) as image:
        require_size(image.width, image.height, path, position)
        first = image.tell()
        if any(frame != first for frame in page_frames(image)):
            raise failure(path, position, "holds more than one page or frame", "Save each as a file of its own.")
        if image.tell() != first:
            image.seek(first)
        image.load()
        return from_pillow(image)


def _tiff_tags(image: Image.Image) -> Mapping[int, Any]:
    return getattr(image, "tag_v2", {})


def _has_grey_palette(image: Image.Image) -> bool:
    palette = image.getpalette() if image.mode in ("P", "PA") else None
    return palette is not None and palette[0::3] == palette[1::3] == palette[2::3]


def _from_deep_grey(image: Image.Image) -> Pixels:
    values = np.asarray(image)
    tags = _tiff_tags(image)
    if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
        # Leptonica keeps the high byte.
        bits = int(np.ravel(tags.get(ExifTags.Base.BitsPerSample, 16))[0])
        pixels = (values >> (bits - 8)).astype(np.uint8)
    else:
        # 32-bit files do not say what white is. Take the first customary range that holds them.
        values = np.nan_to_num(values.astype(np.float32), posinf=0).clip(min=0)
        peak = float(values.max())
        white = next((top for top in (1, 255, 65535) if peak <= top), peak)
        pixels = np.rint(values * (255 / white)).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # Zero is white. Pillow undoes this only up to 8 bits.
        pixels = 255 - pixels
    if "transparency" in image.info:
        pixels[values == image.info["transparency"]] = 255
    return pixels
