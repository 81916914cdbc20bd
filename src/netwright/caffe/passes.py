"""One forward pass of a script's net, whose blobs may be asked for afterwards."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from netwright.formats.caffe.data.feed import Part
from netwright.formats.caffe.lowering import Lowered, LoweredLayer
from netwright.graph.model import Array
from netwright.vision.batches import BatchResult, Engine, run_batch, shapes_of
from netwright.vision.network import Network


@dataclass(frozen=True)
class LayerRange:
    """Some layers in a row. A blob has several values in it if a layer works in place."""

    lowered: Lowered
    indices: range

    @cached_property
    def layers(self) -> Sequence[LoweredLayer]:
        return self.lowered.layers[self.indices.start : self.indices.stop]

    @cached_property
    def tops(self) -> dict[str, str]:
        """Each blob's last value."""
        return {name: value for layer in self.layers for name, value in layer.named_tops()}

    @cached_property
    def values(self) -> tuple[str, ...]:
        return tuple(top for layer in self.layers for top in layer.tops)

    @cached_property
    def taken(self) -> dict[str, str]:
        """The blobs that it reads from the layers before, with their values."""
        made = set(self.values)
        pairs = (pair for layer in self.layers for pair in layer.named_bottoms())
        return {name: value for name, value in pairs if value not in made}

    @cached_property
    def firsts(self) -> dict[str, str]:
        """Each blob's first value, whose gradient is what a backward pass leaves in it."""
        return {name: value for layer in reversed(self.layers) for name, value in layer.named_tops()} | self.taken

    @cached_property
    def begun(self) -> set[str]:
        """The blobs whose first value it makes."""
        return self.firsts.keys() - self.taken.keys()

    @cached_property
    def unread(self) -> dict[str, str]:
        read = {value for layer in self.layers for value in layer.bottoms}
        return {name: value for name, value in self.tops.items() if value not in read}


@dataclass(frozen=True)
class Inputs:
    """All that decides a pass, besides the weights. `before` has the recurrent states."""

    network: Network
    span: LayerRange
    parts: list[Part]
    before: Mapping[str, Any]
    seed: int

    def run(self, engine: Engine, wanted: Iterable[str], parts: Sequence[Mapping[str, Any]] = ()) -> BatchResult:
        is_whole = len(self.span.indices) == len(self.span.lowered.layers)
        layers = None if is_whole else self.span.indices
        return run_batch(self.network, engine, parts or self.parts, wanted, self.before, layers)


class FusedPass:
    """Computes only the blobs that are `wanted`, so that layers can be fused. Asking for another runs it again."""

    def __init__(self, inputs: Inputs, engine: Engine, wanted: Iterable[str]) -> None:
        self.inputs, self._engine, self._tops = inputs, engine, inputs.span.tops
        self.result = inputs.run(engine, map(self._tops.__getitem__, wanted))
        self.sized = inputs.network.at(shapes_of(inputs.parts[-1]))

    def data(self, name: str) -> Array:
        if self._tops[name] not in self.result.parts[0]:
            self.result = self.inputs.run(self._engine, self._tops.values())
        return self.result.whole(self._tops[name])
