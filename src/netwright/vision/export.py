"""`export` for a Caffe net: one ONNX file, with the batch free, and the spatial sizes too unless they are fixed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from netwright.diagnostics.findings import Finding, Pathish, failure, note
from netwright.engines.onnx.detection import has_onnx_form
from netwright.engines.onnx.emission import exported
from netwright.formats.caffe.data.transform import preparation
from netwright.formats.caffe.layers.endpoints import LABEL_MAP_SOURCES
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph.axes import Crop, Positions
from netwright.graph.hosting import Host, pruned
from netwright.graph.model import Graph
from netwright.graph.sizes import describe, known
from netwright.vision.load import open_net
from netwright.vision.model import Excerpt, trained_weights
from netwright.vision.network import Shapes

_READING_SIZES = (Crop, Positions)
_RUN_IT = "`netwright caffe run` runs the whole net."


def export_model(
    model: Pathish,
    *,
    weights: Sequence[Path],
    code: UsersCode,
    size: tuple[int, int] | None = None,
    blobs: Sequence[str] = (),
) -> tuple[list[bytes], list[Finding]]:
    """`size` is the images' height and width. `blobs` are the outputs, by default the net's own."""
    excerpt = Excerpt.of(open_net(Path(model)), blobs, code)
    if blobs and set(blobs) <= set(excerpt.inputs):
        message = f'has "{blobs[0]}" as an input, so there is nothing to compute for it'
        raise failure(model, None, message, "Give --blobs the tops of later layers, or leave it out.")
    network = excerpt.network()
    values, findings = trained_weights(network, weights)
    lowered = network.at(_resized_inputs(excerpt, network.first, size)) if size else network.first
    graph = pruned(lowered.graph, (lowered.blobs[name] for name in excerpt.blobs))
    graph, names = _before_hosts(graph, lowered, findings)
    if not graph.nodes:
        raise failure(model, None, "has no layer that ONNX can express on the way to these blobs", _RUN_IT)
    findings += _remarks(lowered, graph)
    is_detector = any(isinstance(node.op, Host) for node in graph.nodes)  # which has had its own note
    if not (size or is_detector) and (
        node := next((node for node in graph.nodes if isinstance(node.op, _READING_SIZES)), None)
    ):
        message = f"{node.origin.layer} reads the input's size at run time, which OpenCV 4 cannot do"
        findings.append(note(model, node.origin.position, message, "For that, add --size."))
    if size:
        graph = replace(graph, open_axes={name: {0: "batch"} for name in graph.inputs})
    for layer in lowered.notes.size_bound[:1]:
        sizes = ", ".join(map(describe, graph.inputs.values()))
        message = f"depends on the size of the input, so the file takes only {sizes}"
        findings.append(layer.finding("warning", message, "For another size, export again with --size."))
        graph = replace(graph, open_axes={name: {} for name in graph.inputs})
    return [exported(graph, values, names, _facts(excerpt, lowered))], findings


def _resized_inputs(excerpt: Excerpt, lowered: Lowered, size: tuple[int, int]) -> Shapes:
    """The first image, and the inputs that have its size."""
    images = {name: shape for name, shape in lowered.inputs.items() if len(shape) == 4}
    if not images:
        raise failure(excerpt.definition.path, None, "has no input with a height and a width", "Leave --size out.")
    declared = next(iter(images.values()))[2:]
    return {name: (*shape[:2], *size) for name, shape in images.items() if shape[2:] == declared}


def _remarks(lowered: Lowered, graph: Graph) -> list[Finding]:
    findings = []
    exported_values = {name for node in graph.nodes for name in node.outputs}
    for layer in (layer for layer in lowered.layers if not exported_values.isdisjoint(layer.tops)):
        definition = layer.definition
        if definition.message.dropout_param.sample_weights_test:
            message = "draws at random in testing, but the file gives its mean"
            findings.append(definition.finding("warning", message, _RUN_IT))
        if definition.type == "DetectionOutput":
            bottoms = ",".join(definition.message.bottom[:3])
            advice = f"There, use netwright.dnn, or export with --size and --blobs {bottoms}."
            findings.append(
                definition.finding("note", "is beyond OpenCV 4, which lacks ONNX's NonMaxSuppression", advice)
            )
    return findings


def _facts(excerpt: Excerpt, lowered: Lowered) -> dict[str, object]:
    """Only a data layer says how images are prepared. A deploy file leaves that to its scripts."""
    images = (layer for layer in excerpt.definition.layers if layer.type in ("Data", "ImageData", *LABEL_MAP_SOURCES))
    prepared = {layer.message.top[0]: preparation(layer) for layer in images}
    shapes = {name: list(known(lowered.graph.shapes[lowered.blobs[name]])) for name in excerpt.inputs}
    preprocessing = {name: prepared.get(name) for name in excerpt.inputs}
    return {"toolkit": "caffe", "shapes": shapes, "preprocessing": preprocessing}


def _before_hosts(graph: Graph, lowered: Lowered, findings: list[Finding]) -> tuple[Graph, list[str]]:
    """What does not depend on a host node without a form in ONNX, and the names of its outputs."""
    blobs = {top: name for layer in lowered.layers for top, name in zip(layer.tops, layer.definition.message.top)}  # noqa: B905
    beyond: set[str] = set()
    handed_on: list[str] = []
    needed = {name for node in graph.nodes for name in node.outputs}
    for layer in (layer for layer in lowered.layers if not needed.isdisjoint(layer.tops)):
        operations = (node.op for node in lowered.graph.nodes[layer.nodes])
        follows_a_host = not beyond.isdisjoint(layer.bottoms)
        if follows_a_host or any(isinstance(op, Host) and not has_onnx_form(op) for op in operations):
            bottoms = [name for name in layer.bottoms if name in needed and name not in beyond]
            if not follows_a_host:
                listed = ", ".join(f'"{blobs[name]}"' for name in bottoms) or "nothing of it"
                message = f"has no form in ONNX, so the file stops before it and gives {listed}"
                findings.append(layer.definition.finding("warning", message, _RUN_IT))
            handed_on += bottoms
            beyond.update(layer.tops)
    outputs = list(dict.fromkeys(name for name in (*graph.outputs, *handed_on) if name not in beyond))
    names: list[str] = []
    for name in map(blobs.__getitem__, outputs):
        while name in (*graph.inputs, *names):  # after a layer that works in place
            name += "_out"
        names.append(name)
    return pruned(graph, outputs), names
