"""What nnet-copy does to a network."""

import re
from dataclasses import replace

from netwright.diagnostics.findings import failure
from netwright.formats.kaldi.components import Component, Network
from netwright.formats.kaldi.source import quoted


def trimmed(network: Network, first: int, last: int) -> Network:
    """It may be left with no component, as recipes do before they add others with nnet-concat."""
    count = len(network.components)
    if min(first, last) < 0 or first + last > count:
        message = f"has {count} components, so the first {first} and the last {last} cannot be removed"
        raise failure(network.path, None, message, f"Remove 0 to {count} in all.")
    return replace(network, components=network.components[first : count - last])


def with_dropout(network: Network, rate: float) -> Network:
    if not 0 <= rate < 1:
        raise failure(None, None, f"--dropout-rate is {rate:g}", "Give at least 0, and less than 1.")

    def changed(own: Component) -> Component:
        nested = tuple(with_dropout(each, rate) for each in own.nested)
        return replace(own, options={"DropoutRate": rate} if own.kind == "Dropout" else own.options, nested=nested)

    return replace(network, components=tuple(map(changed, network.components)))


def nested_network(network: Network, choice: str) -> Network:
    """`choice` is NETWORK, in the first <ParallelComponent>, or COMPONENT:NETWORK. Both count from 1."""
    numbers = re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{1,9})", choice)
    holders = [
        own
        for place, own in enumerate(network.components, 1)
        if numbers and own.kind == "ParallelComponent" and place == int(numbers[1] or place)
    ]
    if not numbers or not holders or not 1 <= int(numbers[2]) <= len(holders[0].nested):
        message = f"has no network {quoted(choice)} in a <ParallelComponent>"
        raise failure(network.path, None, message, "Give NETWORK or COMPONENT:NETWORK, counting from 1.")
    return holders[0].nested[int(numbers[2]) - 1]
