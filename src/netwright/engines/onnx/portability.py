"""For exports: forms that mean the same in ONNX, and that a runtime with fixed shapes, such as OpenCV 4, can read."""

from collections.abc import Callable, Iterator

import numpy as np
from onnx import NodeProto, helper

from netwright.engines.onnx.fusion import Constants

# A value's sizes, with None for those that are free. None if not even its rank is known.
SizesOf = Callable[[str], list[int | None] | None]
_BROADCASTING = ("Add", "Sub", "Mul", "Div")
_LARGEST_IDENTITY_MATRIX = 64


def constant_shape(parts: list[str], constants: Constants, sizes_of: SizesOf) -> list[int] | None:
    """For a Reshape to these parts end to end. If only one size is unknown, -1 can stand for it."""
    if any(name not in constants and sizes_of(name) != [1] for name in parts):
        return None
    sizes = [size for name in parts for size in (constants[name].tolist() if name in constants else [-1])]
    return sizes if sizes.count(-1) == 1 else None


def in_portable_forms(nodes: list[NodeProto], constants: Constants, sizes_of: SizesOf) -> Iterator[NodeProto]:
    for node in nodes:
        result = node.output[0]
        if node.op_type in _BROADCASTING and len(sizes_of(result) or ()) > 1:
            # OpenCV 4 takes a vector for a column.
            for index, name in enumerate(node.input):
                if name in constants and constants[name].ndim == 1:
                    node.input[index] = row = f"{name}.row"
                    constants[row] = constants[name].reshape(1, -1)
        if node.op_type == "Shape" and node.attribute and (sizes := sizes_of(node.input[0])):
            # It also ignores `start` and `end`.
            limits = {attribute.name: attribute.i for attribute in node.attribute}
            constants[f"{result}.axes"] = np.arange(len(sizes), dtype=np.int64)[limits.get("start") : limits.get("end")]
            yield helper.make_node("Shape", node.input, [f"{result}.all"])
            node = helper.make_node("Gather", [f"{result}.all", f"{result}.axes"], [result])
        yield node


def copy_node(source: str, name: str, constants: Constants) -> NodeProto:
    """OpenCV 4 loses an output that is a constant, such as a detector's anchors, unless a product gives it."""
    values = constants.get(source)
    if (
        values is None
        or values.ndim < 2
        or values.shape[-2] > _LARGEST_IDENTITY_MATRIX
        or not np.isfinite(values).all()
    ):
        return helper.make_node("Identity", [source], [name])
    constants[f"{source}.identity"] = np.eye(values.shape[-2], dtype=values.dtype)[(None,) * (values.ndim - 2)]
    return helper.make_node("MatMul", [f"{source}.identity", source], [name])
