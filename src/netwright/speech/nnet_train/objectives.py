"""Kaldi's losses: the difference that each sends back, and the figures that it reports."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from netwright.diagnostics.findings import failure
from netwright.engines.torch.context import moved
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.lowering import LOG_FLOOR
from netwright.formats.kaldi.source import quoted
from netwright.speech import compatibility
from netwright.speech.nnet_train.batching import Frames

# A row for each part: weighted frames, the loss, the targets' own entropy, and the frames that were right.
Totals = NDArray[np.float64]


@dataclass(frozen=True)
class Part:
    """A loss on `width` columns from `start`."""

    kind: str
    start: int
    width: int
    weight: float = 1.0


class Objective:
    """`name` is xent, mse, or multitask with the kind, width and weight of each part."""

    def __init__(self, name: str, network: Network) -> None:
        self.is_multitask = name.startswith("multitask")
        self.parts = _parts(name, network.outputs) if self.is_multitask else [Part(name, 0, network.outputs)]
        if any(part.kind not in ("xent", "mse") for part in self.parts):
            advice = "Give xent, mse, or a list such as multitask,xent,2456,1.0,mse,440,0.001."
            raise failure(None, None, f"--objective-function is {quoted(name)}", advice)
        if (width := sum(part.width for part in self.parts)) != network.outputs:
            message = f"has {network.outputs} outputs, but the parts of --objective-function have {width}"
            raise failure(network.path, None, message, "Make them agree.")
        if any(part.kind == "xent" for part in self.parts):
            compatibility.refuse(compatibility.softmax_findings(network))
        last = network.components[-1]
        self._blocks = list(last.numbers) if last.kind == "BlockSoftmax" else []

    @torch.no_grad()
    def __call__(self, outputs: Tensor, frames: Frames) -> tuple[Tensor, Tensor]:
        """The gradient for the outputs, or for the logits of a softmax, and the `Totals`."""
        targets, differences, totals = frames.targets, [], []
        owners = np.repeat(np.arange(len(frames)), targets.counts)
        for part in self.parts:
            inside = (targets.ids >= part.start) & (targets.ids < part.start + part.width)
            rows, weights = owners[inside], frames.weights
            if self.is_multitask:
                weights = weights * (np.bincount(rows, minlength=len(frames)) > 0)
            arrays = (weights, rows, targets.ids[inside].astype(np.int64) - part.start, targets.weights[inside])
            loss = _cross_entropy if part.kind == "xent" else _squared_error
            columns = outputs.narrow(1, part.start, part.width)
            difference, total = loss(columns, *(moved(torch.from_numpy(array), outputs) for array in arrays))
            differences.append(difference * part.weight if self.is_multitask else difference)
            totals.append(total)
        difference = torch.cat(differences, 1) if self.is_multitask else differences[0]
        for block in difference.split(self._blocks, 1) if self._blocks else ():
            block *= 1 - block.sum(1, keepdim=True)  # which silences a block that has no target
        return difference, torch.stack(totals)

    def loss(self, totals: Totals) -> float:
        return sum(part.weight * _mean(row) for part, row in zip(self.parts, totals, strict=True))

    def report(self, totals: Totals, progress: Sequence[Totals]) -> str:
        """Schedulers take the fourth field of the last line with AvgLoss, once the log's own two are in front."""
        lines = []
        for index, (part, row) in enumerate(zip(self.parts, totals, strict=True)):
            frames, (loss, entropy, right) = row[0], (row[1:] / (row[0] or 1)).tolist()
            head = f"Loss {index + 1}, " * self.is_multitask + f"AvgLoss: {loss - entropy:g}"
            if part.kind == "xent":
                lines.append(f"{head} (Xent), [AvgXent: {loss:g}, AvgTargetEnt: {entropy:g}]")
            else:
                lines.append(f"{head} (Mse), [RMS {math.sqrt(loss / part.width):g}, frames {frames:g}]")
            lines.append(f"progress: [{''.join(f'{_mean(stretch[index]):g} ' for stretch in progress)}]")
            lines += [f"FRAME_ACCURACY >> {100 * right:g}% <<"] * (part.kind == "xent")
        if not self.is_multitask:
            return "\n".join(lines)
        weights = " ".join(f"{part.weight:g}" for part in self.parts)
        values = " ".join(f"{_mean(row):g}" for row in totals)
        overall = f"Loss (OVERALL), AvgLoss: {self.loss(totals):g} (MultiTaskLoss), weights {weights}, values {values}"
        return "\n".join([f"MultiTaskLoss, with {len(self.parts)} parallel loss functions.", *lines, overall])


def _mean(totals: Totals) -> float:
    return float((totals[1] - totals[2]) / (totals[0] or 1))


def _parts(name: str, outputs: int) -> list[Part]:
    _, *words = re.split("[,:]", name)
    parts, start = [], 0
    try:
        for kind, width, weight in zip(words[::3], map(int, words[1::3]), map(float, words[2::3]), strict=True):
            parts.append(Part(kind if width > 0 and 0 <= weight < 1e38 else "", start, width, weight))
            start += width
    except ValueError:
        return [Part("", 0, outputs)]
    return parts


def _cross_entropy(y: Tensor, weights: Tensor, rows: Tensor, ids: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    weights = weights * torch.zeros_like(weights).index_add_(0, rows, values)
    shares = weights[rows] * values
    difference = (y * weights[:, None]).index_put_((rows, ids), -shares, accumulate=True)
    top = torch.zeros_like(weights).scatter_reduce_(0, rows, values, "amax")
    is_right = (y.max(1).indices[rows] == ids) & (values == top[rows])
    logs = torch.stack([y[rows, ids], values]).add_(LOG_FLOOR).log_()
    return difference, torch.stack([shares.sum(), *(logs @ -shares), weights[rows] @ is_right.to(y.dtype)])


def _squared_error(y: Tensor, weights: Tensor, rows: Tensor, ids: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    difference = y.index_put((rows, ids), -values, accumulate=True).mul_(weights[:, None])
    zero = y.new_zeros(())
    return difference, torch.stack([weights.sum(), difference.square().sum(1) @ weights / 2, zero, zero])
