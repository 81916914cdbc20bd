"""The primitives of a decoder that attends to a sequence, one step at a time."""

from dataclasses import dataclass

from netwright.graph.ops import Op
from netwright.graph.sizes import Shape


@dataclass(frozen=True)
class LstmCell(Op):
    """(gates, cell): one step of `Lstm` after its products. Gives the output and the new cell."""

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return inputs[1], inputs[1]


@dataclass(frozen=True)
class Attend(Op):
    """(keys, values, queries): the values' mean, weighted by the softmax of each key's product with the query.

    Keys and values are (batch, positions, features), and padding gets no weight. Queries are (batch, features) or
    (batch, queries, features). The weights are the second result, through which no gradient flows.
    """

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        _, values, queries = inputs
        return (*queries[:-1], values[-1]), (*queries[:-1], values[1])
