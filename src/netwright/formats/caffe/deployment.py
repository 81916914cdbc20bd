"""The part of a net that makes some blobs, without the data layers, losses and all else that they do not need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from netwright.diagnostics.findings import failure
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.caffe.definition import LayerDefinition, NetDefinition, State
from netwright.formats.caffe.layer import LAYER_TYPES, Sizes
from netwright.formats.caffe.layers.endpoints import SOURCES, declared_shapes
from netwright.formats.caffe.schema import MESSAGES


def predictions(net: NetDefinition, state: State) -> list[str]:
    """The net's outputs. For a loss or an accuracy, what it judges."""
    layers = [layer for layer in net.layers if layer.is_in(state)]
    unread: dict[str, str] = {}
    for layer in layers:
        message = layer.message
        unread = {name: shown for name, shown in unread.items() if name not in message.bottom}
        if _judges(layer):
            unread[f"judged by {layer.name}"] = message.bottom[0]
        elif layer.type not in SOURCES:
            unread.update(zip(message.top, message.top, strict=True))
    return sorted(set(unread.values()))


def needed_for(net: NetDefinition, state: State, blobs: Sequence[str]) -> tuple[NetDefinition, list[str]]:
    """With the names of the inputs that are read, in the file's order."""
    layers = [layer for layer in net.layers if layer.is_in(state)]
    known = [top for layer in layers for top in layer.message.top]
    if not blobs:
        advice = (
            "Name the blobs that you want, with --blobs. Layers that need a stage are left out, so remove that rule."
        )
        raise failure(net.path, None, f"has no outputs in the {state} phase", advice)
    if unknown := next((name for name in blobs if name not in known), None):
        advice = did_you_mean(unknown, known, "`netwright show` lists the layers.")
        raise failure(net.path, None, f'has no blob "{unknown}" in the {state} phase', advice)
    needed, kept = set(blobs), []
    for layer in reversed(layers):
        if not needed.isdisjoint(layer.message.top):
            needed.update(layer.message.bottom)
            kept.append(layer)
    inputs = [top for layer in kept[::-1] if layer.type in SOURCES for top in layer.message.top if top in needed]
    return replace(net, layers=tuple(kept[::-1])), inputs


def declared_inputs(net: NetDefinition) -> dict[str, Sizes]:
    layers = (layer for layer in net.layers if layer.message.input_param.shape or layer.type == "MemoryData")
    return dict(pair for layer in layers for pair in zip(layer.message.top, declared_shapes(layer), strict=False))


def has_loss(net: NetDefinition, state: State) -> bool:
    return any(_is_loss(layer) or any(layer.message.loss_weight) for layer in net.layers if layer.is_in(state))


def fed_with(net: NetDefinition, shapes: Mapping[str, Sizes]) -> NetDefinition:
    """Data layers become Input layers of these shapes. Shapes that the file declares stay: weights depend on them."""

    def as_input(layer: LayerDefinition) -> LayerDefinition:
        if layer.type not in SOURCES or (layer.type == "Input" and layer.message.input_param.shape):
            return layer
        tops = [top for top in layer.message.top if top in shapes]
        settings = {"shape": [{"dim": shapes[top]} for top in tops]}
        message = MESSAGES["LayerParameter"](name=layer.name, type="Input", top=tops, input_param=settings)
        return replace(layer, message=message)

    return replace(net, layers=tuple(map(as_input, net.layers)))


def _judges(layer: LayerDefinition) -> bool:
    is_python_loss = layer.type == "Python" and any(layer.message.loss_weight)
    return bool(layer.message.bottom) and (
        _is_loss(layer) or is_python_loss or layer.type in ("Accuracy", "SegAccuracy")
    )


def _is_loss(layer: LayerDefinition) -> bool:
    return layer.type in LAYER_TYPES and LAYER_TYPES[layer.type].is_loss
