"""Each message's class under its name, such as `NetParameter`, `SolverParameter`, `BlobProto` and `Datum`."""

from netwright.formats.caffe.schema import MESSAGES, TEST, TRAIN

__all__ = ["TEST", "TRAIN"]
_PUBLIC = {name: message for name, message in MESSAGES.items() if not name.startswith(("Stored", "SolverState"))}
__all__ += _PUBLIC
globals().update(_PUBLIC)
