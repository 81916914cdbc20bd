"""`show` for a Caffe net, solver or weights file."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from netwright.diagnostics.findings import Pathish
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.users_code import UsersCode
from netwright.formats.caffe.weights import read_weights
from netwright.graph.sizes import describe
from netwright.graph.summary import Description, LayerSummary, multiplications
from netwright.vision.kinds import kind_of
from netwright.vision.load import open_net, states_with_data
from netwright.vision.network import Network


def describe_model(model: Pathish, *, weights: Sequence[Path], code: UsersCode) -> Description:
    if kind_of(path := Path(model)) == "weights":
        return _describe_weights(path)
    net = open_net(path)
    network = Network(net, states_with_data(net)[0], code, carries_state=False)
    lowered, findings = network.first, network.weights_from(weights)[1] if weights else []
    facts = {
        "file": str(net.path),
        "name": net.message.name or "none",
        "phase": str(network.state),
        "inputs": ", ".join(f"{name} ({describe(shape)})" for name, shape in lowered.inputs.items()) or "none",
        "outputs": ", ".join(lowered.outputs) or "none",
        **({"weights": ", ".join(map(str, weights))} if weights else {}),
        "cost": "for one sample",
    }
    return Description(facts, list(_layers(lowered)), (*network.feed.faults, *lowered.notes.findings, *findings))


def _layers(lowered: Lowered) -> Iterator[LayerSummary]:
    graph, makers = lowered.graph, dict[str, str]()
    for index, layer in enumerate(lowered.layers):
        yield LayerSummary(
            str(index),
            layer.definition.name,
            graph.shapes[layer.tops[0]][1:] if layer.tops else (),
            sum(math.prod(slot.shape) for slot in layer.slots if slot.is_owner and not slot.is_statistic),
            sum(multiplications(graph, node, {}) for node in graph.nodes[layer.nodes]),
            tuple(dict.fromkeys(makers[value] for value in layer.bottoms)),
            layer.definition.type,
        )
        makers.update(dict.fromkeys(layer.tops, str(index)))


def _describe_weights(path: Path) -> Description:
    layers = []
    for index, (name, blobs) in enumerate(read_weights(path).layers.items()):
        count = sum(values.size for values in blobs.values())
        shapes = ", ".join(describe(values.shape) or "1" for values in blobs.values())
        layers.append(LayerSummary(str(index), name, (), count, 0, (), shapes))
    return Description({"file": str(path), "form": "weights only: outputs and cost need the prototxt"}, layers)
