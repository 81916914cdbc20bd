"""The boxes of YOLOv2 and YOLOv3, as the fork eric612/MobileNet-YOLO gives them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright.formats.caffe.layer import MANY, Layer, layer_type
from netwright.graph.detection import WithoutGradient, as_detections, survivors
from netwright.graph.hosting import Host
from netwright.graph.model import Array

# The width and height of each of a cell's anchors, in cells.
_Anchors = tuple[tuple[float, float], ...]


@layer_type("YoloDetectionOutput", bottoms=(1, 2))
def _yolo_v2(layer: Layer) -> str:
    block = "yolo_detection_output_param"
    anchors = _anchors(layer, block, range(layer.positive(block, "num_box", MANY)), 1)
    return _boxes(layer, block, [anchors] * len(layer.bottoms), has_one_class=True)


@layer_type("Yolov3DetectionOutput", bottoms=(1, MANY))
def _yolo_v3(layer: Layer) -> str:
    settings, block = layer.message.yolov3_detection_output_param, "yolov3_detection_output_param"
    grids, boxes = len(layer.bottoms), layer.positive(block, "num_box", MANY)
    strides, masks = settings.anchors_scale[:grids], len(settings.mask) // grids
    if settings.mask_group_num != grids or len(strides) < grids or not all(strides) or masks < boxes:
        advice = f"Give a mask_group_num of {grids}, and for each bottom an anchors_scale and {boxes} masks."
        raise layer.failure("has settings that do not suit its number of bottoms", advice, block)
    anchors = [
        _anchors(layer, block, settings.mask[grid * masks :][:boxes], stride) for grid, stride in enumerate(strides)
    ]
    return _boxes(layer, block, anchors, has_one_class=False)


def _anchors(layer: Layer, block: str, numbers: Sequence[int], stride: int) -> _Anchors:
    biases = getattr(layer.message, block).biases
    if len(biases) < (needed := 2 * max(numbers) + 2):
        advice = "Give a width and a height for each anchor."
        raise layer.failure(f"has {len(biases)} biases, but needs {needed}", advice, block, "biases")
    return tuple((biases[2 * number] / stride, biases[2 * number + 1] / stride) for number in numbers)


def _boxes(layer: Layer, block: str, anchors: list[_Anchors], has_one_class: bool) -> str:
    settings, classes = getattr(layer.message, block), layer.positive(block, "num_classes")
    channels = settings.num_box * (5 + classes)
    for index in range(len(layer.bottoms)):
        if layer.require_rank(4, index=index)[1] != channels:
            message = f"needs {channels} channels for {settings.num_box} boxes and {classes} classes"
            advice = "The layer before it must give num_box x (5 + num_classes)."
            raise layer.failure(f"{message}, but has {layer.named(index)}", advice, block)
    routine = _Boxes(tuple(anchors), has_one_class, settings.confidence_threshold, settings.nms_threshold)
    return layer.add(Host(routine, ((1, 1, 1, 7),)), *layer.bottoms)


@dataclass(frozen=True)
class _Boxes(WithoutGradient):
    """Gives rows as DetectionOutput does, by falling score. Classes count from 1, and suppress each other.

    In YOLOv2 a box `has_one_class`, the best of a softmax. In YOLOv3 each class has a sigmoid of its own.
    """

    anchors: tuple[_Anchors, ...]
    has_one_class: bool
    least_score: float
    overlap: float

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        found = []
        for image, grids in enumerate(zip(*inputs, strict=True)):
            with np.errstate(over="ignore"):
                rows = np.concatenate(list(map(self._candidates, grids, self.anchors)))
            rows = rows[np.argsort(-rows[:, 1], kind="stable")]
            found.append(np.insert(rows[survivors(rows[:, 2:], self.overlap)], 0, image, axis=1))
        return [as_detections(np.concatenate(found), len(found))]

    def _candidates(self, grid: Array, anchors: _Anchors) -> Array:
        """Rows of class, score and corners."""
        cells = grid.reshape(len(anchors), -1, *grid.shape[1:]).transpose(
            2, 3, 0, 1
        )  # (rows, columns, anchors, values)
        logits = cells[..., 5:]
        if self.has_one_class:
            powers = np.exp(logits - logits.max(-1, keepdims=True))
            is_best = np.arange(logits.shape[-1]) == logits.argmax(-1, keepdims=True)
            chances = is_best / powers.sum(-1, keepdims=True)
        else:
            chances = _sigmoid(logits)
        scores = chances * _sigmoid(cells[..., 4:5])
        row, column, anchor, label = chosen = np.nonzero(scores > max(self.least_score, 0))
        values, size = cells[row, column, anchor], grid.shape[:0:-1]
        centres = (np.column_stack([column, row]) + _sigmoid(values[:, :2])) / size
        halves = np.exp(values[:, 2:4]) * np.array(anchors)[anchor] / size / 2
        return np.column_stack([label + 1, scores[chosen], centres - halves, centres + halves]).astype(np.float32)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))
