"""Each primitive in ONNX. An emitter takes the operation, the writer and the node, and names the result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from netwright.engines.onnx import axes, detection, windows
from netwright.engines.onnx.integers import integer_product
from netwright.engines.onnx.writer import Writer
from netwright.graph import ops
from netwright.graph.hosting import Host
from netwright.graph.model import Node
from netwright.graph.noise import PERIOD, noise_pattern, pattern_shape

_ELEMENTWISE = {
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "relu": "Relu",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "identity": "Identity",
    "abs": "Abs",
    "floor": "Floor",
    "power": "Pow",
    "stop_gradient": "Identity",
}
_END = int(np.iinfo(np.int64).max)


def _elementwise(op: ops.Elementwise, emit: Writer, node: Node) -> str:
    if op.function == "where_less":
        return emit("Where", emit("Less", *node.inputs[:2]), *node.inputs[2:])
    if op.function == "with_gradient_of":
        return node.inputs[0]
    if op.function == "softplus":  # OpenCV takes log(1 + exp(x)) literally, which overflows above 88.7.
        (x,) = node.inputs
        return emit("Add", emit("Relu", x), emit("Softplus", emit("Neg", emit("Abs", x))))
    return emit(_ELEMENTWISE[op.function], *node.inputs)


def _clip(op: ops.Clip, emit: Writer, node: Node) -> str:
    return emit("Clip", *node.inputs, emit.constant(op.low, np.float32), emit.constant(op.high, np.float32))


def _flip(op: ops.Flip, emit: Writer, node: Node) -> str:
    (x,) = node.inputs
    lengths = emit.lengths(node, op.axis)
    if lengths is None and emit.portable:
        return emit(
            "Gather", x, emit("Sub", emit("Sub", emit.size(x, op.axis), 1), emit.positions(x, op.axis)), axis=op.axis
        )
    if lengths is None:
        return emit("Slice", x, [-1], [np.iinfo(np.int64).min], [op.axis], [-1])
    # In the padding the index is negative, which counts from the end and is as good as any.
    index = emit("Sub", emit("Sub", lengths, 1), emit.along(emit.positions(x, op.axis), op.axis, emit.rank(node)))
    return emit("GatherElements", x, emit("Expand", index, emit("Shape", x)), axis=op.axis)


def _linear(op: ops.Linear, emit: Writer, node: Node) -> str:
    x, weight, *bias = node.inputs
    if emit.portable and emit.rank(node) == 2:
        return emit("Gemm", x, weight, *bias, transB=1)
    if weight in emit.rounded_weights:
        product = integer_product(emit, x, emit.rounded_weights[weight])
    else:
        product = emit("MatMul", x, emit("Transpose", weight))
    return emit("Add", product, *bias) if bias else product


def _slice(op: ops.Slice, emit: Writer, node: Node) -> str:
    return emit("Slice", *node.inputs, [op.start], [_END if op.stop is None else op.stop], [op.axis])


def _without_padding(emit: Writer, node: Node, axis: int) -> str:
    """The node's first input, with zeros past each sample's end."""
    x, lengths = node.inputs[0], emit.lengths(node, axis)
    if lengths is None:
        return x
    real = emit("Less", emit.along(emit.positions(x, axis), axis, emit.rank(node)), lengths)
    return emit("Where", real, x, emit.constant(0, np.float32))


def _reduce(op: ops.Reduce, emit: Writer, node: Node) -> str:
    if op.function == "sum":
        return emit("ReduceSum", _without_padding(emit, node, op.axis), [op.axis])
    return emit(f"Reduce{op.function.title()}", *node.inputs, axes=[op.axis])


def _splice(op: ops.Splice, emit: Writer, node: Node) -> str:
    (x,), lengths = node.inputs, emit.lengths(node, 1)
    index = emit("Add", emit("Reshape", emit.positions(x, 1), [-1, 1]), list(op.offsets))
    index = emit("Max", emit("Min", index, emit("Sub", lengths or emit.size(x, 1), 1)), 0)
    frames = (
        emit("GatherND", x, emit("Unsqueeze", index, [3]), batch_dims=1)
        if lengths
        else emit("Gather", x, index, axis=1)
    )
    return emit("Reshape", frames, [0, 0, -1])


def _memory(op: ops.Memory, emit: Writer, node: Node) -> str:
    x, *filters = node.inputs
    shapes = [emit.graph.parameters[name].shape for name in filters]
    offsets, features = op.offsets(*(taps for taps, _ in shapes)), shapes[0][1]
    # Both sides as one filter, with zeros where their strides leave gaps.
    step = math.gcd(*offsets) or 1
    rows = [offsets.index(at) if at in offsets else len(offsets) for at in range(min(offsets), max(offsets) + 1, step)]
    taps = emit("Gather", emit("Pad", emit("Concat", *filters, axis=0), [0, 0, 1, 0]), rows)
    weight = emit("Unsqueeze", emit("Transpose", taps), [1])
    signal = _channels_first(emit, _without_padding(emit, node, 1), 3)
    before, after = -min(offsets), max(offsets)
    if emit.portable:  # OpenCV 4 misreads the padding of a convolution along one axis
        signal, before, after = emit("Pad", signal, [0, 0, before, 0, 0, after]), 0, 0
    y = emit("Conv", signal, weight, group=features, dilations=[step], pads=[before, after])
    return emit("Add", x, _channels_last(emit, y, 3))


def _noise_pad(op: ops.NoisePad, emit: Writer, node: Node) -> str:
    (x,), rank = node.inputs, emit.rank(node)
    padded = emit("Pad", x, list(op.amounts) * 2)
    noise = emit.constant(noise_pattern(pattern_shape(rank, emit.graph.shapes[x][-1])), np.float32)  # type: ignore[arg-type]
    real = emit.constant(True, bool)
    for axis in range(1, rank - 1):
        positions = emit.positions(padded, axis)
        noise = emit("Gather", noise, emit("Mod", positions, PERIOD), axis=axis)
        unpadded = emit.along(emit("Sub", positions, op.amounts[axis]), axis, rank)
        inside = emit("Less", unpadded, emit.lengths(node, axis) or emit.size(x, axis))
        real = emit("And", real, emit("And", inside, emit("GreaterOrEqual", unpadded, 0)))
    if emit.portable and not emit.graph.ragged:  # all but the sum can then be folded
        return emit("Add", padded, emit("Where", real, emit.number(0), noise))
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


def _lstm(op: ops.Lstm, emit: Writer, node: Node) -> list[str]:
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
    if by_sample := emit.lengths(node, op.axis):
        by_sequence = emit("Expand", emit.along(by_sample, 0, rank - 2), others)
        lengths = emit("Cast", emit("Reshape", by_sequence, [-1]), to=TensorProto.INT32)
    sequences = emit("Reshape", time_first, [0, -1, features])
    direction = "reverse" if op.reverse else "forward"
    every, last, cell = emit.many(
        3, "LSTM", sequences, input_weight, recurrent_weight, biases, lengths, hidden_size=units, direction=direction
    )
    results = [last if op.last_only else every, last, cell][: len(node.outputs)]
    shape = emit("Concat", [-1], others, [units], axis=0)
    return [emit("Transpose", emit("Reshape", y, shape), perm=np.argsort(order).tolist()) for y in results]


def _lstm_cell(op: ops.LstmCell, emit: Writer, node: Node) -> list[str]:
    gates, cell = node.inputs
    admit, keep, candidate, reveal = emit.many(4, "Split", gates, axis=-1)
    admitted = emit("Mul", emit("Sigmoid", admit), emit("Tanh", candidate))
    cell = emit("Add", emit("Mul", emit("Sigmoid", keep), cell), admitted)
    return [emit("Mul", emit("Sigmoid", reveal), emit("Tanh", cell)), cell]


def _attend(op: ops.Attend, emit: Writer, node: Node) -> list[str]:
    keys, values, queries = node.inputs
    is_single = len(emit.graph.shapes[queries]) == 2
    queries = emit("Unsqueeze", queries, [1]) if is_single else queries
    scores = emit("MatMul", queries, emit("Transpose", keys, perm=[0, 2, 1]))
    if lengths := emit.lengths(node, 1):
        scores = emit("Where", emit("Less", emit.positions(keys, 1), lengths), scores, emit.number(-math.inf))
    weights = emit("Softmax", scores, axis=2)
    results = [emit("MatMul", weights, values), weights]
    return [emit("Squeeze", result, [1]) for result in results] if is_single else results


def _standardize(op: ops.Standardize, emit: Writer, node: Node) -> str:
    x, mean, variance = node.inputs
    return emit("Div", emit("Sub", x, mean), emit("Sqrt", emit("Add", variance, emit.constant(op.epsilon, np.float32))))


PRIMITIVES: dict[type[ops.Op], Callable[[Any, Writer, Node], str | list[str]]] = {
    **axes.PRIMITIVES,
    **windows.PRIMITIVES,
    Host: detection.detections,
    ops.Elementwise: _elementwise,
    ops.Clip: _clip,
    ops.ClipGradient: lambda op, emit, node: node.inputs[0],
    ops.Dropout: lambda op, emit, node: node.inputs[0],
    ops.Slice: _slice,
    ops.Gather: lambda op, emit, node: emit("Gather", *node.inputs, list(op.indices), axis=op.axis),
    ops.Reshape: lambda op, emit, node: emit("Reshape", *node.inputs, [*[0] * op.axis, *op.sizes]),
    ops.Reduce: _reduce,
    ops.Splice: _splice,
    ops.Memory: _memory,
    ops.Softmax: lambda op, emit, node: emit("LogSoftmax" if op.log else "Softmax", *node.inputs, axis=op.axis),
    ops.Hardmax: lambda op, emit, node: emit("Hardmax", *node.inputs, axis=op.axis),
    ops.Flip: _flip,
    ops.Concat: lambda op, emit, node: emit("Concat", *node.inputs, axis=op.axis),
    ops.Linear: _linear,
    ops.NoisePad: _noise_pad,
    ops.Conv: _conv,
    ops.MaxPool: _max_pool,
    ops.Fold: _fold,
    ops.Lstm: _lstm,
    ops.LstmCell: _lstm_cell,
    ops.Attend: _attend,
    ops.Standardize: _standardize,
}
