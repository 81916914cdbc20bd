"""`show` and nnet-info for an acoustic model or proto."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import NetwrightError, Pathish, counted
from netwright.formats.fsmn.stacking import Stacking
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.lowering import FRAMES, lower
from netwright.formats.kaldi.nnet import read_network
from netwright.formats.kaldi.proto import read_proto
from netwright.graph.streaming import streamed
from netwright.graph.summary import Description, summarise
from netwright.speech.kinds import kind_of
from netwright.speech.model_files import ModelFiles, model_file

_UNCOUNTED = ("Rbm", "KlHmm")  # Kaldi counts only what its trainers can update


def describe_model(name: Pathish) -> Description:
    path, files = Path(name), None
    if (kind := kind_of(path)) == "proto":
        read = read_proto(name)
    elif kind == "fsmn":
        read = (files := ModelFiles.read(path)).network
    else:
        read = read_network(model_file(path))
        with suppress(NetwrightError):  # the layers are shown whatever lies beside them
            files = ModelFiles.of_network(read, model_file(path), None, None)
    lowered, stacking = lower(initialised(read, None)), (files and files.stacking) or Stacking()
    try:
        ahead = counted(
            streamed(lowered.graph, lowered.weights, read.path).delay * stacking.skip + stacking.right, "frame"
        )
    except NetwrightError:
        ahead = "the whole utterance"
    form = "proto" if read.is_proto else "wekws text" if read.is_wekws else "binary" if read.binary else "text"
    facts = {"file": str(read.path), "form": form, "inputs": str(read.inputs), "look-ahead": ahead}
    facts |= _settings(files) if files else {}
    layers = [replace(layer, name=layer.name.split()[-1]) for layer in summarise(lowered.graph, {FRAMES: 1})]
    facts["cost"] = "for one frame" if stacking.skip == 1 else f"for one step of {stacking.skip} frames"
    return Description(facts, layers, findings=files.remarks if files else ())


def _settings(files: ModelFiles) -> dict[str, str]:
    facts = {"form": files.foreign.form} if files.foreign else {}
    if fbank := files.fbank:
        facts["features"] = f"{fbank.width} filter banks at {fbank.rate:g} Hz, every {fbank['frame-shift']:g} ms"
    if stacking := files.stacking:
        kept = f", and one stack in {stacking.skip} is kept" * (stacking.skip > 1)
        facts["stacking"] = f"each frame with {stacking.left} before and {stacking.right} after it{kept}"
    if files.tokens:
        facts["outputs"] = f"{counted(len(files.tokens.names), 'token')}, for CTC"
    if files.rules:
        facts["outputs"] = f"a voice detector's, where silence is {', '.join(map(str, files.rules.sil_pdf_ids))}"
    return facts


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
