"""A graph as an ONNX model, with its free sizes left free."""

import json
from collections.abc import Collection, Mapping, Sequence

from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from netwright.diagnostics.findings import failure
from netwright.engines.onnx import integers
from netwright.engines.onnx.primitives import PRIMITIVES
from netwright.engines.onnx.writer import Writer, lengths_name
from netwright.graph.model import Array, Graph, Node, Scan
from netwright.graph.sizes import Shape

OPSET = 17
IR_VERSION = 8
_MOST_BYTES = 2_100_000_000


def to_onnx(
    graph: Graph,
    weights: Mapping[str, Array],
    names: Sequence[str] = (),
    metadata: Mapping[str, str] | None = None,
    *,
    indices: Collection[str] = (),
    int8: bool = False,
    portable: bool = False,
) -> ModelProto:
    """`names` are for the outputs. The inputs among `indices` are int64. Only ONNX Runtime runs an `int8` model."""
    emit = Writer(graph)
    emit.rounded_weights = weights if int8 else {}
    emit.portable = portable
    outputs = _emit_nodes(emit)
    for output, name in zip(outputs, names, strict=False):
        emit.nodes.append(helper.make_node("Identity", [output.name], [name]))
        output.name = name
    inputs = [_declared(emit, name, shape) for name, shape in graph.inputs.items()]
    for declared in inputs:
        if declared.name in indices:
            declared.type.tensor_type.elem_type = TensorProto.INT64
    for size in graph.ragged:
        batch = str(next(iter(graph.inputs.values()))[0])
        inputs.append(helper.make_tensor_value_info(lengths_name(size), TensorProto.INT64, [batch]))
    kept = [name for name in graph.parameters if name in emit.read]
    constants = [*emit.constants, *(numpy_helper.from_array(weights[name], name) for name in kept)]
    body = helper.make_graph(emit.nodes, "netwright", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", OPSET), *[helper.make_opsetid(integers.DOMAIN, 1)] * int8]
    model = helper.make_model(body, producer_name="netwright", opset_imports=opsets, ir_version=IR_VERSION)
    helper.set_model_props(model, dict(metadata or {}))
    return model


def serialised(graph: Graph, weights: Mapping[str, Array]) -> bytes:
    """For a session of ONNX Runtime."""
    _require_room(sum(weights[name].nbytes for name in graph.parameters))
    return to_onnx(graph, weights).SerializeToString()


def exported(
    graph: Graph,
    weights: Mapping[str, Array],
    names: Sequence[str] = (),
    facts: Mapping[str, object] | None = None,
    indices: Collection[str] = (),
) -> bytes:
    """For any runtime, with its constants folded. Each of `facts` goes into the metadata as JSON."""
    from netwright.engines.onnx.folding import fold_constants  # which loads ONNX Runtime

    _require_room(sum(weights[name].nbytes for name in graph.parameters))
    metadata = {name: json.dumps(value, ensure_ascii=False) for name, value in (facts or {}).items()}
    fold_constants(model := to_onnx(graph, weights, names, metadata, indices=indices, portable=True))
    _require_room(sum(len(tensor.raw_data) for tensor in model.graph.initializer))
    return model.SerializeToString()


def _require_room(size: int) -> None:
    if size > _MOST_BYTES:
        message = f"the network has {size / 1e9:.1f} GB of weights, and an ONNX file holds 2 GB"
        raise failure(None, None, message, "Run it with --device cuda, or through to_torch().")


def _declared(emit: Writer, name: str, shape: Shape) -> ValueInfoProto:
    sizes: list[int | str | None] = [size if isinstance(size, int) else str(size) for size in shape]
    if emit.open_sizes:
        named = (emit.graph.open_axes or {}).get(name)
        sizes = [None if named is None else named.get(axis, size) for axis, size in enumerate(sizes)]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)


def _emit_nodes(emit: Writer) -> list[ValueInfoProto]:
    for node in emit.graph.nodes:
        op = node.op
        results = _scan(op, emit, node) if isinstance(op, Scan) else PRIMITIVES[type(op)](op, emit, node)
        results = [results] if isinstance(results, str) else results
        emit.rename(results, node.outputs)
    # A cell may give one value both as a state and as a result, but ONNX wants two names.
    return [_declared(emit, emit("Identity", name), emit.graph.shapes[name]) for name in emit.graph.outputs]


def _scan(op: Scan, emit: Writer, node: Node) -> list[str]:
    inner, carried = Writer(op.body, emit), op.states * op.carried
    # A body sees the values around it, so what it takes whole is none of its inputs.
    whole = list(op.body.inputs)[op.states : op.states + op.whole]
    inner.rename(node.inputs[carried : carried + op.whole], whole)
    outputs = _emit_nodes(inner)
    inputs = [_declared(inner, name, shape) for name, shape in op.body.inputs.items() if name not in whole]
    body = helper.make_graph(inner.nodes, emit.fresh(), inputs, outputs)
    others = [axis for axis in range(len(emit.graph.shapes[node.inputs[-1]]) - 1) if axis != op.axis]
    leading, sequences = emit("Gather", emit("Shape", node.inputs[-1]), others), node.inputs[carried + op.whole :]
    zeros = [emit("ConstantOfShape", emit("Concat", leading, [size], axis=0)) for size in op.state_features]  # type: ignore[list-item]
    results = emit.many(
        len(outputs),
        "Scan",
        *(node.inputs[:carried] or zeros),
        *sequences,
        body=body,
        num_scan_inputs=len(sequences),
        scan_input_axes=[op.axis] * len(sequences),
        scan_output_axes=[op.axis] * (len(outputs) - op.states),
    )
    return results[op.states :] + results[:carried]
