"""The network of a CTC run: a new DFSMN, or another one with an output for each token."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.formats.kaldi.components import Component, Network
from netwright.formats.kaldi.initialisation import initialised
from netwright.speech.ctc.tokens import Tokens

STACKED_ON_EACH_SIDE = 2
# Up to this many frames of training data: the hidden layers' width, the memories' width, and the number of memories.
_SIZES = ((1_800_000, (256, 128, 5)), (18_000_000, (512, 192, 6)), (float("inf"), (1024, 256, 8)))
_MEMORY = {"LOrder": 10, "ROrder": 2, "LStride": 1, "RStride": 1}


def new_network(inputs: int, outputs: int, frames: int, seed: int) -> Network:
    hidden, width, memories = next(sizes for most, sizes in _SIZES if frames <= most)
    xavier = {"Xavier": 1}
    components = (
        Component("AffineTransform", inputs, hidden, xavier),
        Component("ParametricRelu", hidden, hidden),
        Component("LinearTransform", hidden, width, xavier),
        Component("Fsmn", width, width, _MEMORY),
        *[Component("DeepFsmn", width, width, {"HidSize": hidden, **_MEMORY})] * (memories - 1),
        Component("AffineTransform", width, hidden, xavier),
        Component("ParametricRelu", hidden, hidden),
        Component("AffineTransform", hidden, outputs, xavier),
        Component("Softmax", outputs, outputs),
    )
    return initialised(Network(components, is_proto=True), np.random.default_rng(seed))


def require_replaceable_outputs(network: Network) -> None:
    if [component.kind for component in network.components[-2:]] != ["AffineTransform", "Softmax"]:
        message = "does not end with an <AffineTransform> and a <Softmax>, which give each token its output"
        raise failure(network.path, network.components[-1].position, message, "Add the two.")


def with_outputs(network: Network, old: Tokens | None, new: Tokens, counts: NDArray[np.int64]) -> Network:
    """A token that the network has keeps its weights. `counts` are the tokens' steps in the training data."""
    if old and old.names == new.names:
        return network
    *body, last, softmax = network.components
    size, weight, bias = len(new.names), last.tensors["weight"], last.tensors["bias"]
    if old:
        # A new token begins as the average of the old ones, which the model seldom prefers to the blank.
        others = np.arange(len(weight)) != old.blank
        weight, bias = np.vstack([weight, weight[others].mean(axis=0)]), np.append(bias, bias[others].mean())
        rows = [old.blank if at == new.blank else old.numbers.get(name, -1) for at, name in enumerate(new.names)]
        tensors = {"weight": weight[rows], "bias": bias[rows]}
    else:
        # With each token's share as its bias, the layers below need not first learn to say "blank".
        shares = (counts + 0.5) / (counts + 0.5).sum()
        tensors = {"weight": np.zeros((size, last.inputs), np.float32), "bias": np.log(shares).astype(np.float32)}
    ending = replace(last, outputs=size, tensors=tensors), replace(softmax, inputs=size, outputs=size)
    return replace(network, components=(*body, *ending))
