"""`caffe.Detector`: R-CNN's way, which classifies each window of an image."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.caffe import io
from netwright.caffe.classifier import ImageNetwork
from netwright.diagnostics.findings import Pathish, failure
from netwright.graph.model import Array


class Detector(ImageNetwork):
    """A window is top, left, bottom, right. `context_pad` pixels at each side of the input show what is around it."""

    def __init__(
        self,
        model_file: Pathish,
        pretrained_file: Pathish,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.configure_crop(context_pad)

    def configure_crop(self, context_pad: int | None) -> None:
        name = self.inputs[0]
        self.context_pad = context_pad
        # The image that the net sees as zeros.
        self.crop_mean = self.transformer.deprocess(name, np.zeros(self.blobs[name].shape[1:]))
        self.crop_dims = np.array(self.crop_mean.shape)

    def detect_windows(self, images_windows: Iterable[tuple[Pathish, Iterable[ArrayLike]]]) -> list[dict[str, Any]]:
        """From each image's name and windows, a dict of `filename`, `window` and `prediction` for each window."""
        detections = []
        for filename, listed in images_windows:
            image, windows = io.load_image(filename), list(listed)
            predictions = self._scores(self.crop(image, window) for window in windows) if windows else ()
            for window, prediction in zip(windows, predictions, strict=True):
                detections.append({"window": window, "prediction": prediction, "filename": filename})
        return detections

    def detect_selective_search(self, image_fnames: Iterable[Pathish]) -> list[dict[str, Any]]:
        """As in pycaffe, this needs the module selective_search_ijcv_with_python, and MATLAB."""
        names = [str(Path(name).absolute()) for name in image_fnames]
        windows = import_module("selective_search_ijcv_with_python").get_windows(names, cmd="selective_search_rcnn")
        return self.detect_windows(zip(names, windows, strict=True))

    def crop(self, im: Array, window: ArrayLike) -> Array:
        """With context, it has the input's size, and what lies outside the image is the mean."""
        first, last = np.reshape(window, (2, 2))
        if not self.context_pad:
            return _cut(im, first, last)
        size, extent = self.crop_dims[:2], last - first + 1
        centre, reach = first + extent / 2, extent / 2 * size / (size - 2 * self.context_pad)
        first, last = np.round(centre - reach), np.round(centre + reach)
        zoom = size / (last - first + 1)
        start = np.round(np.maximum(-first, 0) * zoom).astype(int)
        first, last = np.clip([first, last], 0, im.shape[:2])
        end = np.minimum(start + np.round((last - first + 1) * zoom).astype(int), size)
        crop = self.crop_mean.copy()
        crop[start[0] : end[0], start[1] : end[1]] = io.resize_image(_cut(im, first, last), end - start)
        return crop


def _cut(image: Array, first: Any, last: Any) -> Array:
    part = image[int(first[0]) : int(last[0]), int(first[1]) : int(last[1])]
    if not part.size:
        message = f"the window from {first} to {last} holds nothing of the image"
        raise failure(None, None, message, "Give its top, left, bottom and right in pixels.")
    return part
