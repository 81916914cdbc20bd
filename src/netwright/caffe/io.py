"""`caffe.io`: images as (height, width, channels), and arrays to and from Caffe's messages."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.caffe.proto import caffe_pb2
from netwright.diagnostics.findings import NetwrightError, Pathish, failure
from netwright.files.reading import read_bytes
from netwright.formats.caffe.blobs import to_array
from netwright.formats.caffe.data.records import MAX_IMAGE_BYTES
from netwright.formats.caffe.data.transform import decoded
from netwright.formats.caffe.schema import MESSAGES, Message
from netwright.graph.model import Array
from netwright.graph.sizes import describe

__all__ = [
    "Transformer", "array_to_blobproto", "array_to_datum", "arraylist_to_blobprotovector_str", "blobproto_to_array",
    "blobprotovector_str_to_arraylist", "caffe_pb2", "datum_to_array", "load_image", "oversample", "resize_image",
]  # fmt: skip
CENTRE_CROP = 4  # its place among an image's ten
_GREY_SHARES = np.array([[0.2125], [0.7154], [0.0721]], np.float32)  # scikit-image's, which pycaffe reads with


class _ShapeError(NetwrightError, ValueError):
    """Scripts know it as a ValueError."""


class Transformer:
    """Scales an image to an input's size, then: transpose, channel swap, raw scale, mean, input scale."""

    def __init__(self, inputs: dict[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, NDArray[Any]] = {}
        self.input_scale: dict[str, float] = {}

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        self.transpose[in_] = _permutation(order, len(self._shape(in_)) - 1, "axes")

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        self.channel_swap[in_] = _permutation(order, self._shape(in_)[1], "channels")

    def set_raw_scale(self, in_: str, scale: float) -> None:
        self._shape(in_)
        self.raw_scale[in_] = scale

    def set_input_scale(self, in_: str, scale: float) -> None:
        self._shape(in_)
        self.input_scale[in_] = scale

    def set_mean(self, in_: str, mean: ArrayLike) -> None:
        """One number for each channel, or a picture, which is scaled to the input's size."""
        values, sample = np.asarray(mean), self._shape(in_)[1:]
        values = values[:, None, None] if values.ndim == 1 else values[None] if values.ndim == 2 else values
        if values.ndim != 3 or len(values) not in (1, sample[0]):
            message = f'a mean of {describe(np.shape(mean))} does not suit "{in_}", with samples of {describe(sample)}'
            raise failure(None, None, message, "Give one number for each channel, or channels x height x width.")
        if values.shape[1:] not in ((1, 1), sample[1:]):
            values = resize_image(values.transpose(1, 2, 0), sample[1:]).transpose(2, 0, 1)
        self.mean[in_] = values

    def preprocess(self, in_: str, data: ArrayLike) -> Array:
        values, size = np.array(data, np.float32), self._shape(in_)[2:]
        values = values if values.shape[:2] == size else resize_image(values, size)
        values = values.transpose(self.transpose.get(in_, range(values.ndim)))
        values = values[list(self.channel_swap[in_])] if in_ in self.channel_swap else values
        values *= self.raw_scale.get(in_, 1)
        values -= self.mean.get(in_, 0)
        values *= self.input_scale.get(in_, 1)
        return values

    def deprocess(self, in_: str, data: ArrayLike) -> Array:
        values = np.array(data, np.float32).reshape(-1, *np.shape(data)[-2:])
        values /= self.input_scale.get(in_, 1)
        values += self.mean.get(in_, 0)
        values /= self.raw_scale.get(in_, 1)
        values = values[np.argsort(self.channel_swap.get(in_, range(len(values))))]
        return values.transpose(np.argsort(self.transpose.get(in_, range(3))))

    def _shape(self, in_: str) -> tuple[int, ...]:
        if in_ not in self.inputs:
            raise failure(None, None, f'the transformer has no input "{in_}"', f"It has: {', '.join(self.inputs)}.")
        return tuple(self.inputs[in_])


def _permutation(order: Sequence[int], count: int, noun: str) -> Sequence[int]:
    if len(order) != count or not all(0 <= index < count for index in order):
        raise failure(None, None, f"{tuple(order)} is no order of {count} {noun}", f"Give {count} numbers from 0 on.")
    return order


def load_image(filename: Pathish | IO[bytes], color: bool = True) -> Array:
    """RGB from 0 to 1, or with one channel. As in pycaffe, EXIF data does not turn it."""
    if hasattr(filename, "read"):
        path, data = Path(str(getattr(filename, "name", "the file object"))), filename.read(MAX_IMAGE_BYTES)
    else:
        path = Path(filename)
        data = read_bytes(path, MAX_IMAGE_BYTES)
    pixels = decoded(data, True, path, as_stored=True)[::-1].transpose(1, 2, 0)
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    image = pixels.astype(np.float32) / np.float32(white)
    return image if color else image @ _GREY_SHARES


def oversample(images: Iterable[ArrayLike], crop_dims: Sequence[int]) -> Array:
    """Ten crops of (height, width) from each image: the four corners and the centre, then the same mirrored."""
    (height, width), crops = map(int, crop_dims), []
    for image in map(np.asarray, images):
        bottom, right = image.shape[0] - height, image.shape[1] - width
        if min(bottom, right) < 0:
            message = f"an image of {describe(image.shape[:2])} is smaller than the crop of {height} x {width}"
            raise failure(None, None, message, "Scale it up first. For a Classifier, give larger image_dims.")
        starts = ((0, 0), (0, right), (bottom, 0), (bottom, right), (bottom // 2, right // 2))
        five = [image[top : top + height, left : left + width] for top, left in starts]
        crops += [*five, *(crop[:, ::-1] for crop in five)]
    return np.array(crops, np.float32)


def resize_image(im: ArrayLike, new_dims: Sequence[int], interp_order: int = 1) -> Array:
    """To (height, width). The order is 0 for nearest, 1 for linear, and cubic above that."""
    import cv2

    method = {0: cv2.INTER_NEAREST_EXACT, 1: cv2.INTER_LINEAR}.get(interp_order, cv2.INTER_CUBIC)
    values, size = np.asarray(im, np.float32), (int(new_dims[1]), int(new_dims[0]))
    planes = [cv2.resize(plane, size, interpolation=method) for plane in np.atleast_3d(values).transpose(2, 0, 1)]
    return np.asarray(np.stack(planes, 2) if values.ndim == 3 else planes[0], np.float32)


def blobproto_to_array(blob: Message, return_diff: bool = False) -> Array:
    stored = MESSAGES["StoredBlob"].FromString(blob.SerializeToString())
    if return_diff:
        stored.data[:], stored.double_data[:] = stored.diff, stored.double_diff
    try:
        return to_array(stored, None, None)
    except NetwrightError as problem:
        raise _ShapeError(*problem.findings) from None


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> Message:
    data, gradients = (np.asarray(array, float).ravel().tolist() for array in (arr, () if diff is None else diff))
    return caffe_pb2.BlobProto(shape={"dim": np.shape(arr)}, data=data, diff=gradients)


def arraylist_to_blobprotovector_str(arraylist: Iterable[ArrayLike]) -> bytes:
    return caffe_pb2.BlobProtoVector(blobs=list(map(array_to_blobproto, arraylist))).SerializeToString()


def blobprotovector_str_to_arraylist(data: bytes) -> list[Array]:
    return list(map(blobproto_to_array, caffe_pb2.BlobProtoVector.FromString(data).blobs))


def array_to_datum(arr: ArrayLike, label: int | None = None) -> Message:
    """From (channels, height, width)."""
    if (values := np.asarray(arr)).ndim != 3:
        message = f"an array of {describe(values.shape)} is no Datum"
        raise failure(None, None, message, "Give channels x height x width.")
    content = {"data": values.tobytes()} if values.dtype == np.uint8 else {"float_data": values.astype(float).ravel()}
    sizes = dict(zip(("channels", "height", "width"), values.shape, strict=True))
    return caffe_pb2.Datum(**sizes, **content, label=None if label is None else int(label))


def datum_to_array(datum: Message) -> NDArray[Any]:
    values = np.frombuffer(datum.data, np.uint8).copy() if datum.data else np.array(datum.float_data, float)
    return values.reshape(datum.channels, datum.height, datum.width)
