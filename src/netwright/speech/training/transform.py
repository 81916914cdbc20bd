"""The feature transform in training: made to fit if there is none, and cut in two around its last <Splice>."""

from dataclasses import dataclass, replace

import numpy as np

from netwright.formats.kaldi.components import Component, Network
from netwright.speech.preparation import Statistics, moments

_CONSTANT = 1e-10  # a feature with less variance than this is only centred


def can_splice(width: int, network: Network) -> bool:
    """As many frames to the left as to the right."""
    return network.inputs % width == 0 and network.inputs // width % 2 == 1


def made_transform(statistics: Statistics, inputs: int, normalise: bool) -> Network:
    mean, variance = moments(statistics)
    frames = inputs // len(mean)
    components = [Component("Splice", len(mean), inputs, numbers=tuple(range(-(frames // 2), frames // 2 + 1)))]
    for kind, vector in (("AddShift", -mean), ("Rescale", np.where(variance < _CONSTANT, 1, variance**-0.5))):
        tensors = {"vector": np.tile(vector, frames).astype(np.float32)}
        components.append(Component(kind, inputs, inputs, {"LearnRateCoef": 0.0}, tensors))
    return Network(tuple(components if normalise else components[:1]), binary=False)


@dataclass(frozen=True)
class Stages:
    """The cache holds the result of `front`, which is many times smaller than a spliced one.

    A frame's input is then `rest`, which needs no context, on the cached frames at `offsets` from it.
    """

    front: Network | None
    offsets: tuple[int, ...]
    rest: Network | None

    @classmethod
    def of(cls, transform: Network) -> "Stages":
        def part(components: tuple[Component, ...]) -> Network | None:
            return replace(transform, components=components) if components else None

        components = transform.components
        with_context = [at for at, component in enumerate(components) if Network((component,)).first_with_context()]
        cut = max(with_context, default=-1) + 1
        if cut and components[cut - 1].kind == "Splice":
            return cls(part(components[: cut - 1]), components[cut - 1].numbers, part(components[cut:]))
        return cls(part(components[:cut]), (0,), part(components[cut:]))
