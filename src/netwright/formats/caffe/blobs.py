"""Blobs in protobuf and HDF5 files, and mean files."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from netwright.diagnostics.findings import failure, missing_extra
from netwright.files.binary import DAMAGED
from netwright.files.reading import HEAD_BYTES, read_bytes, unreadable
from netwright.files.signatures import likeness
from netwright.formats.caffe.paths import HDF5_MARK
from netwright.formats.caffe.schema import MESSAGES, Message
from netwright.graph.model import Array
from netwright.graph.sizes import describe

MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's own limit
MAX_AXES = 32
_SMALL_DATASET_BYTES = 64 << 20
_OLD_AXES = ("num", "channels", "height", "width")
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


def read_message(path: Path, kind: str, what: str) -> Message:
    return parse_message(read_bytes(path, MAX_MESSAGE_BYTES), path, kind, what)


def parse_message(data: bytes, path: Path, kind: str, what: str) -> Message:
    message = MESSAGES[kind]()
    try:
        message.ParseFromString(data)
    except DecodeError:
        head = data[:HEAD_BYTES]
        if (found := likeness(head)) and b".caffemodel" not in head:  # a state can pass for ONNX
            raise failure(path, None, f"looks like {found.what}, not {what}", found.advice or DAMAGED) from None
        raise failure(path, None, f"is not {what}, or is cut short after {len(data):,} bytes", DAMAGED) from None
    return message


def to_array(blob: Message, path: Path | None, position: str | None) -> Array:
    """From a `StoredBlob`."""
    is_old = any(map(blob.HasField, _OLD_AXES))
    shape = tuple(getattr(blob, axis) for axis in _OLD_AXES) if is_old else tuple(blob.shape.dim)
    data, dtype = (b"".join(blob.double_data), "<f8") if blob.double_data else (b"".join(blob.data), "<f4")
    if not data and blob.raw_data:
        if blob.raw_data_type not in _RAW_TYPES:
            message = f"has a blob of the raw_data_type {blob.raw_data_type}, which is not floating point"
            raise failure(path, position, message, "Use the weights from before they were quantised.")
        data, dtype = blob.raw_data, _RAW_TYPES[blob.raw_data_type]
    values = np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)
    if not data:  # the numbers may not be packed
        plain = MESSAGES["BlobProto"].FromString(blob.SerializeToString())
        values = np.array(plain.double_data or plain.data)
    if len(shape) > MAX_AXES or min(shape, default=1) < 0 or math.prod(shape) != values.size:
        raise failure(path, position, f"has {values.size:,} values in a blob of {describe(shape[:MAX_AXES])}", DAMAGED)
    return values.astype(np.float32).reshape(shape)


def put_array(blob: Message, values: Array) -> None:
    """Into a `StoredBlob`, which keeps its form of the shape, and its precision if that holds the values."""
    if not any(map(blob.HasField, ("shape", *_OLD_AXES))):
        blob.shape.dim.extend(values.shape)
    if blob.HasField("raw_data") and not (blob.data or blob.double_data):
        with np.errstate(over="ignore"):
            raw = values.astype(_RAW_TYPES[blob.raw_data_type])
        if np.array_equal(raw, values):
            blob.raw_data = raw.tobytes()
            return
        blob.ClearField("raw_data")
        blob.ClearField("raw_data_type")
    field, dtype = (blob.double_data, "<f8") if blob.double_data else (blob.data, "<f4")
    if not field:
        blob.DiscardUnknownFields()  # where numbers that were not packed are
    field[:] = [values.astype(dtype, copy=False).tobytes()]


def fits(stored: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Old files pad every shape to four axes with leading ones, and some write a single number as a vector."""
    return stored in (wanted, (1,) * (4 - len(wanted)) + wanted) or math.prod(stored) == math.prod(wanted) == 1


def read_blob(path: Path) -> Array:
    """A file of one blob, such as a mean."""
    return to_array(read_message(path, "StoredBlob", "a .binaryproto file"), path, None)


def is_hdf5(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            # MATLAB puts a block of its own first.
            return HDF5_MARK in (file.read(8), file.read(512)[504:])
    except OSError as problem:
        raise unreadable(path, problem) from None


def hdf5_library() -> Any:
    try:
        return import_module("h5py")
    except ImportError:
        raise missing_extra("caffe", "HDF5") from None


@contextmanager
def hdf5_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as problem:
        if isinstance(problem, OSError) and problem.errno:
            raise unreadable(path, OSError(problem.errno, os.strerror(problem.errno))) from None
        raise failure(path, None, f"cannot be read as HDF5: {problem}", DAMAGED) from None


def open_hdf5(path: Path) -> Any:
    with hdf5_faults(path):
        if path.exists() and not path.is_file():
            raise failure(path, None, "is not a file", "Name an HDF5 file.")
        return hdf5_library().File(path, "r", locking=False)


def require_written(dataset: Any, path: Path) -> None:
    """HDF5 reads what was never written as zeros, so a tiny file can claim any size."""
    if dataset.nbytes < _SMALL_DATASET_BYTES or dataset.is_virtual or dataset.external:
        return
    chunk_bytes = dataset.dtype.itemsize * math.prod(dataset.chunks or ())
    written = dataset.id.get_num_chunks() * chunk_bytes if dataset.chunks else dataset.id.get_storage_size()
    if written < dataset.nbytes // 100:
        message = f"claims {describe(dataset.shape)} values, but next to none of them were written"
        raise failure(path, dataset.name, message, "Make the file again, and fill the dataset after creating it.")


def numbered_datasets(group: Any, path: Path) -> dict[int, Array]:
    """Those of a group that are named 0, 1, ..."""
    found = {int(name): item for name, item in group.items() if name.isdecimal() and hasattr(item, "dtype")}
    if sum(item.nbytes for item in found.values()) > 4 * MAX_MESSAGE_BYTES:
        raise failure(path, group.name, "claims more than 8 GB of weights, which is the limit", DAMAGED)
    for item in found.values():
        require_written(item, path)
    return {index: np.asarray(found[index][()], np.float32) for index in sorted(found)}
