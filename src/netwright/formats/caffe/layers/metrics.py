"""Layers that judge scores. As in Caffe 1.0, the highest class wins a tie."""

import math

from netwright.formats.caffe.layer import TINY_COUNT, Layer, layer_type
from netwright.formats.caffe.layers.labels import Labelled, ignored_label, labelled
from netwright.graph import axes, ops


@layer_type("Accuracy", bottoms=2, tops=(1, 2))
def _accuracy(layer: Layer) -> list[str]:
    settings = layer.message.accuracy_param
    pair = labelled(layer, layer.axis(settings.axis, "accuracy_param"), ignored_label(settings))
    top_k, scores = layer.positive("accuracy_param", "top_k", layer.shape(pair.scores)[1]), pair.scores
    label_score = pair.over_classes(pair.where_labelled(scores, 0))
    in_a_tie = layer.apply("where_less", 0, pair.offsets(), 1, 0)
    unless_higher = layer.apply("where_less", scores, label_score, 0, in_a_tie)
    ahead = layer.apply("where_less", label_score, scores, 1, unless_higher)
    counted = layer.view_like(pair.counted(), label_score)
    correct = layer.apply("where_less", pair.over_classes(ahead), top_k, counted, 0)
    tops = [layer.ratio(layer.add(axes.Total(), correct), layer.add(axes.Total(), counted))]

    def by_class(flags: str) -> str:
        summed = layer.add(ops.Reduce("sum", 0), layer.add(ops.Reduce("sum", 2), pair.where_labelled(flags, 0)))
        return layer.view(summed, -1)

    return tops if layer.top_count == 1 else [*tops, layer.ratio(by_class(correct), by_class(counted))]


@layer_type("SegAccuracy", bottoms=2)
def _segmentation_accuracy(layer: Layer) -> str:
    """DeepLab's three figures: pixel accuracy, mean recall, and mean IoU, in which an absent class counts as 1."""
    settings, classes = layer.message.seg_accuracy_param, layer.require_rank(3, 4, 5)[1]
    ignored, *also_ignored = settings.ignore_label or [None]
    for label in also_ignored:
        is_other = layer.add(axes.Differs(label), layer.bottoms[1])
        layer.bottoms[1] = layer.apply("where_less", 0, is_other, layer.bottoms[1], ignored)
    pair = labelled(layer, 1, ignored)
    counts = _class_counts(layer, pair)
    if not settings.reset and layer.setting.carries_state:
        earlier = layer.build.input((3, classes), layer.private_name("counts"))
        counts = layer.apply("add", counts, earlier)
        layer.notes.carried[earlier], layer.notes.updates[earlier] = (3, classes), counts
    correct, true, predicted = (layer.add(ops.Slice(0, row, row + 1), counts) for row in range(3))

    def share(part: str, whole: str) -> str:
        return layer.apply("divide", part, layer.add(ops.Clip(TINY_COUNT, math.inf), whole))

    def summed(values: str) -> str:
        return layer.add(ops.Reduce("sum", 1), values)

    union = layer.apply("subtract", layer.apply("add", true, predicted), correct)
    accuracy = share(summed(correct), summed(true))
    recall = share(summed(share(correct, true)), summed(layer.apply("where_less", 0, true, 1, 0)))
    overlap = layer.add(ops.Reduce("mean", 1), layer.apply("where_less", 0, union, share(correct, union), 1))
    top = layer.view(layer.add(ops.Concat(1), accuracy, recall, overlap), 1, 1, 1, 3)
    if settings.reset:
        layer.notes.counts[top] = layer.add(axes.Total(), true)
    return top


def _class_counts(layer: Layer, pair: Labelled) -> str:
    """(3, classes): the pixels that are right, that have the class as their label, and that are given it."""
    scores = layer.apply("stop_gradient", pair.scores)
    _, from_end = layer.build.add_many(axes.Largest(1, 1), layer.add(ops.Flip(1), scores))
    counted = layer.view_like(pair.counted(), from_end)
    winner = layer.affine(from_end, -1, layer.shape(scores)[1] - 1)
    predicted = Labelled(layer, scores, layer.flattened(winner, 1), None).where_labelled(counted, 0)
    flags = (pair.where_labelled(predicted, 0), pair.where_labelled(counted, 0), predicted)
    sums = (layer.add(ops.Reduce("sum", 0), layer.add(ops.Reduce("sum", 2), values)) for values in flags)
    return layer.view(layer.add(ops.Concat(0), *sums), 3, -1)


@layer_type("ArgMax")
def _argmax(layer: Layer) -> str:
    settings, x = layer.message.argmax_param, layer.apply("stop_gradient", layer.bottoms[0])
    rank, has_axis = len(layer.shape(x)), settings.HasField("axis")
    axis = layer.axis(settings.axis, "argmax_param") if has_axis else layer.axis(0, "argmax_param") + 1
    x = x if has_axis else layer.flattened(x, 1)
    top_k = layer.positive("argmax_param", "top_k", layer.shape(x)[axis])
    values, from_end = layer.build.add_many(axes.Largest(axis, top_k), layer.add(ops.Flip(axis), x))
    indices = layer.apply("subtract", layer.affine(layer.add(axes.Count(axis, axis + 1), x), 1, -1), from_end)
    if has_axis:
        return values if settings.out_max_val else indices
    rows = layer.add(ops.Concat(1), indices, values) if settings.out_max_val else indices
    return layer.view(rows, axes.Span(0, 1), 1 + settings.out_max_val, top_k, *[1] * (rank - 3))
