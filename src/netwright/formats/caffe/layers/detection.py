"""SSD's anchors, and the boxes that come of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.formats.caffe.layer import Layer, layer_type
from netwright.formats.caffe.schema import choice
from netwright.graph import axes, ops
from netwright.graph.hosting import Host
from netwright.graph.model import Array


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
    routine = _Detections(
        classes,
        settings.background_label_id,
        choice(settings, "code_type"),
        not settings.variance_encoded_in_target,
        settings.confidence_threshold if settings.HasField("confidence_threshold") else -math.inf,
        suppression.nms_threshold,
        suppression.eta,
        suppression.top_k if suppression.HasField("top_k") and suppression.top_k >= 0 else None,
        settings.keep_top_k if settings.keep_top_k >= 0 else None,
    )
    rows = layer.shape(layer.bottoms[0])[0] * (routine.most or 1)
    return layer.add(Host(routine, ((1, 1, rows, 7),)), *layer.bottoms[:3])


@dataclass(frozen=True)
class _Detections:
    """Gives (1, 1, boxes, 7): image, class, score and corners, in the order of image, class and falling score.

    As in OpenCV, rows of zeros fill it up to `most` for each image.
    """

    classes: int
    background: int
    code: str
    uses_variance: bool
    least_score: float
    overlap: float
    eta: float
    most_candidates: int | None
    most: int | None

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        anchors, variances = inputs[2][0].reshape(2, -1, 4)
        offsets, scores = (blob.reshape(len(blob), len(anchors), -1) for blob in inputs[:2])
        found = []
        for image in range(len(scores)):
            rows = [np.zeros((0, 7), np.float32)]
            for label in (label for label in range(self.classes) if label != self.background):
                confidences = scores[image, :, label]
                best = np.flatnonzero(confidences > self.least_score)
                best = best[np.argsort(-confidences[best], kind="stable")[: self.most_candidates]]
                shifts = offsets[image, best, 4 * label % offsets.shape[2] :][:, :4]
                boxes = self._decoded(shifts * variances[best] if self.uses_variance else shifts, anchors[best])
                kept = self._survivors(boxes)
                ids = np.tile([image, label], (len(kept), 1))
                rows.append(np.column_stack([ids, confidences[best[kept]], boxes[kept]]))
            every = np.concatenate(rows)
            found.append(every[np.sort(np.argsort(-every[:, 2], kind="stable")[: self.most])])
        table = np.concatenate(found)
        if self.most:
            table = np.pad(table, [(0, self.most * len(scores) - len(table)), (0, 0)])
        elif not len(table):  # SSD then gives a row of -1 for each image
            table = np.column_stack([np.arange(len(scores)), np.full((len(scores), 6), -1)])
        return [table.astype(np.float32)[None, None]]

    def backward(self, inputs: Sequence[Array], gradients: Sequence[Array], wanted: Sequence[bool]) -> list[None]:
        return [None] * len(inputs)

    def _decoded(self, shifts: Array, anchors: Array) -> Array:
        if self.code == "CORNER":
            return anchors + shifts
        sizes = anchors[:, 2:] - anchors[:, :2]
        if self.code == "CORNER_SIZE":
            return anchors + shifts * np.tile(sizes, 2)
        centres = (anchors[:, :2] + anchors[:, 2:]) / 2 + shifts[:, :2] * sizes
        with np.errstate(over="ignore"):
            halves = np.exp(shifts[:, 2:]) * sizes / 2
        return np.hstack([centres - halves, centres + halves])

    def _survivors(self, boxes: Array) -> list[int]:
        """Of boxes in the order of their scores, those that overlap no better survivor too much."""
        corners = np.ascontiguousarray(boxes.T)
        areas = (corners[2:] - corners[:2]).clip(min=0).prod(0)
        worst, kept, limit = np.zeros(len(boxes), np.float32), list[int](), self.overlap
        with np.errstate(invalid="ignore", divide="ignore"):
            for index, box in enumerate(boxes[:, :, None]):
                if len(kept) == self.most:
                    break
                if worst[index] <= limit:
                    kept.append(index)
                    sides = np.maximum(np.minimum(corners[2:], box[2:]) - np.maximum(corners[:2], box[:2]), 0)
                    common = sides[0] * sides[1]
                    np.fmax(worst, common / (areas + areas[index] - common), out=worst)
                    limit *= self.eta if self.eta < 1 and limit > 0.5 else 1
        return kept
