"""What a layer's lowering works with, and the table of layer types."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.caffe.definition import LayerDefinition, State
from netwright.formats.caffe.fillers import FILLERS, filler_fault
from netwright.formats.caffe.schema import MESSAGES, TRAIN, Message
from netwright.formats.caffe.users_code import UsersCode
from netwright.graph import axes, ops
from netwright.graph.builder import Builder
from netwright.graph.model import Array
from netwright.graph.sizes import describe, known

MAX_VALUES = 2**31 - 1  # in one blob, as in Caffe
MANY = 1 << 16
Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Slot:
    """One of a layer's blobs. `name` is its parameter in the graph, which layers that share it have in common."""

    layer: LayerDefinition
    index: int
    name: str
    shape: Sizes
    filler: Message | Array
    rate: float
    decay: float
    is_statistic: bool
    is_owner: bool


@dataclass(frozen=True)
class IndexUse:
    """A value whose elements must be whole numbers below `limit`, or `ignored`."""

    layer: LayerDefinition
    value: str
    limit: int
    ignored: int | None


@dataclass
class Notes:
    """What the layers have to say besides their nodes.

    `counts` has what each mean over the batch was divided by, or None for a sum, so that parts can be joined.
    `specs` has all that is said of each shared name.
    `updates` has the next value of each running statistic and of each input that carries a state from pass to pass.
    `effects` must be computed though nothing reads them. `size_bound` layers are lowered for one size of input only.
    """

    specs: dict[str, Message] = field(default_factory=dict)
    slots: list[Slot] = field(default_factory=list)
    shared: dict[str, Slot] = field(default_factory=dict)
    counts: dict[str, str | None] = field(default_factory=dict)
    updates: dict[str, str] = field(default_factory=dict)
    carried: dict[str, Sizes] = field(default_factory=dict)
    effects: list[str] = field(default_factory=list)
    index_uses: list[IndexUse] = field(default_factory=list)
    size_bound: list[LayerDefinition] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Setting:
    """What a net is lowered for. `kept` lasts from one size to the next, for a layer's files and objects.

    `unusable` are tops whose data could not be read. The layers that depend on them are left out.
    With `pads_detections`, DetectionOutput gives a fixed number of rows, as in OpenCV.
    """

    state: State
    inputs: Mapping[str, Sizes]
    kept: dict[LayerDefinition, Any]
    carries_state: bool = True
    code: UsersCode = field(default_factory=UsersCode)
    unusable: Collection[str] = ()
    pads_detections: bool = False


class Arithmetic:
    """Shorthand for a builder's nodes. A number stands for a constant."""

    def __init__(self, build: Builder) -> None:
        self.build = build

    def add(self, op: ops.Op, *inputs: str | float) -> str:
        return self.build.add(op, *(x if isinstance(x, str) else self.constant(x) for x in inputs))

    def apply(self, function: Any, *inputs: str | float) -> str:
        return self.add(ops.Elementwise(function), *inputs)

    def constant(self, values: float | Sequence[float], shape: Sizes = ()) -> str:
        flat = values if isinstance(values, Sequence) else [values]
        return self.build.add(axes.Constant(tuple(map(float, flat)), shape))

    def affine(self, x: str, scale: float, shift: float = 0.0) -> str:
        x = x if scale == 1 else self.apply("multiply", x, scale)
        return self.apply("add", x, shift) if shift else x

    def square(self, x: str) -> str:
        return self.apply("multiply", x, x)

    def shape(self, value: str) -> Sizes:
        return known(self.build.shapes[value])

    def view(self, x: str, *sizes: int | axes.Span, like: Sequence[str] = ()) -> str:
        return self.add(axes.View(sizes), x, *like)

    def view_like(self, x: str, like: str) -> str:
        return self.view(x, *axes.kept(0, len(self.shape(like)), 1), like=[like])

    def flattened(self, x: str, axis: int) -> str:
        """The axes from `axis` on as one."""
        return self.view(x, *axes.kept(0, axis), axes.Span(axis, len(self.shape(x))))


class Layer(Arithmetic):
    """One layer while it is lowered. `bottoms` are values of the graph."""

    def __init__(
        self, definition: LayerDefinition, bottoms: list[str], build: Builder, setting: Setting, notes: Notes
    ) -> None:
        super().__init__(build)
        self.definition, self.message = definition, definition.message
        self.bottoms, self.setting, self.notes = bottoms, setting, notes
        self.slots: list[Slot] = []
        self.top_count = len(self.message.top)
        self.is_training = (self.message.phase if self.message.HasField("phase") else setting.state.phase) == TRAIN

    def failure(self, message: str, advice: str, *fields: str) -> NetwrightError:
        return self.definition.failure(message, advice, *fields)

    def warn(self, message: str, advice: str, *fields: str) -> None:
        self.notes.findings.append(self.definition.finding("warning", message, advice, *fields))

    def named(self, index: int) -> str:
        """A bottom and its shape, for a message."""
        return f'"{self.message.bottom[index]}" ({describe(self.shape(self.bottoms[index])) or "a scalar"})'

    def positive(self, block: str, name: str, most: int = MAX_VALUES) -> int:
        settings = getattr(self.message, block)
        value = getattr(settings, name)
        if not 1 <= value <= most:
            message = f"has a {name} of {value}" if value or settings.HasField(name) else f"has no {name}"
            raise self.failure(message, f"Give {block} a {name} from 1 to {most:,}.", block, name)
        return value

    def axis(self, axis: int, block: str, past_end: bool = False) -> int:
        """Of the first bottom, counted from the front."""
        rank = len(self.shape(self.bottoms[0]))
        if not -rank <= axis < rank + past_end:
            message = f"works on axis {axis}, which its bottom {self.named(0)} does not have"
            raise self.failure(message, "Give another axis, or check the shape of the data.", block, "axis")
        return axis + rank if axis < 0 else axis

    def require_rank(self, *ranks: int, index: int = 0) -> Sizes:
        if len(shape := self.shape(self.bottoms[index])) not in ranks:
            message = f"needs {' or '.join(map(str, ranks))} axes, but its bottom {self.named(index)} has {len(shape)}"
            raise self.failure(message, "Check the shape of the data: batch, channels, then the spatial axes.")
        return shape

    def require_fit(self, fits: bool, rule: str, index: int = 1) -> None:
        """`rule` says what must hold between the first bottom and this one."""
        if not fits:
            message = f"has bottoms that do not fit: {self.named(0)} and {self.named(index)}"
            raise self.failure(message, rule)

    def indices(self, value: str, limit: int, ignored: int | None = None) -> str:
        self.notes.index_uses.append(IndexUse(self.definition, value, limit, ignored))
        return self.apply("stop_gradient", value)

    def ratio(self, total: str, count: str | None) -> str:
        if count is None:
            top = self.apply("identity", total)
        else:
            top = self.apply("divide", total, self.add(ops.Clip(TINY_COUNT, math.inf), count))
        self.notes.counts[top] = count
        return top

    def private_name(self, part: int | str) -> str:
        """A name that no blob's or other layer's value has, and that PyTorch takes for a parameter."""
        return f"{quote(self.definition.name).replace('.', '%2E')}:{part}"

    def blob(self, shape: Sizes, filler: Message = None, statistic: bool = False) -> str:
        """The layer's next blob. `filler` may also be its first values."""
        index, specs = len(self.slots), self.message.param
        spec = specs[index] if index < len(specs) else MESSAGES["ParamSpec"]()
        filler = MESSAGES["FillerParameter"]() if filler is None else filler
        if not 0 < math.prod(shape) <= MAX_VALUES:
            message = f"would have a blob of {describe(shape)}; the limits are 1 and {MAX_VALUES:,} values"
            raise self.failure(message, "Check its settings and the size of its input.")
        if not isinstance(filler, np.ndarray) and (fault := filler_fault(filler, shape)):
            otherwise = f"The fillers are {', '.join(FILLERS)}."
            advice = "Change the filler." if filler.type in FILLERS else did_you_mean(filler.type, FILLERS, otherwise)
            raise self.failure(f"has {fault}", advice)
        if owner := self.notes.shared.get(spec.name):
            slot = self._sharing(owner, spec, index, shape)
        else:
            agreed = self.notes.specs.get(spec.name, spec)
            rate, decay = (0.0, 0.0) if statistic else (agreed.lr_mult, agreed.decay_mult)
            slot = Slot(self.definition, index, self.private_name(index), shape, filler, rate, decay, statistic, True)
            if slot.name in self.build.shapes:
                advice = "Rename it: weights are saved and loaded by the layer's name."
                raise self.failure("has the name of an earlier layer, and both have weights", advice, "name")
            self.build.declare(slot.name, shape, rate)
            if spec.name:
                self.notes.shared[spec.name] = slot
        self.slots.append(slot)
        return slot.name if self.shape(slot.name) == shape else self.view(slot.name, *shape)

    def _sharing(self, owner: Slot, spec: Message, index: int, shape: Sizes) -> Slot:
        sharing = f'shares "{spec.name}" with {owner.layer.title}'
        if shape != owner.shape and not (spec.share_mode and math.prod(shape) == math.prod(owner.shape)):
            message = f"{sharing}, but needs {describe(shape)} and that is {describe(owner.shape)}"
            raise self.failure(message, "Give them different names, or the same settings.", "param")
        for name in filter(spec.HasField, ("lr_mult", "decay_mult")):
            if getattr(spec, name) != getattr(self.notes.specs[spec.name], name):
                raise self.failure(f"{sharing}, but has another {name}", "Give both the same.", "param")
        return replace(owner, layer=self.definition, index=index, shape=shape, is_owner=False)


# Where nothing counts, the total is 0 too, and so is the ratio.
TINY_COUNT = 1e-20
Lowering = Callable[[Layer], str | Sequence[str]]


@dataclass(frozen=True)
class LayerType:
    """`bottoms` and `tops` are the least and the most. A loss's first top counts once, and need not be named."""

    lower: Lowering
    bottoms: tuple[int, int]
    tops: tuple[int, int]
    is_loss: bool = False
    is_registered: bool = False


LAYER_TYPES: dict[str, LayerType] = {}


def layer_type(
    *names: str, bottoms: int | tuple[int, int] = 1, tops: int | tuple[int, int] = 1, is_loss: bool = False
) -> Callable[[Lowering], Lowering]:
    def register(lower: Lowering) -> Lowering:
        takes, gives = ((count, count) if isinstance(count, int) else count for count in (bottoms, tops))
        LAYER_TYPES.update(dict.fromkeys(names, LayerType(lower, takes, gives, is_loss)))
        return lower

    return register


def layer_type_list() -> list[str]:
    return sorted(LAYER_TYPES)
