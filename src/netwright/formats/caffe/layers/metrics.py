"""Layers that judge scores. As in Caffe 1.0, the highest class wins a tie."""

from netwright.formats.caffe.layer import Layer, layer_type
from netwright.formats.caffe.layers.labels import ignored_label, labelled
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
