"""A proto's first weights, from the distributions that Kaldi draws them from."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.formats.kaldi.components import FOREIGN_OPTIONS, FSMN_KINDS, LSTM_KINDS, Component, Network, option_names
from netwright.formats.kaldi.proto import PROTO_OPTIONS

_KEPT = ("VisibleType", "HiddenType", "pools")


def initialised(network: Network, random: np.random.Generator | None) -> Network:
    """Without `random`, the network is hollow: its weights have their shapes, but take no memory."""
    if not network.is_proto:
        return network
    return replace(network, components=tuple(_filled(each, random) for each in network.components), is_proto=False)


def _filled(own: Component, random: np.random.Generator | None) -> Component:
    options = {name: own[name] for name in option_names(own.kind) if (own.kind, name) not in FOREIGN_OPTIONS}
    options |= {name: own.options[name] for name in _KEPT if name in own.options}
    tensors: dict[str, NDArray[Any]] = {}
    for name, shape in own.shapes.items():
        if name in own.tensors:
            values: NDArray[Any] | float = own.tensors[name]
        elif random:
            values = _drawn(own, name, shape, random)
        else:
            tensors[name] = np.broadcast_to(np.float32(0), shape)
            continue
        tensors[name] = np.broadcast_to(values, shape).astype(np.float64 if name == "counts" else np.float32)
    return replace(
        own, options=options, tensors=tensors, nested=tuple(initialised(each, random) for each in own.nested)
    )


def _drawn(own: Component, name: str, shape: tuple[int, ...], random: np.random.Generator) -> NDArray[Any] | float:
    given = PROTO_OPTIONS.get(own.kind, {}) | dict(own.options)

    def uniform(reach: float) -> NDArray[Any]:
        return (random.random(shape, np.float32) * 2 - 1) * reach

    if given.get("identity"):
        return np.eye(*shape) if name == "weight" else 0.0  # type: ignore[call-overload]
    if own.kind in FSMN_KINDS or given.get("Xavier"):
        # The branch's range is half of Glorot's.
        return uniform(0.5 * math.sqrt(6 / sum(shape))) if len(shape) == 2 else 0.0
    if own.kind in LSTM_KINDS:
        values, cells = uniform(given["ParamRange"]), own["CellDim"]
        if own.kind == "BlstmProjected" and name.endswith("bias"):
            values[2 * cells : 3 * cells] += 1  # the forget gate
        return values
    if own.kind == "RecurrentComponent":
        return uniform(given["ParamScale"])
    if name == "weight":
        return random.standard_normal(shape, np.float32) * given["ParamStddev"]
    if name.endswith("bias"):
        side = {"bias": "Hidden", "visible_bias": "Visible"}[name] if own.kind == "Rbm" else ""
        return given[f"{side}BiasMean"] + uniform(given[f"{side}BiasRange"] / 2)
    if name.startswith("pool"):
        return 1 / shape[0]
    return given.get({"alpha": "Alpha", "beta": "Beta", "vector": "InitParam"}.get(name, ""), 0.0)
