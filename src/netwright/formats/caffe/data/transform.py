"""`transform_param`, and images as OpenCV reads them for Caffe."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.formats.caffe.blobs import read_blob
from netwright.formats.caffe.definition import LayerDefinition
from netwright.graph.model import Array
from netwright.graph.sizes import describe


def decoded(
    data: bytes,
    colour: bool | None,
    path: Path,
    position: str | None = None,
    size: tuple[int, int] | None = None,
    as_stored: bool = False,
) -> NDArray[Any]:
    """(channels, height, width), BGR. `colour` None keeps the file's channels, and `size` is (height, width).

    `as_stored` keeps the file's depth, and does not turn the image as its EXIF data says.
    """
    import cv2

    mode = {True: cv2.IMREAD_COLOR, False: cv2.IMREAD_GRAYSCALE, None: cv2.IMREAD_UNCHANGED}[colour]
    if as_stored:
        mode |= cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    except cv2.error:
        image = None
    if image is None:
        raise failure(path, position, "is not an image, or is damaged", "Copy it again, or save it as PNG or JPEG.")
    return np.atleast_3d(cv2.resize(image, size[::-1]) if size else image).transpose(2, 0, 1)


def image_block(definition: LayerDefinition) -> str:
    """The name of the settings of a layer that reads a list of images."""
    return "dense_image_data_param" if definition.type == "DenseImageData" else "image_data_param"


def preparation(definition: LayerDefinition) -> dict[str, Any]:
    """What a data layer does to an image in the TEST phase, in that order, as plain values."""
    settings, images = definition.message.transform_param, getattr(definition.message, image_block(definition))
    mean = _mean(settings, Path(settings.mean_file) if settings.mean_file else None)
    return {
        "channel_order": "BGR",
        "size": [images.new_height, images.new_width] if images.new_height else None,
        "mean": mean.astype(float).round(4).tolist(),
        "centre_crop": settings.crop_size or None,
        "scale": settings.scale,
    }


def _mean(settings: Any, mean_file: Path | None) -> Array:
    mean = read_blob(mean_file) if mean_file else np.array(settings.mean_value or [0], np.float32)[:, None, None]
    return mean.reshape(mean.shape[1:]) if mean.ndim == 4 and len(mean) == 1 else mean


class Transform:
    """Subtracts the mean, crops, mirrors and scales. As in Caffe, it mirrors at random in testing too."""

    def __init__(self, definition: LayerDefinition, mean_file: Path | None, is_training: bool) -> None:
        self._settings = settings = definition.message.transform_param
        if (mean_file and settings.mean_value) or (settings.force_color and settings.force_gray):
            advice = "Give mean_file or mean_value, and force_color or force_gray, but not both."
            raise definition.failure("has settings that contradict each other", advice, "transform_param")
        for name in ("scale_factors", "crop_height", "crop_width"):
            if getattr(settings, name) and definition.type in ("Data", "ImageData"):
                advice = "Remove it. Only the layers that read label maps take it."
                raise definition.failure(f"does not take DeepLab's {name}", advice, "transform_param", name)
        self._is_training, self._has_file = is_training, mean_file is not None
        self._mean = _mean(settings, mean_file)
        self.colour = True if settings.force_color else False if settings.force_gray else None

    def normalised(self, sample: NDArray[Any], path: Path) -> Array:
        """Only the mean and the scale."""
        self._require_fit(sample, path, None)
        return np.subtract(sample, self._mean, dtype=np.float32, order="C") * np.float32(self._settings.scale)

    def _require_fit(self, sample: NDArray[Any], path: Path, position: str | None) -> None:
        mean = self._mean
        if mean.shape != sample.shape if self._has_file else len(mean) not in (1, len(sample)):
            has = f"the mean file is {describe(mean.shape)}" if self._has_file else f"there are {len(mean)} mean values"
            advice = "Give one mean_value for each channel, or a mean file of the images' size."
            raise failure(path, position, f"is {describe(sample.shape)}, but {has}", advice)

    def __call__(self, sample: NDArray[Any], random: np.random.Generator, path: Path, position: str | None) -> Array:
        settings, mean, crop = self._settings, self._mean, self._settings.crop_size
        self._require_fit(sample, path, position)
        if crop:
            spare = [size - crop for size in sample.shape[1:]]
            if min(spare) < 0:
                raise failure(path, position, f"is smaller than the crop_size of {crop}", "Scale it up, or crop less.")
            top, left = (random.integers(margin + 1) if self._is_training else margin // 2 for margin in spare)
            window = np.s_[:, top : top + crop, left : left + crop]
            sample, mean = sample[window], mean[window] if self._has_file else mean
        values = np.subtract(sample, mean, dtype=np.float32, order="C")
        values *= settings.scale
        return values[:, :, ::-1] if settings.mirror and random.integers(2) else values
