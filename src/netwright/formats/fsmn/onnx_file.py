"""FunASR's exported ONNX files, with or without caches, as the state dict that they were made from.

The export keeps the names of biases and filters, but not those of matrices, which are known by their order.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import numpy_helper

from netwright.diagnostics.findings import failure
from netwright.files.reading import read_bytes
from netwright.formats.fsmn.layers import FIRST_LAYER, Tensors
from netwright.formats.fsmn.state_dict import MAX_MODEL_BYTES

_ARITHMETIC = ("MatMul", "Add", "Relu", "Conv", "Softmax")
_REARRANGING = (
    *("Constant", "ConstantOfShape", "Identity", "Cast", "Shape", "Gather", "Slice", "Concat", "Pad"),
    *("Squeeze", "Unsqueeze", "Transpose", "Reshape"),
)
_ADVICE = "Give the model.pt, or the model.onnx that FunASR exports from it."


@dataclass(frozen=True)
class OnnxFile:
    """`initialisers` has the file's name for each of the `tensors`."""

    content: bytes
    tensors: Tensors
    initialisers: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> "OnnxFile":
        content = read_bytes(path, MAX_MODEL_BYTES)
        try:
            graph = onnx.load_model_from_string(content).graph
            _require_plain(path, graph)
            stored = {tensor.name: tensor for tensor in graph.initializer}
            names = _initialisers(graph, stored)
            tensors = {name: _as_in_torch(numpy_helper.to_array(stored[own])) for name, own in names.items()}
        except (DecodeError, ValueError, TypeError, LookupError):
            raise failure(path, None, "is not a whole ONNX file of an FSMN model", _ADVICE) from None
        return cls(content, tensors, names)

    def with_tensors(self, tensors: Tensors, outputs: int) -> bytes:
        """The same graph, so whatever ran the old file runs the new one."""
        model = onnx.load_model_from_string(self.content)
        names = {own: name for name, own in self.initialisers.items()}
        for tensor in model.graph.initializer:
            if tensor.name in names:
                tensor.CopyFrom(numpy_helper.from_array(_as_in_torch(tensors[names[tensor.name]]), tensor.name))
        for size in model.graph.output[0].type.tensor_type.shape.dim[-1:]:
            size.dim_value = outputs
        del model.graph.value_info[:]  # which may state the old number of outputs
        return model.SerializeToString()


def _require_plain(path: Path, graph: onnx.GraphProto) -> None:
    kinds = [str(node.op_type) for node in graph.node]
    if any("Quantize" in kind for kind in kinds):
        raise failure(path, None, "is quantised", _ADVICE)
    if other := next((kind for kind in kinds if kind not in (*_ARITHMETIC, *_REARRANGING)), None):
        raise failure(path, None, f"has the operator {other[:50]}, which FunASR's FSMN has not", _ADVICE)
    if any(tensor.data_location == tensor.EXTERNAL for tensor in graph.initializer):
        raise failure(path, None, "keeps its weights in another file", _ADVICE)


def _initialisers(graph: onnx.GraphProto, stored: dict[str, onnx.TensorProto]) -> dict[str, str]:
    names = {name: name for name in stored if name.endswith((".linear.bias", "left.weight", "right.weight"))}
    matrices = [node.input[1] for node in graph.node if node.op_type == "MatMul"]
    first = [name for name in names if name.endswith(f"{FIRST_LAYER}.bias")][0]  # noqa: RUF015
    prefix = first.removesuffix(f"{FIRST_LAYER}.bias")
    blocks = [f"fsmn.{number}.{part}" for number in range(len(matrices) // 2 - 2) for part in ("linear", "affine")]
    layers = ["in_linear1", "in_linear2", *blocks, "out_linear1", "out_linear2"]
    return names | {f"{prefix}{layer}.linear.weight": own for layer, own in zip(layers, matrices, strict=True)}


def _as_in_torch(values: NDArray[Any]) -> NDArray[Any]:
    """And back: a matrix is stored transposed."""
    return np.ascontiguousarray(values.T if values.ndim == 2 else values)
