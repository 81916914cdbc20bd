"""Inference on a PyTorch device, called like the ONNX engine's session."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from netwright.engines.torch.context import Pass
from netwright.engines.torch.devices import select_device
from netwright.engines.torch.module import GraphModule
from netwright.graph.model import Array, Graph
from netwright.graph.rewrites import pool_before_activation


class DeviceSession:
    def __init__(self, graph: Graph, weights: Mapping[str, Array], device: str) -> None:
        self._device = select_device(device)
        self._module = GraphModule(pool_before_activation(graph), weights).to(self._device)

    def __call__(self, inputs: Sequence[Array], lengths: Mapping[str, Sequence[int]]) -> list[Array]:
        return [output.cpu().numpy() for output in self.on_device(inputs, lengths)]

    @torch.no_grad()
    def on_device(self, inputs: Sequence[Array | Tensor], lengths: Mapping[str, Sequence[int]]) -> list[Tensor]:
        """For results that are the inputs of another call."""
        run = Pass({name: torch.tensor(values) for name, values in lengths.items()})
        tensors = (x if isinstance(x, Tensor) else torch.tensor(x, device=self._device) for x in inputs)
        return list(self._module.compute(run, *tensors))
