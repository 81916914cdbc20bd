"""The primitives that are cheap in NumPy: views, and the arithmetic of constants, anchors and small heads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netwright.csrc import extension
from netwright.graph import axes, ops
from netwright.graph.model import Array, Node

VIEWS = (axes.View, axes.Transpose, axes.Crop, ops.Slice)
_SHORTEST_LINE = 4  # of pixels, for which the kernel copies faster than NumPy

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "identity": lambda x: x,
    "where_less": lambda a, b, x, y: np.where(a < b, x, y),
}


def _crop(op: axes.Crop, x: Array, like: Array) -> Array:
    sizes = like.shape[like.ndim - len(op.offsets) :]
    cuts = [slice(offset, offset + size) for offset, size in zip(op.offsets, sizes, strict=True)]
    return x[(slice(None),) * (x.ndim - len(cuts)) + tuple(cuts)]


def _positions(op: axes.Positions, x: Array) -> Array:
    return np.arange(x.shape[op.axis], dtype=np.float32).reshape(op.shapes(x.shape)[0])  # type: ignore[arg-type]


def _softmax(op: ops.Softmax, x: Array) -> Array:
    # NumPy is slow along a short innermost axis, so whichever is shorter, the classes or the rest, goes outside.
    place = 0 if x.shape[op.axis] ** 2 < x.size else x.ndim - 1
    scores = x.swapaxes(op.axis, place).copy()
    scores -= scores.max(place, keepdims=True)
    if op.log:
        scores -= np.log(np.exp(scores).sum(place, keepdims=True))
    else:
        np.exp(scores, out=scores)
        scores /= scores.sum(place, keepdims=True)
    return scores.swapaxes(op.axis, place)


_PRIMITIVES: dict[type[ops.Op], Callable[..., Any]] = {
    axes.View: lambda op, *x: x[0].reshape(op.resolved(*(values.shape for values in x))),
    axes.Transpose: lambda op, x: x.transpose(op.order),
    axes.Crop: _crop,
    ops.Slice: lambda op, x: x[(slice(None),) * op.axis + (slice(op.start, op.stop),)],
    axes.Constant: lambda op: np.reshape(op.values, op.shape),
    axes.Count: lambda op, x: math.prod(x.shape[op.start : op.stop]),
    axes.Positions: _positions,
    ops.Elementwise: lambda op, *x: _ELEMENTWISE[op.function](*x),
    ops.Clip: lambda op, x: np.clip(x, np.float32(op.low), np.float32(op.high)),
    ops.Concat: lambda op, *x: np.concatenate(x, op.axis),
    ops.Softmax: _softmax,
}


def is_cheap(op: ops.Op) -> bool:
    return op.function in _ELEMENTWISE if isinstance(op, ops.Elementwise) else type(op) in _PRIMITIVES


def values_read(node: Node) -> tuple[str, ...]:
    """Its other inputs only lend their sizes."""
    if isinstance(node.op, axes.Count | axes.Positions):
        return ()
    return node.inputs[:1] if isinstance(node.op, VIEWS) else node.inputs


def evaluate(op: ops.Op, *inputs: Array) -> Array:
    return np.asarray(_PRIMITIVES[type(op)](op, *inputs), np.float32)


def evaluate_into(result: Array, op: ops.Op, *inputs: Array) -> None:
    if isinstance(op, ops.Elementwise) and isinstance(function := _ELEMENTWISE[op.function], np.ufunc):
        function(*inputs, out=result)
    elif isinstance(op, ops.Concat):
        np.concatenate(inputs, op.axis, out=result)
    else:
        copy(evaluate(op, *inputs), result)


def copy(source: Array, target: Array) -> None:
    """Quickly also where one has its channels last and the other does not."""
    is_image = target.ndim in (4, 5) and target.shape[1] > 1 and target.shape[-1] >= _SHORTEST_LINE
    is_alike = source.shape == target.shape and source.dtype == np.float32 and source.flags.aligned
    if is_image and is_alike and (source.strides[1] == source.itemsize) != (target.strides[1] == target.itemsize):
        extension().rearrange(source, target)
    else:
        np.copyto(target, source)
