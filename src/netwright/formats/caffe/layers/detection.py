"""SSD's anchors, and the boxes that come of them."""

import math

import numpy as np
from numpy.typing import NDArray

from netwright.formats.caffe.layer import Layer, layer_type
from netwright.formats.caffe.schema import choice
from netwright.graph import axes, ops
from netwright.graph.detection import Detections
from netwright.graph.hosting import Host


@layer_type("PriorBox", bottoms=2)
def _prior_box(layer: Layer) -> str:
    """(1, 2, 4 * boxes): the corners of each cell's boxes as shares of the image, then their variances."""
    settings, (cells, image), halves = layer.message.prior_box_param, layer.bottoms, _half_sizes(layer)
    variances = list(settings.variance or [0.1])
    if len(variances) not in (1, 4):
        raise layer.failure(f"has {len(variances)} variances", "Give one or four.", "prior_box_param", "variance")
    layer.require_rank(4)
    layer.require_rank(4, index=1)
    along = []
    for axis, letter, half in ((3, "w", halves[:, 0]), (2, "h", halves[:, 1])):
        size = getattr(settings, f"img_{letter}") or settings.img_size or layer.add(axes.Count(axis, axis + 1), image)
        step = getattr(settings, f"step_{letter}") or settings.step
        step = step or layer.apply("divide", size, layer.add(axes.Count(axis, axis + 1), cells))
        positions = layer.affine(layer.add(axes.Positions(axis), cells), 1, settings.offset)
        centres = layer.view(layer.apply("multiply", positions, step), -1, *[1] * (5 - axis))
        offsets = layer.constant(np.outer(half, [-1, -1, 1, 1]).ravel().tolist(), (len(half), 4))
        along.append(layer.apply("divide", layer.apply("add", centres, offsets), size))
    # (rows, columns, boxes, 4), of which the corners are x, y, x, y.
    boxes = layer.view(layer.apply("where_less", layer.constant([0, 1, 0, 1], (4,)), 0.5, *along), -1, 4)
    boxes = layer.add(ops.Clip(0.0, 1.0), boxes) if settings.clip else boxes
    spread = layer.apply("add", layer.affine(boxes, 0), layer.constant(variances, (len(variances),)))
    return layer.view(layer.add(ops.Concat(0), boxes, spread), 1, 2, -1)


def _half_sizes(layer: Layer) -> NDArray[np.float64]:
    """Half the width and height of each of a cell's boxes."""
    settings, ratios = layer.message.prior_box_param, [1.0]
    numbers = (*settings.min_size, *settings.max_size, *settings.aspect_ratio)
    if not settings.min_size or len(settings.max_size) not in (0, len(settings.min_size)) or not min(numbers) > 0:
        advice = "Give a min_size, a max_size for each or for none, and only numbers above 0."
        raise layer.failure("has sizes that it cannot use", advice, "prior_box_param")
    for ratio in settings.aspect_ratio:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if settings.flip else [ratio]
    sizes = []
    for index, least in enumerate(settings.min_size):
        sizes += [(least, least), *((math.sqrt(least * most),) * 2 for most in settings.max_size[index : index + 1])]
        sizes += [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios[1:]]
    return np.array(sizes) / 2


@layer_type("DetectionOutput", bottoms=(3, 4))
def _detection_output(layer: Layer) -> str:
    """A fourth bottom is the image, which SSD only draws on."""
    settings, block = layer.message.detection_output_param, "detection_output_param"
    classes, priors = layer.positive(block, "num_classes"), layer.require_rank(3, index=2)
    suppression = settings.nms_param
    layer.require_fit(priors[1] == 2 and not priors[2] % 4, "The third must be what PriorBox layers give.", 2)
    count, sets = priors[2] // 4, 1 if settings.share_location else classes
    for index, width in ((0, 4 * sets), (1, classes)):
        if math.prod(layer.shape(layer.bottoms[index])[1:]) != count * width:
            message = f"needs {width} values for each of {count:,} anchors, but has {layer.named(index)}"
            raise layer.failure(message, "Check num_classes, and the outputs of the layers before it.", block)
    if settings.save_output_param.output_directory or settings.visualize:
        layer.warn("neither saves nor draws its boxes here", "Take them from its top.", block)
    routine = Detections(
        classes=classes,
        background=settings.background_label_id,
        shares_boxes=settings.share_location,
        code=choice(settings, "code_type"),
        uses_variance=not settings.variance_encoded_in_target,
        clips=settings.clip,
        least_score=settings.confidence_threshold if settings.HasField("confidence_threshold") else -math.inf,
        overlap=suppression.nms_threshold,
        eta=suppression.eta,
        most_candidates=suppression.top_k if suppression.HasField("top_k") and suppression.top_k >= 0 else None,
        most=settings.keep_top_k if settings.keep_top_k >= 0 else None,
        pads=layer.setting.pads_detections,
    )
    rows = layer.shape(layer.bottoms[0])[0] * (routine.most or 1) if routine.pads else 1
    return layer.add(Host(routine, ((1, 1, rows, 7),)), *layer.bottoms[:3])
