"""Loss layers. Each gives a total and a count, so that a batch can be taken in parts."""

import math
from pathlib import Path

import numpy as np

from netwright.formats.caffe.blobs import read_blob
from netwright.formats.caffe.layer import Layer, layer_type
from netwright.formats.caffe.layers.labels import Labelled, ignored_label, labelled, require_same_places
from netwright.formats.caffe.schema import choice
from netwright.graph import axes, ops

_LARGEST_LOSS = -math.log(np.finfo(np.float32).tiny)
_LEAST_PROBABILITY = 1e-20


@layer_type("SoftmaxWithLoss", bottoms=(2, 3), tops=(1, 2), is_loss=True)
def _softmax_loss(layer: Layer) -> list[str]:
    """A third bottom weighs each label."""
    axis = layer.axis(layer.message.softmax_param.axis, "softmax_param")
    pair = labelled(layer, axis, ignored_label(layer.message.loss_param))
    losses = layer.add(axes.CrossEntropy(pair.ignored, _LARGEST_LOSS), pair.scores, pair.labels)
    counted = pair.counted()
    if class_weights := _class_weights(layer, layer.shape(pair.scores)[1]):
        weights = layer.add(axes.Take(), class_weights, layer.apply("multiply", pair.labels, counted))
        losses = layer.apply("multiply", losses, weights)
    if len(layer.bottoms) == 3:
        shape = layer.shape(layer.bottoms[0])
        require_same_places(layer, 2, shape[:axis] + shape[axis + 1 :], "weight")
        weights = layer.view_like(layer.apply("stop_gradient", layer.bottoms[2]), pair.labels)
        losses, counted = layer.apply("multiply", losses, weights), layer.apply("multiply", counted, weights)
    return _with_probabilities(layer, _normalised(layer, losses, counted, "VALID"), axis)


def _class_weights(layer: Layer, classes: int) -> str | None:
    """SegNet's. Unlike a third bottom, they leave the count that the loss is divided by as it is."""
    settings = layer.message.loss_param
    weights = list(settings.class_weighting)
    if not settings.weight_by_label_freqs:
        if weights:
            advice = "To use them, add weight_by_label_freqs: true."
            layer.warn("ignores its class weights, as SegNet does", advice, "loss_param", "class_weighting")
        return None
    if len(weights) != classes or not all(0 <= weight < math.inf for weight in weights):
        message = f"has {len(weights)} class weights for {classes} classes"
        advice = "Give one class_weighting of 0 or more for each class."
        raise layer.failure(message, advice, "loss_param", "class_weighting")
    return layer.constant(weights, (classes,))


@layer_type("InfogainLoss", bottoms=(2, 3), tops=(1, 2), is_loss=True)
def _infogain_loss(layer: Layer) -> list[str]:
    axis = layer.axis(layer.message.infogain_loss_param.axis, "infogain_loss_param")
    pair = labelled(layer, axis, ignored_label(layer.message.loss_param))
    counted, probabilities = pair.counted(), layer.add(ops.Softmax(1), pair.scores)
    rows = layer.add(axes.Take(), _infogain_matrix(layer, pair), layer.apply("multiply", pair.labels, counted))
    gains = layer.apply("multiply", layer.add(axes.Transpose((0, 2, 1)), rows), _negative_log(layer, probabilities))
    losses = layer.apply("multiply", layer.view_like(pair.over_classes(gains), counted), counted)
    return _with_probabilities(layer, _normalised(layer, losses, counted, "VALID"), axis)


def _infogain_matrix(layer: Layer, pair: Labelled) -> str:
    classes, kept, source = layer.shape(pair.scores)[1], layer.setting.kept, layer.message.infogain_loss_param.source
    if len(layer.bottoms) == 3:
        matrix = layer.apply("stop_gradient", layer.bottoms[2])
    elif source:
        if layer.definition not in kept:
            kept[layer.definition] = read_blob(Path(source)).ravel().tolist()
        matrix = layer.constant(kept[layer.definition], (len(kept[layer.definition]),))
    else:
        raise layer.failure("has no matrix", "Give infogain_loss_param a source, or the layer a third bottom.")
    if (count := math.prod(layer.shape(matrix))) != classes**2:
        raise layer.failure(f"has a matrix of {count:,} values for {classes} classes", f"Give {classes} x {classes}.")
    return layer.view(matrix, classes, classes)


@layer_type("MultinomialLogisticLoss", bottoms=2, is_loss=True)
def _multinomial_loss(layer: Layer) -> str:
    pair = _one_label_per_sample(layer)
    return _per_sample(layer, _negative_log(layer, pair.over_classes(pair.where_labelled(pair.scores, 0))))


@layer_type("HingeLoss", bottoms=2, is_loss=True)
def _hinge_loss(layer: Layer) -> str:
    pair = _one_label_per_sample(layer)
    margins = layer.apply("relu", layer.affine(layer.apply("multiply", pair.scores, pair.where_labelled(-1, 1)), 1, 1))
    is_squared = choice(layer.message.hinge_loss_param, "norm") == "L2"
    return _per_sample(layer, layer.square(margins) if is_squared else margins)


@layer_type("EuclideanLoss", bottoms=2, is_loss=True)
def _euclidean_loss(layer: Layer) -> str:
    difference = layer.apply("subtract", layer.bottoms[0], _targets(layer))
    return _per_sample(layer, layer.square(difference), 0.5)


@layer_type("SigmoidCrossEntropyLoss", bottoms=2, is_loss=True)
def _sigmoid_loss(layer: Layer) -> str:
    x, targets = layer.bottoms[0], layer.apply("stop_gradient", _targets(layer))
    losses = layer.apply("subtract", layer.apply("softplus", x), layer.apply("multiply", x, targets))
    if layer.definition.balances_classes:
        return _per_sample(
            layer, layer.apply("multiply", layer.flattened(losses, 1), _balancing_weights(layer, targets))
        )
    if (ignored := ignored_label(layer.message.loss_param)) is None:
        return _normalised(layer, losses, None, "BATCH_SIZE")
    counted = layer.add(axes.Differs(ignored), targets)
    return _normalised(layer, layer.apply("multiply", losses, counted), counted, "BATCH_SIZE")


def _balancing_weights(layer: Layer, targets: str) -> str:
    """HED's: edges and background each weigh as much as the other's share of their image."""
    edges = layer.flattened(targets, 1)
    edge_share = layer.add(ops.Reduce("mean", 1), edges)
    return layer.apply("where_less", 0.5, edges, layer.affine(edge_share, -1, 1), edge_share)


@layer_type("SmoothL1Loss", bottoms=(2, 4), is_loss=True)
def _smooth_l1_loss(layer: Layer) -> str:
    """A third bottom weighs the differences, and a fourth the losses."""
    x, sigma = layer.bottoms[0], layer.message.smooth_l1_loss_param.sigma
    if not 0 < sigma < math.inf:
        raise layer.failure(f"has a sigma of {sigma:g}", "Give one above 0.", "smooth_l1_loss_param", "sigma")
    weights = []
    for index in range(2, len(layer.bottoms)):
        require_same_places(layer, index, layer.shape(x), "weight")
        weights.append(layer.view_like(layer.apply("stop_gradient", layer.bottoms[index]), x))
    difference = layer.apply("subtract", x, _targets(layer))
    if weights:
        difference = layer.apply("multiply", difference, weights[0])
    distance, knee = layer.apply("abs", difference), 1 / sigma**2
    near, far = layer.affine(layer.square(difference), 0.5 / knee), layer.affine(distance, 1, -knee / 2)
    losses = layer.apply("where_less", distance, knee, near, far)
    if len(weights) == 2:
        losses = layer.apply("multiply", losses, weights[1])
    return _per_sample(layer, losses)


@layer_type("CenterLoss", bottoms=2, is_loss=True)
def _center_loss(layer: Layer) -> str:
    """Half the squared distance of each sample from its class's centre, which is the layer's blob."""
    settings, block = layer.message.center_loss_param, "center_loss_param"
    if layer.axis(settings.axis, block) != 1:
        raise layer.failure(f"has the axis {settings.axis}", "Only axis 1 is supported.", block, "axis")
    x, classes = layer.flattened(layer.bottoms[0], 1), layer.positive(block, "num_output")
    require_same_places(layer, 1, layer.shape(x)[:1], "label")
    labels = layer.view(layer.indices(layer.bottoms[1], classes), -1)
    centres = layer.add(axes.Take(), layer.blob((classes, layer.shape(x)[1]), settings.center_filler), labels)
    losses = layer.square(layer.apply("subtract", x, layer.apply("stop_gradient", centres)))
    # A centre's gradient is not the derivative: it is the sum of its samples' differences over their number plus 1,
    # whatever the batch size and the loss_weight.
    label_gaps = layer.apply("abs", layer.apply("subtract", layer.view(labels, -1, 1), labels))
    classmates = layer.add(ops.Reduce("sum", 1), layer.apply("where_less", label_gaps, 0.5, 1, 0))
    loss_weight = next(iter(layer.message.loss_weight), 1.0) or 1.0
    rates = layer.apply("divide", layer.add(axes.Count(0, 1), x), layer.affine(classmates, loss_weight, loss_weight))
    pulls = layer.square(layer.apply("subtract", layer.apply("stop_gradient", x), centres))
    with_pulls = layer.apply("add", losses, layer.apply("multiply", pulls, rates))
    return _per_sample(layer, layer.apply("with_gradient_of", losses, with_pulls), 0.5)


@layer_type("ContrastiveLoss", bottoms=3, is_loss=True)
def _contrastive_loss(layer: Layer) -> str:
    settings, (first, _, similar) = layer.message.contrastive_loss_param, layer.bottoms
    difference = layer.flattened(layer.apply("subtract", first, _targets(layer)), 1)
    require_same_places(layer, 2, layer.shape(first)[:1], "label")
    squared = layer.add(ops.Reduce("sum", 1), layer.square(difference))
    if settings.legacy_version:
        apart = layer.apply("relu", layer.apply("subtract", settings.margin, squared))
    else:
        distance = layer.apply("sqrt", layer.apply("stop_gradient", squared))
        short = layer.apply("relu", layer.apply("subtract", settings.margin, distance))
        # Caffe's gradient divides by the distance plus 1e-4, which keeps it finite for equal vectors.
        slope = layer.apply("divide", short, layer.affine(distance, -1, -1e-4))
        apart = layer.apply("with_gradient_of", layer.square(short), layer.apply("multiply", slope, squared))
    flags = layer.add(axes.Differs(0), layer.view(similar, -1, 1))
    return _per_sample(layer, layer.apply("where_less", 0, flags, squared, apart), 0.5)


def _targets(layer: Layer) -> str:
    """The second bottom, in the shape of the first."""
    first, second = layer.bottoms[:2]
    layer.axis(0, "")
    layer.require_fit(layer.shape(first)[:1] == layer.shape(second)[:1], "They must have the same batch size.")
    require_same_places(layer, 1, layer.shape(first), "target")
    return layer.view_like(second, first)


def _one_label_per_sample(layer: Layer) -> Labelled:
    return labelled(layer, layer.axis(0, "") + 1, end=len(layer.shape(layer.bottoms[0])))


def _negative_log(layer: Layer, probabilities: str) -> str:
    clipped = layer.add(ops.Clip(_LEAST_PROBABILITY, math.inf), probabilities)
    floored = layer.apply("with_gradient_of", clipped, probabilities)
    return layer.affine(layer.apply("log", floored), -1)


def _per_sample(layer: Layer, losses: str, factor: float = 1.0) -> str:
    total = layer.affine(layer.add(axes.Total(), losses), factor)
    return layer.ratio(total, layer.add(axes.Count(0, 1), layer.bottoms[0]))


def _normalised(layer: Layer, losses: str, counted: str | None, default: str) -> str:
    settings = layer.message.loss_param
    if settings.HasField("normalization"):
        mode = choice(settings, "normalization")
    else:
        mode = default if not settings.HasField("normalize") else "VALID" if settings.normalize else "BATCH_SIZE"
    if mode == "VALID" and counted:
        count = layer.add(axes.Total(), counted)
    elif mode != "NONE":
        count = layer.add(axes.Count(0, 1 if mode == "BATCH_SIZE" else len(layer.shape(losses))), losses)
    else:
        count = None
    return layer.ratio(layer.add(axes.Total(), losses), count)


def _with_probabilities(layer: Layer, loss: str, axis: int) -> list[str]:
    if layer.top_count < 2:
        return [loss]
    return [loss, layer.add(ops.Softmax(axis), layer.apply("stop_gradient", layer.bottoms[0]))]
