"""`caffe.Classifier`."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from netwright.caffe import io
from netwright.caffe.net import Net
from netwright.diagnostics.findings import Pathish
from netwright.formats.caffe.schema import TEST
from netwright.graph.model import Array


class ImageNetwork(Net):
    """A net with a `transformer` for images of (height, width, channels)."""

    def __init__(
        self,
        model_file: Pathish,
        pretrained_file: Pathish,
        mean: ArrayLike | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
    ) -> None:
        super().__init__(model_file, TEST, weights=pretrained_file)
        name = next(iter(self.inputs), "")
        self.transformer = io.Transformer({name: self._blob(name, self.inputs, "input").shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)

    def _scores(self, images: Iterable[Array]) -> Array:
        """The first output, with a row for each image."""
        name = self.inputs[0]
        batch = np.stack([self.transformer.preprocess(name, image) for image in images])
        return self.forward_all(None, **{name: batch})[self.outputs[0]]


class Classifier(ImageNetwork):
    """Images are scaled to `image_dims`, by default the input's size, and the input is cropped from that."""

    def __init__(
        self,
        model_file: Pathish,
        pretrained_file: Pathish,
        image_dims: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.crop_dims = np.array(self.blobs[self.inputs[0]].shape[2:])
        self.image_dims = self.crop_dims.tolist() if image_dims is None or not len(image_dims) else image_dims

    def predict(self, inputs: Iterable[ArrayLike], oversample: bool = True) -> Array:
        """A row for each image: the mean over its ten crops, or the result for its centre."""
        images = [io.resize_image(image, self.image_dims) for image in inputs]
        crops = (io.oversample([image], self.crop_dims.tolist()) for image in images)
        if not oversample:
            return self._scores(ten[io.CENTRE_CROP] for ten in crops)
        return self._scores(crop for ten in crops for crop in ten).reshape(len(images), 10, -1).mean(1)
