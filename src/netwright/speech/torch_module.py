"""A model as an `nn.Module`, with its stacking in front."""

from collections.abc import Sequence

import torch
from torch import Tensor

from netwright.engines.torch.module import GraphModule
from netwright.formats.fsmn.stacking import Stacking
from netwright.formats.kaldi.lowering import Lowered


def stacking_module(lowered: Lowered, stacking: Stacking) -> GraphModule:
    return GraphModule(lowered.graph, lowered.weights) if stacking == Stacking() else StackingModule(lowered, stacking)


class StackingModule(GraphModule):
    def __init__(self, lowered: Lowered, stacking: Stacking) -> None:
        super().__init__(lowered.graph, lowered.weights)
        self.stacking = stacking

    def forward(self, features: Tensor, frames: Tensor | Sequence[int] | None = None) -> Tensor | tuple[Tensor, ...]:  # type: ignore[override]
        batch, longest, _ = features.shape
        lengths = [longest] * batch if frames is None else [int(length) for length in frames]
        centres = torch.arange(self.stacking.stacks_in(longest)) * self.stacking.skip
        wanted = (centres[:, None] + torch.tensor(self.stacking.offsets)).clamp(min=0)
        rows = wanted.minimum((torch.tensor(lengths) - 1).clamp(min=0)[:, None, None])
        stacks = features[torch.arange(batch)[:, None, None], rows].flatten(2)
        return super().forward(stacks, frames=[self.stacking.stacks_in(length) for length in lengths])
