"""Primitives over images and volumes. Here channels are axis 1, and up to three spatial axes follow.

None of them depends on the size of its input, so one graph serves every size.
"""

from dataclasses import dataclass
from typing import Any, Literal

from netwright.graph.ops import Op, ShapeProblem
from netwright.graph.sizes import Shape, describe, known


@dataclass(frozen=True)
class Convolve(Op):
    """(x, weight (filters, channels / groups, *kernel)[, bias]), with zeros around x.

    If it is `transposed`, the weight is (channels, filters / groups, *kernel), and `pads` are cut off the result.
    """

    strides: tuple[int, ...]
    pads: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int = 1
    transposed: bool = False

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        x, weight = known(inputs[0]), known(inputs[1])
        reach = tuple(dilation * (size - 1) + 1 for size, dilation in zip(weight[2:], self.dilations, strict=True))
        sizes = [
            (size - 1) * stride + span - 2 * pad if self.transposed else (size + 2 * pad - span) // stride + 1
            for size, span, stride, pad in zip(x[2:], reach, self.strides, self.pads, strict=True)
        ]
        _require_result(sizes, reach, x)
        return ((x[0], weight[1] * self.groups if self.transposed else weight[0], *sizes),)


@dataclass(frozen=True)
class Pool(Op):
    """Without a `window`, over all of each channel.

    `pads` count as zeros in a mean. Past them, windows may reach `overhang` further at the end, which counts for
    nothing. A window with nothing in it has the lowest float as its maximum, -1 as its place, and 0 as its mean.

    `argmax` is the maximum's place in the flattened channel. `draw` picks a value with a chance in proportion to it
    when training, and otherwise gives what that comes to on average.
    """

    function: Literal["max", "argmax", "mean", "draw"]
    window: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    pads: tuple[int, ...] = ()
    overhang: tuple[int, ...] = ()

    @property
    def ends(self) -> tuple[int, ...]:
        return tuple(pad + more for pad, more in zip(self.pads, self.overhang, strict=True))

    @property
    def may_be_empty(self) -> bool:
        return any(end >= size for end, size in zip(self.ends, self.window, strict=True))

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        x = known(inputs[0])
        if not self.window:
            return ((*x[:2], *(1 for _ in x[2:])),)
        axes = zip(x[2:], self.pads, self.ends, self.window, self.strides, strict=True)
        sizes = [(size + pad + end - window) // stride + 1 for size, pad, end, window, stride in axes]
        _require_result(sizes, self.window, x)
        return ((*x[:2], *sizes),)


@dataclass(frozen=True)
class Scaling:
    """The new size of an axis: (size + before) // divisor * factor + after."""

    factor: int
    divisor: int = 1
    before: int = 0
    after: int = 0

    def at(self, size: Any) -> Any:
        return (size + self.before) // self.divisor * self.factor + self.after


@dataclass(frozen=True)
class Resize(Op):
    """(x[, like]): to the sizes of `like`, or else by `scalings`. `linear` keeps the corners where they are."""

    method: Literal["nearest", "linear"]
    scalings: tuple[Scaling, ...] = ()

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (_scaled(inputs[0], self.scalings) if self.scalings else (*inputs[0][:2], *inputs[1][2:]),)


@dataclass(frozen=True)
class Unpool(Op):
    """(x, places): each value at its place in the flattened channel, as `argmax` gives it, and zeros elsewhere."""

    scalings: tuple[Scaling, ...]

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (_scaled(inputs[0], self.scalings),)


@dataclass(frozen=True)
class RegionPool(Op):
    """(x, boxes (count, 5)): the maximum in each bin. A box is its image's index, then x1, y1, x2, y2 inclusive."""

    bins: tuple[int, int]
    scale: float

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return ((inputs[1][0], inputs[0][1], *self.bins),)


@dataclass(frozen=True)
class ChannelNorm(Op):
    """(x, mean, variance) gives x standardised. (x) uses its own, and also gives the mean and unbiased variance."""

    epsilon: float

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        x = inputs[0]
        return (x,) if len(inputs) > 1 else (x, x[1:2], x[1:2])


@dataclass(frozen=True)
class LocalResponse(Op):
    """x / (bias + alpha * the mean square of `size` channels around it) ** beta, on images."""

    size: int
    alpha: float
    beta: float
    bias: float


@dataclass(frozen=True)
class Rectify(Op):
    """(x[, slopes]): what is negative is multiplied by its channel's slope, or by `slope`."""

    slope: float = 0.0


def _scaled(x: Shape, scalings: tuple[Scaling, ...]) -> Shape:
    sizes = [scaling.at(size) for scaling, size in zip(scalings, x[2:], strict=True)]
    if min(sizes) < 1:
        raise ShapeProblem(f"scales {describe(x[2:])} down to nothing", "Give it a larger input.")
    return (*x[:2], *sizes)


def _require_result(sizes: list[int], window: Shape, x: Shape) -> None:
    if min(sizes) < 1:
        message = f"has a window of {describe(window)} on {describe(x[2:])}, which leaves nothing"
        raise ShapeProblem(message, "Give the net a larger input, or change the window or the padding.")
