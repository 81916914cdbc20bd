"""A detector's boxes in ONNX's own operators, for exports. netwright itself runs the host routine."""

import math

import numpy as np
from onnx import TensorProto, helper

from netwright.engines.onnx.writer import Writer
from netwright.graph.detection import Detections
from netwright.graph.hosting import Host
from netwright.graph.model import Node

_ALL = np.iinfo(np.int32).max


def has_onnx_form(op: Host) -> bool:
    """ONNX's suppression has no `eta`."""
    return isinstance(op.routine, Detections) and op.routine.eta >= 1 and bool(op.routine.labels)


def detections(op: Host, emit: Writer, node: Node) -> str:
    """All candidates stay in a dense table of (images, classes, candidates), until the last step picks the rows."""
    settings, (shifts, scores, priors) = op.routine, node.inputs
    assert isinstance(settings, Detections)
    scores = emit("Transpose", emit("Reshape", scores, [0, -1, settings.classes]), perm=[0, 2, 1])
    scores, anchors = _largest(emit, emit("Gather", scores, settings.labels, axis=1), 2, settings.most_candidates)
    boxes = _decoded(settings, emit, shifts, priors)
    if not settings.shares_boxes:
        first_sets = emit.constant(np.reshape(settings.labels, (-1, 1)))
        anchors = emit("Add", emit("Mul", anchors, settings.classes), first_sets)
    first_boxes = emit.along(emit("Mul", emit.positions(boxes, 0), emit.size(boxes, 1)), 0, 3)
    boxes = emit("Gather", emit("Reshape", boxes, [-1, 4]), emit("Add", anchors, first_boxes))
    kept = _survivors(settings, emit, boxes, scores)
    if settings.most is not None:
        kept = _best_of_each_image(emit, kept, scores, settings.most)
    images = emit("Cast", emit.positions(scores, 0), to=TensorProto.FLOAT)
    columns = [emit.along(images, 0, 3), emit.constant(np.reshape(settings.labels, (-1, 1)), np.float32), scores]
    columns = [emit("Unsqueeze", emit("Expand", column, emit("Shape", scores)), [3]) for column in columns]
    table = emit("Reshape", emit("Concat", *columns, boxes, axis=3), [-1, 7])
    rows = emit("Compress", table, emit("Reshape", emit("Cast", kept, to=TensorProto.BOOL), [-1]), axis=0)
    return emit("Unsqueeze", _filled_up(settings, emit, rows, images), [0, 1])


def _largest(emit: Writer, x: str, axis: int, most: int | None) -> list[str]:
    return emit.many(2, "TopK", x, emit("Min", emit.size(x, axis), _ALL if most is None else most), axis=axis)


def _decoded(settings: Detections, emit: Writer, shifts: str, priors: str) -> str:
    """(images, anchors * sets, 4), with a set for each class unless they share their boxes."""
    both = emit("Reshape", emit("Gather", priors, 0), [2, -1, 1, 4])
    anchors, variances = emit("Gather", both, 0), emit("Gather", both, 1)
    shifts = emit("Reshape", shifts, [0, -1, 1 if settings.shares_boxes else settings.classes, 4])
    if settings.uses_variance:
        shifts = emit("Mul", shifts, variances)
    low, high = emit.many(2, "Split", anchors, axis=-1)
    sizes, half = emit("Sub", high, low), emit.number(0.5)
    if settings.code == "CORNER":
        boxes = emit("Add", anchors, shifts)
    elif settings.code == "CORNER_SIZE":
        boxes = emit("Add", anchors, emit("Mul", shifts, emit("Concat", sizes, sizes, axis=-1)))
    else:
        moves, growths = emit.many(2, "Split", shifts, axis=-1)
        centres = emit("Add", emit("Mul", emit("Add", low, high), half), emit("Mul", moves, sizes))
        halves = emit("Mul", emit("Exp", growths), emit("Mul", sizes, half))
        boxes = emit("Concat", emit("Sub", centres, halves), emit("Add", centres, halves), axis=-1)
    if settings.clips:
        boxes = emit("Clip", boxes, emit.number(0), emit.number(1))
    return emit("Reshape", boxes, [0, -1, 4])


def _survivors(settings: Detections, emit: Writer, boxes: str, scores: str) -> str:
    """1 or 0 for each score. The operator takes each class of each image as an image with one class."""
    lists = emit("Unsqueeze", emit("Flatten", scores, axis=2), [1])
    # It would swap the corners of a box that is inside out, which has to overlap nothing.
    low, high = emit.many(2, "Split", boxes, axis=-1)
    corners = emit("Concat", low, emit("Max", low, high), axis=-1)
    corners = emit("Reshape", corners, emit("Concat", [-1], emit.size(scores, 2), [4], axis=0))
    limits = (emit.constant([limit], np.float32) for limit in (settings.overlap, settings.least_score))
    chosen = emit("NonMaxSuppression", corners, lists, [settings.most or _ALL], *limits)
    list_numbers, _, ranks = emit.many(3, "Split", chosen, axis=1)
    places = emit("Reshape", emit("Add", emit("Mul", list_numbers, emit.size(scores, 2)), ranks), [-1])
    zeros, ones = _filled(emit, emit.product(scores, 0, 3), 0), _filled(emit, emit("Shape", places), 1)
    return emit("Reshape", emit("ScatterElements", zeros, places, ones), emit("Shape", scores))


def _best_of_each_image(emit: Writer, kept: str, scores: str, most: int) -> str:
    kept, scores = emit("Flatten", kept), emit("Flatten", scores)
    _, best = _largest(
        emit, emit("Where", emit("Cast", kept, to=TensorProto.BOOL), scores, emit.number(-math.inf)), 1, most
    )
    flags = emit("GatherElements", kept, best, axis=1)
    return emit("ScatterElements", _filled(emit, emit("Shape", kept), 0), best, flags, axis=1)


def _filled_up(settings: Detections, emit: Writer, rows: str, images: str) -> str:
    found = emit.size(rows, 0)
    if settings.most and settings.pads:
        missing = emit("Sub", emit("Mul", emit.size(images, 0), settings.most), found)
        return emit("Concat", rows, _filled(emit, emit("Concat", missing, [7], axis=0), 0), axis=0)
    nothing = emit("Pad", emit.along(images, 0, 2), [0, 0, 0, 6], emit.number(-1))
    is_empty = emit("Expand", emit("Equal", found, 0), emit.size(images, 0))
    return emit("Concat", rows, emit("Compress", nothing, is_empty, axis=0), axis=0)


def _filled(emit: Writer, shape: str, value: float) -> str:
    return emit("ConstantOfShape", shape, value=helper.make_tensor("value", TensorProto.FLOAT, [1], [value]))
