"""From a detector's scores and shifts to its boxes. A box is x1, y1, x2, y2."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from netwright.csrc import extension, missing_kernels
from netwright.graph.model import Array


class WithoutGradient:
    """The base of a host routine that passes nothing back."""

    def backward(self, inputs: Sequence[Array], gradients: Sequence[Array], wanted: Sequence[bool]) -> list[None]:
        return [None] * len(inputs)


@dataclass(frozen=True)
class Detections(WithoutGradient):
    """(shifts, scores, anchors with their variances) give (1, 1, boxes, 7): image, class, score and corners.

    The rows are in the order of image, class and falling score. If it `pads`, rows of zeros fill them up to `most` for
    each image.
    """

    classes: int
    background: int
    shares_boxes: bool
    code: str
    uses_variance: bool
    clips: bool
    least_score: float
    overlap: float
    eta: float
    most_candidates: int | None
    most: int | None
    pads: bool

    @property
    def labels(self) -> list[int]:
        return [label for label in range(self.classes) if label != self.background]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        anchors, variances = inputs[2][0].reshape(2, -1, 4)
        offsets, scores = (blob.reshape(len(blob), len(anchors), -1) for blob in inputs[:2])
        found = []
        for image in range(len(scores)):
            rows = [np.zeros((0, 7), np.float32)]
            for label in self.labels:
                confidences = scores[image, :, label]
                best = np.flatnonzero(confidences > self.least_score)
                if not len(best):
                    continue
                best = best[_highest(confidences[best], self.most_candidates)]
                shifts = offsets[image, best, 4 * label % offsets.shape[2] :][:, :4]
                boxes = self._decoded(shifts * variances[best] if self.uses_variance else shifts, anchors[best])
                boxes = boxes.clip(0, 1) if self.clips else boxes
                kept = survivors(boxes, self.overlap, self.most, self.eta)
                ids = np.tile([image, label], (len(kept), 1))
                rows.append(np.column_stack([ids, confidences[best[kept]], boxes[kept]]))
            every = np.concatenate(rows)
            found.append(every[np.sort(_highest(every[:, 2], self.most))])
        table = np.concatenate(found)
        if self.most and self.pads:
            table = np.pad(table, [(0, self.most * len(scores) - len(table)), (0, 0)])
        return [as_detections(table, len(scores))]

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


def _highest(scores: Array, most: int | None) -> NDArray[np.intp]:
    """Their places, by falling score. The earlier one wins a tie. Sorting all of a net's anchors would be slow."""
    if not most or most >= len(scores):
        return np.argsort(-scores, kind="stable")[:most]
    places = np.flatnonzero(scores >= np.partition(scores, -most)[-most])
    return places[np.argsort(-scores[places], kind="stable")[:most]]


def as_detections(table: Array, images: int) -> Array:
    """If nothing was found, each image gets one row with -1 after its number."""
    if not len(table):
        table = np.column_stack([np.arange(images), np.full((images, 6), -1)])
    return table.astype(np.float32)[None, None]


def survivors(boxes: Array, overlap: float, most: int | None = None, eta: float = 1.0) -> list[int]:
    """Non-maximum suppression of boxes in the order of their scores. `eta` lowers the `overlap` with each survivor."""
    if missing_kernels() is None:
        rows, found = np.ascontiguousarray(boxes, np.float32), np.empty(len(boxes), np.int64)
        limits = (overlap, len(boxes) if most is None else most, eta)
        return found[: extension().survivors(rows.ctypes.data, len(rows), *limits, found.ctypes.data)].tolist()
    corners = np.ascontiguousarray(boxes.T, np.float32)
    worst, kept = np.zeros(len(boxes), np.float32), list[int]()
    with np.errstate(invalid="ignore", divide="ignore"):
        areas = (corners[2:] - corners[:2]).clip(min=0).prod(0)
        for index, box in enumerate(corners.T[:, :, None]):
            if len(kept) == most:
                break
            if worst[index] <= overlap:
                kept.append(index)
                sides = np.maximum(np.minimum(corners[2:], box[2:]) - np.maximum(corners[:2], box[:2]), 0)
                common = sides[0] * sides[1]
                np.fmax(worst, common / (areas + areas[index] - common), out=worst)
                overlap *= eta if eta < 1 and overlap > 0.5 else 1
    return kept
