"""Layers that combine blobs value by value, or sum them up."""

from functools import partial, reduce

from netwright.formats.caffe.fillers import constant_filler
from netwright.formats.caffe.layer import MANY, Layer, layer_type
from netwright.formats.caffe.schema import Message, choice
from netwright.graph import axes, ops


@layer_type("Eltwise", bottoms=(2, MANY))
def _eltwise(layer: Layer) -> str:
    settings, bottoms = layer.message.eltwise_param, layer.bottoms
    for index, x in enumerate(bottoms):
        rule = "They must have the same shape. Where rounding makes sizes differ, put a Crop layer before it."
        layer.require_fit(layer.shape(x) == layer.shape(bottoms[0]), rule, index)
    operation = choice(settings, "operation")
    if settings.coeff and (operation == "PROD" or len(settings.coeff) != len(bottoms)):
        advice = "Give a SUM one coeff for each bottom, or none."
        raise layer.failure("has coefficients that it cannot use", advice, "eltwise_param", "coeff")
    if operation == "PROD":
        return reduce(partial(layer.apply, "multiply"), bottoms)
    if operation == "SUM":
        return reduce(partial(layer.apply, "add"), map(layer.affine, bottoms, settings.coeff or [1.0] * len(bottoms)))
    # In a tie the gradient goes to the second of the first two, and after that to the earlier.
    first, second, *others = bottoms
    return reduce(lambda best, x: layer.apply("where_less", best, x, x, best), [first, *others], second)


@layer_type("Scale", bottoms=(1, 2))
def _scale(layer: Layer) -> str:
    settings = layer.message.scale_param
    filler = settings.filler if settings.HasField("filler") else constant_filler(1)
    factor, axis = _operand(layer, "scale_param", filler)
    y = layer.apply("multiply", layer.bottoms[0], _aligned(layer, factor, axis))
    if not settings.bias_term:
        return y
    return layer.apply("add", y, _aligned(layer, layer.blob(layer.shape(factor), settings.bias_filler), axis))


@layer_type("Bias", bottoms=(1, 2))
def _bias(layer: Layer) -> str:
    bias, axis = _operand(layer, "bias_param", layer.message.bias_param.filler)
    return layer.apply("add", layer.bottoms[0], _aligned(layer, bias, axis))


def _operand(layer: Layer, block: str, filler: Message) -> tuple[str, int]:
    """The second bottom or a learnt blob, and the axis of the first bottom at which it begins."""
    settings, shape = getattr(layer.message, block), layer.shape(layer.bottoms[0])
    if len(layer.bottoms) == 2:
        second = layer.shape(layer.bottoms[1])
        axis = layer.axis(settings.axis, block) if second else 0
        rule = f"The second must have the sizes that the first has from axis {axis} on."
        layer.require_fit(shape[axis : axis + len(second)] == second, rule)
        return layer.bottoms[1], axis
    axis = layer.axis(settings.axis, block)
    if not -1 <= settings.num_axes <= len(shape) - axis:
        message = f"spans {settings.num_axes} axes from axis {axis} of {layer.named(0)}"
        raise layer.failure(message, "Give fewer, or -1 for all.", block, "num_axes")
    return layer.blob(shape[axis : None if settings.num_axes == -1 else axis + settings.num_axes], filler), axis


def _aligned(layer: Layer, operand: str, axis: int) -> str:
    rank = len(layer.shape(operand))
    after = len(layer.shape(layer.bottoms[0])) - axis - rank
    return layer.view(operand, *axes.kept(0, rank), *[1] * after) if rank and after else operand


@layer_type("Axpy", bottoms=3)
def _axpy(layer: Layer) -> str:
    factor, x, y = layer.bottoms
    factor_shape, shape = layer.shape(factor), layer.require_rank(2, 3, 4, 5, index=1)
    is_per_channel = factor_shape[:2] == shape[:2] and set(factor_shape[2:]) <= {1}
    layer.require_fit(is_per_channel, "The first must have one value for each channel.")
    layer.require_fit(layer.shape(y) == shape, "The second and third must have the same shape.", 2)
    aligned = layer.view(factor, *axes.kept(0, 2), *[1] * (len(shape) - 2))
    return layer.apply("add", layer.apply("multiply", x, aligned), y)


@layer_type("Reduction")
def _reduction(layer: Layer) -> str:
    settings, (x,) = layer.message.reduction_param, layer.bottoms
    axis, operation = layer.axis(settings.axis, "reduction_param"), choice(settings, "operation")
    values = layer.apply("abs", x) if operation == "ASUM" else layer.square(x) if operation == "SUMSQ" else x
    if not axis:
        count = layer.add(axes.Count(0, len(layer.shape(x))), x) if operation == "MEAN" else None
        return layer.ratio(layer.affine(layer.add(axes.Total(), values), settings.coeff), count)
    reduced = layer.add(ops.Reduce("mean" if operation == "MEAN" else "sum", axis), layer.flattened(values, axis))
    return layer.affine(layer.view(reduced, *axes.kept(0, axis)), settings.coeff)
