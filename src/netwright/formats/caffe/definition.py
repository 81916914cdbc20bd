"""A net as its prototxt defines it: brought up to today's syntax, with the rules that say which layers a phase has."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Finding, NetwrightError, Severity, error, failure
from netwright.formats.caffe.alignment import Alignment, crop_alignments
from netwright.formats.caffe.forks import fork_refusal
from netwright.formats.caffe.schema import MESSAGES, PHASES, TEST, V1_TYPES, Message
from netwright.formats.caffe.text import Entry, fill, read_entries

_LAYER_FIELDS = MESSAGES["LayerParameter"].DESCRIPTOR.fields_by_name
_OLD_TRANSFORM = ("scale", "mean_file", "crop_size", "mirror")


@dataclass(frozen=True)
class State:
    phase: int = TEST
    stages: tuple[str, ...] = ()
    level: int = 0

    def merged(self, other: Message) -> "State":
        """What a `NetState` gives replaces this, except that stages add up."""
        phase = other.phase if other.HasField("phase") else self.phase
        return State(phase, (*self.stages, *other.stage), other.level if other.HasField("level") else self.level)

    def meets(self, rule: Message) -> bool:
        return (
            (not rule.HasField("phase") or rule.phase == self.phase)
            and (not rule.HasField("min_level") or rule.min_level <= self.level)
            and (not rule.HasField("max_level") or rule.max_level >= self.level)
            and set(rule.stage) <= set(self.stages)
            and set(rule.not_stage).isdisjoint(self.stages)
        )

    def __str__(self) -> str:
        return PHASES[self.phase]


@dataclass(frozen=True, eq=False)
class LayerDefinition:
    """`foreign` has the `*_param` blocks that the schema does not know, which a registered layer may read.

    Some forks change what a stock layer does, and only the whole file shows it: a Crop may have an `alignment`, and
    HED's loss `balances_classes`. `custom_type` is a `LayerType` for this layer alone.
    """

    message: Message
    entry: Entry
    path: Path | None
    foreign: dict[str, Entry] = field(default_factory=dict)
    alignment: Alignment | None = None
    balances_classes: bool = False
    custom_type: Any = None

    @property
    def name(self) -> str:
        return self.message.name

    @property
    def type(self) -> str:
        return self.message.type

    @property
    def title(self) -> str:
        return f'{self.type} "{self.name}"'

    def is_in(self, state: State) -> bool:
        if self.message.include:
            return any(map(state.meets, self.message.include))
        return not any(map(state.meets, self.message.exclude))

    def finding(self, severity: Severity, message: str, advice: str, *fields: str) -> Finding:
        """`message` follows the layer's name. `fields` lead to the setting that it is about."""
        path = None if self.path is None else str(self.path)
        return Finding(severity, path, self.entry.find(*fields).position, f"{self.title} {message}", advice)

    def failure(self, message: str, advice: str, *fields: str) -> NetwrightError:
        return NetwrightError(self.finding("error", message, advice, *fields))


@dataclass(frozen=True, eq=False)
class NetDefinition:
    """`message` has the net's own fields, without the layers."""

    path: Path | None
    message: Message
    layers: tuple[LayerDefinition, ...]

    def state(self, phase: int, stages: Sequence[str] = (), level: int | None = None) -> State:
        """For a net that is opened directly, where the caller's phase counts."""
        declared = State().merged(self.message.state)
        return State(phase, (*declared.stages, *stages), declared.level if level is None else level)

    def in_phase(self, state: State, phase: int) -> "NetDefinition":
        """The layers of `state`, for a pass in any `phase`."""
        layers = [layer for layer in self.layers if layer.is_in(state)]
        return replace(self, layers=tuple(layer if phase == state.phase else _without_rules(layer) for layer in layers))


def _without_rules(layer: LayerDefinition) -> LayerDefinition:
    message = copy(layer.message)
    del message.include[:], message.exclude[:]
    return replace(layer, message=message)


def net_of_one_layer(path: Path, **fields: Any) -> NetDefinition:
    layer = LayerDefinition(MESSAGES["LayerParameter"](name=path.name, **fields), Entry("", 1, 1), path)
    return NetDefinition(path, MESSAGES["NetParameter"](), (layer,))


def read_net(path: Path) -> NetDefinition:
    return net_from(read_entries(path), path)


def net_from(root: Entry, path: Path | None) -> NetDefinition:
    faults: list[Finding] = []
    message = MESSAGES["NetParameter"]()
    fill(message, (entry for entry in root.children if entry.name not in ("layer", "layers")), path, faults)
    if root.all("layer") and root.all("layers"):
        advice = "Write them all as `layer`, with the type in quotes."
        faults.append(error(path, root.find("layers").position, "mixes `layer` with the old `layers`", advice))
    layers = [_layer(entry, path, faults) for entry in root.all("layer")]
    layers += [_v1_layer(entry, path, faults) for entry in root.all("layers")]
    if faults:
        raise NetwrightError(*faults)
    for layer in layers if len(message.input_dim) % 4 else ():  # C3D has five for each input
        if refusal := fork_refusal(layer.type):
            raise layer.failure(*refusal, "type")
    layers = _as_their_fork_meant(layers)
    if message.input:
        layers.insert(0, _input_layer(message, root.find("input"), path))
    if not layers:
        raise failure(path, None, "defines no layers", "Name a net's prototxt.")
    for layer in layers:
        _move_old_transform(layer.message)
    return NetDefinition(path, message, tuple(layers))


def _as_their_fork_meant(layers: list[LayerDefinition]) -> list[LayerDefinition]:
    alignments = crop_alignments([layer.message for layer in layers])
    if any(layer.type == "DenseImageData" for layer in layers):
        _share_ignored_labels([layer.message for layer in layers])
    is_hed = any(layer.type == "ImageLabelmapData" for layer in layers)
    return [
        replace(layer, alignment=alignments.get(index), balances_classes=is_hed) for index, layer in enumerate(layers)
    ]


def _share_ignored_labels(layers: list[Message]) -> None:
    """SegNet's and ENet's own files give the ignore_label only to the loss, and their Accuracy writes out of bounds."""
    losses = (layer for layer in layers if layer.loss_param.HasField("ignore_label"))
    ignored = {label: layer.loss_param.ignore_label for layer in losses for label in layer.bottom[1:2]}
    for layer in (layer for layer in layers if layer.type == "Accuracy" and len(layer.bottom) == 2):
        if layer.bottom[1] in ignored and not layer.accuracy_param.HasField("ignore_label"):
            layer.accuracy_param.ignore_label = ignored[layer.bottom[1]]


def _layer(entry: Entry, path: Path | None, faults: list[Finding]) -> LayerDefinition:
    message = MESSAGES["LayerParameter"]()
    foreign = {
        child.name: child
        for child in entry.children
        if child.name.endswith("_param") and child.name not in _LAYER_FIELDS and child.value is None
    }
    # A layer that is refused as a whole needs no finding for each of its fork's fields.
    is_refused = fork_refusal(entry.find("type").value or "")
    fill(message, (child for child in entry.children if child.name not in foreign), path, [] if is_refused else faults)
    return LayerDefinition(message, entry, path, foreign)


def _v1_layer(entry: Entry, path: Path | None, faults: list[Finding]) -> LayerDefinition:
    if entry.all("layer"):
        advice = "Convert the file with Caffe's upgrade_net_proto_text. Its weights can be used as they are."
        raise failure(path, entry.position, "is in the V0 syntax of 2013", advice)
    if refusal := fork_refusal(kind := entry.find("type").value or ""):
        raise failure(path, entry.find("type").position, f"the type {kind} {refusal[0]}", refusal[1])
    old, new = MESSAGES["V1LayerParameter"](), MESSAGES["LayerParameter"]()
    fill(old, entry.children, path, faults)
    new.name, new.type = old.name, V1_TYPES[old.type][1]
    sharing = {"param": "name", "blob_share_mode": "share_mode", "blobs_lr": "lr_mult", "weight_decay": "decay_mult"}
    for described, value in old.ListFields():
        if described.name in sharing:
            for index, item in enumerate(value):
                setattr(new.param[index] if index < len(new.param) else new.param.add(), sharing[described.name], item)
        elif described.name not in ("name", "type"):
            target = getattr(new, described.name)
            target.extend(value) if hasattr(target, "extend") else target.CopyFrom(value)
    return LayerDefinition(new, entry, path)


def _input_layer(net: Message, entry: Entry, path: Path | None) -> LayerDefinition:
    shapes: list[Any] = [shape.dim for shape in net.input_shape]
    shapes += [net.input_dim[start : start + 4] for start in range(0, len(net.input_dim), 4)]
    if len(shapes) not in (0, len(net.input)) or len(net.input_dim) % 4:
        advice = "Give each input four input_dim, or one input_shape."
        raise failure(path, entry.position, "the inputs and their sizes do not match in number", advice)
    settings = {"shape": [{"dim": list(shape)} for shape in shapes]}
    message = MESSAGES["LayerParameter"](name="input", type="Input", top=net.input, input_param=settings)
    return LayerDefinition(message, replace(entry, children=[]), path)


def _move_old_transform(layer: Message) -> None:
    for block in (layer.data_param, layer.image_data_param):
        for name in filter(block.HasField, _OLD_TRANSFORM):
            setattr(layer.transform_param, name, getattr(block, name))
            block.ClearField(name)
