"""A network as a graph over (batch, time, features), and trained weights back into the network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from netwright.formats.kaldi import cells
from netwright.formats.kaldi.components import FSMN_KINDS, Network
from netwright.formats.kaldi.rules import Rule
from netwright.formats.kaldi.scope import FEATURES, TIME, Scope, parameter_name
from netwright.graph import ops
from netwright.graph.builder import Builder
from netwright.graph.model import Array, Graph, Origin, Weights
from netwright.graph.sizes import Free

INPUT, FRAMES = "features", "frames"
LOG_FLOOR = 1e-20
_LEAST_BASIS_WEIGHT = 0.1


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    weights: Weights
    rules: dict[str, Rule]


def lower(network: Network, as_kaldi: bool = False) -> Lowered:
    """With `as_kaldi`, gradients are clipped, scaled and passed through a <Softmax> as in Kaldi's backward pass."""
    build, rules = Builder(network.path), dict[str, Rule]()
    x = build.input((Free("batch"), Free(FRAMES), network.inputs), INPUT)
    output = _chain(Scope(build, network.components[0], "", as_kaldi, rules), network, "", x)
    return Lowered(build.graph(output, ragged=[FRAMES]), build.weights, rules)


def with_weights(network: Network, weights: Mapping[str, Array], prefix: str = "") -> Network:
    components = []
    for number, own in enumerate(network.components, 1):
        key = f"{prefix}{number}"
        tensors = {
            tensor: weights.get(parameter_name(key, tensor), old).reshape(old.shape).astype(old.dtype, copy=False)
            for tensor, old in own.tensors.items()
        }
        nested = tuple(with_weights(each, weights, f"{key}.{part}.") for part, each in enumerate(own.nested, 1))
        components.append(replace(own, tensors=tensors, nested=nested))
    return replace(network, components=tuple(components))


def _chain(outer: Scope, network: Network, prefix: str, x: str) -> str:
    origin = outer.build.origin
    for number, own in enumerate(network.components, 1):
        key = f"{prefix}{number}"
        outer.build.origin = Origin(key, f"{key} <{own.kind}>", own.position)
        x = _LOWERINGS[own.kind](replace(outer, own=own, key=key), x)
    outer.build.origin = origin
    return x


def _nested(scope: Scope, index: int, x: str) -> str:
    return _chain(scope, scope.own.nested[index], f"{scope.key}.{index + 1}.", x)


def _parametric_relu(scope: Scope, x: str) -> str:
    own = scope.own
    is_fixed = not (own["AlphaLearnRateCoef"] or own["BetaLearnRateCoef"])
    if is_fixed and (own.tensors["alpha"] == 1).all() and not own.tensors["beta"].any():
        return scope.each("relu", x)
    slope = scope.each("where_less", x, scope.constant("zero", 0), scope.tensor("beta"), scope.tensor("alpha"))
    return scope.each("multiply", x, slope)


def _softmax(scope: Scope, x: str) -> str:
    # Kaldi hands the gradient on unchanged, since its losses give the one for the logits.
    sizes = scope.own.numbers
    blocks = [scope.columns(x, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)] or [x]
    y = scope.joined([scope.build.add(ops.Softmax(FEATURES), block) for block in blocks])
    return y if scope.own.kind == "HiddenSoftmax" else scope.gradient_from(y, x)


def _length_norm(scope: Scope, x: str) -> str:
    norm = scope.each("sqrt", scope.build.add(ops.Reduce("sum", FEATURES), scope.each("multiply", x, x)))
    return scope.each("divide", x, scope.each("stop_gradient", norm) if scope.as_kaldi else norm)


def _windows(scope: Scope, x: str, columns: NDArray[np.int64]) -> str:
    """The features, rearranged as the array of their indices is."""
    picked = scope.build.add(ops.Gather(FEATURES, tuple(columns.ravel().tolist())), x)
    return scope.build.add(ops.Reshape(FEATURES, columns.shape), picked)


def _flat(scope: Scope, x: str, width: int) -> str:
    return scope.build.add(ops.Reshape(FEATURES, (width,)), x)


def _convolution(scope: Scope, x: str) -> str:
    own = scope.own
    patch = (np.arange(0, own.inputs, own["PatchStride"])[:, None] + np.arange(own["PatchDim"])).ravel()
    patches = _windows(scope, x, np.arange(own.patches)[:, None] * own["PatchStep"] + patch)
    return _flat(scope, scope.linear(patches, "weight", "bias"), own.outputs)


def _pooling(scope: Scope, x: str) -> str:
    own, width = scope.own, scope.own["PoolStride"]
    places = np.arange(own.outputs // width)[:, None] * own["PoolStep"] + np.arange(own["PoolSize"])
    columns = places[..., None] * width + np.arange(width)
    if own["PoolStep"] < own["PoolSize"]:  # Kaldi averages over the pools that share a position
        x = scope.gradient_times(x, 1 / np.bincount(columns.ravel()))
    reduction = ops.Reduce("max" if own.kind == "MaxPoolingComponent" else "mean", FEATURES + 1)
    return _flat(scope, scope.build.add(reduction, _windows(scope, x, columns)), own.outputs)


def _frame_pooling(scope: Scope, x: str) -> str:
    width, pools = scope.own["FeatureDim"], []
    for first, (name, (size,)) in zip(scope.own.numbers, scope.own.shapes.items(), strict=True):
        frames = _windows(scope, x, np.arange(width)[:, None] + (first + np.arange(size)) * width)
        pools.append(_flat(scope, scope.build.add(ops.Linear(), frames, scope.tensor(name, (1, size))), width))
    return scope.joined(pools)


def _fsmn(scope: Scope, x: str) -> str:
    own, is_deep = scope.own, "Deep" in scope.own.kind
    signal = scope.linear(scope.each("relu", scope.linear(x, "weight", "bias")), "projection") if is_deep else x
    filters = [scope.tensor(name) for name in ("left", "right") if name in own.shapes]
    memory = scope.build.add(ops.Memory(own["LStride"], own["RStride"]), signal, *filters)
    return scope.each("add", x, memory) if is_deep else memory


def _parallel(scope: Scope, x: str) -> str:
    widths = [network.inputs for network in scope.own.nested]
    parts = [scope.columns(x, end - width, width) for width, end in zip(widths, accumulate(widths), strict=True)]
    return scope.joined([_nested(scope, index, part) for index, part in enumerate(parts)])


def _multi_basis(scope: Scope, x: str) -> str:
    selector, *bases = scope.own.nested
    width, zero = bases[0].inputs, scope.constant("zero", 0)
    shares = _nested(scope, 0, scope.columns(x, width, selector.inputs))
    shares = scope.gradient_times(shares, scope.own["SelectorLearnRateCoef"])
    totals = scope.build.add(ops.Reduce("sum", TIME), shares)
    shares = scope.each("where_less", scope.constant("least", _LEAST_BASIS_WEIGHT), totals, shares, zero)
    x, total = scope.columns(x, 0, width), zero
    for index in range(len(bases)):
        weighted = scope.each("multiply", _nested(scope, index + 1, x), scope.columns(shares, index, 1))
        total = scope.each("add", weighted, total)
    return total


def _average(scope: Scope, x: str) -> str:
    """On every frame."""
    build, own = scope.build, scope.own
    ones = build.add(ops.Clip(1, 1), scope.each("stop_gradient", scope.columns(x, 0, 1)))
    total = build.add(ops.Reduce("sum", TIME), x)
    if not own["OnlySumming"]:
        frames = scope.each("add", build.add(ops.Reduce("sum", TIME), ones), scope.constant("extra", own["Shrinkage"]))
        total = scope.each("divide", total, frames)
    return scope.each("multiply", total, ones)


def _rbm(scope: Scope, x: str) -> str:
    y = scope.linear(x, "weight", "bias")
    return scope.each("sigmoid", y) if scope.own.options["HiddenType"] == "bern" else y


def _kl_hmm(scope: Scope, x: str) -> str:
    counts, build = scope.own.tensors["counts"], scope.build
    shares = np.maximum(counts / np.maximum(counts.sum(axis=1, keepdims=True), LOG_FLOOR), LOG_FLOOR)
    own_logs = scope.each("multiply", x, scope.each("log", build.add(ops.Clip(LOG_FLOOR, np.inf), x)))
    cross = build.add(ops.Linear(), x, scope.constant("logs", np.log(shares)))
    return scope.each("subtract", cross, build.add(ops.Reduce("sum", FEATURES), own_logs))


_LOWERINGS: dict[str, Callable[[Scope, str], str]] = {
    "AffineTransform": lambda scope, x: scope.linear(x, "weight", "bias"),
    "LinearTransform": lambda scope, x: scope.linear(x, "weight"),
    "ParametricRelu": _parametric_relu,
    "RectifiedLinear": lambda scope, x: scope.each("relu", x),
    "Sigmoid": lambda scope, x: scope.each("sigmoid", x),
    "Tanh": lambda scope, x: scope.each("tanh", x),
    **dict.fromkeys(("Softmax", "HiddenSoftmax", "BlockSoftmax"), _softmax),
    "Dropout": lambda scope, x: scope.build.add(ops.Dropout(scope.own["DropoutRate"]), x),
    "Splice": lambda scope, x: scope.build.add(ops.Splice(scope.own.numbers), x),
    "Copy": lambda scope, x: _windows(scope, x, np.array(scope.own.numbers) - 1),
    "AddShift": lambda scope, x: scope.each("add", x, scope.tensor("vector")),
    "Rescale": lambda scope, x: scope.each("multiply", x, scope.tensor("vector")),
    "LengthNormComponent": _length_norm,
    "ConvolutionalComponent": _convolution,
    **dict.fromkeys(("MaxPoolingComponent", "AveragePoolingComponent"), _pooling),
    "LstmProjected": cells.lstm,
    "BlstmProjected": cells.bidirectional_lstm,
    "RecurrentComponent": cells.recurrent,
    **dict.fromkeys(FSMN_KINDS, _fsmn),
    "ParallelComponent": _parallel,
    "MultiBasisComponent": _multi_basis,
    "FramePoolingComponent": _frame_pooling,
    "SimpleSentenceAveragingComponent": lambda scope, x: _average(
        scope, scope.gradient_times(x, scope.own["GradientBoost"])
    ),
    "SentenceAveragingComponent": lambda scope, x: scope.joined([_average(scope, _nested(scope, 0, x)), x]),
    "Rbm": _rbm,
    "KlHmm": _kl_hmm,
}
