"""Each primitive in ONNX. An emitter takes the operation, the writer and the node, and names the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from netwright.engines.onnx.writer import Writer
from netwright.graph import ops
from netwright.graph.model import Node
from netwright.graph.noise import PERIOD, noise_pattern, pattern_shape

_ELEMENTWISE = {
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "relu": "Relu",
    "exp": "Exp",
    "add": "Add",
    "multiply": "Mul",
    "stop_gradient": "Identity",
}


def _elementwise(op: ops.Elementwise, emit: Writer, node: Node) -> str:
    if op.function == "where_less":
        return emit("Where", emit("Less", *node.inputs[:2]), *node.inputs[2:])
    return emit(_ELEMENTWISE[op.function], *node.inputs)


def _clip(op: ops.Clip, emit: Writer, node: Node) -> str:
    return emit("Clip", *node.inputs, emit.constant(op.low, np.float32), emit.constant(op.high, np.float32))


def _flip(op: ops.Flip, emit: Writer, node: Node) -> str:
    (x,) = node.inputs
    lengths = emit.lengths(node, op.axis)
    if lengths is None:
        return emit("Slice", x, [-1], [np.iinfo(np.int64).min], [op.axis], [-1])
    # In the padding the index is negative, which counts from the end and is as good as any.
    index = emit("Sub", emit("Sub", lengths, 1), emit.along(emit.positions(x, op.axis), op.axis, emit.rank(node)))
    return emit("GatherElements", x, emit("Expand", index, emit("Shape", x)), axis=op.axis)


def _linear(op: ops.Linear, emit: Writer, node: Node) -> str:
    x, weight, bias = node.inputs
    return emit("Add", emit("MatMul", x, emit("Transpose", weight)), bias)


def _noise_pad(op: ops.NoisePad, emit: Writer, node: Node) -> str:
    (x,), rank = node.inputs, emit.rank(node)
    padded = emit("Pad", x, list(op.amounts) * 2)
    noise = emit.constant(noise_pattern(pattern_shape(rank, emit.graph.shapes[x][-1])), np.float32)  # type: ignore[arg-type]
    real = emit.constant(True, bool)
    for axis in range(1, rank - 1):
        positions = emit.positions(padded, axis)
        noise = emit("Gather", noise, emit("Mod", positions, PERIOD), axis=axis)
        own = emit.along(emit("Sub", positions, op.amounts[axis]), axis, rank)
        inside = emit("Less", own, emit.lengths(node, axis) or emit.size(x, axis))
        real = emit("And", real, emit("And", inside, emit("GreaterOrEqual", own, 0)))
    return emit("Where", real, padded, noise)


def _channels_first(emit: Writer, x: str, rank: int) -> str:
    return emit("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])


def _channels_last(emit: Writer, x: str, rank: int) -> str:
    return emit("Transpose", x, perm=[0, *range(2, rank), 1])


def _conv(op: ops.Conv, emit: Writer, node: Node) -> str:
    (x, weight, bias), rank = node.inputs, emit.rank(node)
    y = emit("Conv", _channels_first(emit, x, rank), _channels_first(emit, weight, rank), bias)
    return _channels_last(emit, y, rank)


def _max_pool(op: ops.MaxPool, emit: Writer, node: Node) -> str:
    rank = emit.rank(node)
    y = emit("MaxPool", _channels_first(emit, node.inputs[0], rank), kernel_shape=op.window, strides=op.window)
    return _channels_last(emit, y, rank)


def _fold(op: ops.Fold, emit: Writer, node: Node) -> str:
    (x,), rank = node.inputs, emit.rank(node)
    # The axis folded last ends up outermost among the features.
    for axis, block in reversed(list(zip(op.axes, op.blocks, strict=True))):
        end = emit("Mul", emit("Div", emit.size(x, axis), block), block)
        x = emit("Concat", *(emit("Slice", x, [start], end, [axis], [block]) for start in range(block)), axis=rank - 1)
    return x


def _lstm(op: ops.Lstm, emit: Writer, node: Node) -> str:
    x, rank = node.inputs[0], emit.rank(node)
    units, features = (emit.graph.parameters[name].shape[1] for name in (node.inputs[2], node.inputs[1]))
    # ONNX orders the gates input, output, forget, cell, and has a second bias.
    rows = np.arange(4 * units).reshape(4, units)[[0, 3, 1, 2]].reshape(1, -1)
    input_weight, recurrent_weight, bias = (emit("Gather", name, emit.constant(rows)) for name in node.inputs[1:])
    biases = emit("Pad", bias, [0, 0, 0, 4 * units])

    order = [op.axis, *(axis for axis in range(rank) if axis != op.axis)]
    time_first = emit("Transpose", x, perm=order)
    others = emit("Shape", time_first, start=1, end=rank - 1)
    lengths = ""
    if each_sample := emit.lengths(node, op.axis):
        each_sequence = emit("Expand", emit.along(each_sample, 0, rank - 2), others)
        lengths = emit("Cast", emit("Reshape", each_sequence, [-1]), to=TensorProto.INT32)
    sequences = emit("Reshape", time_first, [0, -1, features])
    direction = "reverse" if op.reverse else "forward"
    every, last = emit.many(
        2, "LSTM", sequences, input_weight, recurrent_weight, biases, lengths, hidden_size=units, direction=direction
    )
    y = emit("Reshape", last if op.last_only else every, emit("Concat", [-1], others, [units], axis=0))
    return emit("Transpose", y, perm=np.argsort(order).tolist())


def _standardize(op: ops.Standardize, emit: Writer, node: Node) -> str:
    x, mean, variance = node.inputs
    return emit("Div", emit("Sub", x, mean), emit("Sqrt", emit("Add", variance, emit.constant(op.epsilon, np.float32))))


PRIMITIVES: dict[type[ops.Op], Callable[[Any, Writer, Node], str]] = {
    ops.Elementwise: _elementwise,
    ops.Clip: _clip,
    ops.Softmax: lambda op, emit, node: emit("Softmax", *node.inputs, axis=op.axis),
    ops.Hardmax: lambda op, emit, node: emit("Hardmax", *node.inputs, axis=op.axis),
    ops.Flip: _flip,
    ops.Concat: lambda op, emit, node: emit("Concat", *node.inputs, axis=op.axis),
    ops.Linear: _linear,
    ops.NoisePad: _noise_pad,
    ops.Conv: _conv,
    ops.MaxPool: _max_pool,
    ops.Fold: _fold,
    ops.Lstm: _lstm,
    ops.Standardize: _standardize,
}
