"""The primitives that rearrange, index or measure, in ONNX."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from netwright.engines.onnx.writer import Writer
from netwright.graph import axes
from netwright.graph.model import Node
from netwright.graph.ops import Op


def _whole(emit: Writer, x: str) -> str:
    return emit("Cast", x, to=TensorProto.INT64)


def _float(emit: Writer, x: str) -> str:
    return emit("Cast", x, to=TensorProto.FLOAT)


def _view(op: axes.View, emit: Writer, node: Node) -> str:
    # A constant shape, where there is one, lets a runtime work out sizes and fold more.
    sizes = [0 if size == axes.Span(axis, axis + 1) else size for axis, size in enumerate(op.sizes)]
    spans = [size for size in sizes if isinstance(size, axes.Span)]
    numbers = [size if isinstance(size, int) else -1 for size in sizes]
    if not spans or numbers.count(-1) == 1:
        return emit("Reshape", node.inputs[0], numbers)
    parts = [
        [size] if isinstance(size, int) else emit.product(node.inputs[size.source], size.start, size.stop)
        for size in sizes
    ]
    return emit("Reshape", node.inputs[0], emit("Concat", *parts, axis=0))


def _crop(op: axes.Crop, emit: Writer, node: Node) -> str:
    (x, like), rank = node.inputs, emit.rank(node)
    first = rank - len(op.offsets)
    ends = emit("Add", emit("Shape", like, start=first), list(op.offsets))
    return emit("Slice", x, list(op.offsets), ends, list(range(first, rank)))


def _largest(op: axes.Largest, emit: Writer, node: Node) -> list[str]:
    (x,) = node.inputs
    if op.count == 1:
        return [emit("ReduceMax", x, axes=[op.axis]), _float(emit, emit("ArgMax", x, axis=op.axis))]
    values, indices = emit.many(2, "TopK", x, [op.count], axis=op.axis)
    return [values, _float(emit, indices)]


def _differs(emit: Writer, x: str, number: int) -> str:
    return emit("Not", emit("Equal", _whole(emit, x), number))


def _cross_entropy(op: axes.CrossEntropy, emit: Writer, node: Node) -> str:
    scores, labels = node.inputs
    counts = emit.constant(True, bool) if op.ignored is None else _differs(emit, labels, op.ignored)
    indices = emit("Unsqueeze", emit("Where", counts, _whole(emit, labels), 0), [1])
    picked = emit("Squeeze", emit("GatherElements", emit("LogSoftmax", scores, axis=1), indices, axis=1), [1])
    return emit("Where", counts, emit("Min", emit("Neg", picked), emit.number(op.limit)), emit.number(0))


PRIMITIVES: dict[type[Op], Callable[[Any, Writer, Node], str | list[str]]] = {
    axes.Constant: lambda op, emit, node: emit.constant(np.reshape(op.values, op.shape), np.float32),
    axes.View: _view,
    axes.Transpose: lambda op, emit, node: emit("Transpose", *node.inputs, perm=op.order),
    axes.Crop: _crop,
    axes.Take: lambda op, emit, node: emit("Gather", node.inputs[0], _whole(emit, node.inputs[1])),
    axes.Select: lambda op, emit, node: emit(
        "Compress", node.inputs[0], emit("Cast", node.inputs[1], to=TensorProto.BOOL), axis=0
    ),
    axes.Largest: _largest,
    axes.Positions: lambda op, emit, node: emit.along(
        _float(emit, emit.positions(node.inputs[0], op.axis)), op.axis, emit.rank(node)
    ),
    axes.Count: lambda op, emit, node: _float(emit, emit("Squeeze", emit.product(node.inputs[0], op.start, op.stop))),
    axes.Total: lambda op, emit, node: emit("ReduceSum", *node.inputs, keepdims=0),
    axes.Differs: lambda op, emit, node: _float(emit, _differs(emit, node.inputs[0], op.number)),
    axes.CrossEntropy: _cross_entropy,
}
