"""Layers that normalise."""

from netwright.formats.caffe.fillers import constant_filler
from netwright.formats.caffe.layer import MANY, Layer, layer_type
from netwright.formats.caffe.schema import Message, choice
from netwright.graph import axes, ops
from netwright.graph.windows import ChannelNorm, LocalResponse, Pool

_SEGNET_EPSILON = 1e-9


@layer_type("BatchNorm")
def _batch_norm(layer: Layer) -> str:
    """The blobs are running sums: of the mean, of the variance, and of 1."""
    settings, (bottom,) = layer.message.batch_norm_param, layer.bottoms
    is_vector = len(layer.require_rank(1, 2, 3, 4, 5)) == 1
    x = layer.view(bottom, -1, 1) if is_vector else bottom
    channels = layer.shape(x)[1]
    *sums, weight = blobs = [layer.blob((size,), statistic=True) for size in (channels, channels, 1)]
    if settings.use_global_stats if settings.HasField("use_global_stats") else not layer.is_training:
        factor = layer.apply("where_less", 0, layer.apply("abs", weight), layer.apply("divide", 1, weight), 0)
        y = layer.add(ChannelNorm(settings.eps), x, *(layer.apply("multiply", total, factor) for total in sums))
    else:
        y, mean, variance = layer.build.add_many(ChannelNorm(settings.eps), x)
        news: list[str | float] = [mean, variance, 1.0]
        for blob, new in zip(blobs, news, strict=True):
            _update(layer, blob, settings.moving_average_fraction, new)
    return layer.view(y, -1) if is_vector else y


def _update(layer: Layer, blob: str, kept_share: float, new: str | float) -> None:
    # A layer that shares the statistics adds to what the one before it left.
    before = layer.notes.updates.get(blob, blob)
    layer.notes.updates[blob] = layer.apply("add", layer.affine(before, kept_share), new)


@layer_type("BN")
def _fork_batch_norm(layer: Layer) -> str:
    """SegNet's has a scale and a shift. PSPNet's, known by its settings or four `param`, adds a mean and variance."""
    settings, (x,) = layer.message.bn_param, layer.bottoms
    shape = (1, layer.require_rank(2, 3, 4, 5)[1], *[1] * (len(layer.shape(x)) - 2))

    def filler(*names: str, otherwise: float) -> Message:
        return next((getattr(settings, name) for name in names if settings.HasField(name)), constant_filler(otherwise))

    scale = layer.blob(shape, filler("scale_filler", "slope_filler", otherwise=1))
    shift = layer.blob(shape, filler("shift_filler", "bias_filler", otherwise=0))
    if len(layer.message.param) == 4 or any(map(settings.HasField, ("slope_filler", "momentum", "frozen"))):
        statistics = [layer.blob(shape, constant_filler(start), statistic=True) for start in (0, settings.frozen)]
        if settings.frozen or not layer.is_training:
            x = layer.add(ChannelNorm(settings.eps), x, *(layer.view(blob, -1) for blob in statistics))
        else:
            x, *news = layer.build.add_many(ChannelNorm(settings.eps), x)
            for blob, new in zip(statistics, news, strict=True):
                _update(layer, blob, settings.momentum, layer.affine(layer.view(new, *shape), 1 - settings.momentum))
    elif choice(settings, "bn_mode") == "LEARN":
        x, _, _ = layer.build.add_many(ChannelNorm(_SEGNET_EPSILON), x)
    return layer.apply("add", layer.apply("multiply", x, scale), shift)


@layer_type("LRN")
def _local_response(layer: Layer) -> str:
    settings, (x,), size = layer.message.lrn_param, layer.bottoms, layer.positive("lrn_param", "local_size", MANY)
    layer.require_rank(4)
    if not size % 2 or settings.alpha < 0 or settings.beta < 0:
        advice = "Give an odd local_size, and an alpha and beta of 0 or more."
        raise layer.failure("has settings that it cannot use", advice, "lrn_param")
    if choice(settings, "norm_region") == "WITHIN_CHANNEL":
        mean = layer.add(Pool("mean", (size, size), (1, 1), (size // 2,) * 2, (0, 0)), layer.square(x))
        return layer.apply("multiply", x, layer.apply("power", layer.affine(mean, settings.alpha, 1), -settings.beta))
    if not (settings.alpha and settings.beta):
        return layer.apply("multiply", x, layer.apply("power", settings.k, -settings.beta))
    return layer.add(LocalResponse(size, settings.alpha, settings.beta, settings.k), x)


@layer_type("MVN")
def _mean_variance(layer: Layer) -> str:
    settings, (x,), rank = layer.message.mvn_param, layer.bottoms, len(layer.require_rank(2, 3, 4, 5))
    axis = 1 if settings.across_channels else 2
    rows = layer.flattened(x, axis)
    y = layer.apply("subtract", rows, layer.add(ops.Reduce("mean", axis), rows))
    if settings.normalize_variance:
        # This divides by the deviation plus eps, with the gradient that Caffe has: that of a root.
        variance = layer.add(ops.Reduce("mean", axis), layer.square(y))
        deviation = layer.apply("sqrt", layer.apply("stop_gradient", variance))
        more = layer.affine(deviation, 2 * settings.eps, settings.eps**2)
        y = layer.apply("divide", y, layer.apply("sqrt", layer.apply("add", variance, more)))
    return layer.view(y, *axes.kept(0, rank, 1), *[1] * (4 - rank), like=[x])


@layer_type("Normalize")
def _normalize(layer: Layer) -> str:
    settings, (x,), shape = layer.message.norm_param, layer.bottoms, layer.require_rank(2, 3, 4, 5)
    squares = layer.square(x)
    for axis in range(1, len(shape) if settings.across_spatial else 2):
        squares = layer.add(ops.Reduce("sum", axis), squares)
    y = layer.apply("divide", x, layer.apply("sqrt", layer.affine(squares, 1, settings.eps)))
    filler = settings.scale_filler if settings.HasField("scale_filler") else constant_filler(1)
    scale = layer.blob(() if settings.channel_shared else shape[1:2], filler)
    return layer.apply("multiply", y, layer.view(scale, -1, *[1] * (len(shape) - 2)))
