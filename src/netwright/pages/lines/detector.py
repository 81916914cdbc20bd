"""A text detector that the user supplies: an ONNX model of the DB kind, such as PaddleOCR's.

It takes (1, 3, height, width) with values from -1 to 1, and gives each pixel's probability of lying in a line's core.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.files.reading import read_bytes
from netwright.imaging.decoding import Pixels
from netwright.pages.boxes import Boxes, Floats, Mask
from netwright.pages.lines.dewarp import Shape
from netwright.pages.lines.outlines import shapes_within
from netwright.pages.preprocess.sheet import Sheet

MAX_BYTES = 1 << 30

_LETTER_HEIGHT = 9  # pixels, as the detector sees the page
_LONG_SIDE = 1600  # if the page has no letters to go by
_TILE, _OVERLAP, _MULTIPLE = 1920, 64, 32
_CORE, _SURE, _GROWTH = 0.3, 0.5, 1.6
_FATAL_ONLY = 4


class Detector:
    def __init__(self, path: Path, threads: int) -> None:
        self._path, self._threads = path, threads
        self._model = read_bytes(path, MAX_BYTES)
        # Tried at once, but on one thread, so that the process can still be forked.
        self._probabilities(self._opened(1), np.full((2 * _MULTIPLE, 3 * _MULTIPLE), 255, np.uint8))

    def rows(self, sheet: Sheet, found: Sequence[Shape], size: float) -> list[Shape]:
        """The detector says what is text. Where rows that were `found` without it fill an outline, they stand for it,
        since they follow bends and end at gutters."""
        zoom = min(_LETTER_HEIGHT / size, 2) if size else min(_LONG_SIDE / max(sheet.flat.shape), 1)
        outlines = list(self._outlines(sheet.flat, zoom))
        boxes = Boxes.of((*outline.min(axis=0), *outline.max(axis=0)) for outline in outlines)
        rows, filled = [], np.zeros(len(boxes))
        for shape in found:
            box = Boxes.of([shape.bounds])
            shared = boxes.shared_width(box).clip(0) * _is_level(shape, boxes)
            if shared.sum() > 0.6 * box.width[0]:
                rows.append(shape)
                filled += shared
        missed = [outlines[index] for index in np.flatnonzero(filled < 0.7 * (boxes.width - boxes.height))]
        missed += [outlines[index] for index in np.flatnonzero((filled == 0) & (boxes.width <= boxes.height))]
        return rows + shapes_within(missed, sheet)

    def _outlines(self, grey: Pixels, zoom: float) -> Iterator[Floats]:
        size = [max(1, round(side * zoom)) for side in grey.shape[::-1]]
        resized = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        small, probabilities = np.asarray(resized, np.uint8), np.zeros(resized.shape, np.float32)
        for rows, kept_rows in _tiles(small.shape[0]):
            for columns, kept_columns in _tiles(small.shape[1]):
                tile = self._probabilities(self._session, small[rows, columns])
                probabilities[rows, columns][kept_rows, kept_columns] = tile[kept_rows, kept_columns]
        cores = cv2.dilate((probabilities > _CORE).view(np.uint8), np.ones((2, 2), np.uint8))
        for contour in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, across, down = cv2.boundingRect(contour)
            window = probabilities[y : y + down, x : x + across]
            centre, (width, height), angle = cv2.minAreaRect(contour)
            if min(width, height) >= 2 and window[window > _CORE].mean() >= _SURE:
                growth = _GROWTH * width * height / (width + height)
                corners = cv2.boxPoints((centre, (width + growth, height + growth), angle))
                yield corners.astype(np.float64) * grey.shape[::-1] / size

    @cached_property
    def _session(self) -> Any:
        return self._opened(self._threads)

    def _opened(self, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
        options.enable_mem_pattern = False
        try:
            return onnxruntime.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])
        except Exception as problem:  # Its errors share no narrower class.
            raise self._unfit(f"cannot be loaded as an ONNX model: {problem}") from None

    def _probabilities(self, session: Any, grey: Pixels) -> np.ndarray:
        padded = np.pad(grey, [(0, -side % _MULTIPLE) for side in grey.shape], constant_values=255)
        x = np.repeat((padded.astype(np.float32) / 127.5 - 1)[None, None], 3, axis=1)
        try:
            output = np.asarray(session.run(None, {session.get_inputs()[0].name: x})[0])
        except Exception as problem:
            raise self._unfit(f"cannot be run on an image of {x.shape}: {problem}") from None
        if output.shape[-2:] != padded.shape or output.size != padded.size:
            raise self._unfit(f"gives {output.shape} for an image of {x.shape}, not one value for each pixel")
        return output.reshape(padded.shape)[: grey.shape[0], : grey.shape[1]]

    def _unfit(self, message: str) -> NetwrightError:
        advice = "Give a text detector that takes images of any size, such as one of PaddleOCR's `det` models."
        return failure(self._path, None, " ".join(message.split()), advice)


def _is_level(shape: Shape, boxes: Boxes) -> Mask:
    middle = shape.baseline(boxes.x.clip(shape.left, shape.right)) - 0.4 * shape.ascent
    return (
        (np.abs(middle - boxes.y) < 0.3 * boxes.height)
        & (shape.ascent > 0.2 * boxes.height)
        & (shape.ascent < 1.2 * boxes.height)
    )


def _tiles(length: int) -> Iterator[tuple[slice, slice]]:
    """Each stretch that is shown to the detector, and the part of it that counts."""
    step = math.ceil(length / math.ceil(length / _TILE))
    for start in range(0, length, step):
        before = min(start, _OVERLAP)
        yield slice(start - before, start + step + _OVERLAP), slice(before, before + step)
