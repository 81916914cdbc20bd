"""Kaldi's update: SGD on gradients that are summed over the minibatch, with each component's own exceptions."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from netwright.engines.torch.module import GraphModule
from netwright.formats.kaldi.rules import Rule, Update
from netwright.training.optimiser import QuickOptimizer
from netwright.training.task import Map


class KaldiSgd(QuickOptimizer):
    """Set `frames` to the minibatch's size before each step: the penalties grow with it."""

    def __init__(self, module: GraphModule, rules: Mapping[str, Rule], update: Update, parallel: Map) -> None:
        groups = [{"params": [values], "rule": rules[name]} for name, values in module.named_parameters()]
        super().__init__(groups, {"lr": update.rate})
        self.frames = 0.0
        self._update, self._parallel = update, parallel

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        self._parallel(self._step, self.param_groups)

    @torch.no_grad()
    def _step(self, group: dict[str, Any]) -> None:
        (values,), rule, rate, update = group["params"], group["rule"], group["lr"], self._update
        velocity = values.grad
        if rule.momentum and update.momentum:
            state = self.state[values]
            if "velocity" not in state:
                state["velocity"] = torch.zeros_like(values)
            velocity = torch.add(velocity, state["velocity"], alpha=update.momentum, out=state["velocity"])
        if rule.velocity_limit > 0:
            velocity.clamp_(-rule.velocity_limit, rule.velocity_limit)
        if rule.penalty and update.l2:
            values.mul_(1 - rate * rule.penalty * update.l2 * (self.frames if rule.per_frame else 1))
        if rule.penalty and update.l1 and rule.per_frame:
            _shrink(values, velocity, rate * rule.penalty * update.l1 * self.frames, rate * rule.penalty)
        values.add_(velocity, alpha=-rate * rule.rate)
        if rule.max_norm > 0:
            values.div_(values.norm(dim=1, keepdim=True).div_(rule.max_norm).clamp_(min=1))
        if rule.unit_sum:
            values.div_(values.clamp_(min=0).sum())


def _shrink(values: Tensor, velocity: Tensor, amount: float, rate: float) -> None:
    """The l1 penalty. A weight that it and the step would carry across zero stops there."""
    shrunk = values - amount * values.sign()
    crosses = ((shrunk - rate * velocity > 0) != (values > 0)) & (values != 0)
    values.copy_(shrunk.masked_fill_(crosses, 0))
    velocity.masked_fill_(crosses, 0)
