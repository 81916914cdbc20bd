"""`show` and nnet-info for an nnet1 model or proto."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import NetwrightError, Pathish
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.lowering import FRAMES, lower
from netwright.graph.streaming import streamed
from netwright.graph.summary import Description, summarise
from netwright.speech.model_files import read_any_network

_UNCOUNTED = ("Rbm", "KlHmm")  # Kaldi counts only what its trainers can update


def describe_model(name: Pathish) -> Description:
    read = read_any_network(Path(name))
    lowered = lower(initialised(read, None))
    try:
        delay = streamed(lowered.graph, lowered.weights, read.path).delay
        ahead = f"{delay} frames" if delay != 1 else "1 frame"
    except NetwrightError:
        ahead = "the whole utterance"
    form = "proto" if read.is_proto else "wekws text" if read.is_wekws else "binary" if read.binary else "text"
    facts = {"file": str(read.path), "form": form, "inputs": str(read.inputs), "look-ahead": ahead}
    layers = [replace(layer, name=layer.name.split()[-1]) for layer in summarise(lowered.graph, {FRAMES: 1})]
    return Description({**facts, "cost": "for one frame"}, layers)


def information(network: Network) -> Iterator[str]:
    """Recipes pick out the first four lines, and the sizes on each component's."""
    count = sum(component.parameter_count for component in network.walk() if component.kind not in _UNCOUNTED)
    yield f"num-components {len(network.components)}"
    if not network.components:
        return
    yield f"input-dim {network.inputs}"
    yield f"output-dim {network.outputs}"
    yield f"number-of-parameters {count / 1e6:g} millions"
    for number, component in enumerate(network.components, 1):
        yield f"component {number} : <{component.kind}>, input-dim {component.inputs}, output-dim {component.outputs}, "
        options = (f"<{name}> {value:g}" for name, value in component.options.items() if isinstance(value, int | float))
        if line := " ".join(options):
            yield f"  {line}"
        if component.numbers:
            label = "frame_offsets" if component.kind == "Splice" else "numbers"
            yield f"  {label} [ {' '.join(map(str, component.numbers))} ]"
        yield from (f"  {name} ( {_moments(values)} )" for name, values in component.tensors.items())
        for part, nested in enumerate(component.nested, 1):
            yield from (f"  nested_network #{part} {{", *(f"    {line}" for line in information(nested)), "  }")


def _moments(values: NDArray[Any]) -> str:
    with np.errstate(all="ignore"):
        mean = values.mean(dtype=np.float64)
        squares = np.square(centred := values - mean)
        variance = squares.mean()
        skewness, kurtosis = (squares * centred).mean() / variance**1.5, np.square(squares).mean() / variance**2 - 3
    spread = f"stddev {math.sqrt(variance):g}, skewness {skewness:g}, kurtosis {kurtosis:g}"
    return f"min {values.min():g}, max {values.max():g}, mean {mean:g}, {spread}"
