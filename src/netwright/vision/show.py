"""`show` for a Caffe net, solver or weights file."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from netwright.diagnostics.findings import NetwrightError, Pathish
from netwright.formats.caffe.data.feed import Feed
from netwright.formats.caffe.definition import LayerDefinition, NetDefinition, State
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.users_code import UsersCode
from netwright.formats.caffe.weights import read_weights
from netwright.graph.sizes import describe
from netwright.graph.summary import Description, LayerSummary, multiplications
from netwright.vision.assumed_sizes import without_data
from netwright.vision.kinds import kind_of
from netwright.vision.load import open_net, states_with_data
from netwright.vision.network import Network

_SEE_CHECK = "`netwright check` says what is missing."


def describe_model(model: Pathish, *, weights: Sequence[Path], code: UsersCode) -> Description:
    if kind_of(path := Path(model)) == "weights":
        return _describe_weights(path)
    net = open_net(path)
    state, assumptions = states_with_data(net)[0], []
    try:
        network = Network(net, state, code, carries_state=False)
    except NetwrightError:
        if not (sources := _unreadable_sources(net, state, code)):
            raise
        if not (assumed := without_data(net, state, code, sources)):
            return _describe_without_sizes(net, state, sources[0])
        network = assumed
        message = "cannot be read here, so the sizes shown are assumed, as far as the file does not give them"
        assumptions.append(sources[0].finding("warning", message, _SEE_CHECK))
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
    return Description(
        facts, list(_layers(lowered)), (*assumptions, *network.feed.faults, *lowered.notes.findings, *findings)
    )


def _unreadable_sources(net: NetDefinition, state: State, code: UsersCode) -> list[LayerDefinition]:
    """Data layers whose files are not there, and those in Python that may not run."""
    unusable = Feed(net, state, 0).unusable

    def is_unreadable(layer: LayerDefinition) -> bool:
        if layer.type == "Python":
            return not code.allows(layer.message.python_param.module)
        return layer.type == "WindowData" or not unusable.isdisjoint(layer.message.top)

    sources = (layer for layer in net.layers if layer.is_in(state) and layer.message.top and not layer.message.bottom)
    return list(filter(is_unreadable, sources))


def _describe_without_sizes(net: NetDefinition, state: State, source: LayerDefinition) -> Description:
    layers, makers = [], dict[str, str]()
    for index, layer in enumerate(layer for layer in net.layers if layer.is_in(state)):
        sources = tuple(dict.fromkeys(makers[name] for name in layer.message.bottom if name in makers))
        layers.append(LayerSummary(str(index), layer.name, (), 0, 0, sources, layer.type))
        makers.update(dict.fromkeys(layer.message.top, str(index)))
    facts = {"file": str(net.path), "phase": str(state), "form": "layers only: sizes and cost need the data"}
    return Description(facts, layers, (source.finding("warning", "cannot be read here", _SEE_CHECK),))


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
