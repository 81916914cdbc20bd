"""A pass in PyTorch, layer by layer, which can be followed backwards."""

from collections.abc import Mapping

import torch
from torch import Tensor

from netwright.caffe.parameter import Parameter
from netwright.caffe.passes import Inputs, LayerRange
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
        tensors = {name: parameter.on(self._device) for name, parameter in parameters.items()}
        for name, tensor in tensors.items():
            tensor.requires_grad_(name in self._learning)
        generator = torch.Generator().manual_seed(inputs.seed) if network.draws else None
        engine = TorchEngine(network, tensors, self._device, generator)
        parts = [
            {name: engine.tensor(part[name]).requires_grad_(is_forced or name not in lowered.inputs) for name in part}
            for part in inputs.parts
        ]
        with torch.enable_grad():
            self.result = inputs.run(engine, inputs.span.values, parts)

    def data(self, name: str) -> Array:
        return as_array(self.result.whole(self.inputs.span.tops[name]))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: self.result.parts[-1][value].shape for name, value in self.inputs.span.tops.items()}

    def updates(self) -> dict[str, Array]:
        return {name: as_array(values) for name, values in self.result.updates.items()}

    @torch.enable_grad()
    def backward(self, span: LayerRange, diffs: Mapping[str, Array]) -> dict[str, Tensor]:
        """From the losses and some values' `diffs`. Adds to the parameters' gradients, and gives the blobs'."""
        result, last = self.result, self.result.parts[-1]
        seeds = [(output := result.whole(value), output.new_tensor(diff)) for value, diff in diffs.items()]
        for value in (value for value in span.values if value in result.lowered.losses and value not in diffs):
            seeds += [(piece, torch.full_like(piece, result.lowered.losses[value])) for piece in result.pieces(value)]
        seeds += [(last[value], torch.zeros_like(last[value])) for value in self._forced_values(span)]
        seeds = [(output, diff) for output, diff in seeds if output.requires_grad]
        slots = (slot for layer in span.layers for slot in layer.slots)
        names = dict.fromkeys(slot.name for slot in slots if slot.name in self._learning)
        weights = [self._parameters[name].on(self._device).requires_grad_() for name in names]
        blobs = {name: last[value] for name, value in span.firsts.items() if last[value].requires_grad}
        if not seeds:
            return {}
        outputs, seed_diffs = zip(*seeds, strict=True)
        leaves = [*weights, *blobs.values()]
        found = torch.autograd.grad(outputs, leaves, seed_diffs, retain_graph=True, allow_unused=True)
        for name, weight, gradient in zip(names, weights, found, strict=False):
            if gradient is not None:
                weight.grad = gradient + (0 if weight.grad is None else weight.grad)
                self._parameters[name].publish()
        return {name: diff for name, diff in zip(blobs, found[len(weights) :], strict=True) if diff is not None}

    def _forced_values(self, span: LayerRange) -> list[str]:
        """With force_backward, a layer in Python goes backwards even if nothing gives its tops a diff."""
        network, nodes = self.inputs.network, span.lowered.graph.nodes
        if not network.definition.message.force_backward:
            return []
        layers = (layer for layer in span.layers if network.python_layer(layer.definition) is not None)
        return [value for layer in layers for value in layer.tops or nodes[layer.nodes.stop - 1].outputs]
