"""A decoder's primitives in ONNX."""

import math
from collections.abc import Callable
from typing import Any

from netwright.engines.onnx.writer import Writer
from netwright.graph import attention
from netwright.graph.model import Node
from netwright.graph.ops import Op


def _lstm_cell(op: attention.LstmCell, emit: Writer, node: Node) -> list[str]:
    gates, cell = node.inputs
    admit, keep, candidate, reveal = emit.many(4, "Split", gates, axis=-1)
    admitted = emit("Mul", emit("Sigmoid", admit), emit("Tanh", candidate))
    cell = emit("Add", emit("Mul", emit("Sigmoid", keep), cell), admitted)
    return [emit("Mul", emit("Sigmoid", reveal), emit("Tanh", cell)), cell]


def _attend(op: attention.Attend, emit: Writer, node: Node) -> list[str]:
    keys, values, queries = node.inputs
    is_single = len(emit.graph.shapes[queries]) == 2
    queries = emit("Unsqueeze", queries, [1]) if is_single else queries
    scores = emit("MatMul", queries, emit("Transpose", keys, perm=[0, 2, 1]))
    if lengths := emit.lengths(node, 1):
        scores = emit("Where", emit("Less", emit.positions(keys, 1), lengths), scores, emit.number(-math.inf))
    weights = emit("Softmax", scores, axis=2)
    results = [emit("MatMul", weights, values), weights]
    return [emit("Squeeze", each, [1]) for each in results] if is_single else results


PRIMITIVES: dict[type[Op], Callable[[Any, Writer, Node], str | list[str]]] = {
    attention.LstmCell: _lstm_cell,
    attention.Attend: _attend,
}
