"""Layers that treat each value on its own, and Softmax."""

import math

from netwright.formats.caffe.fillers import constant_filler
from netwright.formats.caffe.layer import Layer, layer_type
from netwright.graph import ops
from netwright.graph.windows import Rectify

_PLAIN = {"Sigmoid": "sigmoid", "TanH": "tanh", "AbsVal": "abs", "BNLL": "softplus"}


@layer_type(*_PLAIN)
def _plain(layer: Layer) -> str:
    return layer.apply(_PLAIN[layer.definition.type], *layer.bottoms)


@layer_type("ReLU")
def _relu(layer: Layer) -> str:
    slope = layer.message.relu_param.negative_slope
    return layer.add(Rectify(slope) if slope else ops.Elementwise("relu"), *layer.bottoms)


@layer_type("ReLU6")
def _relu6(layer: Layer) -> str:
    return layer.add(ops.Clip(0.0, 6.0), *layer.bottoms)


@layer_type("PReLU")
def _prelu(layer: Layer) -> str:
    settings, (x,) = layer.message.prelu_param, layer.bottoms
    channels = layer.shape(x)[layer.axis(1, "prelu_param")]
    filler = settings.filler if settings.HasField("filler") else constant_filler(0.25)
    return layer.add(Rectify(), x, layer.blob(() if settings.channel_shared else (channels,), filler))


@layer_type("ELU")
def _elu(layer: Layer) -> str:
    (x,), alpha = layer.bottoms, layer.message.elu_param.alpha
    below = layer.apply("exp", layer.apply("where_less", 0, x, 0, x))
    return layer.apply("where_less", 0, x, x, layer.affine(below, alpha, -alpha))


@layer_type("Swish")
def _swish(layer: Layer) -> str:
    (x,) = layer.bottoms
    return layer.apply("multiply", x, layer.apply("sigmoid", layer.affine(x, layer.message.swish_param.beta)))


@layer_type("Clip")
def _clip(layer: Layer) -> str:
    settings = layer.message.clip_param
    if not (settings.HasField("min") and settings.HasField("max") and settings.min <= settings.max):
        raise layer.failure("has no range to clip to", "Give clip_param a min and a larger max.", "clip_param")
    return layer.add(ops.Clip(settings.min, settings.max), *layer.bottoms)


@layer_type("Threshold")
def _threshold(layer: Layer) -> str:
    return layer.apply("where_less", layer.message.threshold_param.threshold, *layer.bottoms, 1, 0)


@layer_type("Power")
def _power(layer: Layer) -> str:
    settings = layer.message.power_param
    base = layer.affine(layer.bottoms[0], settings.scale, settings.shift)
    return base if settings.power == 1 else layer.apply("power", base, settings.power)


@layer_type("Exp")
def _exp(layer: Layer) -> str:
    settings, log = layer.message.exp_param, _log_of_base(layer, "exp_param")
    return layer.apply("exp", layer.affine(layer.bottoms[0], settings.scale * log, settings.shift * log))


@layer_type("Log")
def _log(layer: Layer) -> str:
    settings, log = layer.message.log_param, _log_of_base(layer, "log_param")
    if not log:
        raise layer.failure("has the base 1", "Give another base.", "log_param", "base")
    return layer.affine(layer.apply("log", layer.affine(layer.bottoms[0], settings.scale, settings.shift)), 1 / log)


def _log_of_base(layer: Layer, block: str) -> float:
    base = getattr(layer.message, block).base
    if base != -1 and not base > 0:
        raise layer.failure(f"has the base {base:g}", "Give a base above 0, or -1 for e.", block, "base")
    return 1.0 if base == -1 else math.log(base)


@layer_type("Dropout")
def _dropout(layer: Layer) -> str:
    settings, (x,) = layer.message.dropout_param, layer.bottoms
    if not 0 <= settings.dropout_ratio < 1:
        message = f"has a dropout_ratio of {settings.dropout_ratio:g}"
        raise layer.failure(message, "Give at least 0, and less than 1.", "dropout_param", "dropout_ratio")
    if layer.is_training or settings.sample_weights_test:
        x = layer.add(ops.Dropout(settings.dropout_ratio), x)
    # Without scale_train, what is kept in training stays as it is, and testing scales down to match.
    return x if settings.scale_train else layer.affine(x, 1 - settings.dropout_ratio)


@layer_type("Softmax")
def _softmax(layer: Layer) -> str:
    return layer.add(ops.Softmax(layer.axis(layer.message.softmax_param.axis, "softmax_param")), *layer.bottoms)
