"""Finds the layer in which a NaN or an infinity arose."""

from collections.abc import Sequence

from torch import Tensor

from netwright.graph.model import Node
from netwright.training.workers import Workers


class Diagnosis:
    """`layers` has each parameter's layer, in the order of the parameters."""

    def __init__(self, workers: Workers) -> None:
        module = workers.task.module
        users = {name: node.origin.layer for _, node in module.graph.all_nodes() for name in node.inputs}
        self.layers = {name: users.get(name, name) for name, _ in module.named_parameters()}
        self._workers = workers

    def of_sample(self, sample: int, position: int) -> str | None:
        """What goes wrong when this sample is taken alone, if anything."""
        batch = self._workers.task.load([sample], position)
        broken: list[Node] = []

        def watch(node: Node, result: Tensor) -> None:
            if not (broken or result.isfinite().all()):
                broken.append(node)

        loss, gradients = self._workers.gradients(batch, watch)
        if loss.total.isfinite():
            return self.of_gradients(gradients)
        if not broken:
            return "every layer's output was finite, but the loss was not"
        from_input = any(not tensor.isfinite().all() for tensor in batch.tensors.values())
        return f"the {'input' if from_input else 'output'} of layer {broken[0].origin.layer} was not finite"

    def of_gradients(self, gradients: Sequence[Tensor]) -> str | None:
        bad = [layer for layer, own in zip(self.layers.values(), gradients, strict=True) if not own.isfinite().all()]
        # Gradients flow from the output down, so the last layer with a bad one is where it arose.
        return f"the gradient was not finite, first in layer {bad[-1]}" if bad else None
