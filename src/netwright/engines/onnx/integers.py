"""Dense layers in 8-bit integers, through ONNX Runtime's own operator."""

import numpy as np

from netwright.engines.onnx.writer import Writer
from netwright.graph.model import Array

DOMAIN = "com.microsoft"
_LIMIT, _MIDDLE, _TINY = 127, 128, 1e-30


def integer_product(emit: Writer, x: str, weight: Array) -> str:
    """x times the transposed weight. Each row of either has its own scale, so no sample depends on its batch."""
    steps = np.maximum(np.maximum(weight.max(1), -weight.min(1)), _TINY) / _LIMIT
    whole = emit.constant(np.rint(weight / steps[:, None]).astype(np.int8).T, np.int8)
    largest = emit("Max", emit("ReduceMax", emit("Abs", x), axes=[-1]), emit.number(_TINY))
    step, middle = emit.number(1 / _LIMIT), emit.constant(_MIDDLE, np.uint8)
    rounded = emit("QuantizeLinear", emit("Div", x, largest), step, middle)
    scales = step, emit.constant(steps, np.float32)
    zeros = middle, emit.constant(np.zeros(len(weight)), np.int8)
    return emit("Mul", emit("MatMulIntegerToFloat", rounded, whole, *scales, *zeros, domain=DOMAIN), largest)
