"""What `torch.save` writes, in its zip form and its older one, as arrays. PyTorch is not needed."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.files.reading import read_bytes
from netwright.files.signatures import likeness
from netwright.formats.fsmn.pickles import NotOnlyTensors, PickleReader, StoredTensor

MAX_MODEL_BYTES = 1 << 30
_ZIP, _OLD_MAGIC = b"PK\x03\x04", b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
_WRAPPERS = ("state_dict", "model_state_dict", "model")
_TYPES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "BFloat16": "<u2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
_COUNT_BYTES = 8
Storages = Callable[[str], bytes]


@dataclass(frozen=True)
class StateDict:
    """`wrapper` is the key under which a trainer's checkpoint holds the tensors."""

    tensors: dict[str, NDArray[Any]]
    wrapper: str | None = None


def is_torch_file(head: bytes) -> bool:
    is_old = head.startswith(b"\x80") and _OLD_MAGIC in head[:32]
    return is_old or bool(re.match(rb"PK\x03\x04.{26}[^\0]*data\.pkl", head, re.DOTALL))


def read_state_dict(path: Path) -> StateDict:
    content = read_bytes(path, MAX_MODEL_BYTES)
    if not is_torch_file(content[:1024]):
        like = likeness(content[:1024])
        message = "is not a file that torch.save wrote" + (f": it looks like {like.what}" if like else "")
        raise failure(path, None, message, (like and like.advice) or "Copy or download the model again.")
    try:
        saved, storages = _zipped(content) if content.startswith(_ZIP) else _in_sequence(content)
        return _with_values(saved, storages)
    except NotOnlyTensors as asked:
        message = f"holds more than tensors: opening it would run {str(asked)[:100]}"
        advice = "If you trust it, load it in PyTorch, and save only the model's state_dict()."
        raise failure(path, None, message, advice) from None
    except (ValueError, KeyError, OverflowError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as problem:
        message = f"is not a whole state dict: {str(problem)[:200]}"
        raise failure(path, None, message, "Copy it again, or save the model's state_dict() anew.") from None


def _zipped(content: bytes) -> tuple[Any, Storages]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(entry.file_size for entry in archive.infolist()) > MAX_MODEL_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_MODEL_BYTES:,} bytes")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in archive.infolist()):
        raise ValueError("it is compressed in a way that PyTorch does not read")
    names = archive.namelist()
    root = "".join(names[:1]).rpartition("/")[0]
    if f"{root}/constants.pkl" in names:
        raise NotOnlyTensors("TorchScript")
    if f"{root}/byteorder" in names and archive.read(f"{root}/byteorder") != b"little":
        raise ValueError("it is big-endian")
    saved = PickleReader(io.BytesIO(archive.read(f"{root}/data.pkl"))).read()
    return saved, cache(lambda key: archive.read(f"{root}/data/{key}"))


def _in_sequence(content: bytes) -> tuple[Any, Storages]:
    """Five pickles, of which the last lists the storages that follow, each after its number of values."""
    file = io.BytesIO(content)
    reader, storages = PickleReader(file), {}
    *_, saved, keys = (reader.read() for _ in range(5))
    if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
        raise ValueError("its storages are not listed")
    for key in keys:
        count = int.from_bytes(file.read(_COUNT_BYTES), "little")
        storages[key] = file.read(min(count * _type_of(reader.storages[key]).itemsize, len(content)))
    return saved, storages.__getitem__


def _with_values(saved: Any, storages: Storages) -> StateDict:
    if not isinstance(saved, dict):
        raise ValueError("it holds no dictionary")
    wrapper = next((key for key in _WRAPPERS if isinstance(saved.get(key), dict)), None)
    entries = saved[wrapper] if wrapper else saved
    stored = {name: tensor for name, tensor in entries.items() if isinstance(tensor, StoredTensor)}
    if sum(4 * math.prod(tensor.shape) for tensor in stored.values()) > MAX_MODEL_BYTES:
        raise ValueError(f"its tensors take more than the limit of {MAX_MODEL_BYTES:,} bytes")
    return StateDict({name: _values(name, tensor, storages) for name, tensor in stored.items()}, wrapper)


def _type_of(kind: str) -> np.dtype[Any]:
    if (code := _TYPES.get(kind.removesuffix("Storage"))) is None:
        raise ValueError(f"it has a {kind}")
    return np.dtype(code)


def _values(name: str, tensor: StoredTensor, storages: Storages) -> NDArray[Any]:
    kind, content = _type_of(tensor.kind), storages(tensor.storage)
    strides = [stride * kind.itemsize for stride in tensor.strides]
    try:
        values = np.ndarray(tensor.shape, kind, content or b"\0", tensor.offset * kind.itemsize, strides).copy()
    except (TypeError, ValueError):
        raise ValueError(f"{name} reaches beyond its stored values") from None
    if tensor.kind == "BFloat16Storage":  # the upper half of a float32
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values
