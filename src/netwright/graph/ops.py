"""The primitives. Each says what shape it gives; the engines say how it is computed.

Axes count from 0, which is the batch. Where an operation has features or channels, they are the last axis.
"""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from netwright.graph.sizes import Shape, Size, changed, describe


class ShapeProblem(Exception):
    """An operation does not fit its inputs. The builder adds where in the user's file it came from."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(message)
        self.message = message
        self.advice = advice


class Op:
    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        """One shape for each output. Unless a primitive says otherwise, that of its first input."""
        return (inputs[0],)


@dataclass(frozen=True)
class Elementwise(Op):
    """Inputs broadcast as in NumPy. `where_less(a, b, x, y)` is x where a < b, else y.

    `with_gradient_of(a, b)` is a, but its gradient goes to b: for toolkits whose backward pass is not the derivative.
    """

    function: Literal[
        "tanh", "sigmoid", "relu", "exp", "log", "sqrt", "add", "subtract", "multiply", "divide",
        "identity", "abs", "floor", "power", "softplus", "where_less", "stop_gradient", "with_gradient_of",
    ]  # fmt: skip

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        axes = zip_longest(*map(reversed, inputs), fillvalue=1)
        return (tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)[::-1],)


@dataclass(frozen=True)
class ClipGradient(Op):
    """Changes no value. On the way back, each element of the gradient is kept within +-limit."""

    limit: float


@dataclass(frozen=True)
class Dropout(Op):
    """In training, zeroes this share of the values and scales the others up to make good for it."""

    rate: float


@dataclass(frozen=True)
class Clip(Op):
    low: float
    high: float


@dataclass(frozen=True)
class Softmax(Op):
    axis: int
    log: bool = False


@dataclass(frozen=True)
class Hardmax(Op):
    """1 at the first largest value along the axis, and 0 elsewhere."""

    axis: int


@dataclass(frozen=True)
class Flip(Op):
    """Reverses each sample within its own length."""

    axis: int


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        if len({changed(shape, {self.axis: 0}) for shape in inputs}) > 1:
            sizes = " and ".join(describe(shape[1:]) for shape in inputs)
            raise ShapeProblem(f"joins results of different sizes: {sizes}", "Reduce every branch in the same way.")
        # One part may be of a free size.
        first, *others = sorted((shape[self.axis] for shape in inputs), key=lambda size: isinstance(size, int))
        joined = first + sum(map(_fixed, others))
        return (changed(inputs[0], {self.axis: joined}),)


@dataclass(frozen=True)
class Slice(Op):
    """As Python's `start:stop`, on an axis that is not ragged."""

    axis: int
    start: int
    stop: int | None

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        size, stop = inputs[0][self.axis], self.stop or 0
        if isinstance(size, int):
            size = len(range(size)[self.start : self.stop])
        else:
            size = size + (stop - self.start) if self.start >= 0 >= stop else stop - self.start
        return (changed(inputs[0], {self.axis: size}),)


@dataclass(frozen=True)
class Gather(Op):
    axis: int
    indices: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (changed(inputs[0], {self.axis: len(self.indices)}),)


@dataclass(frozen=True)
class Reshape(Op):
    """Keeps the axes before `axis`, and gives the others these sizes."""

    axis: int
    sizes: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return ((*inputs[0][: self.axis], *self.sizes),)


@dataclass(frozen=True)
class Reduce(Op):
    """The axis stays, with size 1. Only a sum may run along a ragged one, and leaves out the padding."""

    function: Literal["sum", "mean", "max"]
    axis: int

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (changed(inputs[0], {self.axis: 1}),)


@dataclass(frozen=True)
class Splice(Op):
    """On (batch, time, features): the frames at these offsets side by side. A sample's first and last are repeated."""

    offsets: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return ((*inputs[0][:2], _fixed(inputs[0][2]) * len(self.offsets)),)


@dataclass(frozen=True)
class Memory(Op):
    """(x (batch, time, features), left (taps, features)[, right]): x plus its neighbours, weighted feature by feature.

    The left taps begin at the frame itself, and the right ones a stride after it. Outside a sample all is zero.
    """

    left_stride: int
    right_stride: int

    def offsets(self, left_taps: int, right_taps: int = 0) -> tuple[int, ...]:
        left = (-tap * self.left_stride for tap in range(left_taps))
        return (*left, *(tap * self.right_stride for tap in range(1, right_taps + 1)))


@dataclass(frozen=True)
class Linear(Op):
    """(x, weight (outputs, inputs)[, bias])."""

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        x, weight, *_ = inputs
        _require_features(x, weight[1])
        return ((*x[:-1], weight[0]),)


@dataclass(frozen=True)
class NoisePad(Op):
    """Surrounds each sample, at its own length, with uniform noise in -1..1. `amounts` has one entry for each axis.

    Training draws fresh noise. Inference repeats one pattern, so a sample gives the same result in any batch.
    """

    amounts: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (tuple(size + 2 * amount for size, amount in zip(inputs[0], self.amounts, strict=True)),)


@dataclass(frozen=True)
class Conv(Op):
    """(x, weight (filters, *kernel, channels), bias), over the axes between batch and channels, without padding."""

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        x, weight, _ = inputs
        _require_features(x, weight[-1])
        sizes = [size + (1 - _fixed(kernel)) for size, kernel in zip(x[1:-1], weight[1:-1], strict=True)]
        if any(isinstance(size, int) and size < 1 for size in sizes):
            message = f"has a window of {describe(weight[1:-1])} on {describe(x[1:-1])}, which leaves nothing"
            raise ShapeProblem(message, "Use a smaller window, or pad its input.")
        return ((x[0], *sizes, weight[0]),)


@dataclass(frozen=True)
class MaxPool(Op):
    """Over the axes between batch and channels, in windows that do not overlap. A remainder is dropped."""

    window: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (_in_blocks(inputs[0], dict(enumerate(self.window, start=1))),)


@dataclass(frozen=True)
class Fold(Op):
    """Moves blocks into the features, ordered as `axes` and then the old features. A remainder is dropped."""

    axes: tuple[int, ...]
    blocks: tuple[int, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        *sizes, features = _in_blocks(inputs[0], dict(zip(self.axes, self.blocks, strict=True)))
        return ((*sizes, _fixed(features) * math.prod(self.blocks)),)


@dataclass(frozen=True)
class Lstm(Op):
    """(x, input weight, recurrent weight, bias), from a zero state. Gates are ordered input, forget, cell, output.

    Every line along `axis` is a sequence of its own. `last_only` keeps the last step computed. The cell is clipped
    to `cell_limit` only by the compiled kernel: no library's LSTM can, and it takes a cell that grows at full rate
    for that many steps to tell the difference.

    `with_state` is for (batch, time, features), forwards: the last output and the last cell are further results.
    """

    axis: int
    reverse: bool = False
    last_only: bool = False
    cell_limit: float = math.inf
    with_state: bool = False

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        x, input_weight, recurrent_weight, _ = inputs
        _require_features(x, input_weight[1])
        shape = (*x[:-1], recurrent_weight[1])
        last = changed(shape, {self.axis: 1})
        return (last if self.last_only else shape, *[last] * (2 * self.with_state))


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


@dataclass(frozen=True)
class Standardize(Op):
    """(x, mean, variance) for each feature. Training uses, and reports, the batch's own, leaving out its padding."""

    epsilon: float


def _fixed(size: Size) -> int:
    assert isinstance(size, int)
    return size


def _require_features(x: Shape, expected: Size) -> None:
    if x[-1] != expected:
        raise ShapeProblem(f"takes {expected} features but is given {x[-1]}", "Make the neighbouring layers agree.")


def _in_blocks(shape: Shape, blocks: dict[int, int]) -> Shape:
    for axis, block in blocks.items():
        if isinstance(size := shape[axis], int) and size < block:
            message = f"reduces an axis of size {size} by {block}, which leaves nothing"
            raise ShapeProblem(message, f"Use at most {size} on that axis, or reduce it less in the layers before.")
    return changed(shape, {axis: shape[axis] // block for axis, block in blocks.items()})
