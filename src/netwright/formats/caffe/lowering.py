"""A net in one state, at one size of input, as a graph.

Unless a layer is `size_bound`, the nodes are the same at every size, so lowering again is the check of that size.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from netwright.diagnostics.findings import NetwrightError, counted, has_errors
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.caffe import layers as _every_layer_type  # noqa: F401
from netwright.formats.caffe.definition import LayerDefinition, NetDefinition
from netwright.formats.caffe.forks import fork_refusal
from netwright.formats.caffe.layer import LAYER_TYPES, MANY, MAX_VALUES, Layer, LayerType, Notes, Setting, Sizes, Slot
from netwright.formats.caffe.layers.endpoints import TRANSFORMING
from netwright.formats.caffe.schema import MESSAGES, Message
from netwright.formats.caffe.text import UNKNOWN_FIELD_ADVICE
from netwright.graph.builder import Builder
from netwright.graph.model import Graph, Origin
from netwright.graph.sizes import describe, known

_MOST_FINDINGS = 50


@dataclass(frozen=True)
class LoweredLayer:
    """`bottoms` and `tops` are values of the graph, and `nodes` is the layer's stretch of it."""

    definition: LayerDefinition
    bottoms: tuple[str, ...]
    tops: tuple[str, ...]
    nodes: slice
    slots: tuple[Slot, ...]

    def named_tops(self) -> Iterator[tuple[str, str]]:
        return zip(self.definition.message.top, self.tops, strict=False)  # a loss's top need not be named

    def named_bottoms(self) -> Iterator[tuple[str, str]]:
        return zip(self.definition.message.bottom, self.bottoms, strict=True)


@dataclass(frozen=True)
class Lowered:
    """`blobs` has each name's last value. `outputs` are the names that no layer reads, and `losses` weigh values."""

    graph: Graph
    layers: tuple[LoweredLayer, ...]
    blobs: Mapping[str, str]
    outputs: tuple[str, ...]
    losses: Mapping[str, float]
    notes: Notes

    def shape(self, blob: str) -> Sizes:
        return known(self.graph.shapes[self.blobs[blob]])

    @cached_property
    def inputs(self) -> dict[str, Sizes]:
        """Those that data or the caller fills."""
        return {name: known(shape) for name, shape in self.graph.inputs.items() if name not in self.notes.carried}

    @cached_property
    def owners(self) -> list[Slot]:
        return [slot for slot in self.notes.slots if slot.is_owner]


def lower(net: NetDefinition, setting: Setting) -> Lowered:
    """Raises with every fault that does not just follow from an earlier one."""
    state = _Lowering(net, setting)
    for index, definition in enumerate(net.layers):
        if len(state.notes.findings) >= _MOST_FINDINGS and state.broken:
            break
        try:
            if definition.message.include and definition.message.exclude:
                raise definition.failure("has both include and exclude rules", "Keep one kind.", "exclude")
            if definition.is_in(setting.state):
                state.add(index, definition)
        except NetwrightError as problem:
            state.notes.findings += problem.findings
            state.broken.update(definition.message.top)
    if has_errors(state.notes.findings):
        raise NetwrightError(*state.notes.findings)
    return state.result()


class _Lowering:
    def __init__(self, net: NetDefinition, setting: Setting) -> None:
        self.net, self.setting = net, setting
        self.build, self.notes = Builder(net.path, prefix="#"), Notes()
        self.layers: list[LoweredLayer] = []
        self.blobs: dict[str, str] = {}
        self.unread: set[str] = set()
        self.broken = set(setting.unusable)
        self.losses: dict[str, float] = {}
        # The first layer that gives a multiplier for a shared blob decides it.
        for layer in reversed(net.layers):
            for spec in layer.message.param:
                if spec.name and layer.is_in(setting.state):
                    agreed: Message = self.notes.specs.setdefault(spec.name, MESSAGES["ParamSpec"]())
                    agreed.MergeFrom(spec)

    def add(self, index: int, definition: LayerDefinition) -> None:
        message, kind = definition.message, _type_of(definition)
        self._check_wiring(definition, kind)
        if not self.broken.isdisjoint(message.bottom or message.top):
            self.broken.update(message.top)
            return
        self.build.origin = Origin(str(index), definition.title, definition.entry.position)
        start, bottoms = self.build.node_count, [self.blobs[name] for name in message.bottom]
        layer = Layer(definition, list(bottoms), self.build, self.setting, self.notes)
        for place, wanted in enumerate(message.propagate_down):
            if not wanted:
                layer.bottoms[place] = layer.apply("stop_gradient", bottoms[place])
        made = kind.lower(layer)
        # Each top is a value of its own, even where the layer only hands something on.
        tops: list[str] = []
        for value in [made] if isinstance(made, str) else made:
            is_new = value not in (*bottoms, *tops) and all(value != slot.name for slot in layer.slots)
            tops.append(value if is_new else layer.apply("identity", value))
        _check_result(layer, tops)
        self.notes.slots += layer.slots
        self.unread.difference_update(message.bottom)
        self.unread.update(message.top)
        self.blobs.update(zip(message.top, tops, strict=False))
        weights = message.loss_weight or [1.0] * kind.is_loss
        self.losses.update((value, weight) for value, weight in zip(tops, weights, strict=False) if weight)
        nodes = slice(start, self.build.node_count)
        self.layers.append(LoweredLayer(definition, tuple(bottoms), tuple(tops), nodes, tuple(layer.slots)))

    def result(self) -> Lowered:
        outputs = tuple(sorted(self.unread))
        graph = self.build.graph(*(self.blobs[name] for name in outputs))
        # Channels stay fixed: weights depend on them, and a runtime picks its kernels by them.
        open_axes = {
            name: {axis: f"{name}_{axis}" if axis else "batch" for axis in range(len(shape)) if axis != 1}
            for name, shape in graph.inputs.items()
        }
        graph = replace(graph, open_axes=open_axes)
        return Lowered(graph, tuple(self.layers), self.blobs, outputs, self.losses, self.notes)

    def _check_wiring(self, definition: LayerDefinition, kind: LayerType) -> None:
        message, phase = definition.message, self.setting.state
        tops = max(len(message.top), kind.is_loss)
        for noun, count, (least, most) in (("bottom", len(message.bottom), kind.bottoms), ("top", tops, kind.tops)):
            if not least <= count <= most:
                takes = f"at least {least}" if most == MANY else f"{least} to {most}" if least < most else least
                fault = f"has {counted(count, noun)} in the {phase} phase, but this type has {takes}"
                raise definition.failure(fault, f"Add or remove a {noun}.")
        for name, count, noun in (("loss_weight", tops, "top"), ("propagate_down", len(message.bottom), "bottom")):
            if len(getattr(message, name)) not in (0, count):
                raise definition.failure(f"needs one {name} for each {noun}", "Give all of them, or none.", name)
        if message.HasField("transform_param") and definition.type not in TRANSFORMING and not kind.is_registered:
            advice = "Remove it, and store the data as the net should see it. Only layers that read images transform."
            if definition.type == "HDF5Data":
                raise definition.failure("does not take a transform_param", advice, "transform_param")
            ignored = definition.finding("warning", "ignores its transform_param", advice, "transform_param")
            self.notes.findings.append(ignored)
        for name in message.bottom:
            if name not in self.blobs and name not in self.broken:
                raise self._unknown_bottom(definition, name)
        for place, name in enumerate(message.top):
            if (name in self.blobs and message.bottom[place : place + 1] != [name]) or name in message.top[:place]:
                advice = "Rename it. A top may only repeat the bottom at the same position, to work in place."
                raise definition.failure(f'makes "{name}", which exists already', advice, "top")

    def _unknown_bottom(self, definition: LayerDefinition, name: str) -> NetwrightError:
        state = self.setting.state
        others = (layer for layer in self.net.layers if layer is not definition)
        maker = next((layer for layer in others if name in layer.message.top), None)
        message = f'reads "{name}", which no layer before it makes in the {state} phase'
        if maker is None:
            advice = did_you_mean(name, self.blobs, "Add the layer that makes it, or correct the name.")
        elif maker.is_in(state):
            advice = f"{maker.title} makes it later, at {maker.entry.position}. Move that layer up."
        else:
            advice = f"{maker.title} at {maker.entry.position} makes it, but is not part of this phase. "
            advice += f'Add a top "{name}" to a layer of the {state} phase.'
        self.broken.add(name)
        return definition.failure(message, advice, "bottom")


def _type_of(definition: LayerDefinition) -> LayerType:
    kind = definition.custom_type or LAYER_TYPES.get(definition.type)
    if kind is None and (refusal := fork_refusal(definition.type)):
        raise definition.failure(*refusal, "type")
    if kind is None:
        otherwise = "If it is a fork's, write it with netwright.caffe.register_layer, and name that module in --plugin."
        raise definition.failure("is of an unknown type", did_you_mean(definition.type, LAYER_TYPES, otherwise), "type")
    if definition.foreign and not kind.is_registered:
        name = next(iter(definition.foreign))
        fields = MESSAGES["LayerParameter"].DESCRIPTOR.fields_by_name
        advice = did_you_mean(name, fields, UNKNOWN_FIELD_ADVICE)
        raise definition.failure(f"has the unknown block {name}", advice, name)
    return kind


def _check_result(layer: Layer, tops: list[str]) -> None:
    # Files from converters often give multipliers to a bias that is not there, which does no harm.
    if len(layer.message.param) > len(layer.slots):
        message = f"has {counted(len(layer.message.param), 'param block')} for {counted(len(layer.slots), 'blob')}"
        layer.warn(message, "Those too many have no effect here, but Caffe refuses them.", "param")
    for value in tops:
        if not 0 < math.prod(shape := layer.shape(value)) <= MAX_VALUES and layer.definition.type != "Python":
            message = f"would make a blob of {describe(shape)}; the limits are 1 and {MAX_VALUES:,} values"
            raise layer.failure(message, "Check its settings and the size of the input.")
