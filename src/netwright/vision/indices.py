"""Labels and other indices, which Caffe uses unchecked."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.formats.caffe.layer import IndexUse
from netwright.formats.caffe.lowering import Lowered
from netwright.graph import axes, ops
from netwright.graph.model import Array

_KEEPING_VALUES = (ops.Elementwise("identity"), ops.Elementwise("stop_gradient"))
_USUAL_IGNORED_LABEL = 255
_NOT_LABELS = ("Embed", "BatchReindex")


@dataclass(frozen=True)
class IndexFault:
    """`message` is the same for all samples with this kind of fault. `value` is the first bad one, in `row`."""

    message: str
    advice: str
    value: float
    row: int


class IndexChecks:
    """`of_inputs` are the uses of an input's own values, with its name. `computed` are the others, by value."""

    def __init__(self, lowered: Lowered) -> None:
        origin = {name: name for name in lowered.inputs}
        for node in lowered.graph.nodes:
            keeps_values = isinstance(node.op, axes.View | axes.Transpose) or node.op in _KEEPING_VALUES
            if keeps_values and node.inputs[0] in origin:
                origin[node.outputs[0]] = origin[node.inputs[0]]
        self.of_inputs: list[tuple[str, IndexUse]] = []
        self.computed: dict[str, list[IndexUse]] = {}
        seen = set()
        for use in lowered.notes.index_uses:
            if use.value not in origin:
                self.computed.setdefault(use.value, []).append(use)
            elif (key := (origin[use.value], use.limit, use.ignored)) not in seen:
                seen.add(key)
                self.of_inputs.append((origin[use.value], use))

    def require_inputs(self, inputs: Mapping[str, Array]) -> None:
        for name, use in self.of_inputs:
            if name in inputs:
                require_indices(use, inputs[name])


def require_indices(use: IndexUse, values: Array) -> None:
    if fault := next(iter(index_faults(use, values)), None):
        raise failure(use.layer.path, use.layer.entry.position, f"{fault.message}: {fault.value:g}", fault.advice)


def index_faults(use: IndexUse, values: Array) -> list[IndexFault]:
    """At most one of each kind."""
    outside, broken = ~((values >= 0) & (values < use.limit)), values != np.trunc(values)
    if use.ignored is not None:
        outside &= values != use.ignored
    noun, title = "an index" if use.layer.type in _NOT_LABELS else "a label", use.layer.title
    faults = []
    if (outside := outside & ~broken).any():
        value, row = _first(values, outside)
        message = f"{title} is given {noun} outside 0 to {use.limit - 1}"
        faults.append(IndexFault(message, _range_advice(use, value), value, row))
    if broken.any():
        advice = "Store whole numbers. Scale and rotate masks by nearest neighbour, without smoothing."
        faults.append(IndexFault(f"{title} is given {noun} that is not whole", advice, *_first(values, broken)))
    return faults


def _first(values: Array, bad: NDArray[np.bool_]) -> tuple[float, int]:
    index = int(bad.argmax())
    return float(values.flat[index]), index * len(values) // values.size if values.ndim else 0


def _range_advice(use: IndexUse, value: float) -> str:
    if use.layer.type in _NOT_LABELS:
        return "Indices count from 0."
    if value < 0 or value == _USUAL_IGNORED_LABEL:
        block = {"Accuracy": "accuracy_param", "SegAccuracy": "seg_accuracy_param"}.get(use.layer.type, "loss_param")
        return f"If it marks what has no label, add {block} {{ ignore_label: {value:g} }}. Otherwise correct it."
    return f"The net has {use.limit} classes, which count from 0. Correct the labels, or raise the last num_output."
