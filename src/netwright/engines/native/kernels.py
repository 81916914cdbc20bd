"""Fused layers and pools as calls of the kernels, bound to their arrays."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from netwright.csrc import extension, images
from netwright.engines.native.fusion import ByChannel, Fused, Misfit
from netwright.engines.native.memory import aligned_floats
from netwright.graph.model import Array
from netwright.graph.ops import Softmax
from netwright.graph.windows import Convolve, LocalResponse, Pool

Step = Callable[[], object]
Reader = Callable[[int], object]  # takes the address of any array that lies as the `x` that it was made for
_LANES, _PANEL_COLUMNS = 16, 64
# With fewer channels, its transforms cost what it saves. With more, images are small, and its larger weights cost more.
_WINOGRAD_CHANNELS, _WINOGRAD_FILTERS = range(64, 385, 8), range(32, 1 << 20, 8)
_WINOGRAD_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)


class FusedKernel:
    """It keeps the packed weights, for all sizes."""

    def __init__(self, op: Fused, goes_backwards: bool) -> None:
        self._op, self._goes_backwards = op, goes_backwards
        self._is_winograd = suits_winograd(op)
        self._constants: dict[int, tuple[Array, Array, Array | None]] = {}

    def reader(self, y: Array, x: Array, *others: Array) -> Reader:
        return partial(extension().run_layer, self.layer(y, x, *others))

    def layer(self, y: Array, x: Array, *others: Array) -> bytes:
        op, channels, addend = self._op, y.shape[1], others[-1] if self._op.adds else None
        x_shape, y_shape, pitches = x.shape, y.shape, [_pitch(x), _pitch(y), 0 if addend is None else _pitch(addend)]
        if not (op.convolve or op.crop) and channels % _LANES and set(pitches) <= {0, channels}:
            # Several pixels pass for one, to fill the vectors.
            merged = math.gcd(y.size // channels, _PANEL_COLUMNS // math.gcd(channels, _LANES))
            x_shape = y_shape = (y.size // channels // merged, channels * merged)
            pitches = [pitch * merged for pitch in pitches]
        geometry = self._geometry(len(y_shape) - 2)
        if not geometry.fits(x_shape, y_shape):
            raise Misfit
        groups, transposed = (op.convolve.groups, op.convolve.transposed) if op.convolve else (y_shape[1], False)
        settings = images.convolution(x_shape, y_shape, geometry, groups, transposed, pitches[:2])
        if (filters := y_shape[1]) not in self._constants:
            slopes = None if op.slopes is None else _repeated(op.slopes, filters)
            self._constants.setdefault(filters, (self._packed(settings, filters), _repeated(op.shift, filters), slopes))
        packed, bias, slopes = self._constants[filters]
        epilogue = (address(bias), address(addend), pitches[2], address(slopes), *(op.clip or (-math.inf, math.inf)))
        ways = (self._goes_backwards, self._is_winograd)
        return extension().layer(settings, address(packed), address(y), *epilogue, *ways)

    def _geometry(self, rank: int) -> images.Geometry:
        op, weight, ones = self._op.convolve, self._op.weight, (1,) * rank
        if op and weight is not None:
            geometry = images.Geometry(weight.shape[2:], op.strides, op.pads, op.dilations)
        else:
            geometry = images.Geometry(ones, ones, (0,) * rank, ones)
        return geometry.cropped(self._op.crop.offsets if self._op.crop else (), bool(op and op.transposed))

    def _packed(self, settings: bytes, filters: int) -> Array:
        op, weight, scale = self._op.convolve, self._op.weight, _repeated(self._op.scale, filters)
        if op is None or weight is None:
            weight = scale
        elif op.transposed:
            by_group = weight.reshape(op.groups, len(weight) // op.groups, filters // op.groups, -1)
            weight = by_group * scale.reshape(op.groups, 1, -1, 1)
        elif (scale != 1).any():
            weight = weight.reshape(filters, -1) * scale[:, None]
        if self._is_winograd:
            both_axes = np.kron(_WINOGRAD_TRANSFORM, _WINOGRAD_TRANSFORM)
            weight, points = both_axes @ weight.reshape(-1, 9).T, len(both_axes)
            settings = images.convolution(
                (1, weight.size // filters), (1, points * filters), images.Geometry(), points, False
            )
        weight, packed = np.ascontiguousarray(weight, np.float32), aligned_floats(extension().packed_size(settings))
        extension().pack_weight(settings, address(weight), address(packed))
        return packed


def suits_winograd(op: Fused) -> bool:
    if op.convolve is None or op.weight is None or op.weight.shape[2:] != (3, 3):
        return False
    is_plain = op.convolve == Convolve((1, 1), op.convolve.pads, (1, 1))
    return is_plain and len(op.weight) in _WINOGRAD_FILTERS and op.weight.shape[1] in _WINOGRAD_CHANNELS


def reader_in_bands(
    kernels: Sequence[FusedKernel], between: Sequence[tuple[int, ...]], y: Array, x: Array, *addend: Array
) -> Reader:
    """Of the images `between` the layers, the kernel needs only the sizes."""
    inputs = [x, *(np.broadcast_to(np.float32(0), shape) for shape in between)]
    layers = [kernel.layer(inputs[index + 1], inputs[index]) for index, kernel in enumerate(kernels[:-1])]
    layers.append(kernels[-1].layer(y, inputs[-1], *addend))
    return partial(extension().run_in_bands, b"".join(layers))


def bound_pool(op: Pool, y: Array, x: Array) -> Step:
    whole = images.Geometry(x.shape[2:], x.shape[2:], (0,) * (x.ndim - 2))
    window = images.Geometry(op.window, op.strides, op.pads) if op.window else whole
    settings = images.pooling(x.shape, y.shape, window, op.function == "mean", (_pitch(x), _pitch(y)))
    return partial(extension().pool, settings, address(x), address(y))


def bound_local_response(op: LocalResponse, y: Array, x: Array) -> Step:
    settings = (x.size // x.shape[1], x.shape[1], _pitch(x), _pitch(y), op.size, op.alpha, op.bias)
    return partial(extension().local_response, settings, address(x), address(y))


def bound_softmax(op: Softmax, y: Array, x: Array) -> Step | None:
    """None unless the classes are few, and follow each other in memory."""
    classes = x.shape[op.axis]
    if (
        op.log
        or classes > images.FEW_CLASSES
        or not all(np.moveaxis(a, op.axis, -1).flags.c_contiguous for a in (x, y))
    ):
        return None
    return partial(extension().softmax, x.size // classes, classes, address(x), address(y))


def _repeated(values: ByChannel, count: int) -> Array:
    return np.tile(np.asarray(values, np.float32), count // np.size(values))


def _pitch(image: Array) -> int:
    """From the innermost axis of pixels that has more than one, since the others' strides mean nothing.

    An image that has no memory has no strides, and counts as dense.
    """
    axes = (axis for axis in (*range(image.ndim - 1, 1, -1), 0) if image.shape[axis] > 1 and image.strides[axis])
    return next((image.strides[axis] // image.itemsize for axis in axes), image.shape[1])


def address(values: Array | None) -> int:
    return 0 if values is None else values.ctypes.data
