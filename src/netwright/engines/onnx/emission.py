"""A graph as an ONNX model, with its free sizes left free."""

from collections.abc import Mapping

from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from netwright.engines.onnx.primitives import PRIMITIVES
from netwright.engines.onnx.writer import Writer, lengths_name
from netwright.graph.model import Array, Graph, Node, Scan
from netwright.graph.sizes import Shape

OPSET = 17
IR_VERSION = 8


def to_onnx(graph: Graph, weights: Mapping[str, Array]) -> ModelProto:
    emit = Writer(graph)
    outputs = _emit_nodes(emit)
    inputs = [_declared(name, shape) for name, shape in graph.inputs.items()]
    batch = str(next(iter(graph.inputs.values()))[0])
    inputs += [helper.make_tensor_value_info(lengths_name(size), TensorProto.INT64, [batch]) for size in graph.ragged]
    constants = [*emit.constants, *(numpy_helper.from_array(weights[name], name) for name in graph.parameters)]
    body = helper.make_graph(emit.nodes, "netwright", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(body, producer_name="netwright", opset_imports=opsets, ir_version=IR_VERSION)


def _declared(name: str, shape: Shape) -> ValueInfoProto:
    sizes = [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)


def _emit_nodes(emit: Writer) -> list[ValueInfoProto]:
    for node in emit.graph.nodes:
        op = node.op
        results = _scan(op, emit, node) if isinstance(op, Scan) else [PRIMITIVES[type(op)](op, emit, node)]
        emit.nodes += [helper.make_node("Identity", [a], [b]) for a, b in zip(results, node.outputs, strict=True)]
    # A cell may give one value both as a state and as a result, but ONNX wants two names.
    return [_declared(emit("Identity", name), emit.graph.shapes[name]) for name in emit.graph.outputs]


def _scan(op: Scan, emit: Writer, node: Node) -> list[str]:
    inner = Writer(op.body, emit)
    outputs = _emit_nodes(inner)
    body = helper.make_graph(inner.nodes, emit.fresh(), [_declared(*each) for each in op.body.inputs.items()], outputs)
    others = [axis for axis in range(emit.rank(node) - 1) if axis != op.axis]
    leading = emit("Gather", emit("Shape", node.inputs[0]), others)
    zeros = [emit("ConstantOfShape", emit("Concat", leading, [size], axis=0)) for size in op.state_features]  # type: ignore[list-item]
    results = emit.many(
        len(outputs),
        "Scan",
        *zeros,
        *node.inputs,
        body=body,
        num_scan_inputs=len(node.inputs),
        scan_input_axes=[op.axis] * len(node.inputs),
        scan_output_axes=[op.axis] * len(node.outputs),
    )
    return results[op.states :]
