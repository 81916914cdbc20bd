"""`export` for a Caffe net: one ONNX file, with the batch and the spatial sizes free."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, failure, warning
from netwright.engines.onnx.emission import serialised
from netwright.formats.caffe.data.transform import preparation
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph.hosting import Host, pruned
from netwright.graph.model import Graph
from netwright.graph.sizes import describe, known
from netwright.vision.load import open_net
from netwright.vision.model import Excerpt, trained_weights

_RUN_IT = "`netwright caffe run` runs the whole net."


def export_model(model: Pathish, *, weights: Sequence[Path], code: UsersCode) -> tuple[list[bytes], list[Finding]]:
    excerpt = Excerpt.of(open_net(Path(model)), (), code)
    network = excerpt.network()
    (values, findings), lowered = trained_weights(network, weights), network.first
    graph, names = _before_hosts(excerpt.graph(network), lowered, findings)
    if not graph.nodes:
        raise failure(model, None, "has nothing that ONNX can express before its first layer in Python", _RUN_IT)
    for layer in lowered.notes.size_bound[:1]:
        sizes = ", ".join(map(describe, graph.inputs.values()))
        message = f"depends on the size of the input, so the file takes only {sizes}"
        findings.append(layer.finding("warning", message, "For another size, change the prototxt and export again."))
        graph = replace(graph, open_axes={name: {} for name in graph.inputs})
    return [serialised(graph, values, names, _facts(excerpt, lowered))], findings


def _facts(excerpt: Excerpt, lowered: Lowered) -> dict[str, object]:
    """Only a data layer says how images are prepared. A deploy file leaves that to its scripts."""
    images = (layer for layer in excerpt.definition.layers if layer.type in ("Data", "ImageData"))
    prepared = {layer.message.top[0]: preparation(layer) for layer in images}
    shapes = {name: list(known(lowered.graph.shapes[lowered.blobs[name]])) for name in excerpt.inputs}
    preprocessing = {name: prepared.get(name) for name in excerpt.inputs}
    return {"toolkit": "caffe", "shapes": shapes, "preprocessing": preprocessing}


def _before_hosts(graph: Graph, lowered: Lowered, findings: list[Finding]) -> tuple[Graph, list[str]]:
    """What does not depend on a host node, and the names of its outputs."""
    blobs = {top: name for layer in lowered.layers for top, name in zip(layer.tops, layer.definition.message.top)}  # noqa: B905
    beyond: set[str] = set()
    handed_on: list[str] = []
    for node in graph.nodes:
        if isinstance(node.op, Host) or not beyond.isdisjoint(node.inputs):
            blob_inputs = [name for name in node.inputs if name in blobs and name not in (*beyond, *graph.inputs)]
            if beyond.isdisjoint(node.inputs):
                listed = ", ".join(f'"{blobs[name]}"' for name in blob_inputs) or "nothing of it"
                message = f"{node.origin.layer} has no form in ONNX, so the file stops before it and gives {listed}"
                findings.append(warning(lowered.layers[0].definition.path, node.origin.position, message, _RUN_IT))
            handed_on += blob_inputs
            beyond.update(node.outputs)
    outputs = list(dict.fromkeys(name for name in (*graph.outputs, *handed_on) if name not in beyond))
    names: list[str] = []
    for name in map(blobs.__getitem__, outputs):
        while name in (*graph.inputs, *names):  # after a layer that works in place
            name += "_out"
        names.append(name)
    return pruned(graph, outputs), names
