"""What losses and metrics do with scores and their labels."""

import math
from dataclasses import dataclass

from netwright.diagnostics.findings import counted
from netwright.formats.caffe.layer import Layer
from netwright.formats.caffe.schema import Message
from netwright.graph import axes, ops


@dataclass(frozen=True)
class Labelled:
    """`scores` is (outer, classes, inner), and `labels` (outer, inner)."""

    layer: Layer
    scores: str
    labels: str
    ignored: int | None

    def counted(self) -> str:
        """1 for each label that is not ignored."""
        # No label is negative, so that number stands for none.
        return self.layer.add(axes.Differs(-1 if self.ignored is None else self.ignored), self.labels)

    def offsets(self) -> str:
        """Each class's number less the label, in the shape of the scores."""
        layer = self.layer
        labels = layer.view(layer.apply("floor", self.labels), axes.Span(0, 1), 1, axes.Span(1, 2))
        return layer.apply("subtract", layer.add(axes.Positions(1), self.scores), labels)

    def where_labelled(self, at_label: str | float, elsewhere: str | float) -> str:
        return self.layer.apply("where_less", self.layer.apply("abs", self.offsets()), 0.5, at_label, elsewhere)

    def over_classes(self, values: str) -> str:
        return self.layer.add(ops.Reduce("sum", 1), values)


def ignored_label(settings: Message) -> int | None:
    return settings.ignore_label if settings.HasField("ignore_label") else None


def labelled(layer: Layer, axis: int, ignored: int | None = None, end: int | None = None) -> Labelled:
    """The classes are the axes `axis:end` of the first bottom, or just `axis`."""
    scores, shape, end = layer.bottoms[0], layer.shape(layer.bottoms[0]), end or axis + 1
    require_same_places(layer, 1, shape[:axis] + shape[end:], "label")
    outer, inner = axes.Span(0, axis), axes.Span(end, len(shape))
    arranged = layer.view(scores, outer, axes.Span(axis, end), inner)
    labels = layer.indices(layer.bottoms[1], math.prod(shape[axis:end]), ignored)
    labels = layer.view(labels, axes.Span(0, 1, 1), axes.Span(2, 3, 1), like=[arranged])
    return Labelled(layer, arranged, labels, ignored)


def require_same_places(layer: Layer, index: int, places: tuple[int, ...], noun: str) -> None:
    """Caffe compares only the counts, and so takes a picture that lies on its side."""
    actual = layer.shape(layer.bottoms[index])
    if math.prod(actual) != math.prod(places):
        needed = counted(math.prod(places), noun)
        rule = f"It needs {needed}, and has {math.prod(actual):,}. Give one for each prediction."
        layer.require_fit(False, rule, index)
    ours, theirs = ([size for size in shape if size != 1] for shape in (actual, places))
    rule = f"The {noun}s are transposed: they have the right sizes in another order. Store their axes as the data's."
    layer.require_fit(ours == theirs or sorted(ours) != sorted(theirs), rule, index)
