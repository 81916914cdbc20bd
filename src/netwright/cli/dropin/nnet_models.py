"""nnet-initialize, nnet-info, nnet-copy and nnet-concat."""

import re
from dataclasses import replace

import numpy as np

from netwright.cli.dropin.kaldi import Call, WrongUsage, tool
from netwright.cli.streams import to_stdout
from netwright.diagnostics.findings import failure
from netwright.formats.kaldi.components import Component, Network
from netwright.formats.kaldi.initialisation import initialised
from netwright.formats.kaldi.nnet import read_network, write_network
from netwright.formats.kaldi.proto import read_proto
from netwright.formats.kaldi.source import quoted
from netwright.formats.kaldi.validation import MAX_COMPONENTS, require_sound
from netwright.speech.show import information

_REMOVALS = {f"remove-{end}-{unit}": 0 for end in ("first", "last") for unit in ("components", "layers")}


@tool("<nnet-prototype-in> <nnet-out>", {"binary": True, "seed": 777})
def initialize(call: Call) -> None:
    """Makes a model with random weights from a proto."""
    proto, output = call.arguments(2)
    random = np.random.default_rng(call["seed"] % (1 << 32))
    network = read_proto(proto)
    call.claim([output], proto, *network.files())
    write_network(initialised(network, random), output, call["binary"])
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
    call.claim([output], model)
    network = read_network(model, may_be_empty=True)
    if call["from-parallel-component"]:
        network = _nested_network(network, call["from-parallel-component"])
    ends = (call[f"remove-{end}-components"] or call[f"remove-{end}-layers"] for end in ("first", "last"))
    network = _trimmed(network, *ends)
    if call["dropout-rate"] != -1:
        network = _with_dropout(network, call["dropout-rate"])
    write_network(network, output, call["binary"])
    call.log(f"Written 'nnet1' to {output}")


@tool("<nnet-in1> <...> <nnet-inN> <nnet-out>", {"binary": True})
def concat(call: Call) -> None:
    """Joins models, each of which takes the outputs of the one before."""
    if len(call.names) < 3:
        raise WrongUsage(f"takes 3 or more arguments after its options, but has {len(call.names)}")
    *models, output = call.names
    call.claim([output], *models)
    parts: list[Network] = []
    for model in models:
        call.log(f"{'Concatenating' if parts else 'Reading'} {model}")
        part = read_network(model, may_be_empty=True)
        if parts and part.components and part.inputs != parts[-1].outputs:
            message = f"takes {part.inputs} inputs, but {parts[-1].path} gives {parts[-1].outputs}"
            raise failure(part.path, part.components[0].position, message, "Check the order of the models.")
        parts += [part] if part.components else []
    components = tuple(component for part in parts for component in part.components)
    if len(components) > MAX_COMPONENTS:
        raise failure(output, None, f"would have more components than the limit of {MAX_COMPONENTS:,}", "Join fewer.")
    write_network(require_sound(Network(components, output)), output, call["binary"])
    call.log(f"Written model to {output}")


def _trimmed(network: Network, first: int, last: int) -> Network:
    """It may be left with no component, as recipes do before they add others with nnet-concat."""
    count = len(network.components)
    if min(first, last) < 0 or first + last > count:
        message = f"has {count} components, so the first {first} and the last {last} cannot be removed"
        raise failure(network.path, None, message, f"Remove 0 to {count} in all.")
    return replace(network, components=network.components[first : count - last])


def _with_dropout(network: Network, rate: float) -> Network:
    if not 0 <= rate < 1:
        raise failure(None, None, f"--dropout-rate is {rate:g}", "Give at least 0, and less than 1.")

    def changed(component: Component) -> Component:
        nested = tuple(_with_dropout(inner, rate) for inner in component.nested)
        options = {"DropoutRate": rate} if component.kind == "Dropout" else component.options
        return replace(component, options=options, nested=nested)

    return replace(network, components=tuple(map(changed, network.components)))


def _nested_network(network: Network, choice: str) -> Network:
    """`choice` is NETWORK, in the first <ParallelComponent>, or COMPONENT:NETWORK. Both count from 1."""
    numbers = re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{1,9})", choice)
    holders = [
        component
        for place, component in enumerate(network.components, 1)
        if numbers and component.kind == "ParallelComponent" and place == int(numbers[1] or place)
    ]
    if not numbers or not holders or not 1 <= int(numbers[2]) <= len(holders[0].nested):
        message = f"has no network {quoted(choice)} in a <ParallelComponent>"
        raise failure(network.path, None, message, "Give NETWORK or COMPONENT:NETWORK, counting from 1.")
    return holders[0].nested[int(numbers[2]) - 1]
