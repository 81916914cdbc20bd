"""A proto's first weights, from the distributions that Kaldi draws them from."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.formats.kaldi.components import FSMN_KINDS, LSTM_KINDS, Component, Network, native_options
from netwright.formats.kaldi.proto import PROTO_OPTIONS

_KEPT = ("VisibleType", "HiddenType", "pools")


def initialised(network: Network, random: np.random.Generator | None) -> Network:
    """Without `random`, the network is hollow: its weights have their shapes, but take no memory."""
    if not network.is_proto:
        return network
    components = tuple(_filled(component, random) for component in network.components)
    return replace(network, components=components, is_proto=False)


def _filled(component: Component, random: np.random.Generator | None) -> Component:
    options = {name: component[name] for name in native_options(component.kind)}
    options |= {name: component.options[name] for name in _KEPT if name in component.options}
    tensors: dict[str, NDArray[Any]] = {}
    for name, shape in component.shapes.items():
        if name in component.tensors:
            values: ArrayLike = component.tensors[name]
        elif random:
            values = _drawn(component, name, shape, random)
        else:
            tensors[name] = np.broadcast_to(np.float32(0), shape)
            continue
        tensors[name] = np.broadcast_to(values, shape).astype(np.float64 if name == "counts" else np.float32)
    nested = tuple(initialised(network, random) for network in component.nested)
    return replace(component, options=options, tensors=tensors, nested=nested)


def _drawn(component: Component, name: str, shape: tuple[int, ...], random: np.random.Generator) -> ArrayLike:
    options = PROTO_OPTIONS.get(component.kind, {}) | dict(component.options)

    def uniform(reach: float) -> NDArray[Any]:
        return (random.random(shape, np.float32) * 2 - 1) * reach

    if options.get("identity"):
        return np.eye(*shape) if name == "weight" else 0.0  # type: ignore[call-overload]
    if component.kind in FSMN_KINDS or options.get("Xavier"):
        # The branch's range is half of Glorot's.
        return uniform(0.5 * math.sqrt(6 / sum(shape))) if len(shape) == 2 else 0.0
    if component.kind in LSTM_KINDS:
        values, cells = uniform(options["ParamRange"]), component["CellDim"]
        if component.kind == "BlstmProjected" and name.endswith("bias"):
            values[2 * cells : 3 * cells] += 1  # the forget gate
        return values
    if component.kind == "RecurrentComponent":
        return uniform(options["ParamScale"])
    if name == "weight":
        return random.standard_normal(shape, np.float32) * options["ParamStddev"]
    if name.endswith("bias"):
        side = {"bias": "Hidden", "visible_bias": "Visible"}[name] if component.kind == "Rbm" else ""
        return options[f"{side}BiasMean"] + uniform(options[f"{side}BiasRange"] / 2)
    if name.startswith("pool"):
        return 1 / shape[0]
    return options.get({"alpha": "Alpha", "beta": "Beta", "vector": "InitParam"}.get(name, ""), 0.0)
