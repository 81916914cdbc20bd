"""Constant folding for exports. ONNX Runtime does this when it loads a model, but other runtimes want plain weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TypeProto, defs, helper, numpy_helper, shape_inference

from netwright.engines.onnx.fusion import Constants, with_fused_scales
from netwright.engines.onnx.portability import constant_shape, copy_node, in_portable_forms

# Sizes and axes are short, and only they decide shapes.
_MOST_VALUES_FOR_INFERENCE = 64
# A larger result is left to the runtime, unless it is no larger than what it is made from.
_MOST_NEW_BYTES = 16 << 20
_ERRORS_ONLY = 3


def fold_constants(model: ModelProto) -> None:
    """Computes all that depends only on weights and fixed sizes, and drops the nodes that only rename."""
    graph, folder = model.graph, _Folder(model)
    del graph.initializer[:]
    folder.fold(graph)
    read = dict.fromkeys(_reads(graph))
    graph.initializer.extend(
        numpy_helper.from_array(folder.constants.pop(name), name) for name in read if name in folder.constants
    )


class _Folder:
    """No two values have the same name, even in a scan's body, so one table serves all graphs."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self._types: dict[str, TypeProto] = {}
        self._joined: dict[str, list[str]] = {}
        self._sources: dict[str, str] = {}
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads, self._options.log_severity_level = 1, _ERRORS_ONLY

    def fold(self, graph: GraphProto) -> None:
        self._types |= {declared.name: declared.type for declared in graph.input}
        kept = []
        for node in graph.node:
            node.input[:] = [self._sources.get(name, name) for name in node.input]
            for body in _bodies(node):
                self.fold(body)
            if node.op_type == "Identity":
                self._sources[node.output[0]] = node.input[0]
            elif (results := self._results(node)) is not None:
                self.constants.update(zip(node.output, results, strict=True))
            else:
                self._settle_shape(node)
                self._infer_types(node)
                kept.append(node)
        sources = [self._sources.get(output.name, output.name) for output in graph.output]
        for output, source in zip(graph.output, sources, strict=True):
            declared = output.type.tensor_type.shape.dim
            for dim, size in zip(declared, self._sizes(source) or (), strict=False):
                if size is not None:
                    dim.dim_value = size
        nodes = with_fused_scales(
            _needed(kept, sources), sources, self.constants, lambda name: len(self._sizes(name) or ())
        )
        nodes = list(in_portable_forms(nodes, self.constants, self._sizes))
        nodes = _with_output_names(nodes, sources, [output.name for output in graph.output], self.constants)
        del graph.node[:]
        graph.node.extend(nodes)

    def _results(self, node: NodeProto) -> list[NDArray[Any]] | None:
        """None if they are known only at run time."""
        if node.op_type == "Shape":
            limits = {attribute.name: attribute.i for attribute in node.attribute}
            sizes = (self._sizes(node.input[0]) or [])[limits.get("start") : limits.get("end")]
            return [np.array(sizes, np.int64)] if sizes and None not in sizes else None
        names = list(dict.fromkeys(filter(None, node.input)))
        if _bodies(node) or not all(name in self.constants for name in names):
            return None
        inputs = [helper.make_value_info(name, self._type(name)) for name in names]
        graph = helper.make_graph([node], "fold", inputs, list(map(helper.make_empty_tensor_value_info, node.output)))
        model = helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version)
        session = onnxruntime.InferenceSession(model.SerializeToString(), self._options, ["CPUExecutionProvider"])
        results = session.run(None, {name: self.constants[name] for name in names})
        growth = sum(result.nbytes for result in results) - sum(self.constants[name].nbytes for name in names)
        return results if growth <= _MOST_NEW_BYTES else None

    def _settle_shape(self, node: NodeProto) -> None:
        if node.op_type == "Concat":
            self._joined[node.output[0]] = list(node.input)
        parts = self._joined.get(node.input[1]) if node.op_type == "Reshape" else None
        if parts and (shape := constant_shape(parts, self.constants, self._sizes)):
            node.input[1] = f"{node.output[0]}.shape"
            self.constants[node.input[1]] = np.array(shape, np.int64)

    def _infer_types(self, node: NodeProto) -> None:
        names = list(filter(None, node.input))
        if _bodies(node) or not all(name in self._types or name in self.constants for name in names):
            return
        short = (name for name in names if name in self.constants)
        short = (name for name in short if self.constants[name].size <= _MOST_VALUES_FOR_INFERENCE)
        self._types |= shape_inference.infer_node_outputs(
            defs.get_schema(node.op_type, self._model.opset_import[0].version),
            node,
            {"": TypeProto()} | {name: self._type(name) for name in names},
            {name: numpy_helper.from_array(self.constants[name]) for name in short},
        )

    def _type(self, name: str) -> TypeProto:
        if name not in self.constants:
            return self._types.get(name, TypeProto())
        values = self.constants[name]
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)

    def _sizes(self, name: str) -> list[int | None] | None:
        tensor = self._type(name).tensor_type
        if not tensor.HasField("shape"):
            return None
        return [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]


def _bodies(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _reads(graph: GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from _inputs(node)


def _inputs(node: NodeProto) -> list[str]:
    """With what its bodies take from around it."""
    return [*node.input, *(name for body in _bodies(node) for name in _reads(body))]


def _needed(nodes: list[NodeProto], outputs: list[str]) -> list[NodeProto]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(_inputs(node))
            kept.append(node)
    return kept[::-1]


def _with_output_names(
    nodes: list[NodeProto], sources: list[str], names: list[str], constants: Constants
) -> list[NodeProto]:
    """The node that makes an output gives it its name. Only where there is no such node is it copied."""
    renamable = {name for node in nodes for name in node.output}
    renamable -= {name for node in nodes for body in _bodies(node) for name in _reads(body)}
    renamed: dict[str, str] = {}
    copies = []
    for source, name in zip(sources, names, strict=True):
        if source in renamable and source not in renamed:
            renamed[source] = name
        else:
            copies.append(copy_node(source, name, constants))
    for node in (*nodes, *copies):
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    return [*nodes, *copies]
