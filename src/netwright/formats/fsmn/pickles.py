"""The data in a pickle of PyTorch's. Its opcodes are only read: nothing that it names is imported or called."""

import pickletools
from dataclasses import dataclass
from typing import IO, Any

MAX_OPCODES = 2_000_000
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES"),
}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_DICTS = ("collections.OrderedDict", "collections.Counter")
_TENSOR, _PARAMETER = "torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_parameter"
# A trainer's notes in a checkpoint, such as its best loss. They are read as None.
_NOTES = (
    *("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype", "_codecs.encode"),
    *("torch.Size", "torch.device"),
)


class NotOnlyTensors(Exception):
    """Its argument is the class or function that the pickle asks for."""


@dataclass(frozen=True)
class Name:
    """A class or function."""

    text: str


@dataclass(frozen=True)
class StoredTensor:
    """`kind` is such as FloatStorage. The sizes count values."""

    kind: str
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class PickleReader:
    """Raises ValueError for a damaged pickle. `storages` gathers the kind of each storage that was named."""

    def __init__(self, file: IO[bytes]) -> None:
        self.storages: dict[str, str] = {}
        self._file = file
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def read(self) -> Any:
        """The file's next object."""
        self._stack, self._marks, self._memo = [], [], {}
        try:
            for count, (opcode, argument, _) in enumerate(pickletools.genops(self._file)):
                if count > MAX_OPCODES:
                    raise ValueError(f"it has more than {MAX_OPCODES:,} opcodes")
                self._follow(opcode.name, argument)
            return self._stack.pop()
        except (LookupError, TypeError, AttributeError, OverflowError):
            raise ValueError("its opcodes do not fit together") from None

    def _follow(self, opcode: str, argument: Any) -> None:
        stack = self._stack
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode == "NEWTRUE")
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST":
                stack.append([])
            case "MARK":
                self._marks.append(len(stack))
            case "TUPLE":
                stack.append(tuple(self._since_mark()))
            case _ if opcode in _TUPLE_SIZES:
                stack.append(tuple(self._last(_TUPLE_SIZES[opcode])))
            case "APPEND" | "APPENDS":
                items = self._last(1) if opcode == "APPEND" else self._since_mark()
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._last(2) if opcode == "SETITEM" else self._since_mark()
                stack[-1].update(_plain_keys(items[::2], items[1::2]))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_name(".".join(argument.split(" ") if opcode == "GLOBAL" else self._last(2))))
            case "BINPERSID":
                _, kind, key, *_ = stack.pop()
                self.storages.setdefault(_text(key), kind.text.removeprefix("torch."))
                stack.append(key)
            case "REDUCE":
                stack.append(self._result(*self._last(2)))
            case "BUILD":
                stack.pop()  # an object's attributes, such as a state dict's version numbers
            case _:
                raise ValueError(f"it has the opcode {opcode}, which no state dict needs")

    def _last(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _since_mark(self) -> list[Any]:
        return self._last(len(self._stack) - self._marks.pop())

    def _result(self, function: Name, arguments: tuple[Any, ...]) -> Any:
        if function.text in _DICTS:
            return {}
        if function.text == _PARAMETER:
            return arguments[0]
        if function.text != _TENSOR:
            return None
        key, offset, shape, strides = arguments[:4]
        if len(shape) != len(strides) or not all(
            type(size) is int and size >= 0 for size in (offset, *shape, *strides)
        ):
            raise ValueError("a tensor has impossible sizes")
        return StoredTensor(self.storages[_text(key)], key, offset, tuple(shape), tuple(strides))


def _name(text: str) -> Name:
    is_storage = text.startswith("torch.") and text.endswith("Storage") and text.count(".") == 1
    if not (is_storage or text in (*_DICTS, _TENSOR, _PARAMETER, *_NOTES)):
        raise NotOnlyTensors(text)
    return Name(text)


def _plain_keys(keys: list[Any], values: list[Any]) -> dict[str, Any]:
    """Only names are kept. Hashing another key, such as a deeply nested tuple, could take without end."""
    return {key: value for key, value in zip(keys, values, strict=True) if isinstance(key, str)}


def _text(key: Any) -> str:
    if not isinstance(key, str):
        raise ValueError("a tensor's storage has no name")
    return key
