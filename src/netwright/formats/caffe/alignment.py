"""Where a blob's pixels lie in the image, and so where a Crop without `crop_param` has to cut.

Caffe 1.0 cuts at the corner. The forks of 2015, for which HED and the first FCNs were written, had no `crop_param`.
They followed both bottoms back to a common blob, and cut so that the two line up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from netwright.formats.caffe.schema import Message

# Their tops have the pixels of their first bottom.
POINTWISE = frozenset({
    "AbsVal", "BatchNorm", "Bias", "BN", "BNLL", "Clip", "Concat", "Dropout", "Eltwise", "ELU", "Exp", "Log", "LRN",
    "MVN", "Normalize", "Power", "PReLU", "ReLU", "ReLU6", "Scale", "Sigmoid", "Softmax", "Split", "Swish", "TanH",
    "Threshold",
})  # fmt: skip
_NEWER_THAN_THE_FORKS = ("BatchNorm", "Bias", "Clip", "ELU", "Scale", "Swish")


@dataclass(frozen=True)
class Alignment:
    """`offsets` line the bottoms up. It `is_certain` if the file shows that it was written for one of the forks."""

    offsets: tuple[int, ...]
    is_certain: bool


@dataclass(frozen=True)
class _Axis:
    """Pixel i has its centre at `step * i + start` of the blob `origin`."""

    origin: tuple[int, str]
    step: Fraction = Fraction(1)
    start: Fraction = Fraction(0)

    def followed_by(self, step: Fraction, start: Fraction) -> "_Axis":
        return _Axis(self.origin, self.step * step, self.start + self.step * start)


def crop_alignments(layers: Sequence[Message]) -> dict[int, Alignment]:
    """By its place, for each Crop without `crop_param` that may have been meant to cut elsewhere than at the corner."""
    meant = _meant(layers) if any(map(_is_bare_crop, layers)) else "corner"
    if meant == "corner":
        return {}
    alignments = {}
    grids: dict[str, list[_Axis]] = {}
    for index, layer in enumerate(layers):
        bottoms = [grids.get(name) or [_Axis((-1, name))] * 2 for name in layer.bottom]
        moves = _moves(layer)
        if _is_bare_crop(layer) and any(offsets := _offsets(*bottoms)):
            alignments[index] = Alignment(offsets, is_certain=meant == "geometry")
            moves = [(Fraction(1), Fraction(offset)) for offset in offsets]
        for top in layer.top:
            if bottoms and moves:
                grids[top] = [axis.followed_by(*move) for axis, move in zip(bottoms[0], moves, strict=True)]
            else:
                grids[top] = [_Axis((index, top))] * 2
    return alignments


def _is_bare_crop(layer: Message) -> bool:
    return layer.type == "Crop" and len(layer.bottom) == 2 and not layer.HasField("crop_param")


def _meant(layers: Sequence[Message]) -> Literal["geometry", "corner", "unknown"]:
    if any(layer.HasField("crop_param") for layer in layers):
        return "corner"
    is_newer = any(layer.type in _NEWER_THAN_THE_FORKS or layer.convolution_param.dilation for layer in layers)
    if any(layer.type == "ImageLabelmapData" or _pads_past_its_window(layer) for layer in layers):
        return "unknown" if is_newer else "geometry"
    # An Input layer is newer too, but counts for less: people put one into old files.
    return "corner" if is_newer or any(layer.type == "Input" for layer in layers) else "unknown"


def _pads_past_its_window(layer: Message) -> bool:
    """Such a border holds nothing of the image. It is only there to be cut off again."""
    return layer.type == "Convolution" and any(0 < reach <= pad for reach, _, pad in _windows(layer))


def _windows(layer: Message) -> list[tuple[int, int, int]]:
    """The reach, stride and pad along the height and the width."""
    settings = layer.pooling_param if layer.type == "Pooling" else layer.convolution_param
    windows = []
    for index, letter in ((0, "h"), (-1, "w")):
        kernel = getattr(settings, f"kernel_{letter}") or (settings.kernel_size or [0])[index]
        stride = getattr(settings, f"stride_{letter}") or (settings.stride or [1])[index]
        pad = getattr(settings, f"pad_{letter}") or (settings.pad or [0])[index]
        dilation = (layer.convolution_param.dilation or [1])[index]
        windows.append((dilation * (kernel - 1) + 1, max(stride, 1), pad))
    return windows


def _moves(layer: Message) -> list[tuple[Fraction, Fraction]] | None:
    """For each axis, the step and start of the top's pixels in the bottom."""
    if layer.type in POINTWISE or layer.type == "Crop":
        return [(Fraction(1), Fraction(0))] * 2
    if layer.type not in ("Convolution", "Deconvolution", "Pooling") or layer.pooling_param.global_pooling:
        return None
    moves = [(Fraction(stride), Fraction(reach - 1, 2) - pad) for reach, stride, pad in _windows(layer)]
    return [(1 / step, -start / step) for step, start in moves] if layer.type == "Deconvolution" else moves


def _offsets(cut: list[_Axis], like: list[_Axis]) -> tuple[int, ...]:
    """None at all where the forks would have refused the net."""
    offsets = []
    for ours, theirs in zip(cut, like, strict=True):
        offset = (theirs.start - ours.start) / ours.step
        if (ours.origin, ours.step) != (theirs.origin, theirs.step) or offset < 0 or offset.denominator != 1:
            return ()
        offsets.append(int(offset))
    return tuple(offsets)
