"""What passes between netwright and the child that holds the driver: a line of JSON, then at most one array."""

import json
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class DeviceFailure(Exception):
    """The device or its driver cannot be relied on. The text says what happened."""


def send(stream: IO[bytes], values: dict[str, Any], array: Array | None = None) -> None:
    layout = None if array is None else (array.shape, array.dtype.str)
    stream.write(json.dumps([values, layout]).encode() + b"\n")
    if array is not None:
        stream.write(np.ascontiguousarray(array).data)
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], Array | None]:
    """Raises EOFError if the other side has gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    values, layout = json.loads(line)
    if layout is None:
        return values, None
    array = np.empty(*layout)
    if stream.readinto(array.data) != array.nbytes:  # type: ignore[attr-defined]
        raise EOFError
    return values, array
