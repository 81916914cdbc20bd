"""A state dict's tensors as an nnet1 network, and back.

The names are those of FunASR's fsmn_vad_streaming/encoder.py and of wekws's model/fsmn.py.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.formats.kaldi.components import Component, Network
from netwright.formats.kaldi.validation import MAX_COMPONENTS, require_sound
from netwright.graph.model import Array

if TYPE_CHECKING:
    from netwright.formats.fsmn.settings import Settings

Tensors = Mapping[str, NDArray[Any]]
FIRST_LAYER = "in_linear1.linear"
CTC_LAYER = "ctc.ctc_lo"
_FUNASR_BLOCK, _WEKWS_BLOCK = ("linear", "fsmn_block", "affine"), ("0", "1", "2")
_SUPPORTED = "netwright opens FunASR's FsmnVADStreaming and FsmnKWS, and wekws's FSMN with an identity classifier."
# Of wekws's normalisation, and the second head of FunASR's FsmnKWSMT.
_NOT_LAYERS = ("global_cmvn.", "out_linear1_2.", "out_linear2_2.", "ctc2.")


@dataclass(frozen=True)
class Layout:
    """`prefix` comes before the encoder's own names. A `lagging` memory is wekws's: see `_lagging_taps`.

    Each component's `position` is its name in the state dict.
    """

    path: Path
    tensors: Tensors
    prefix: str
    lagging: bool

    @classmethod
    def of(cls, path: Path, tensors: Tensors) -> "Layout":
        first = next((name for name in tensors if name.endswith(f"{FIRST_LAYER}.weight")), None)
        if first is None:
            found = f"its first tensor is {next(iter(tensors))[:100]}" if tensors else "it has no tensors"
            raise failure(path, None, f"is not an FSMN model: {found}", _SUPPORTED)
        prefix = first.removesuffix(f"{FIRST_LAYER}.weight")
        return cls(path, tensors, prefix, f"{prefix}fsmn.0.1.conv_left.weight" in tensors)

    @property
    def root(self) -> str:
        """What comes before every name, such as the `module.` of a model that was trained on several GPUs."""
        return self.prefix.removesuffix("encoder.").removesuffix("backbone.")

    @property
    def has_own_ctc_layer(self) -> bool:
        return f"{self.root}{CTC_LAYER}.weight" in self.tensors

    def network(self, settings: "Settings") -> Network:
        components = tuple(self._components(settings))
        used = {name for component in components for name in self._tensors_of(component)}
        for name in self.tensors:
            if name not in used and not any(part in name for part in _NOT_LAYERS):
                raise failure(self.path, name[:100], "is a tensor of a layer that is not supported", _SUPPORTED)
        return require_sound(Network(components, str(self.path), binary=False))

    def with_network(self, network: Network) -> dict[str, NDArray[Any]]:
        """The whole state dict, with this network's weights."""
        tensors = dict(self.tensors)
        for component in network.components:
            tensors |= self._tensors_of(component)
        return tensors

    def tensor(self, name: str, rank: int) -> Array:
        values = self.tensors.get(name)
        if values is None:
            raise self._failure(name, "is missing")
        if values.ndim != rank or not values.size or values.dtype.kind != "f":
            raise self._failure(name, f"is {values.dtype} of the shape {values.shape}, which does not fit its layer")
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(np.float32)

    def _components(self, settings: "Settings") -> Iterator[Component]:
        prefix = self.prefix
        yield self._dense(f"{prefix}{FIRST_LAYER}")
        yield from _then("RectifiedLinear", self._dense(f"{prefix}in_linear2.linear"))
        parts = _WEKWS_BLOCK if self.lagging else _FUNASR_BLOCK
        blocks = ([f"{prefix}fsmn.{number}.{part}" for part in parts] for number in count())
        present = takewhile(lambda names: f"{names[0]}.linear.weight" in self.tensors, blocks)
        for number, (projection, memory, expansion) in enumerate(present):
            if 4 * number > MAX_COMPONENTS:
                raise failure(self.path, None, f"has more layers than the limit of {MAX_COMPONENTS:,}", "Use fewer.")
            yield self._dense(f"{projection}.linear", has_bias=False)
            yield self._memory(memory, settings)
            yield from _then("RectifiedLinear", self._dense(f"{expansion}.linear"))
        yield self._dense(f"{prefix}out_linear1.linear")
        last = self._dense(f"{prefix}out_linear2.linear")
        if self.has_own_ctc_layer:
            yield from _then("HiddenSoftmax", last) if settings.encoder("use_softmax", True) else [last]
            last = self._dense(f"{self.root}{CTC_LAYER}")
        yield from _then("Softmax", last)

    def _dense(self, name: str, has_bias: bool = True) -> Component:
        tensors = {"weight": self.tensor(f"{name}.weight", 2)}
        if has_bias:
            tensors["bias"] = self.tensor(f"{name}.bias", 1)
        outputs, inputs = tensors["weight"].shape
        kind = "AffineTransform" if has_bias else "LinearTransform"
        return Component(kind, inputs, outputs, tensors=tensors, position=name)

    def _memory(self, name: str, settings: "Settings") -> Component:
        # A convolution has its oldest frame first, and Kaldi the newest.
        tensors = {"left": self._taps(f"{name}.conv_left.weight")[::-1].copy()}
        if f"{name}.conv_right.weight" in self.tensors:
            tensors["right"] = self._taps(f"{name}.conv_right.weight")
            if tensors["right"].shape[1] != tensors["left"].shape[1]:
                raise self._failure(name, "has filters of two widths")
        options = {"LStride": 1, "RStride": 1, "MaxNorm": 0.0}  # wekws ignores the strides in its settings
        if not self.lagging:
            options |= {"LStride": settings.encoder("lstride", 1, 0), "RStride": settings.encoder("rstride", 1, 0)}
        elif "right" in tensors:
            tensors = {"left": _lagging_taps(tensors["left"], tensors["right"])}
        options |= {"LOrder": len(tensors["left"]), "ROrder": len(tensors.get("right", ()))}
        width = tensors["left"].shape[1]
        return Component("Fsmn", width, width, options, tensors, position=name)

    def _taps(self, name: str) -> Array:
        """(width, 1, taps, 1) to (taps, width)."""
        filters = self.tensor(name, 4)
        if filters.shape[1::2] != (1, 1):
            raise self._failure(name, f"has the shape {filters.shape}, which is not a filter for each feature")
        return filters[:, 0, :, 0].T.copy()

    def _tensors_of(self, component: Component) -> dict[str, Array]:
        name = component.position
        if component.kind != "Fsmn":
            return {f"{name}.{part}": values for part, values in component.tensors.items()}
        left, right = component.tensors["left"], component.tensors.get("right")
        if self.lagging and (stored := self.tensors.get(f"{name}.conv_right.weight")) is not None:
            left, right = _centred_taps(left, stored.shape[2])
        sides = {"left": left[::-1]} if right is None else {"left": left[::-1], "right": right}
        return {f"{name}.conv_{side}.weight": taps.T[:, None, :, None].copy() for side, taps in sides.items()}

    def _failure(self, name: str, message: str) -> NetwrightError:
        return failure(self.path, name, message, f"Check that the file is whole. {_SUPPORTED}")


def _then(kind: str, component: Component) -> list[Component]:
    return [component, Component(kind, component.outputs, component.outputs, position=component.position)]


def _lagging_taps(left: Array, right: Array) -> Array:
    """wekws gives a frame's memory only once its right context has come, and its models are trained with that lag.

    That is a memory which only looks back, with the frame itself moved from the newest tap to a later one.
    """
    taps = np.concatenate([right[::-1], left])
    taps[0] -= 1
    taps[len(right)] += 1
    return taps


def _centred_taps(taps: Array, right_order: int) -> tuple[Array, Array]:
    taps = taps.copy()
    taps[0] += 1
    taps[right_order] -= 1
    return taps[right_order:], taps[:right_order][::-1]
