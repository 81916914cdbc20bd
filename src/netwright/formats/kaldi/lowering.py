"""A network as a graph over (batch, time, features), and trained weights back into the network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.formats.kaldi.components import FSMN_KINDS, Component, Network
from netwright.formats.kaldi.rules import Rule, rule_of
from netwright.graph import ops
from netwright.graph.builder import Builder
from netwright.graph.model import Array, Graph, Origin, PeepholeCell, Weights
from netwright.graph.sizes import Free

TIME, FEATURES = 1, 2
INPUT, FRAMES = "features", "frames"
LOG_FLOOR = 1e-20
_LEAST_BASIS_WEIGHT = 0.1


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    weights: Weights
    rules: dict[str, Rule]


def parameter_name(key: str, tensor: str) -> str:
    return f"c{key.replace('.', '_')}_{tensor}"


@dataclass(frozen=True)
class Scope:
    """What the lowering of one component works with.

    `key` is the component's place, such as 3 or 3.1.2. With `as_kaldi`, gradients are Kaldi's, and not exact.
    """

    build: Builder
    component: Component
    key: str
    as_kaldi: bool
    rules: dict[str, Rule]

    def tensor(self, tensor: str, shape: tuple[int, ...] | None = None) -> str:
        name, values = parameter_name(self.key, tensor), self.component.tensors[tensor]
        self.rules[name] = rule_of(self.component, tensor)
        values, rate = values.reshape(shape or values.shape), self.rules[name].rate
        if values.size > 1 and not any(values.strides):  # of a hollow network, and a copy would fill it
            self.build.weights[name] = values
            return self.build.declare(name, values.shape, rate)
        return self.build.parameter(name, values, rate)

    def constant(self, label: str, values: ArrayLike) -> str:
        return self.build.parameter(parameter_name(self.key, f"constant_{label}"), values, 0)

    def apply(self, function: Any, *inputs: str) -> str:
        return self.build.add(ops.Elementwise(function), *inputs)

    def linear(self, x: str, *tensors: str) -> str:
        return self.build.add(ops.Linear(), x, *map(self.tensor, tensors))

    def columns(self, x: str, start: int, count: int) -> str:
        return self.build.add(ops.Slice(len(self.build.shapes[x]) - 1, start, start + count), x)

    def joined(self, parts: list[str]) -> str:
        return self.build.add(ops.Concat(FEATURES), *parts) if len(parts) > 1 else parts[0]

    def gradient_from(self, value: str, source: str) -> str:
        return self.apply("with_gradient_of", value, source) if self.as_kaldi else value

    def gradient_times(self, x: str, factor: ArrayLike) -> str:
        return self.gradient_from(x, self.apply("multiply", x, self.constant("factor", factor))) if self.as_kaldi else x

    def gradient_within(self, x: str, option: str) -> str:
        limit = self.component[option]
        return self.build.add(ops.ClipGradient(limit), x) if self.as_kaldi and limit > 0 else x


def lower(network: Network, as_kaldi: bool = False) -> Lowered:
    """With `as_kaldi`, gradients are clipped, scaled and passed through a <Softmax> as in Kaldi's backward pass."""
    build, rules = Builder(network.path), dict[str, Rule]()
    x = build.input((Free("batch"), Free(FRAMES), network.inputs), INPUT)
    output = _chain(Scope(build, network.components[0], "", as_kaldi, rules), network, "", x)
    return Lowered(build.graph(output, ragged=[FRAMES]), build.weights, rules)


def with_weights(network: Network, weights: Mapping[str, Array], prefix: str = "") -> Network:
    components = []
    for number, component in enumerate(network.components, 1):
        key = f"{prefix}{number}"
        tensors = {
            tensor: weights.get(parameter_name(key, tensor), old).reshape(old.shape).astype(old.dtype, copy=False)
            for tensor, old in component.tensors.items()
        }
        nested = tuple(with_weights(inner, weights, f"{key}.{part}.") for part, inner in enumerate(component.nested, 1))
        components.append(replace(component, tensors=tensors, nested=nested))
    return replace(network, components=tuple(components))


def _chain(outer: Scope, network: Network, prefix: str, x: str) -> str:
    origin = outer.build.origin
    for number, component in enumerate(network.components, 1):
        key = f"{prefix}{number}"
        outer.build.origin = Origin(key, f"{key} <{component.kind}>", component.position)
        x = _LOWERINGS[component.kind](replace(outer, component=component, key=key), x)
    outer.build.origin = origin
    return x


def _nested(scope: Scope, index: int, x: str) -> str:
    return _chain(scope, scope.component.nested[index], f"{scope.key}.{index + 1}.", x)


def _parametric_relu(scope: Scope, x: str) -> str:
    component = scope.component
    is_fixed = not (component["AlphaLearnRateCoef"] or component["BetaLearnRateCoef"])
    if is_fixed and (component.tensors["alpha"] == 1).all() and not component.tensors["beta"].any():
        return scope.apply("relu", x)
    slope = scope.apply("where_less", x, scope.constant("zero", 0), scope.tensor("beta"), scope.tensor("alpha"))
    return scope.apply("multiply", x, slope)


def _softmax(scope: Scope, x: str) -> str:
    # Kaldi hands the gradient on unchanged, since its losses give the one for the logits.
    sizes = scope.component.numbers
    blocks = [scope.columns(x, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)] or [x]
    y = scope.joined([scope.build.add(ops.Softmax(FEATURES), block) for block in blocks])
    return y if scope.component.kind == "HiddenSoftmax" else scope.gradient_from(y, x)


def _length_norm(scope: Scope, x: str) -> str:
    norm = scope.apply("sqrt", scope.build.add(ops.Reduce("sum", FEATURES), scope.apply("multiply", x, x)))
    return scope.apply("divide", x, scope.apply("stop_gradient", norm) if scope.as_kaldi else norm)


def _windows(scope: Scope, x: str, columns: NDArray[np.int64]) -> str:
    """The features, rearranged as the array of their indices is."""
    picked = scope.build.add(ops.Gather(FEATURES, tuple(columns.ravel().tolist())), x)
    return scope.build.add(ops.Reshape(FEATURES, columns.shape), picked)


def _flat(scope: Scope, x: str, width: int) -> str:
    return scope.build.add(ops.Reshape(FEATURES, (width,)), x)


def _convolution(scope: Scope, x: str) -> str:
    component = scope.component
    channel_starts = np.arange(0, component.inputs, component["PatchStride"])
    patch = (channel_starts[:, None] + np.arange(component["PatchDim"])).ravel()
    patches = _windows(scope, x, np.arange(component.patches)[:, None] * component["PatchStep"] + patch)
    return _flat(scope, scope.linear(patches, "weight", "bias"), component.outputs)


def _pooling(scope: Scope, x: str) -> str:
    component, width = scope.component, scope.component["PoolStride"]
    places = np.arange(component.outputs // width)[:, None] * component["PoolStep"] + np.arange(component["PoolSize"])
    columns = places[..., None] * width + np.arange(width)
    if component["PoolStep"] < component["PoolSize"]:  # Kaldi averages over the pools that share a position
        x = scope.gradient_times(x, 1 / np.bincount(columns.ravel()))
    reduction = ops.Reduce("max" if component.kind == "MaxPoolingComponent" else "mean", FEATURES + 1)
    return _flat(scope, scope.build.add(reduction, _windows(scope, x, columns)), component.outputs)


def _frame_pooling(scope: Scope, x: str) -> str:
    width, pools = scope.component["FeatureDim"], []
    for first, (name, (size,)) in zip(scope.component.numbers, scope.component.shapes.items(), strict=True):
        frames = _windows(scope, x, np.arange(width)[:, None] + (first + np.arange(size)) * width)
        pools.append(_flat(scope, scope.build.add(ops.Linear(), frames, scope.tensor(name, (1, size))), width))
    return scope.joined(pools)


def _fsmn(scope: Scope, x: str) -> str:
    component, is_deep = scope.component, "Deep" in scope.component.kind
    signal = scope.linear(scope.apply("relu", scope.linear(x, "weight", "bias")), "projection") if is_deep else x
    filters = [scope.tensor(name) for name in ("left", "right") if name in component.shapes]
    strides = component["LStride"] or 1, component["RStride"] or 1  # one that no tap uses may be 0
    memory = scope.build.add(ops.Memory(*strides), signal, *filters)
    return scope.apply("add", x, memory) if is_deep else memory


def _parallel(scope: Scope, x: str) -> str:
    widths = [network.inputs for network in scope.component.nested]
    parts = [scope.columns(x, end - width, width) for width, end in zip(widths, accumulate(widths), strict=True)]
    return scope.joined([_nested(scope, index, part) for index, part in enumerate(parts)])


def _multi_basis(scope: Scope, x: str) -> str:
    selector, *bases = scope.component.nested
    width, zero = bases[0].inputs, scope.constant("zero", 0)
    shares = _nested(scope, 0, scope.columns(x, width, selector.inputs))
    shares = scope.gradient_times(shares, scope.component["SelectorLearnRateCoef"])
    totals = scope.build.add(ops.Reduce("sum", TIME), shares)
    shares = scope.apply("where_less", scope.constant("least", _LEAST_BASIS_WEIGHT), totals, shares, zero)
    x, total = scope.columns(x, 0, width), zero
    for index in range(len(bases)):
        weighted = scope.apply("multiply", _nested(scope, index + 1, x), scope.columns(shares, index, 1))
        total = scope.apply("add", weighted, total)
    return total


def _average(scope: Scope, x: str) -> str:
    """On every frame."""
    build, component = scope.build, scope.component
    ones = build.add(ops.Clip(1, 1), scope.apply("stop_gradient", scope.columns(x, 0, 1)))
    total = build.add(ops.Reduce("sum", TIME), x)
    if not component["OnlySumming"]:
        frames, shrinkage = build.add(ops.Reduce("sum", TIME), ones), scope.constant("extra", component["Shrinkage"])
        total = scope.apply("divide", total, scope.apply("add", frames, shrinkage))
    return scope.apply("multiply", total, ones)


def _rbm(scope: Scope, x: str) -> str:
    y = scope.linear(x, "weight", "bias")
    return scope.apply("sigmoid", y) if scope.component.options["HiddenType"] == "bern" else y


def _kl_hmm(scope: Scope, x: str) -> str:
    counts, build = scope.component.tensors["counts"], scope.build
    shares = np.maximum(counts / np.maximum(counts.sum(axis=1, keepdims=True), LOG_FLOOR), LOG_FLOOR)
    x_log_x = scope.apply("multiply", x, scope.apply("log", build.add(ops.Clip(LOG_FLOOR, np.inf), x)))
    cross = build.add(ops.Linear(), x, scope.constant("logs", np.log(shares)))
    return scope.apply("subtract", cross, build.add(ops.Reduce("sum", FEATURES), x_log_x))


def _recurrent(outer: Scope, x: str) -> str:
    def cell(body: Builder, states: Sequence[str], slices: Sequence[str]) -> list[str]:
        scope = replace(outer, build=body)
        output = scope.apply("tanh", scope.apply("add", slices[0], scope.linear(states[0], "recurrent")))
        return [scope.gradient_within(output, "DiffClip")] * 2

    return outer.build.scan(TIME, cell, [outer.component.outputs], outer.linear(x, "input", "bias"))[0]


def _bidirectional_lstm(scope: Scope, x: str) -> str:
    backward = _lstm(scope, scope.build.add(ops.Flip(TIME), x), "back_")
    return scope.joined([_lstm(scope, x), scope.build.add(ops.Flip(TIME), backward)])


def _lstm(outer: Scope, x: str, side: str = "") -> str:
    """A scan, since the peepholes rule out any library's fused LSTM."""
    outputs, cells = outer.component.shapes["projection"]

    def cell(body: Builder, states: Sequence[str], slices: Sequence[str]) -> list[str]:
        scope = replace(outer, build=body)
        apply, (old, projected) = scope.apply, states

        def gate(summed: str, name: str, seen: str) -> str:
            peeping = apply("multiply", seen, scope.tensor(f"{side}{name}_peephole"))
            return scope.gradient_within(apply("add", summed, peeping), "DiffClip")

        sums = apply("add", slices[0], scope.linear(projected, f"{side}recurrent"))
        candidate, inputs, forget, output = (scope.columns(sums, part * cells, cells) for part in range(4))
        candidate = apply("tanh", scope.gradient_within(candidate, "DiffClip"))
        added = apply("multiply", candidate, apply("sigmoid", gate(inputs, "input", old)))
        new = apply("add", added, apply("multiply", old, apply("sigmoid", gate(forget, "forget", old))))
        if (limit := scope.component["CellClip"]) > 0:
            new = scope.gradient_from(body.add(ops.Clip(-limit, limit), new), new)
        new = scope.gradient_within(new, "CellDiffClip")
        if scope.as_kaldi:  # it passes the output gate's gradient to the cell before it clips it
            output = gate(output, "output", apply("stop_gradient", new))
            peeping = apply("multiply", new, apply("stop_gradient", scope.tensor(f"{side}output_peephole")))
            output = scope.gradient_from(output, apply("add", output, peeping))
        else:
            output = gate(output, "output", new)
        projected = scope.linear(apply("multiply", apply("sigmoid", output), apply("tanh", new)), f"{side}projection")
        return [new, projected, projected]

    gates = outer.linear(x, f"{side}input", f"{side}bias")
    return outer.build.scan(TIME, cell, [cells, outputs], gates, known_as=_peephole_cell(outer, side))[0]


def _peephole_cell(scope: Scope, side: str) -> PeepholeCell:
    def name(tensor: str) -> str:
        return parameter_name(scope.key, side + tensor)

    def limit(option: str) -> float:
        return scope.component[option] if scope.component[option] > 0 else np.inf

    peepholes = tuple(name(f"{gate}_peephole") for gate in ("input", "forget", "output"))
    exact = PeepholeCell(name("recurrent"), name("projection"), peepholes, limit("CellClip"))
    if not scope.as_kaldi:
        return exact
    return replace(
        exact,
        gate_gradient_limit=limit("DiffClip"),
        cell_gradient_limit=limit("CellDiffClip"),
        gradient_ignores_cell_limit=True,
    )


_LOWERINGS: dict[str, Callable[[Scope, str], str]] = {
    "AffineTransform": lambda scope, x: scope.linear(x, "weight", "bias"),
    "LinearTransform": lambda scope, x: scope.linear(x, "weight"),
    "ParametricRelu": _parametric_relu,
    "RectifiedLinear": lambda scope, x: scope.apply("relu", x),
    "Sigmoid": lambda scope, x: scope.apply("sigmoid", x),
    "Tanh": lambda scope, x: scope.apply("tanh", x),
    **dict.fromkeys(("Softmax", "HiddenSoftmax", "BlockSoftmax"), _softmax),
    "Dropout": lambda scope, x: scope.build.add(ops.Dropout(scope.component["DropoutRate"]), x),
    "Splice": lambda scope, x: scope.build.add(ops.Splice(scope.component.numbers), x),
    "Copy": lambda scope, x: _windows(scope, x, np.array(scope.component.numbers) - 1),
    "AddShift": lambda scope, x: scope.apply("add", x, scope.tensor("vector")),
    "Rescale": lambda scope, x: scope.apply("multiply", x, scope.tensor("vector")),
    "LengthNormComponent": _length_norm,
    "ConvolutionalComponent": _convolution,
    **dict.fromkeys(("MaxPoolingComponent", "AveragePoolingComponent"), _pooling),
    "LstmProjected": _lstm,
    "BlstmProjected": _bidirectional_lstm,
    "RecurrentComponent": _recurrent,
    **dict.fromkeys(FSMN_KINDS, _fsmn),
    "ParallelComponent": _parallel,
    "MultiBasisComponent": _multi_basis,
    "FramePoolingComponent": _frame_pooling,
    "SimpleSentenceAveragingComponent": lambda scope, x: _average(
        scope, scope.gradient_times(x, scope.component["GradientBoost"])
    ),
    "SentenceAveragingComponent": lambda scope, x: scope.joined([_average(scope, _nested(scope, 0, x)), x]),
    "Rbm": _rbm,
    "KlHmm": _kl_hmm,
}
