"""A pass in PyTorch, layer by layer, which can be followed backwards."""

from collections.abc import Mapping

import torch
from torch import Tensor

from netwright.caffe.parameter import Parameter
from netwright.caffe.passes import Inputs, Stretch
from netwright.engines.torch.devices import select_device
from netwright.graph.model import Array
from netwright.vision.torch_engine import TorchEngine, as_array


class TapedPass:
    def __init__(self, inputs: Inputs, parameters: Mapping[str, Parameter], device: str) -> None:
        network, self.inputs, self._parameters = inputs.network, inputs, parameters
        lowered, self._device = network.first, select_device(device)
        # A net without a loss goes backwards only for a script, which may want any gradient.
        is_forced = network.definition.message.force_backward or not lowered.losses
        self._learning = {slot.name for slot in lowered.owners if slot.rate or (is_forced and not slot.is_statistic)}
        tensors = {
            name: own.on(self._device).requires_grad_(name in self._learning) for name, own in parameters.items()
        }
        generator = torch.Generator().manual_seed(inputs.seed) if network.draws else None
        engine = TorchEngine(network, tensors, self._device, generator)
        parts = [
            {name: engine.tensor(part[name]).requires_grad_(is_forced or name not in lowered.inputs) for name in part}
            for part in inputs.parts
        ]
        with torch.enable_grad():
            self.passed = inputs.run(engine, inputs.stretch.values, parts)

    def data(self, name: str) -> Array:
        return as_array(self.passed.whole(self.inputs.stretch.tops[name]))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: self.passed.parts[-1][value].shape for name, value in self.inputs.stretch.tops.items()}

    def updates(self) -> dict[str, Array]:
        return {name: as_array(values) for name, values in self.passed.updates.items()}

    @torch.enable_grad()
    def backward(self, stretch: Stretch, diffs: Mapping[str, Array]) -> dict[str, Tensor]:
        """From the losses and some values' `diffs`. Adds to the parameters' gradients, and gives the blobs'."""
        passed, last = self.passed, self.passed.parts[-1]
        seeds = [(own := passed.whole(value), own.new_tensor(diff)) for value, diff in diffs.items()]
        for value in (value for value in stretch.values if value in passed.lowered.losses and value not in diffs):
            seeds += [(own, torch.full_like(own, passed.lowered.losses[value])) for own in passed.pieces(value)]
        seeds = [(own, diff) for own, diff in seeds if own.requires_grad]
        names = dict.fromkeys(
            slot.name for each in stretch.layers for slot in each.slots if slot.name in self._learning
        )
        weights = [self._parameters[name].on(self._device).requires_grad_() for name in names]
        blobs = {name: last[value] for name, value in stretch.firsts.items() if last[value].requires_grad}
        if not seeds:
            return {}
        outputs, given = zip(*seeds, strict=True)
        found = torch.autograd.grad(outputs, [*weights, *blobs.values()], given, retain_graph=True, allow_unused=True)
        for name, own, gradient in zip(names, weights, found, strict=False):
            if gradient is not None:
                own.grad = gradient + (0 if own.grad is None else own.grad)
                self._parameters[name].publish()
        return {name: each for name, each in zip(blobs, found[len(weights) :], strict=True) if each is not None}
