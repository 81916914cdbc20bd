"""Caffe's ways to draw the first values of a blob."""

import math

import numpy as np

from netwright.formats.caffe.schema import MESSAGES, Message, choice
from netwright.graph.model import Array

FILLERS = ("constant", "gaussian", "uniform", "positive_unitball", "xavier", "msra", "bilinear")


def constant_filler(value: float) -> Message:
    return MESSAGES["FillerParameter"](value=value)


def filler_fault(filler: Message, shape: tuple[int, ...]) -> str | None:
    if filler.type not in FILLERS:
        return f'the unknown filler "{filler.type}"'
    if not all(map(math.isfinite, (filler.value, filler.min, filler.max, filler.mean, filler.std))):
        return "a filler with a number that is not finite"
    if (filler.type == "gaussian" and filler.std < 0) or (filler.type == "uniform" and filler.min > filler.max):
        return f"a {filler.type} filler with a negative spread"
    if filler.sparse != -1 and filler.type != "gaussian":
        return "a sparse filler that is not gaussian"
    if filler.type == "bilinear" and len(shape) < 3:
        return "a bilinear filler for a blob without spatial axes"
    return None


def filled(filler: Message, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    rows = shape[0] if shape else 1
    match filler.type:
        case "constant":
            values = np.full(shape, filler.value, np.float32)
        case "gaussian":
            values = random.standard_normal(shape, np.float32) * filler.std + filler.mean
            if filler.sparse >= 0:
                values *= random.random(shape, np.float32) < filler.sparse / rows
        case "uniform":
            values = random.random(shape, np.float32) * (filler.max - filler.min) + filler.min
        case "positive_unitball":
            values = random.random(shape, np.float32).reshape(rows, -1)
            values /= values.sum(1, keepdims=True)
        case "xavier":
            values = (random.random(shape, np.float32) * 2 - 1) * math.sqrt(3 / _fan(filler, shape))
        case "msra":
            values = random.standard_normal(shape, np.float32) * math.sqrt(2 / _fan(filler, shape))
        case _:
            tents = (1 - abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2) for size in shape[2:])
            values = np.broadcast_to(math.prod(np.ix_(*tents)), shape)
    return np.array(values, np.float32, order="C", copy=None).reshape(shape)


def _fan(filler: Message, shape: tuple[int, ...]) -> float:
    fan_in, fan_out = (math.prod(shape) / size for size in (*shape, 1, 1)[:2])
    return {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}[choice(filler, "variance_norm")]
