"""`caffe.io`: images as (height, width, channels), and arrays to and from Caffe's messages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netwright.caffe.proto import caffe_pb2
from netwright.diagnostics.findings import Pathish, failure
from netwright.files.reading import read_bytes
from netwright.formats.caffe.blobs import to_array
from netwright.formats.caffe.data.records import MAX_IMAGE_BYTES
from netwright.formats.caffe.data.transform import decoded
from netwright.formats.caffe.schema import MESSAGES, Message
from netwright.graph.model import Array
from netwright.graph.sizes import describe

__all__ = [
    "Transformer", "array_to_blobproto", "array_to_datum", "blobproto_to_array", "caffe_pb2", "datum_to_array",
    "load_image", "resize_image",
]  # fmt: skip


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


def load_image(filename: Pathish, color: bool = True) -> Array:
    """RGB from 0 to 1, or with one channel."""
    path = Path(filename)
    return decoded(read_bytes(path, MAX_IMAGE_BYTES), color, path)[::-1].transpose(1, 2, 0) / np.float32(255)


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
    return to_array(stored, None, None)


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> Message:
    data, gradients = (np.asarray(array, float).ravel().tolist() for array in (arr, () if diff is None else diff))
    return MESSAGES["BlobProto"](shape={"dim": np.shape(arr)}, data=data, diff=gradients)


def array_to_datum(arr: ArrayLike, label: int | None = None) -> Message:
    """From (channels, height, width)."""
    if (values := np.asarray(arr)).ndim != 3:
        message = f"an array of {describe(values.shape)} is no Datum"
        raise failure(None, None, message, "Give channels x height x width.")
    content = {"data": values.tobytes()} if values.dtype == np.uint8 else {"float_data": values.astype(float).ravel()}
    sizes = dict(zip(("channels", "height", "width"), values.shape, strict=True))
    return MESSAGES["Datum"](**sizes, **content, label=None if label is None else int(label))


def datum_to_array(datum: Message) -> NDArray[Any]:
    values = np.frombuffer(datum.data, np.uint8).copy() if datum.data else np.array(datum.float_data, float)
    return values.reshape(datum.channels, datum.height, datum.width)
