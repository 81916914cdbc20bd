"""For exports: a fixed scale and shift for each channel go into the convolution or normalisation before them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, helper

Constants = dict[str, NDArray[Any]]


def with_fused_scales(
    nodes: list[NodeProto], outputs: list[str], constants: Constants, rank_of: Callable[[str], int]
) -> list[NodeProto]:
    """New weights are added to `constants`. The old ones stay, since layers may share them."""
    if any(node.op_type == "Scan" for node in nodes):
        return nodes  # its body may read any value
    uses = Counter([*outputs, *(name for node in nodes for name in node.input)])
    makers: dict[str, NodeProto] = {}
    kept = []
    for node in nodes:
        maker = makers.get(node.input[0]) if uses[node.input[0]] == 1 else None
        if maker is None or not _absorb(maker, node, constants, rank_of(node.input[0])):
            kept.append(maker := node)
        if maker.op_type in ("Conv", "BatchNormalization") and all(name in constants for name in maker.input[1:]):
            makers[maker.output[0]] = maker
    return kept


def _absorb(maker: NodeProto, node: NodeProto, constants: Constants, rank: int) -> bool:
    """Both kinds of `maker` have a weight and then a bias, with the channels first."""
    weight = constants[maker.input[1]]
    channels = len(weight)
    if (affine := _scale_and_shift(node, constants, channels, rank)) is None:
        return False
    scale, shift = affine
    bias = constants[maker.input[2]] if len(maker.input) > 2 else np.zeros(channels)
    names = [f"{node.output[0]}.weight", f"{node.output[0]}.bias"]
    constants[names[0]] = (weight * scale.reshape(-1, *[1] * (weight.ndim - 1))).astype(np.float32)
    constants[names[1]] = (bias * scale + shift).astype(np.float32)
    maker.input[:] = [maker.input[0], *names, *maker.input[3:]]
    maker.output[0] = node.output[0]
    return True


def _scale_and_shift(
    node: NodeProto, constants: Constants, channels: int, rank: int
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    if node.op_type not in ("BatchNormalization", "Mul", "Add") or not all(
        name in constants for name in node.input[1:]
    ):
        return None
    operands = [constants[name].astype(np.float64) for name in node.input[1:]]
    if node.op_type == "BatchNormalization":
        gain, shift, mean, variance = operands
        scale = gain / np.sqrt(variance + helper.get_node_attr_value(node, "epsilon"))
        return scale, shift - mean * scale
    (operand,), by_channel = operands, (channels, *[1] * (rank - 2))
    if operand.ndim and (not rank or operand.shape not in (by_channel, (1, *by_channel))):
        return None
    if node.op_type == "Mul":
        return operand.ravel(), np.zeros(1)
    return np.ones(1), operand.ravel()
