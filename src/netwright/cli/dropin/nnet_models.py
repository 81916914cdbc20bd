"""nnet-initialize, nnet-info and nnet-copy."""

import numpy as np

from netwright.cli.dropin.kaldi import Call, tool
from netwright.cli.streams import to_stdout
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.nnet import read_network, write_network
from netwright.formats.kaldi.proto import read_proto
from netwright.speech import editing
from netwright.speech.show import information

_REMOVALS = {f"remove-{end}-{unit}": 0 for end in ("first", "last") for unit in ("components", "layers")}


@tool("<nnet-prototype-in> <nnet-out>", {"binary": True, "seed": 777})
def initialize(call: Call) -> None:
    """Makes a model with random weights from a proto."""
    proto, output = call.arguments(2)
    random = np.random.default_rng(call["seed"] % (1 << 32))
    write_network(initialised(read_proto(proto), random), output, call["binary"])
    call.log(f"Written initialized model to {output}")


@tool("<nnet-in>", {})
def info(call: Call) -> None:
    """Prints a model's components and the spread of their weights."""
    (model,) = call.arguments(1)
    to_stdout("\n".join(information(read_network(model, may_be_empty=True))))
    call.log(f"Printed info about {model}")


@tool("<model-in> <model-out>", {"binary": True, "dropout-rate": -1.0, "from-parallel-component": "", **_REMOVALS})
def copy(call: Call) -> None:
    """Copies a model, or a part of it, as text or binary."""
    model, output = call.arguments(2)
    network = read_network(model, may_be_empty=True)
    if call["from-parallel-component"]:
        network = editing.nested_network(network, call["from-parallel-component"])
    ends = (call[f"remove-{end}-components"] or call[f"remove-{end}-layers"] for end in ("first", "last"))
    network = editing.trimmed(network, *ends)
    if call["dropout-rate"] != -1:
        network = editing.with_dropout(network, call["dropout-rate"])
    write_network(network, output, call["binary"])
    call.log(f"Written 'nnet1' to {output}")
