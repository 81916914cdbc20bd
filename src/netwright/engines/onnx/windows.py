"""The primitives over images and volumes, in ONNX.

Pooling never uses `ceil_mode`, on whose last window the releases of ONNX and of its runtimes disagree.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from netwright.engines.onnx.writer import Writer
from netwright.graph import windows
from netwright.graph.model import Node
from netwright.graph.ops import Op

_FLOAT = np.finfo(np.float32)
# An optimiser would make zeros the pool's own padding, which has to be narrower and is counted in another way.
_NEARLY_ZERO = -float(_FLOAT.tiny)


def _convolve(op: windows.Convolve, emit: Writer, node: Node) -> str:
    kernel = emit.graph.shapes[node.inputs[1]][2:]
    geometry = {"kernel_shape": kernel, "strides": op.strides, "pads": op.pads * 2, "dilations": op.dilations}
    return emit("ConvTranspose" if op.transposed else "Conv", *node.inputs, group=op.groups, **geometry)


def _pool(op: windows.Pool, emit: Writer, node: Node) -> str:
    (x,) = node.inputs
    if op.function == "mean":
        return _mean(op, emit, x)
    if op.function == "draw":
        squares = _mean(op, emit, emit("Mul", x, x))
        return emit("Div", squares, emit("Add", _mean(op, emit, x), emit.number(float(_FLOAT.tiny))))
    if op.function == "argmax":
        return emit("Cast", _places(op, emit, x, emit.rank(node)), to=TensorProto.FLOAT)
    if not op.window:
        return emit("GlobalMaxPool", x)
    if op.may_be_empty:
        return emit("MaxPool", _padded(emit, x, op.pads, op.ends, float(_FLOAT.min)), **_geometry(op))
    return emit("MaxPool", x, pads=op.pads + op.ends, **_geometry(op))


def _geometry(op: windows.Pool) -> dict[str, Any]:
    return {"kernel_shape": op.window, "strides": op.strides}


def _padded(emit: Writer, x: str, before: Sequence[int], after: Sequence[int], value: float = 0.0) -> str:
    return emit("Pad", x, [0, 0, *before, 0, 0, *after], emit.number(value))


def _mean(op: windows.Pool, emit: Writer, x: str) -> str:
    if not op.window:
        return emit("GlobalAveragePool", x)
    if emit.portable and any(op.pads) and not op.may_be_empty:
        # OpenCV 4 ignores count_include_pad.
        padded = _padded(emit, x, op.pads, op.pads, _NEARLY_ZERO)
        return emit("AveragePool", padded, pads=(0,) * len(op.pads) + op.overhang, **_geometry(op))
    if not op.may_be_empty and not (any(op.pads) and any(op.overhang)):
        return emit("AveragePool", x, pads=op.pads + op.ends, count_include_pad=int(any(op.pads)), **_geometry(op))

    def summed(values: str, before: Sequence[int], after: Sequence[int]) -> str:
        if op.may_be_empty:
            return emit("AveragePool", _padded(emit, values, before, after, _NEARLY_ZERO), **_geometry(op))
        return emit("AveragePool", values, pads=[*before, *after], count_include_pad=1, **_geometry(op))

    sizes = emit("Add", emit("Shape", x, start=2), [2 * pad for pad in op.pads])
    counted = emit("Expand", emit.number(1), emit("Concat", [1, 1], sizes, axis=0))
    share = summed(counted, [0] * len(op.pads), op.overhang)
    return emit("Div", summed(x, op.pads, op.ends), emit("Max", share, emit.number(1e-9)))


def _places(op: windows.Pool, emit: Writer, x: str, rank: int) -> str:
    if not op.window:
        return emit("Reshape", emit("ArgMax", emit("Reshape", x, [0, 0, -1]), axis=2), [0, 0, *[1] * (rank - 2)])
    padded = _padded(emit, x, op.pads, op.ends, float(_FLOAT.min))
    _, places = emit.many(2, "MaxPool", padded, **_geometry(op))
    indices = emit("Reshape", emit("Range", 0, emit("Squeeze", emit.product(x, 2, rank)), 1), emit("Shape", x, start=2))
    table = emit("Reshape", emit("Pad", indices, [*op.pads, *op.ends], -1), [-1])
    return emit("Gather", table, emit("Mod", places, emit("Shape", table)))


def _scaled(scalings: Sequence[windows.Scaling], emit: Writer, x: str) -> str:
    sizes = emit("Shape", x, start=2)
    for operator, term in (("Add", "before"), ("Div", "divisor"), ("Mul", "factor"), ("Add", "after")):
        sizes = emit(operator, sizes, [getattr(scaling, term) for scaling in scalings])
    return sizes


def _resize(op: windows.Resize, emit: Writer, node: Node) -> str:
    x, *like = node.inputs
    factors = [scaling.factor for scaling in op.scalings]
    if emit.portable and op.method == "nearest" and factors and op.scalings == tuple(map(windows.Scaling, factors)):
        scales = emit.constant([1, 1, *factors], np.float32)
        mapping = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return emit("Resize", x, "", scales, mode="nearest", **mapping)
    sizes = emit("Shape", like[0], start=2) if like else _scaled(op.scalings, emit, x)
    shape = emit("Concat", emit("Shape", x, end=2), sizes, axis=0)
    corners = "align_corners" if op.method == "linear" else "half_pixel"
    return emit("Resize", x, "", "", shape, mode=op.method, coordinate_transformation_mode=corners)


def _unpool(op: windows.Unpool, emit: Writer, node: Node) -> str:
    x, places = (emit("Reshape", name, [0, 0, -1]) for name in node.inputs)
    leading, sizes = emit("Shape", x, end=2), _scaled(op.scalings, emit, node.inputs[0])
    empty = emit("ConstantOfShape", emit("Concat", leading, emit("ReduceProd", sizes), axis=0))
    filled = emit("ScatterElements", empty, emit("Cast", places, to=TensorProto.INT64), x, axis=2)
    return emit("Reshape", filled, emit("Concat", leading, sizes, axis=0))


def _channel_norm(op: windows.ChannelNorm, emit: Writer, node: Node) -> str | list[str]:
    x, *stored = node.inputs
    channels = emit.graph.shapes[x][1]
    plain = emit.constant(np.ones(channels), np.float32), emit.constant(np.zeros(channels), np.float32)
    if stored:
        return emit("BatchNormalization", x, *plain, *stored, epsilon=op.epsilon)
    others = [axis for axis in range(emit.rank(node)) if axis != 1]
    mean = emit("ReduceMean", x, axes=others)
    centred = emit("Sub", x, mean)
    variance = emit("ReduceMean", emit("Mul", centred, centred), axes=others)
    y = emit("Div", centred, emit("Sqrt", emit("Add", variance, emit.number(op.epsilon))))
    count = emit("Cast", emit("Div", emit("Size", x), emit("Size", mean)), to=TensorProto.FLOAT)
    correction = emit("Div", count, emit("Max", emit("Sub", count, emit.number(1)), emit.number(1)))
    return [y, emit("Reshape", mean, [-1]), emit("Reshape", emit("Mul", variance, correction), [-1])]


def _rectify(op: windows.Rectify, emit: Writer, node: Node) -> str:
    x, *slopes = node.inputs
    if not slopes:
        return emit("LeakyRelu", x, alpha=op.slope)
    return emit("PRelu", x, emit("Reshape", *slopes, [-1, *[1] * (emit.rank(node) - 2)]))


PRIMITIVES: dict[type[Op], Callable[[Any, Writer, Node], str | list[str]]] = {
    windows.Convolve: _convolve,
    windows.Pool: _pool,
    windows.Resize: _resize,
    windows.Unpool: _unpool,
    windows.RegionPool: lambda op, emit, node: emit(
        "MaxRoiPool", *node.inputs, pooled_shape=op.bins, spatial_scale=op.scale
    ),
    windows.ChannelNorm: _channel_norm,
    windows.LocalResponse: lambda op, emit, node: emit(
        "LRN", *node.inputs, size=op.size, alpha=op.alpha, beta=op.beta, bias=op.bias
    ),
    windows.Rectify: _rectify,
}
