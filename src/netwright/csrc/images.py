"""The settings of the kernels in images.h, from the shapes of arrays: (batch, channels, up to three spatial axes)."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from netwright.csrc import extension

Sizes = Sequence[int]
FEW_CLASSES = 32
MAY_USE_AVX512 = os.environ.get("NETWRIGHT_KERNELS") != "avx2"
_LARGEST_EXTENT = (1 << 19) - 1


class Geometry(NamedTuple):
    """Of a window, for each spatial axis."""

    kernel: Sizes = ()
    strides: Sizes = ()
    pads: Sizes = ()
    dilations: Sizes = ()

    def cropped(self, offsets: Sizes, transposed: bool) -> "Geometry":
        """With the padding that makes the result begin at these offsets of its last axes."""
        moves = zip(self.pads, (*[0] * (len(self.pads) - len(offsets)), *offsets), self.strides, strict=True)
        return self._replace(pads=[pad + by if transposed else pad - by * stride for pad, by, stride in moves])

    def fits(self, x: Sizes, y: Sizes) -> bool:
        """Whether the kernel for convolutions can count that far."""
        reaches = (size * dilation + stride + abs(pad) for size, stride, pad, dilation in zip(*self, strict=True))
        return max((*x[2:], *y[2:]), default=1) + max(reaches, default=1) <= _LARGEST_EXTENT


def convolution(x: Sizes, y: Sizes, geometry: Geometry, groups: int, transposed: bool, pitches: Sizes = ()) -> bytes:
    """`pitches` are those of x and y, if their pixels do not follow each other directly."""
    kernel, strides, pads, dilations = geometry
    sizes = (*map(_in_three, (x[2:], y[2:], kernel, strides)), _in_three(pads, 0), _in_three(dilations))
    flags = (transposed, MAY_USE_AVX512 and extension().layer_levels() > 1)
    return extension().convolution(x[0], x[1], y[1], groups, *(pitches or (x[1], y[1])), *sizes, *flags)


def pooling(x: Sizes, y: Sizes, geometry: Geometry, averages: bool = False, pitches: Sizes = ()) -> bytes:
    sizes = (*map(_in_three, (x[2:], y[2:], geometry.kernel, geometry.strides)), _in_three(geometry.pads, 0))
    return extension().pooling(x[0], x[1], *(pitches or (x[1], y[1])), *sizes, averages)


def _in_three(sizes: Sizes, missing: int = 1) -> tuple[int, ...]:
    return (missing,) * (3 - len(sizes)) + tuple(sizes)
