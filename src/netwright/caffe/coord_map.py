"""How the coordinates of two tops of a `NetSpec` relate, and the Crop that lines them up.

A map is (axis, scale, shift): x becomes scale * x + shift on the axes after `axis`, which is None if any will do.
"""

from typing import Any

import numpy as np

from netwright.caffe.net_spec import Function, Top, layers, layers_in_order
from netwright.formats.caffe.alignment import POINTWISE

CoordinateMap = tuple[int | None, Any, Any]
PASS_THROUGH_LAYERS = sorted(POINTWISE)  # scripts add their own types to it
_IDENTITY: CoordinateMap = (None, 1, 0)


class UndefinedMapException(Exception):
    """The layer's top has no spatial relation to its bottom."""


class AxisMismatchException(Exception):
    """Two maps begin at different axes."""


def conv_params(fn: Function) -> tuple[int, Any, Any, Any]:
    """The axis, and arrays of the strides, the reach of the kernel, and the pads."""
    settings = fn.params.get("convolution_param") or fn.params.get("pooling_param") or fn.params

    def sizes(name: str, prefix: str, default: int) -> Any:
        if f"{prefix}_h" in settings:
            return np.array([settings[f"{prefix}_h"], settings[f"{prefix}_w"]])
        return np.array(settings.get(name, default), ndmin=1)

    if settings.get("global_pooling"):
        raise UndefinedMapException(fn.type_name)
    reach = (sizes("kernel_size", "kernel", 1) - 1) * sizes("dilation", "dilation", 1) + 1
    return settings.get("axis", 1), sizes("stride", "stride", 1), reach, sizes("pad", "pad", 0)


def crop_params(fn: Function) -> tuple[int, Any]:
    """The axis, and an array of the offsets."""
    settings = fn.params.get("crop_param", fn.params)
    return settings.get("axis", 2), np.array(settings.get("offset", 0), ndmin=1)


def coord_map(fn: Function) -> CoordinateMap:
    """From the layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if fn.type_name == "Crop":
        first_axis, offsets = crop_params(fn)
        return first_axis - 1, 1, -offsets
    if fn.type_name not in ("Convolution", "Deconvolution", "Im2col", "Pooling"):
        raise UndefinedMapException(fn.type_name)
    axis, stride, reach, pad = conv_params(fn)
    spreading = axis, stride, (reach - 1) / 2 - pad
    return spreading if fn.type_name == "Deconvolution" else inverse(spreading)


def compose(base_map: CoordinateMap, next_map: CoordinateMap) -> CoordinateMap:
    """Applies `next_map` first."""
    (axis, scale, shift), (next_axis, next_scale, next_shift) = base_map, next_map
    if None not in (axis, next_axis) and axis != next_axis:
        raise AxisMismatchException(f"{axis} and {next_axis}")
    return next_axis if axis is None else axis, scale * next_scale, scale * next_shift + shift


def inverse(mapping: CoordinateMap) -> CoordinateMap:
    axis, scale, shift = mapping
    return axis, 1 / scale, -shift / scale


def coord_map_from_to(top_from: Top, top_to: Top) -> CoordinateMap:
    """Through the nearest top that both come from."""
    sources = _maps_from_ancestors(top_from)
    for ancestor, mapping in _maps_from_ancestors(top_to).items():
        if ancestor in sources:
            return compose(mapping, inverse(sources[ancestor]))
    raise RuntimeError("these tops do not come from one blob through spatial layers, so no map relates them")


def _maps_from_ancestors(top: Top) -> dict[Top, CoordinateMap]:
    maps = {top: _IDENTITY}
    for layer in reversed(layers_in_order([top])):
        for made in filter(maps.__contains__, layer.tops):
            try:
                mapping = compose(maps[made], coord_map(layer))
            except UndefinedMapException:
                continue
            for bottom in layer.inputs[:1] if layer.type_name == "Crop" else layer.inputs:
                maps.setdefault(bottom, mapping)
    return maps


def crop(top_from: Top, top_to: Top) -> Top:
    """A Crop layer that cuts the first top to the place and size of the second."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    offsets = -np.array(shift, float, ndmin=1)
    whole = np.rint(offsets).astype(int)
    # AssertionError is what scripts know from pycaffe.
    if not np.allclose(scale, 1):
        raise AssertionError(f"the tops differ in scale by {scale}, which no crop can mend")
    if not np.allclose(offsets, whole) or whole.min() < 0:
        raise AssertionError(f"the tops are {offsets} apart, but a crop's offsets are whole numbers from 0 on")
    return layers.Crop(top_from, top_to, crop_param={"axis": 2 if axis is None else axis + 1, "offset": whole.tolist()})
