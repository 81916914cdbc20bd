"""Sizes of axes: a number, or a size that follows from one of the input's free sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast


@dataclass(frozen=True)
class Free:
    """(name + offset) // divisor. Padding, convolution and pooling all keep that form.

    So an engine finds each sample's length anywhere in the graph from its length at the input.
    """

    name: str
    offset: int = 0
    divisor: int = 1

    def __add__(self, amount: int) -> "Free":
        return Free(self.name, self.offset + amount * self.divisor, self.divisor)

    def __floordiv__(self, divisor: int) -> "Free":
        return Free(self.name, self.offset, self.divisor * divisor)

    def at(self, size: Any) -> Any:
        """The size for an input size: a number, or an array of them."""
        return (size + self.offset) // self.divisor

    def __str__(self) -> str:
        shifted = f"({self.name}{self.offset:+})" if self.offset else self.name
        return shifted if self.divisor == 1 else f"{shifted}/{self.divisor}"


Size = int | Free
Shape = tuple[Size, ...]


def resolved(shape: Shape, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else size.at(sizes[size.name]) for size in shape)


def known(shape: Shape) -> tuple[int, ...]:
    """For a graph whose sizes are all numbers."""
    return cast(tuple[int, ...], shape)


def changed(shape: Shape, sizes: Mapping[int, Size]) -> Shape:
    """`shape` with new sizes on some axes."""
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def describe(shape: Shape) -> str:
    return " x ".join(map(str, shape))
