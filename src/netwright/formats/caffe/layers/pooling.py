"""Layers that pool, or scale a picture up."""

from dataclasses import replace
from typing import Any

from netwright.formats.caffe.layer import MANY, Layer, Sizes, layer_type
from netwright.formats.caffe.layers.convolution import per_axis
from netwright.formats.caffe.schema import choice
from netwright.graph import ops
from netwright.graph.sizes import describe
from netwright.graph.windows import Pool, Resize, Scaling, Unpool

_BLOCK = "pooling_param"
_FUNCTIONS: dict[str, Any] = {"MAX": "max", "AVE": "mean", "STOCHASTIC": "draw"}


@layer_type("Pooling", "NdPooling", tops=(1, 2))
def _pooling(layer: Layer) -> list[str]:
    settings, (x,), sizes = layer.message.pooling_param, layer.bottoms, layer.require_rank(3, 4, 5)[2:]
    function = _FUNCTIONS[choice(settings, "pool")]
    strides, pads = (per_axis(layer, _BLOCK, what, len(sizes)) for what in ("stride", "pad"))
    if settings.global_pooling:
        has_kernel = any(field.name.startswith("kernel") for field, _ in settings.ListFields())
        if has_kernel or any(pads) or set(strides) != {1}:
            raise layer.failure("pools globally, but has a kernel, stride or pad", "Remove those.", _BLOCK)
        op = Pool(function)
    else:
        rounds_up = settings.ceil_mode and choice(settings, "round_mode") == "CEIL"
        op = _windows(layer, function, per_axis(layer, _BLOCK, "kernel", len(sizes)), strides, pads, rounds_up)
    y = layer.add(op, x)
    starts = ((count - 1) * stride for count, stride in zip(layer.shape(y)[2:], strides, strict=True))
    if op.may_be_empty and any(start >= size for start, size in zip(starts, sizes, strict=True)):
        advice = "Its result is -3.4e38 for MAX and 0 for AVE. Use round_mode: FLOOR, or a larger kernel."
        layer.warn("has a last window that lies outside its input", advice, _BLOCK)
    if layer.top_count == 1:
        return [y]
    if function != "max":
        raise layer.failure("has a second top, which only MAX pooling gives", "Remove it.", "top")
    return [y, layer.add(replace(op, function="argmax"), x)]


def _windows(layer: Layer, function: Any, kernel: Sizes, strides: Sizes, pads: Sizes, rounds_up: bool) -> Pool:
    if any(pad >= size for pad, size in zip(pads, kernel, strict=True)):
        message = f"pads by {describe(pads)} for a window of {describe(kernel)} on {layer.named(0)}"
        raise layer.failure(message, "The padding must be smaller than the window.", _BLOCK, "pad")
    # Caffe rounds up, and drops a window that would start past the input only if there is padding on some axis.
    overhang = [
        0 if not rounds_up else min(stride - 1, size - 1 - pad) if any(pads) else stride - 1
        for size, stride, pad in zip(kernel, strides, pads, strict=True)
    ]
    return Pool(function, kernel, strides, pads, tuple(overhang))


@layer_type("SPP")
def _pyramid(layer: Layer) -> str:
    sizes, function = layer.require_rank(4)[2:], _FUNCTIONS[choice(layer.message.spp_param, "pool")]
    levels = [layer.add(Pool(function), *layer.bottoms)]
    for level in range(1, layer.positive("spp_param", "pyramid_height", 16)):
        bins = 2**level
        kernel = tuple(-(-size // bins) for size in sizes)
        pads = tuple((window * bins - size + 1) // 2 for window, size in zip(kernel, sizes, strict=True))
        levels.append(layer.add(_windows(layer, function, kernel, kernel, pads, True), *layer.bottoms))
    if len(levels) == 1:
        return levels[0]
    layer.notes.size_bound.append(layer.definition)
    return layer.add(ops.Concat(1), *(layer.flattened(level, 1) for level in levels))


@layer_type("Interp", bottoms=(1, 2))
def _interp(layer: Layer) -> str:
    settings, (x, *like), block = layer.message.interp_param, layer.bottoms, "interp_param"
    for index in range(len(layer.bottoms)):
        layer.require_rank(4, index=index)
    if settings.pad_beg > 0 or settings.pad_end > 0:
        raise layer.failure("has a positive pad", "pad_beg and pad_end can only cut: give 0 or less.", block)
    if settings.pad_beg or settings.pad_end:
        for axis in (2, 3):
            x = layer.add(ops.Slice(axis, -settings.pad_beg, settings.pad_end or None), x)
    if settings.use_blob_size:
        if not like:
            raise layer.failure("has no second bottom to take the size from", "Add one.", block, "use_blob_size")
        return layer.add(Resize("linear"), x, *like)
    if settings.HasField("zoom_factor") or settings.HasField("shrink_factor"):
        scalings = [Scaling(layer.positive(block, "zoom_factor"), layer.positive(block, "shrink_factor"), -1, 1)] * 2
    elif like and not settings.HasField("height"):
        return layer.add(Resize("linear"), x, *like)
    else:
        scalings = [Scaling(0, after=layer.positive(block, name)) for name in ("height", "width")]
    return layer.add(Resize("linear", tuple(scalings)), x)


@layer_type("Upsample", bottoms=(1, 2))
def _upsample(layer: Layer) -> str:
    """YOLO's repeats each value. SegNet's has a pooling's mask too, and undoes that pooling."""
    settings, block = layer.message.upsample_param, "upsample_param"
    layer.require_rank(4)
    if settings.scale % 1 or not 1 <= settings.scale <= MANY:
        raise layer.failure(f"has a scale of {settings.scale:g}", "Give a whole number above 0.", block, "scale")
    scalings: tuple[Scaling, ...] = ()
    for axis in "hw":
        size, scale, trimmed = (getattr(settings, f"{name}_{axis}") for name in ("upsample", "scale", "pad_out"))
        scalings += (Scaling(0, after=size) if size else Scaling(scale or int(settings.scale), after=-trimmed),)
    if len(layer.bottoms) == 1:
        return layer.add(Resize("nearest", scalings), *layer.bottoms)
    layer.require_fit(len(set(map(layer.shape, layer.bottoms))) == 1, "The mask must have the shape of the values.")
    return layer.add(Unpool(scalings), *layer.bottoms)
