"""The engine that has gradients, and runs on GPUs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from netwright.diagnostics.findings import failure
from netwright.engines.torch.context import Pass
from netwright.engines.torch.devices import select_device
from netwright.engines.torch.fusion import fused
from netwright.engines.torch.module import evaluate
from netwright.files.parallel import available_cores
from netwright.graph.hosting import Host
from netwright.graph.model import Array, Graph, Node, Weights
from netwright.graph.ops import Elementwise
from netwright.training.gradients import is_out_of_memory
from netwright.training.task import Watch
from netwright.vision.batches import Values
from netwright.vision.indices import require_indices
from netwright.vision.network import Network

_USE_OF_INDICES = Elementwise("stop_gradient")


@dataclass(frozen=True)
class TorchEngine:
    """With a `generator`, the random layers draw. The lowering has left out those that do not in its phase."""

    network: Network
    tensors: Mapping[str, Tensor]
    device: torch.device
    generator: torch.Generator | None = None
    watch: Watch | None = None

    @classmethod
    def over(cls, network: Network, weights: Weights, device: str, threads: int | None) -> "TorchEngine":
        """On the CPU, the tensors are the arrays' own memory."""
        torch.set_num_threads(threads or available_cores())
        chosen = select_device(device)
        tensors = {name: torch.from_numpy(values).to(chosen) for name, values in weights.items()}
        return cls(network, tensors, chosen, torch.Generator().manual_seed(0) if network.draws else None)

    def __call__(self, graph: Graph, values: Values) -> Sequence[Tensor]:
        # Whoever watches, or a failure, must be told the layer itself.
        graph = graph if self.watch or self.network.has_effects else fused(graph)
        computed, done = self.network.indices.computed, 0

        def watch(node: Node, result: Tensor) -> None:
            nonlocal done
            done += done < len(graph.nodes) and node is graph.nodes[done]
            for use in computed.get(node.inputs[0], ()) if computed and node.op == _USE_OF_INDICES else ():
                require_indices(use, as_array(result))
            if self.watch:
                self.watch(node, result)

        inputs = {name: self.tensor(values[name]) for name in graph.inputs}
        weights = {name: self.tensor((values if name in values else self.tensors)[name]) for name in graph.parameters}
        run = Pass(training=self.generator is not None, generator=self.generator, watch=watch)
        try:
            return evaluate(graph, run, weights, list(inputs.values()))
        except (RuntimeError, IndexError, ValueError) as problem:
            # All sizes were checked, unless one follows from the values.
            if is_out_of_memory(problem) or done == len(graph.nodes):
                raise
            if isinstance(graph.nodes[done].op, Host) and self.network.has_effects:
                raise  # a script's own layer
            origin, advice = graph.nodes[done].origin, "Check the sizes and values that the layers before it give."
            message = f"{origin.layer} cannot take this input: {str(problem).partition(chr(10))[0]}"
            raise failure(self.network.definition.path, origin.position, message, advice) from None

    @torch.no_grad()
    def detached(self, graph: Graph, values: Values) -> list[Array]:
        return list(map(as_array, self(graph, values)))

    def timed(self, graph: Graph, values: Values, passes: int) -> tuple[float, float]:
        """The milliseconds of a forward and of a backward pass, after one to warm up."""
        inputs = {name: self.tensor(values[name]).detach() for name in graph.inputs}
        inputs |= {name: self.tensors[name].detach() for name in graph.parameters if graph.parameters[name].rate}
        leaves = [tensor.requires_grad_() for name, tensor in inputs.items() if name not in self.network.first.inputs]
        moments = []
        for _ in range(1 + passes):
            began, outputs, turned = self._now(), self(graph, inputs), self._now()
            if outputs := [output for output in outputs if output.requires_grad]:
                torch.autograd.grad(outputs, leaves, list(map(torch.ones_like, outputs)), allow_unused=True)
            moments.append((began, turned, self._now()))
        forward, backward = np.diff(moments[1:]).mean(0) * 1000
        return float(forward), float(backward)

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def tensor(self, values: Array | Tensor) -> Tensor:
        if isinstance(values, Tensor):
            return values
        return torch.as_tensor(np.asarray(values, order="C"), device=self.device)


def as_array(values: Tensor | Array) -> Array:
    return values.detach().float().cpu().numpy() if isinstance(values, Tensor) else values
