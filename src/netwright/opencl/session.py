"""Whole images on one device, with the functions of `imaging.thresholding`."""

import time

import numpy as np

from netwright.imaging import thresholding
from netwright.imaging.decoding import Pixels
from netwright.imaging.thresholding import Ink, InkLevels, bands, channel_count
from netwright.opencl.child import Child
from netwright.opencl.devices import Device
from netwright.opencl.messages import Array, DeviceFailure

_MOST_BAND_PIXELS = 10_000_000  # A4 at 300 dpi is one band
_BAND_SECONDS = 2.0  # far below the child's time limit, even on a simulator
_BYTES_FOR_A_PIXEL = 8  # in Sauvola's sums, the largest buffer
_CHECKED_SHAPE = (37, 131)  # no multiple of any group's size


class Session:
    """Builds the kernels, and refuses a device whose pixels are not the CPU's. `child` has listed its devices."""

    def __init__(self, child: Child, device: Device) -> None:
        self.device = device
        self._child = child
        self._band_pixels = min(_MOST_BAND_PIXELS, device.largest_buffer // (2 * _BYTES_FOR_A_PIXEL))
        child.ask("open", number=device.number)
        colour = sample_page(*_CHECKED_SHAPE)
        grey = colour[..., 0]
        self.require_same(self.otsu(colour), thresholding.otsu(colour))
        self.require_same(self.sauvola(grey, 5), thresholding.sauvola(grey, 5))
        # Only now, since a driver may compile at the first launch.
        began = time.perf_counter()
        self.sauvola(grey, 5)
        in_time = int(grey.size * _BAND_SECONDS / (time.perf_counter() - began))
        self._band_pixels = min(self._band_pixels, in_time)

    def otsu(self, pixels: Pixels) -> Ink:
        counts = np.zeros((channel_count(pixels), 256), np.int64)
        loaded = None
        for loaded in bands(pixels, self._band_pixels):
            self._child.ask("load", pixels[loaded])
            counts += self._child.ask("histograms")
        return self.select_levels(pixels, thresholding.otsu_levels(counts), loaded)

    def select_levels(self, pixels: Pixels, levels: InkLevels, loaded: slice | None = None) -> Ink:
        ink = np.empty(pixels.shape[:2], np.bool_)
        for rows in reversed(list(bands(pixels, self._band_pixels))):
            if rows != loaded:
                self._child.ask("load", pixels[rows])
            ink[rows] = _unpacked(self._child.ask("select_levels", levels), ink)
        return ink

    def sauvola(self, grey: Pixels, radius: int) -> Ink:
        ink = np.empty(grey.shape, np.bool_)
        limits, factor = thresholding.sauvola_limits(radius), float(thresholding.mean_factor(radius))
        framed_share = grey.shape[1] / (grey.shape[1] + 2 * radius)
        for rows in bands(grey, int(self._band_pixels * framed_share)):
            self._child.ask("load", thresholding.with_frame(grey, rows, radius))
            ink[rows] = _unpacked(self._child.ask("sauvola", limits, radius=radius, mean_factor=factor), ink)
        return ink

    @staticmethod
    def require_same(ink: Ink, expected: Ink) -> None:
        if wrong := np.count_nonzero(ink != expected):
            raise DeviceFailure(f"{wrong:,} of {ink.size:,} test pixels differ from the CPU's")


def sample_page(height: int, width: int) -> Pixels:
    """RGB: dark specks on noisy paper that gets dimmer to the right."""
    random = np.random.default_rng(0)
    pixels = random.integers(180, 256, (height, width, 3), np.uint8)
    pixels -= np.linspace(0, 60, width).astype(np.uint8)[:, None]
    pixels[random.integers(0, 8, (height, width), np.uint8) == 0] >>= 2
    return pixels


def _unpacked(packed: Array, like: Ink) -> Ink:
    return np.unpackbits(packed, axis=1, count=like.shape[1]).view(np.bool_)
