"""A running average of the weights, which is what gets judged and written.

At a high rate the weights circle around a much better model. Their average finds it at any time, so a run needs no
budget to be good early, and a long budget does not hide the best model before overfitting begins.
"""

from dataclasses import replace

import torch

from netwright.engines.torch import dense
from netwright.engines.torch.module import GraphModule
from netwright.graph.model import Weights
from netwright.training.optimiser import Tuning, WhitenedAdam, layer_groups
from netwright.training.task import Map

_RECENCY = 3  # step t counts as t to this power
# The layers are wide and the batches small, so keeping the basis up to date is much of a step's cost.
_TUNING = Tuning((0.7, 0.99), first_steps=4, steps_per_covariance=8, steps_per_basis=32, multiply=dense.multiply)


class AveragingAdam(WhitenedAdam):
    """The averages are part of the first parameter's state, so that checkpoints hold them."""

    def __init__(self, module: GraphModule, weight_decay: float, parallel: Map) -> None:
        super().__init__(layer_groups(module), parallel, replace(_TUNING, weight_decay=weight_decay))
        self._module = module

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        super().step()
        state = self.state[self.param_groups[0]["params"][0]]
        share = (_RECENCY + 1) / (_RECENCY + max(int(state["step"]), 1))
        for name, values in self._module.state_dict().items():
            if (key := f"average_{name}") in state:
                state[key].lerp_(values, share)
            else:
                state[key] = values.clone()

    def averaged(self) -> Weights:
        state = self.state.get(self.param_groups[0]["params"][0], {})
        current = self._module.state_dict().items()
        return {name: state.get(f"average_{name}", values).cpu().numpy().copy() for name, values in current}
