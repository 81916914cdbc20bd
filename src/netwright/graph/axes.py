"""Primitives that rearrange, index or measure values of any rank. Indices are floats, like every other value."""

import math
from dataclasses import dataclass

from netwright.graph.ops import Op, ShapeProblem
from netwright.graph.sizes import Shape, changed, describe, known


@dataclass(frozen=True)
class Constant(Op):
    values: tuple[float, ...]
    shape: tuple[int, ...] = ()

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (self.shape,)


@dataclass(frozen=True)
class Span:
    """The product of the sizes of the axes `start:stop`, in the node's input number `source`."""

    start: int
    stop: int
    source: int = 0


def kept(start: int, stop: int, source: int = 0) -> tuple[Span, ...]:
    """These axes as they are."""
    return tuple(Span(axis, axis + 1, source) for axis in range(start, stop))


@dataclass(frozen=True)
class View(Op):
    """The first input in another shape. One size may be -1, for what is left. Other inputs only lend their sizes."""

    sizes: tuple[int | Span, ...]

    def resolved(self, *inputs: tuple[int, ...]) -> list[int]:
        return [
            size if isinstance(size, int) else math.prod(inputs[size.source][size.start : size.stop])
            for size in self.sizes
        ]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        sizes, count = self.resolved(*map(known, inputs)), math.prod(known(inputs[0]))
        shape = tuple(count // max(-math.prod(sizes), 1) if size == -1 else size for size in sizes)
        if math.prod(shape) != count:
            message = f"cannot arrange the {count:,} values of {describe(inputs[0])} as {describe(tuple(sizes))}"
            raise ShapeProblem(message, "Make the sizes agree, or leave one of them open with -1.")
        return (shape,)


@dataclass(frozen=True)
class Transpose(Op):
    order: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (tuple(inputs[0][axis] for axis in self.order),)


@dataclass(frozen=True)
class Crop(Op):
    """(x, like): the last axes of x, from these offsets on, at the sizes that `like` has."""

    offsets: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        x, like, first = known(inputs[0]), known(inputs[1]), len(inputs[0]) - len(self.offsets)
        if any(offset + size > end for offset, size, end in zip(self.offsets, like[first:], x[first:], strict=True)):
            wanted = f"{describe(like[first:])} at offset {', '.join(map(str, self.offsets))}"
            advice = "Use a smaller offset, or pad the layers before it more."
            raise ShapeProblem(f"cannot cut {wanted} out of {describe(x[first:])}", advice)
        return ((*x[:first], *like[first:]),)


@dataclass(frozen=True)
class Take(Op):
    """(table, indices): the table's rows."""

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return ((*inputs[1], *inputs[0][1:]),)


@dataclass(frozen=True)
class Select(Op):
    """(x, flags (rows,)): the rows whose flag is not 0. Its shape is that of the most it can give."""


@dataclass(frozen=True)
class Largest(Op):
    """The `count` largest values along the axis, in falling order, and their indices.

    The earlier one wins a tie, unless `any_tie`, which is far quicker on a long axis.
    """

    axis: int
    count: int
    any_tie: bool = False

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (changed(inputs[0], {self.axis: self.count}),) * 2


@dataclass(frozen=True)
class Positions(Op):
    """0, 1, 2, ... along the axis. The other axes stay, with size 1."""

    axis: int

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (tuple(size if axis == self.axis else 1 for axis, size in enumerate(inputs[0])),)


@dataclass(frozen=True)
class Count(Op):
    """The product of the sizes of the axes `start:stop`, as a scalar."""

    start: int
    stop: int

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return ((),)


@dataclass(frozen=True)
class Total(Op):
    """The sum of all values, as a scalar."""

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return ((),)


@dataclass(frozen=True)
class Differs(Op):
    """1 where the whole part of a value is not `number`, and 0 where it is."""

    number: int


@dataclass(frozen=True)
class CrossEntropy(Op):
    """(scores (outer, classes, inner), labels (outer, inner)): -log of the softmax at each label, or 0 if `ignored`.

    The result is at most `limit`, which leaves its gradient as it is.
    """

    ignored: int | None
    limit: float

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (inputs[1],)
