"""nnet1's components: what each kind holds, in the order of its file."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

_RATES = "<LearnRateCoef> <BiasLearnRateCoef>"
_LSTM = f"<CellDim> {_RATES} <CellClip> <DiffClip> <CellDiffClip> <GradClip> <ClipGradient> /"
LSTM_TENSORS = ("input", "recurrent", "bias", "input_peephole", "forget_peephole", "output_peephole", "projection")
_POOL = "<PoolSize> <PoolStep> <PoolStride>"

# <Name> is an option, which a file may leave out; !<Name> a token that must be there; / a line break in text; a word
# in lower case a tensor; and a word in capitals a part with a reader of its own.
LAYOUTS = {
    kind: tuple(layout.split())
    for kind, layout in {
        "AffineTransform": f"{_RATES} <MaxNorm> / weight bias",
        "LinearTransform": "<LearnRateCoef> / weight",
        "ParametricRelu": "<AlphaLearnRateCoef> <BetaLearnRateCoef> / alpha beta",
        "RectifiedLinear": "",
        "Sigmoid": "",
        "Tanh": "",
        "Softmax": "",
        "HiddenSoftmax": "",
        "BlockSoftmax": "NUMBERS",
        "Dropout": "<DropoutRate> <DropoutRetention>",
        "Splice": "NUMBERS",
        "Copy": "NUMBERS",
        "AddShift": "<LearnRateCoef> vector",
        "Rescale": "<LearnRateCoef> vector",
        "LengthNormComponent": "",
        "ConvolutionalComponent": f"<PatchDim> <PatchStep> <PatchStride> / {_RATES} <MaxNorm> / "
        "!<Filters> / weight !<Bias> / bias",
        "MaxPoolingComponent": _POOL,
        "AveragePoolingComponent": _POOL,
        "LstmProjected": f"{_LSTM} {' '.join(LSTM_TENSORS)}",
        "BlstmProjected": f"{_LSTM} {' '.join(LSTM_TENSORS)} / {' '.join(f'back_{name}' for name in LSTM_TENSORS)}",
        "RecurrentComponent": f"<GradClip> <DiffClip> {_RATES} / input recurrent bias",
        "Fsmn": "<LearnRateCoef> <LOrder> <ROrder> <LStride> <RStride> <MaxNorm> left right",
        "DeepFsmn": "<LearnRateCoef> <HidSize> <LOrder> <ROrder> <LStride> <RStride> left right projection weight bias",
        "UniFsmn": "<LearnRateCoef> <LOrder> <LStride> left",
        "UniDeepFsmn": "<LearnRateCoef> <HidSize> <LOrder> <LStride> left projection weight bias",
        "ParallelComponent": "PARTS !</ParallelComponent>",
        "MultiBasisComponent": "<SelectorLearnRateCoef> / / !<Selector> / NETWORK / BASES",
        "FramePoolingComponent": "<FeatureDim> <LearnRateCoef> <Normalize> !<FrameOffset> NUMBERS !<FrameWeight> POOLS",
        "SimpleSentenceAveragingComponent": "<GradientBoost> <Shrinkage> <OnlySumming>",
        "SentenceAveragingComponent": "NETWORK",
        "Rbm": "UNITS weight visible_bias bias",
        "KlHmm": "counts",
    }.items()
}
KINDS = {kind.lower(): kind for kind in LAYOUTS} | {
    "lstmprojectedstreams": "LstmProjected",
    "blstmprojectedstreams": "BlstmProjected",
}
FSMN_KINDS = ("Fsmn", "DeepFsmn", "UniFsmn", "UniDeepFsmn")
LSTM_KINDS = ("LstmProjected", "BlstmProjected")
RECURRENT_KINDS = (*LSTM_KINDS, "RecurrentComponent")
AVERAGING_KINDS = ("SimpleSentenceAveragingComponent", "SentenceAveragingComponent")
SOFTMAX_KINDS = ("Softmax", "BlockSoftmax")

# An option has the type of its default. Sizes that have none are 0, which no check lets through.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("LearnRateCoef", "BiasLearnRateCoef", "SelectorLearnRateCoef", "DiffClip"), 1.0),
    **dict.fromkeys(("MaxNorm", "AlphaLearnRateCoef", "BetaLearnRateCoef", "CellDiffClip", "Shrinkage"), 0.0),
    **dict.fromkeys(("LOrder", "ROrder", "LStride", "RStride"), 1),
    **dict.fromkeys(("CellDim", "HidSize", "FeatureDim", "PatchDim", "PatchStep", "PatchStride"), 0),
    **dict.fromkeys(("PoolSize", "PoolStep", "PoolStride"), 0),
    **dict.fromkeys(("Normalize", "OnlySumming"), False),
    "CellClip": 50.0,
    "GradClip": 250.0,
    "DropoutRate": 0.5,
    "GradientBoost": 100.0,
    "ClipGradient": 250.0,
    "DropoutRetention": 0.5,
}
# What only older files or the wekws dialect have.
_FOREIGN_OPTIONS = {
    *((kind, "ClipGradient") for kind in LSTM_KINDS),
    ("Dropout", "DropoutRetention"),
    ("Fsmn", "MaxNorm"),
}


@dataclass(frozen=True)
class Component:
    """From a proto it has no tensors yet, and its options include those for making them.

    `numbers` are its offsets, columns or block sizes. `marker` and `closed` keep the file's own spelling.
    """

    kind: str
    inputs: int
    outputs: int
    options: Mapping[str, Any] = field(default_factory=dict)
    tensors: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    numbers: tuple[int, ...] = ()
    nested: tuple["Network", ...] = ()
    position: str | None = None
    marker: str = ""
    closed: bool = True

    def __getitem__(self, option: str) -> Any:
        if option == "DropoutRate" and "DropoutRetention" in self.options:
            return 1 - self.options["DropoutRetention"]
        if option == "GradClip" and "ClipGradient" in self.options:
            return self.options["ClipGradient"]
        return 0 if option == "ROrder" and self.kind.startswith("Uni") else self.options.get(option, DEFAULTS[option])

    @property
    def is_wekws_fsmn(self) -> bool:
        return self.kind == "Fsmn" and "MaxNorm" in self.options

    @property
    def parameter_count(self) -> int:
        """Without those of nested networks."""
        return sum(map(math.prod, self.shapes.values()))

    @property
    def patches(self) -> int:
        """Of a convolution."""
        return 1 + (self["PatchStride"] - self["PatchDim"]) // self["PatchStep"]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Those that its tensors must have."""
        kind, inputs, outputs = self.kind, self.inputs, self.outputs
        if kind in LSTM_KINDS:
            sides = ("", "back_") if kind == "BlstmProjected" else ("",)
            cells, width = self["CellDim"], outputs // len(sides)
            gates, peephole = 4 * cells, (cells,)
            sizes = ((gates, inputs), (gates, width), (gates,), peephole, peephole, peephole, (width, cells))
            return {side + name: size for side in sides for name, size in zip(LSTM_TENSORS, sizes, strict=True)}
        if kind == "FramePoolingComponent":
            return {f"pool{index}": (size,) for index, size in enumerate(self.options["pools"])}
        if kind == "ConvolutionalComponent":
            outputs, inputs = outputs // self.patches, inputs // self["PatchStride"] * self["PatchDim"]
        rows = self["HidSize"] if kind in FSMN_KINDS else outputs
        known = {
            **dict.fromkeys(("weight", "input", "counts"), (rows, inputs)),
            **dict.fromkeys(("bias", "alpha", "beta", "vector"), (rows,)),
            "recurrent": (rows, rows),
            "visible_bias": (inputs,),
            "projection": (outputs, rows),
            "left": (self["LOrder"], inputs),
            "right": (self["ROrder"], inputs),
        }
        return {name: known[name] for name in LAYOUTS[kind] if name in known and (name != "right" or self["ROrder"])}


@dataclass(frozen=True)
class Network:
    components: tuple[Component, ...]
    path: str | None = None
    is_proto: bool = False
    binary: bool = True

    @property
    def inputs(self) -> int:
        return self.components[0].inputs

    @property
    def outputs(self) -> int:
        return self.components[-1].outputs

    @property
    def is_wekws(self) -> bool:
        """That dialect has no binary form."""
        return any(component.kind == "RectifiedLinear" or component.is_wekws_fsmn for component in self.walk())

    def walk(self) -> Iterator[Component]:
        """Nested components too."""
        for component in self.components:
            yield component
            for network in component.nested:
                yield from network.walk()

    def files(self) -> Iterator[str]:
        """Its own file, and those that a proto names."""
        if self.path:
            yield self.path
        for component in self.components:
            yield from filter(None, map(component.options.get, ("ReadMatrix", "VisibleBiasCmvnFilename")))
            for network in component.nested:
                yield from network.files()

    def first_of(self, *kinds: str) -> Component | None:
        return next((component for component in self.walk() if component.kind in kinds), None)

    def first_with_context(self) -> Component | None:
        """A component whose result for a frame depends on other frames."""
        return self.first_of("Splice", *FSMN_KINDS, *RECURRENT_KINDS, *AVERAGING_KINDS)


def option_names(kind: str) -> list[str]:
    return [item[1:-1] for item in LAYOUTS[kind] if item.startswith("<")]


def native_options(kind: str) -> list[str]:
    return [name for name in option_names(kind) if (kind, name) not in _FOREIGN_OPTIONS]
