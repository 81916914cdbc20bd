"""Nets written in Python: `NetSpec`, `layers` and `params`."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.caffe.proto import caffe_pb2
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.caffe.schema import Message

# The block of settings of each type of layer.
_BLOCKS = {
    field.message_type.name.removesuffix("Parameter"): field.name
    for field in caffe_pb2.LayerParameter.DESCRIPTOR.fields
    if field.name.endswith("_param")
} | {"Deconvolution": "convolution_param"}


class Function:
    """A layer. `inputs` are its bottoms, and `params` its settings as they were given."""

    def __init__(self, type_name: str, inputs: Iterable["Top"], params: Mapping[str, Any]) -> None:
        self.type_name, self.inputs, self.params = type_name, tuple(inputs), dict(params)
        for index, bottom in enumerate(self.inputs):
            if not isinstance(bottom, Top):
                raise TypeError(f"{type_name} input {index} is not a Top (type is {type(bottom)})")
        self.ntop: int = self.params.pop("ntop", 1)
        self.in_place: bool = self.params.pop("in_place", False)
        self.tops = tuple(Top(self, number) for number in range(self.ntop))


@dataclass(eq=False)
class Top:
    """The top number `n` of the layer `fn`."""

    fn: Function
    n: int

    def to_proto(self) -> Message:
        return to_proto(self)


class NetSpec:
    """Each attribute or item that is set gives a top its name."""

    tops: OrderedDict[str, Top | Function]

    def __init__(self) -> None:
        vars(self)["tops"] = OrderedDict()

    def __setitem__(self, name: str, top: Top | Function) -> None:
        self.tops[name] = top

    __setattr__ = __setitem__

    def __getitem__(self, name: str) -> Any:
        return self.tops[name]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("tops", ()):
            raise AttributeError(f"the net has no top {name!r}")
        return self.tops[name]

    def __delitem__(self, name: str) -> None:
        del self.tops[name]

    def __contains__(self, name: str) -> bool:
        return name in self.tops

    def __iter__(self) -> Iterator[str]:
        return iter(self.tops)

    # The SSD fork's scripts use these two.

    def keys(self) -> list[str]:
        return list(self.tops)

    def update(self, name: str, params: Mapping[str, Any]) -> None:
        _layer_of(self.tops[name]).params.update(params)

    def to_proto(self) -> Message:
        return _net(self.tops.values(), {top: name for name, top in self.tops.items()})


def to_proto(*tops: Top | Function) -> Message:
    """The net that it takes to make these tops, with names such as Convolution1."""
    return _net(tops, {})


def layers_in_order(tops: Iterable[Top | Function]) -> list[Function]:
    """Each after the layers that it reads. It does not recurse, since nets have thousands of layers."""
    done: dict[Function, None] = {}
    waiting = list(map(_layer_of, tops))[::-1]
    while waiting:
        if unmet := [bottom.fn for bottom in waiting[-1].inputs if bottom.fn not in done]:
            waiting += reversed(unmet)
        else:
            done[waiting.pop()] = None
    return list(done)


def _layer_of(top: Top | Function) -> Function:
    if not isinstance(top, Top | Function):
        raise TypeError(f"a net is made of tops, but one is a {type(top).__name__}. Give each top a name of its own.")
    return top.fn if isinstance(top, Top) else top


def _net(tops: Iterable[Top | Function], names: dict[Top | Function, str]) -> Message:
    net, unnamed = caffe_pb2.NetParameter(), Counter[str]()
    written: dict[Function, Message] = {}

    def name_of(top: Top | Function) -> str:
        if top not in names:
            kind = _layer_of(top).type_name
            unnamed[kind] += 1
            names[top] = f"{kind}{unnamed[kind]}"
        return names[top]

    for function in layers_in_order(tops):
        bottoms = [written[bottom.fn].top[bottom.n] for bottom in function.inputs]
        top_names = bottoms if function.in_place else list(map(name_of, function.tops))
        name = name_of(function if function in names or not function.tops else function.tops[0])
        written[function] = layer = net.layer.add(name=name, type=function.type_name, bottom=bottoms, top=top_names)
        block = getattr(layer, _BLOCKS[function.type_name]) if function.type_name in _BLOCKS else layer
        for key, value in function.params.items():
            is_the_layers = key not in block.DESCRIPTOR.fields_by_name and key in layer.DESCRIPTOR.fields_by_name
            try:
                assign_proto(layer if is_the_layers else block, key, value)
            except (AttributeError, TypeError, ValueError) as problem:
                raise type(problem)(f'{function.type_name} "{name}": {problem}') from None
    return net


def assign_proto(proto: Message, name: str, value: Any) -> None:
    """A dict stands for a message. A field that repeats takes a list, or a single value."""
    fields = proto.DESCRIPTOR.fields_by_name
    if name not in fields:
        raise AttributeError(f"{proto.DESCRIPTOR.name} has no field {name}. {did_you_mean(name, fields, '')}".strip())
    target, is_list = getattr(proto, name), isinstance(value, list | tuple | np.ndarray)
    repeats = hasattr(target, "extend")
    for item in value if repeats and is_list else [value]:
        if fields[name].message_type and isinstance(item, Mapping):
            _assign_all(target.add() if repeats else target, item)
            continue
        try:
            if repeats:
                target.append(item)
            else:
                setattr(proto, name, item)
        except (AttributeError, TypeError, ValueError) as problem:  # protobuf does not say which field it means
            cause = "it takes a single value" if is_list and not repeats else str(problem)
            cause = "it takes a dict" if fields[name].message_type else cause
            raise type(problem)(f"{proto.DESCRIPTOR.name}.{name} cannot be {item!r}: {cause}") from None


def _assign_all(proto: Message, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        assign_proto(proto, name, value)


class Layers:
    """`layers.Convolution(bottom, kernel_size=3)` gives a top; with `ntop`, a tuple of them, or for 0 the layer."""

    def __getattr__(self, type_name: str) -> Callable[..., Any]:
        def layer(*bottoms: Top, **settings: Any) -> Any:
            function = Function(type_name, bottoms, settings)
            return function.tops[0] if function.ntop == 1 else function.tops or function

        return layer


class Parameters:
    """`params.Pooling.MAX` is that constant of `PoolingParameter`."""

    def __getattr__(self, type_name: str) -> Any:
        return getattr(caffe_pb2, f"{type_name}Parameter")


layers, params = Layers(), Parameters()
