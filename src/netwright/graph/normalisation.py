"""Batch normalisation as a rewrite for training, with an exact way back to the original graph.

It standardises what goes into a layer, with no scale or shift of its own. So it folds forwards, into that layer's
weights and bias, and never has to pass through an activation or a pool.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from netwright.graph.model import Array, Graph, Node, Parameter, Weights
from netwright.graph.ops import Linear, Lstm, Standardize

# Large enough that a feature which hardly varies is not blown up beyond what int8 can carry.
EPSILON = 1e-3


@dataclass(frozen=True)
class Normalised:
    """`layers` has the (weight, bias) of each layer whose input is standardised."""

    graph: Graph
    weights: Weights
    layers: tuple[tuple[str, str], ...]

    def fold(self, weights: Mapping[str, Array]) -> Weights:
        """Weights with which the original graph computes what this one does at inference."""
        folded = dict(weights)
        for weight, bias in self.layers:
            mean, variance = (folded.pop(name) for name in _statistics(weight))
            folded[weight] = weights[weight] / np.sqrt(variance + np.float32(EPSILON))
            folded[bias] = weights[bias] - (folded[weight] * mean).sum(axis=1)
        return folded


def normalised(graph: Graph, weights: Mapping[str, Array], wanted: Callable[[Node], bool]) -> Normalised:
    """Until it has seen data, the result computes the same at inference as `graph`."""
    nodes, parameters, values, layers = [], dict(graph.parameters), dict(weights), []
    for node in graph.nodes:
        has_bias = isinstance(node.op, Linear | Lstm) and len(node.inputs) > 2
        if has_bias and wanted(node) and graph.uses[node.inputs[1]] == 1:
            x, weight, *others = node.inputs
            features, standardised = weights[weight].shape[1], f"{weight}_standardised"
            for name, start in zip(_statistics(weight), (0, 1 - EPSILON), strict=True):
                parameters[name], values[name] = Parameter((features,), rate=0), np.full(features, start, np.float32)
            nodes.append(Node(Standardize(EPSILON), (x, *_statistics(weight)), (standardised,), node.origin))
            node = replace(node, inputs=(standardised, weight, *others))
            layers.append((weight, others[-1]))
        nodes.append(node)
    return Normalised(replace(graph, nodes=tuple(nodes), parameters=parameters), values, tuple(layers))


def _statistics(weight: str) -> tuple[str, str]:
    return f"{weight}_mean", f"{weight}_variance"
