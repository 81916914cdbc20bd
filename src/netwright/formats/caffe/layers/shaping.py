"""Layers that move values without changing them."""

import math
from itertools import pairwise

from netwright.formats.caffe.alignment import Alignment
from netwright.formats.caffe.layer import MANY, Layer, layer_type
from netwright.graph import axes, ops
from netwright.graph.sizes import changed
from netwright.graph.windows import Pool


@layer_type("Split", tops=(1, MANY))
def _split(layer: Layer) -> list[str]:
    return layer.bottoms * layer.top_count


@layer_type("Silence", bottoms=(1, MANY), tops=0)
def _silence(layer: Layer) -> list[str]:
    return []


@layer_type("Concat", bottoms=(1, MANY))
def _concat(layer: Layer) -> str:
    settings, shapes = layer.message.concat_param, list(map(layer.shape, layer.bottoms))
    axis = layer.axis(settings.concat_dim if settings.HasField("concat_dim") else settings.axis, "concat_param")
    for index, shape in enumerate(shapes):
        rule = f"They may differ only on axis {axis}. Where rounding makes sizes differ, put a Crop layer before it."
        layer.require_fit(changed(shape, {axis: 0}) == changed(shapes[0], {axis: 0}), rule, index)
    return layer.add(ops.Concat(axis), *layer.bottoms)


@layer_type("Slice", tops=(1, MANY))
def _slice(layer: Layer) -> list[str]:
    settings, (x,), count = layer.message.slice_param, layer.bottoms, layer.top_count
    axis = layer.axis(settings.slice_dim if settings.HasField("slice_dim") else settings.axis, "slice_param")
    size, points = layer.shape(x)[axis], list(settings.slice_point)
    if not points and not size % count:
        points = list(range(0, size, size // count))[1:]
        layer.notes.size_bound += [layer.definition] * (axis != 1)
    if len(points) != count - 1 or any(start >= end for start, end in pairwise([0, *points, size])):
        message = f"cannot cut the {size} of axis {axis} of {layer.named(0)} into {count} tops"
        advice = "Give one slice_point fewer than there are tops, in rising order and within that size."
        raise layer.failure(message, advice, "slice_param", "slice_point")
    return [layer.add(ops.Slice(axis, start, end), x) for start, end in zip([0, *points], [*points, None], strict=True)]


@layer_type("Tile")
def _tile(layer: Layer) -> str:
    axis = layer.axis(layer.message.tile_param.axis, "tile_param")
    return layer.add(ops.Concat(axis), *layer.bottoms * layer.positive("tile_param", "tiles", MANY))


@layer_type("Flatten")
def _flatten(layer: Layer) -> str:
    settings, (x,) = layer.message.flatten_param, layer.bottoms
    start, end = layer.axis(settings.axis, "flatten_param"), layer.axis(settings.end_axis, "flatten_param") + 1
    if end < start:
        raise layer.failure("has an end_axis before its axis", "Swap them.", "flatten_param")
    return layer.view(x, *axes.kept(0, start), axes.Span(start, end), *axes.kept(end, len(layer.shape(x))))


@layer_type("Reshape")
def _reshape(layer: Layer) -> str:
    settings, (x,), rank = layer.message.reshape_param, layer.bottoms, len(layer.shape(layer.bottoms[0]))
    start = settings.axis if settings.axis >= 0 else rank + settings.axis + 1
    end, dims = rank if settings.num_axes == -1 else start + settings.num_axes, list(settings.shape.dim)
    copies_too_much = any(size == 0 and axis >= rank for axis, size in enumerate(dims, start))
    if not 0 <= start <= end <= rank or copies_too_much or dims.count(-1) > 1 or min(dims, default=0) < -1:
        advice = "A dim is a size, 0 to copy the bottom's, or once -1 for the rest. axis and num_axes must fit it."
        raise layer.failure(f"has a shape that does not suit {layer.named(0)}", advice, "reshape_param")
    sizes = [size or axes.Span(axis, axis + 1) for axis, size in enumerate(dims, start)]
    return layer.view(x, *axes.kept(0, start), *sizes, *axes.kept(end, rank))


@layer_type("Permute")
def _permute(layer: Layer) -> str:
    order, every = list(layer.message.permute_param.order), range(len(layer.shape(layer.bottoms[0])))
    if len(set(order).intersection(every)) != len(order):
        message = f"has an order that does not suit {layer.named(0)}"
        raise layer.failure(message, "Name each axis at most once.", "permute_param")
    return layer.add(axes.Transpose((*order, *(axis for axis in every if axis not in order))), *layer.bottoms)


@layer_type("ShuffleChannel")
def _shuffle_channel(layer: Layer) -> str:
    (x,), shape = layer.bottoms, layer.require_rank(2, 3, 4, 5)
    if shape[1] % (groups := layer.positive("shuffle_channel_param", "group")):
        message = f"cannot divide {shape[1]} channels into {groups} groups"
        raise layer.failure(message, "Give a group that divides them.", "shuffle_channel_param")
    grouped = layer.view(x, axes.Span(0, 1), groups, shape[1] // groups, -1)
    return layer.view_like(layer.add(axes.Transpose((0, 2, 1, 3)), grouped), x)


@layer_type("Crop", bottoms=2)
def _crop(layer: Layer) -> str:
    settings, (rank, other) = layer.message.crop_param, (len(layer.shape(x)) for x in layer.bottoms)
    layer.require_fit(rank == other, "They must have the same number of axes.")
    count, offsets = rank - layer.axis(settings.axis, "crop_param"), tuple(settings.offset or [0])
    if layer.definition.alignment and rank == 4:
        offsets = _aligned_offsets(layer, layer.definition.alignment)
    if len(offsets) not in (1, count):
        message = f"has {len(offsets)} offsets for {count} axes"
        raise layer.failure(message, "Give one for all, or one for each.", "crop_param", "offset")
    return layer.add(axes.Crop(offsets * (count // len(offsets))), *layer.bottoms)


def _aligned_offsets(layer: Layer, alignment: Alignment) -> tuple[int, ...]:
    written = " ".join(f"offset: {offset}" for offset in dict.fromkeys(alignment.offsets))
    advice = f"Add crop_param {{ {written} }} to line the bottoms up, or crop_param {{ offset: 0 }} for the corner."
    if not alignment.is_certain:
        message = (
            "has no crop_param: Caffe 1.0 then cuts at the corner, but the forks of HED and FCN line the bottoms up"
        )
        raise layer.failure(message, advice)
    layer.warn("has no crop_param, so it lines its bottoms up as the forks of HED and FCN do, unlike Caffe 1.0", advice)
    return alignment.offsets


@layer_type("Reorg")
def _reorg(layer: Layer) -> str:
    """Darknet's order, in which YOLOv2 was trained. It is not the usual space-to-depth."""
    (x,), (_, channels, height, width) = layer.bottoms, layer.require_rank(4)
    stride, reverse = layer.positive("reorg_param", "stride", MANY), layer.message.reorg_param.reverse
    if channels % stride**2 or (not reverse and (height % stride or width % stride)):
        advice = "The stride must divide the height and width, and its square the channels."
        raise layer.failure(f"cannot rearrange {layer.named(0)} by a stride of {stride}", advice, "reorg_param")
    (batch,), (rows, columns), planes = axes.kept(0, 1), axes.kept(2, 4), channels // stride**2
    if reverse:
        y = layer.add(axes.Transpose((0, 3, 4, 1, 5, 2)), layer.view(x, batch, stride, stride, planes, rows, columns))
        return layer.view(y, batch, planes, axes.Span(2, 4), axes.Span(4, 6))
    y = layer.add(axes.Transpose((0, 3, 5, 1, 2, 4)), layer.view(x, batch, planes, rows, stride, columns, stride))
    smaller = layer.add(Pool("max", (stride,) * 2, (stride,) * 2, (0, 0), (0, 0)), layer.add(ops.Slice(1, 0, 1), x))
    return layer.view(y, batch, channels * stride**2, *axes.kept(2, 4, 1), like=[smaller])


@layer_type("BatchReindex", bottoms=2)
def _batch_reindex(layer: Layer) -> str:
    x, indices = layer.bottoms
    layer.require_rank(1, index=1)
    return layer.add(axes.Take(), x, layer.indices(indices, layer.shape(x)[layer.axis(0, "")]))


@layer_type("Filter", bottoms=(2, MANY), tops=(1, MANY))
def _filter(layer: Layer) -> list[str]:
    *values, flags = layer.bottoms
    if layer.top_count != len(values):
        raise layer.failure("needs one top for each bottom but the last", "Add or remove a top.", "top")
    for index, x in enumerate(layer.bottoms):
        rule = "The last must have one value for each row of the others."
        layer.require_fit(layer.shape(x)[:1] == (math.prod(layer.shape(flags)),), rule, index or len(values))
    return [layer.add(axes.Select(), x, layer.view(flags, -1)) for x in values]
