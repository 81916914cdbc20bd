"""Convolution and its relatives, in one to three dimensions."""

import math

import numpy as np

from netwright.formats.caffe.layer import MANY, Layer, Sizes, layer_type
from netwright.graph import axes, ops
from netwright.graph.windows import Convolve

_BLOCK = "convolution_param"
_DEPTHWISE = ("ConvolutionDepthwise", "DepthwiseConvolution")
TRANSPOSED = ("Deconvolution", "NdDeconvolution")
_MOST_COLUMNS = 1024
_FIELDS = {"kernel": "kernel_size", "stride": "stride", "pad": "pad", "dilation": "dilation"}


@layer_type("Convolution", "NdConvolution", *TRANSPOSED, *_DEPTHWISE, bottoms=(1, MANY), tops=(1, MANY))
def _convolution(layer: Layer) -> list[str]:
    settings, kind = layer.message.convolution_param, layer.definition.type
    if layer.top_count != len(layer.bottoms):
        raise layer.failure("needs one top for each bottom", "Add or remove a top.", "top")
    for index, x in enumerate(layer.bottoms):
        layer.require_fit(layer.shape(x) == layer.shape(layer.bottoms[0]), "They must have the same shape.", index)
    axis, channels, (kernel, *geometry) = _geometry(layer)
    filters = layer.positive(_BLOCK, "num_output")
    groups = channels if kind in _DEPTHWISE else layer.positive(_BLOCK, "group")
    if channels % groups or filters % groups:
        message = f"cannot divide {channels} channels and {filters} outputs into {groups} groups"
        raise layer.failure(message, "Give a group that divides both.", _BLOCK, "group")
    sizes = (channels, filters // groups) if kind in TRANSPOSED else (filters, channels // groups)
    blobs = [layer.blob((*sizes, *kernel), settings.weight_filler)]
    if settings.bias_term:
        blobs.append(layer.blob((filters,), settings.bias_filler))
    strides, pads, dilations = geometry
    op = Convolve(strides, pads, dilations, groups, kind in TRANSPOSED)
    return [_along(layer, op, axis, x, *blobs) for x in layer.bottoms]


@layer_type("Im2col")
def _im2col(layer: Layer) -> str:
    """A convolution of each channel, in which each filter picks one place of the window."""
    axis, channels, (kernel, strides, pads, dilations) = _geometry(layer)
    if (count := math.prod(kernel)) > _MOST_COLUMNS:
        message = f"has a window of {count:,} values; the limit is {_MOST_COLUMNS:,}"
        raise layer.failure(message, "Use a smaller one.", _BLOCK)
    picks = layer.constant(np.eye(count).ravel().tolist(), (count, 1, *kernel))
    weight = layer.add(ops.Concat(0), *[picks] * channels)
    return _along(layer, Convolve(strides, pads, dilations, channels), axis, layer.bottoms[0], weight)


def _geometry(layer: Layer) -> tuple[int, int, list[Sizes]]:
    """The axis and number of the channels, then the kernel, strides, pads and dilations."""
    shape, axis = layer.shape(layer.bottoms[0]), layer.axis(layer.message.convolution_param.axis, _BLOCK)
    if not 1 <= (count := len(shape) - axis - 1) <= 3:
        message = f"works on 1 to 3 spatial axes, but its bottom {layer.named(0)} has {count}"
        raise layer.failure(message, "Check the shape of the data: batch, channels, then the spatial axes.")
    return axis, shape[axis], [per_axis(layer, _BLOCK, what, count) for what in ("kernel", "stride", "pad", "dilation")]


def per_axis(layer: Layer, block: str, what: str, count: int) -> Sizes:
    """A window's sizes. `what` is kernel, stride, pad or dilation, and `count` the number of spatial axes."""
    settings, name = getattr(layer.message, block), _FIELDS[what]
    forms = [list(getattr(settings, name))]
    if what != "dilation":
        forms.append(list(getattr(settings, f"{what}_shape").dim))
        if settings.HasField(f"{what}_h") or settings.HasField(f"{what}_w"):
            forms.append([getattr(settings, f"{what}_h"), getattr(settings, f"{what}_w")])
    written = [form for form in forms if form]
    if len(written) > 1 or (what == "kernel" and not written):
        message = f"gives its {what} in two ways" if written else "has no kernel size"
        raise layer.failure(message, f"Give either {name}, or {what}_h and {what}_w.", block)
    least = int(what != "pad")
    values = written[0] if written else [least]
    if len(values) not in (1, count):
        message = f"has {len(values)} values of {name} for the {count} spatial axes of {layer.named(0)}"
        raise layer.failure(message, "Give one for all, or one for each; and check the shape of the data.", block, name)
    if not all(least <= value <= MANY for value in values):
        message = f"has a {what} of {', '.join(map(str, values))}"
        raise layer.failure(message, f"Give {least} to {MANY:,} for every axis.", block, name)
    return tuple(values) * (count // len(values))


def _along(layer: Layer, op: Convolve, axis: int, x: str, *blobs: str) -> str:
    """All the axes before the channels are the batch."""
    if axis == 1:
        return layer.add(op, x, *blobs)
    y = layer.add(op, layer.view(x, axes.Span(0, axis), *axes.kept(axis, len(layer.shape(x)))), *blobs)
    return layer.view(y, *axes.kept(0, axis, 1), *axes.kept(1, len(layer.shape(y))), like=[x])
