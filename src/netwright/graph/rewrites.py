"""Rewrites that keep a graph's results at inference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from netwright.graph.model import Graph, Node
from netwright.graph.ops import Clip, Dropout, Elementwise, Linear, Lstm, MaxPool, Op
from netwright.graph.sizes import Shape

_RISING = (Elementwise("tanh"), Elementwise("sigmoid"), Elementwise("relu"))


def _never_falls(op: Op) -> bool:
    return isinstance(op, Clip) or op in _RISING


def pool_before_activation(graph: Graph) -> Graph:
    """A maximum commutes with a function that never falls, which then has far fewer values to work on."""
    nodes = list(graph.nodes)
    for start, node in enumerate(graph.nodes):
        index = start
        while isinstance(node.op, MaxPool) and index:
            before, pool = nodes[index - 1 : index + 1]
            if not (_never_falls(before.op) and graph.feeds_only(before, pool)):
                break
            nodes[index - 1] = replace(before, op=pool.op, origin=pool.origin)
            nodes[index] = replace(pool, op=before.op, origin=before.origin)
            index -= 1
    return replace(graph, nodes=tuple(nodes))


def at_fixed_sizes(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """For inputs of just these shapes, so that no sample is padded."""
    return replace(graph, inputs={**graph.inputs, **shapes}, ragged=())


def with_dropout(graph: Graph, rates: Sequence[float]) -> Graph:
    """For training: drops inputs of the last dense and LSTM layers. The last rate is the output layer's."""
    layers = [node for node in graph.nodes if isinstance(node.op, Linear | Lstm)]
    rate_of = {node.outputs[0]: rate for node, rate in zip(reversed(layers[1:]), reversed(rates), strict=False)}
    nodes = []
    for node in graph.nodes:
        if rate := rate_of.get(node.outputs[0]):
            dropped = f"{node.outputs[0]}_dropped"
            nodes.append(Node(Dropout(rate), node.inputs[:1], (dropped,), node.origin))
            node = replace(node, inputs=(dropped, *node.inputs[1:]))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))
