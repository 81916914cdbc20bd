"""Each message's class under its name, such as `NetParameter`, `SolverParameter`, `BlobProto` and `Datum`."""

from typing import Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from netwright.formats.caffe.schema import TEST, TRAIN, pycaffe_messages

_MESSAGES = pycaffe_messages()
DESCRIPTOR = _MESSAGES["NetParameter"].DESCRIPTOR.file
Phase = EnumTypeWrapper(DESCRIPTOR.enum_types_by_name["Phase"])
__all__ = ["TEST", "TRAIN", "Phase"]
__all__ += _MESSAGES


def __getattr__(name: str) -> Any:
    if name not in _MESSAGES:
        raise AttributeError(f"caffe_pb2 has no message {name!r}")
    return _MESSAGES[name]


def __dir__() -> list[str]:
    return __all__
