"""Tesseract's own tree of layers, with every field that its files hold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from netwright.formats.tesseract.matrix import Matrix

# In the order of the numbers that early files use for them (network.h).
KINDS = (
    *("Invalid", "Input", "Convolve", "Maxpool", "Parallel", "Replicated", "ParBidiLSTM", "DepParUDLSTM"),
    *("Par2dLSTM", "Series", "Reconfig", "RTLReversed", "TTBReversed", "XYTranspose", "LSTM", "SummLSTM"),
    *("Logistic", "LinLogistic", "LinTanh", "Tanh", "Relu", "Linear", "Softmax", "SoftmaxNoCTC"),
    *("LSTMSoftmax", "LSTMBinarySoftmax"),
)
ACTIVATIONS = {
    "s": "Logistic",
    "t": "Tanh",
    "r": "Relu",
    "l": "Linear",
    "m": "Softmax",
    "p": "LinLogistic",
    "n": "LinTanh",
}
DENSE = frozenset({*ACTIVATIONS.values(), "SoftmaxNoCTC"})
FEEDBACK = frozenset({"LSTMSoftmax", "LSTMBinarySoftmax"})
RECURRENT = FEEDBACK | {"LSTM", "SummLSTM"}
PARALLEL = frozenset({"Parallel", "Replicated", "ParBidiLSTM", "DepParUDLSTM", "Par2dLSTM"})
WRAPPERS = frozenset({"RTLReversed", "TTBReversed", "XYTranspose"})
PLUMBING = PARALLEL | WRAPPERS | {"Series"}

LAYER_RATES, ADAM = 64, 128
IN_TRAINING = 1
STOCK_RATE = 0.001  # what lstmtraining uses if someone continues from a model written here

MAX_DEPTH = 64
MAX_LAYERS = 2000
MAX_WEIGHTS = 100_000_000
MAX_INPUT_HEIGHT = 1024
MAX_INPUT_WIDTH = 65_535


@dataclass(frozen=True, eq=False)
class Layer:
    """`numbers` is the body's integers: Input (batch, height, width, depth, loss); Convolve (half x, half y);
    Maxpool and Reconfig (x, y); an LSTM (columns,). An LSTM with feedback has its softmax as a child.
    """

    kind: str
    name: bytes
    inputs: int
    outputs: int
    numbers: tuple[int, ...] = ()
    matrices: tuple[Matrix, ...] = ()
    children: tuple["Layer", ...] = ()
    state: int = 0
    backprop: int = 1
    flags: int = LAYER_RATES | ADAM
    weight_count: int = 0
    rates: tuple[float, ...] = ()
    kind_as_number: bool = False
    position: str | None = None

    def walk(self) -> Iterator["Layer"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def mapped(self, change: Callable[["Layer"], "Layer"]) -> "Layer":
        """The tree with `change` applied to every layer, children first."""
        return change(replace(self, children=tuple(child.mapped(change) for child in self.children)))

    @property
    def first(self) -> "Layer":
        return self.children[0].first if self.kind == "Series" else self

    @property
    def last(self) -> "Layer":
        """The layer that gives the result."""
        return self.children[-1].last if self.kind == "Series" or self.kind in WRAPPERS else self

    @property
    def is_convolution(self) -> bool:
        """Tesseract has no such layer, but a series of a window and a dense layer."""
        kinds = [child.kind for child in self.children]
        return self.kind == "Series" and len(kinds) == 2 and kinds[0] == "Convolve" and kinds[1] in DENSE

    @property
    def feedback(self) -> int:
        """How many columns of an LSTM's matrices take its own last answer."""
        return {"LSTMSoftmax": self.outputs, "LSTMBinarySoftmax": (self.outputs - 1).bit_length()}.get(self.kind, 0)


def group(kind: str, name: str, *children: Layer) -> Layer:
    outputs = sum(child.outputs for child in children) if kind in PARALLEL else children[-1].outputs
    return Layer(kind, name.encode(), children[0].inputs, outputs, children=children)


def with_bookkeeping(layer: Layer, weights_below: bool = False) -> Layer:
    """Sets the fields that follow from the tree, as a released model has them. lstmtraining relies on them."""
    children, below = [], weights_below
    for child in layer.children:
        children.append(with_bookkeeping(child, below))
        below |= layer.kind == "Series" and children[-1].weight_count > 0
    count = sum(matrix.stored.size for matrix in layer.matrices) + sum(child.weight_count for child in children)
    return replace(
        layer,
        children=tuple(children),
        matrices=tuple(replace(matrix, optimiser=b"") for matrix in layer.matrices),
        state=0,
        backprop=weights_below,
        # If the outermost group has rates, lstmtraining expects them in every group.
        flags=layer.flags | LAYER_RATES,
        weight_count=count,
        rates=(*layer.rates, *[STOCK_RATE] * len(children))[: len(children)],
    )
