"""An image file in black and white."""

from pathlib import Path

from PIL import Image

from netwright.formats.tesseract.pixels import to_grey
from netwright.imaging.decoding import read_image
from netwright.imaging.thresholding import sauvola_radius
from netwright.opencl.thresholder import Thresholder


def binarize_file(
    image: Path, target: Path, thresholder: Thresholder, method: str, dpi: int | None, threads: int | None
) -> None:
    pixels = read_image(image)
    ink = (
        thresholder.otsu(pixels)
        if method == "otsu"
        else thresholder.sauvola(to_grey(pixels), sauvola_radius(pixels.shape, dpi or 300))
    )
    Image.fromarray(~ink).save(target)
