"""Whether a network can read lines at all, and which of its layers do less than they seem to."""

import math

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Pathish, error, has_errors, warning
from netwright.formats.tesseract.layers import FEEDBACK, Layer
from netwright.formats.tesseract.lowering import Lowered, lower
from netwright.formats.tesseract.naming import spec_of
from netwright.formats.tesseract.pixels import MAX_VARIABLE_HEIGHT
from netwright.formats.tesseract.vgsl import with_excerpt
from netwright.graph.model import Graph, Node
from netwright.graph.ops import Lstm
from netwright.graph.sizes import Free

_OUTPUTS = FEEDBACK | {"Softmax", "SoftmaxNoCTC"}


def checked(
    network: Layer, path: Pathish | None, classes: int | None = None, spec: str = "", int8: bool = False
) -> tuple[Lowered, list[Finding]]:
    """Lowers the network, and raises if it has an error. Findings in `spec` get an excerpt of it."""
    try:
        lowered = lower(network, path, int8)
        findings = _output_findings(lowered, path, classes) + _layer_findings(lowered, path)
        findings += _reduction_findings(network, path)
    except NetwrightError as problem:
        findings = list(problem.findings)
    findings = [with_excerpt(finding, spec) for finding in findings]
    if has_errors(findings):
        raise NetwrightError(*findings)
    return lowered, findings


def _output_findings(lowered: Lowered, path: Pathish | None, classes: int | None) -> list[Finding]:
    last = lowered.network.last
    if last.kind not in _OUTPUTS:
        message = f"the network has no output layer: it ends in {spec_of(last)}"
        return [error(path, last.position, message, "End the spec with O1c, after a layer such as Lfys48.")]
    if classes and last.outputs != classes:
        message = f"the last layer has {last.outputs} outputs, but the character set has {classes}"
        return [error(path, last.position, message, "End the spec with O1c, which takes the right number.")]
    rows = lowered.graph.shapes[lowered.graph.outputs[0]][1]
    if rows != 1:
        message = f"the output has a height of {rows}, and its rows are read one after another as a single line"
        return [warning(path, last.position, message, "Summarise the height with a layer such as Lfys48, or use O1c.")]
    return []


def _layer_findings(lowered: Lowered, path: Pathish | None) -> list[Finding]:
    graph = lowered.graph
    findings = [_lstm_finding(graph, node, node.op, path) for node in graph.nodes if isinstance(node.op, Lstm)]
    for _, node in graph.all_nodes():
        if any(name in lowered.weights and not np.isfinite(lowered.weights[name]).all() for name in node.inputs):
            message = f"{node.origin.layer} has weights that are NaN or infinite"
            findings.append(error(path, node.origin.position, message, "Use an earlier checkpoint of this model."))
    return [finding for finding in dict.fromkeys(findings) if finding]


def _reduction_findings(network: Layer, path: Pathish | None) -> list[Finding]:
    """Stock compares a line's height, too, with the reduction along x (input.cpp)."""
    height, reduction = network.first.inputs or MAX_VARIABLE_HEIGHT, _width_reduction(network)
    if reduction <= height:
        return []
    message = f"the network reduces the width by {reduction}, which is more than the input's height of {height}"
    advice = "netwright can run it, but Tesseract reads no line with it. Reduce the width less, or use a higher input."
    return [warning(path, network.first.position, message, advice)]


def _width_reduction(layer: Layer) -> int:
    if layer.kind in ("Maxpool", "Reconfig"):
        return layer.numbers[0]
    return math.prod(map(_width_reduction, layer.children if layer.kind == "Series" else layer.children[:1]))


def _lstm_finding(graph: Graph, node: Node, op: Lstm, path: Pathish | None) -> Finding | None:
    layer, position, length = node.origin.layer, node.origin.position, graph.shapes[node.inputs[0]][op.axis]
    if op.last_only and op.axis == 2 and isinstance(length, Free):
        message = f"{layer} summarises along x, which leaves one step for a whole line of text"
        return error(path, position, message, f"Summarise along y, as {layer.replace('x', 'y')}, or drop the s.")
    if length == 1:
        message = f"{layer} runs over a {'height' if op.axis == 1 else 'width'} of 1, so it has no sequence to follow"
        advice = (
            "Its recurrent weights never get a gradient. netwright trains it all the same, but lstmtraining turns "
            "such weights into NaN and crashes when training stalls."
        )
        if op.axis == 1:
            advice += f" Use {layer.replace('y', 'x').replace('s', '')}, or move it before the height is summarised."
        return warning(path, position, message, advice)
    return None
