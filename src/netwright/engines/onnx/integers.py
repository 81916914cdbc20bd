"""Dense layers in 8-bit integers, through ONNX Runtime's own operator."""

from functools import cache

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from netwright.engines.onnx.writer import Writer
from netwright.graph.model import Array

DOMAIN = "com.microsoft"
_LIMIT, _MIDDLE, _TINY = 127, 128, 1e-30


def integer_product(emit: Writer, x: str, weight: Array) -> str:
    """x times the transposed weight. Each row of either has its own scale, so no sample depends on its batch."""
    steps = np.maximum(np.maximum(weight.max(1), -weight.min(1)), _TINY) / _largest_weight()
    whole = emit.constant(np.rint(weight / steps[:, None]).astype(np.int8).T, np.int8)
    largest = emit("Max", emit("ReduceMax", emit("Abs", x), axes=[-1]), emit.number(_TINY))
    step, middle = emit.number(1 / _LIMIT), emit.constant(_MIDDLE, np.uint8)
    rounded = emit("QuantizeLinear", emit("Div", x, largest), step, middle)
    scales = step, emit.constant(steps, np.float32)
    return emit("Mul", emit("MatMulIntegerToFloat", rounded, whole, *scales, middle, domain=DOMAIN), largest)


@cache
def _largest_weight() -> int:
    """An x86 processor without VNNI adds two products in 16 bits, which leaves the weights only seven."""
    import onnxruntime

    size, declare = 64, helper.make_tensor_value_info
    weight = numpy_helper.from_array(np.full((size, size), _LIMIT, np.int8), "weight")
    ends = [declare("x", TensorProto.UINT8, None)], [declare("y", TensorProto.INT32, None)]
    graph = helper.make_graph([helper.make_node("MatMulInteger", ["x", "weight"], ["y"])], "probe", *ends, [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    sums = (session.run(None, {"x": np.full((rows, size), 255, np.uint8)})[0] for rows in (1, size))
    return _LIMIT if all((total == size * 255 * _LIMIT).all() for total in sums) else _LIMIT // 2
