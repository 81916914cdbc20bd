"""The kernels' buffers and arguments. This runs in the child, on one band of an image at a time."""

from importlib.resources import files

import numpy as np
import pyopencl as cl

from netwright.opencl.launching import SafeKernel
from netwright.opencl.messages import Array, DeviceFailure

_RUN = 128  # pixels that one item slides a window over
_MOST_SHARES = 256
_PIXELS_IN_A_SHARE = 2048
_UNWRITTEN = np.uint8(0xFF)


class Stages:
    """Each output starts out holding what no kernel writes, so a launch that was silently dropped shows."""

    def __init__(self, device: cl.Device) -> None:
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        source = files(__package__).joinpath("kernels.cl").read_text(encoding="utf-8")
        program = cl.Program(self._context, source).build(["-w", f"-DRUN={_RUN}u"])
        self._kernels = {kernel.function_name: SafeKernel(self._queue, kernel) for kernel in program.all_kernels()}

    def load(self, pixels: Array) -> None:
        """The other stages work on these."""
        self._height, self._width = pixels.shape[:2]
        self._channels = pixels[0, 0].size
        self._pixels = self._input(pixels)

    def histograms(self) -> Array:
        count, bins = self._height * self._width, 256 * self._channels
        shares = min(_MOST_SHARES, -(-count // _PIXELS_IN_A_SHARE))
        by_group, totals = self._output(4 * shares * bins), self._output(4 * bins)
        groups = shares * self._channels
        self._kernels["count_levels"].over_groups(groups, self._pixels, by_group, *_uints(count, self._channels))
        self._kernels["add_counts"].over_items(bins, by_group, totals, *_uints(shares, bins))
        counts = self._fetch(totals, np.empty((self._channels, 256), np.uint32))
        if (counts.sum(axis=1) != count).any():
            raise DeviceFailure("its histograms do not add up to the number of pixels")
        return counts

    def select_levels(self, levels: Array) -> Array:
        count = self._height * self._width
        ink = self._output(count)
        arguments = (self._pixels, self._input(levels), ink, *_uints(count, self._channels))
        self._kernels["select_levels"].over_items(count, *arguments)
        return self._packed_ink(ink, self._height, self._width)

    def sauvola(self, limits: Array, radius: int, mean_factor: float) -> Array:
        """The loaded pixels have a frame of `radius`, which the result lacks."""
        height, width, window = self._height - 2 * radius, self._width - 2 * radius, 2 * radius + 1
        sums, ink = self._output(8 * height * self._width), self._output(height * width)
        sizes = _uints(self._width, height, window)
        self._kernels["sum_columns"].over_items(self._width * -(-height // _RUN), self._pixels, sums, *sizes)
        arguments = (self._pixels, sums, self._input(limits), ink, *_uints(width, height, window))
        self._kernels["judge_windows"].over_items(height * -(-width // _RUN), *arguments, np.float32(mean_factor))
        return self._packed_ink(ink, height, width)

    def _input(self, array: Array) -> cl.Buffer:
        self._require_room(array.nbytes)
        return cl.Buffer(self._context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def _output(self, size: int) -> cl.Buffer:
        self._require_room(size)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self._context, flags, hostbuf=np.full(size, _UNWRITTEN))

    def _require_room(self, size: int) -> None:
        if size > (largest := self._queue.device.max_mem_alloc_size):
            raise DeviceFailure(f"a buffer of {size:,} bytes is needed, and its largest has {largest:,}")

    def _fetch(self, buffer: cl.Buffer, into: Array) -> Array:
        cl.enqueue_copy(self._queue, into, buffer)
        return into

    def _packed_ink(self, buffer: cl.Buffer, height: int, width: int) -> Array:
        ink = self._fetch(buffer, np.empty((height, width), np.uint8))
        if ink.max() > 1:
            raise DeviceFailure("a kernel left pixels unwritten")
        return np.packbits(ink, axis=1)


def _uints(*values: int) -> list[np.uint32]:
    return [np.uint32(value) for value in values]
