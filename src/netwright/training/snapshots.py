"""A module and its optimiser to and from a checkpoint's tensors, which belong to no device."""

from pathlib import Path
from typing import cast

import torch
from torch.optim import Optimizer

from netwright.diagnostics.findings import failure
from netwright.engines.torch.module import GraphModule
from netwright.graph.model import Weights
from netwright.training.checkpoints import Checkpoint, Tensors
from netwright.training.state import RunState


def snapshot(state: RunState, module: GraphModule, optimiser: Optimizer, best: Weights) -> Checkpoint:
    tensors: Tensors = {f"model/{name}": values for name, values in module.weights().items()}
    tensors |= {f"best/{name}": values for name, values in best.items()}
    for name, parameter in module.named_parameters():
        for key, value in optimiser.state.get(parameter, {}).items():
            tensors[f"optimiser/{name}/{key}"] = value.cpu().contiguous().numpy()
    return Checkpoint(state, tensors)


def restore(checkpoint: Checkpoint, module: GraphModule, optimiser: Optimizer, folder: Path) -> Weights:
    """Gives the best weights."""
    weights = cast(Weights, checkpoint.section("model"))
    expected = {name: parameter.shape for name, parameter in module.graph.parameters.items()}
    if {name: values.shape for name, values in weights.items()} != expected:
        raise failure(folder, None, "its checkpoint belongs to another network", "Add --restart to begin anew.")
    module.set_weights(weights)
    for path, values in checkpoint.section("optimiser").items():
        name, key = path.rsplit("/", 1)
        parameter = module.get_parameter(name)
        # As in torch.optim, step counts stay on the CPU.
        optimiser.state[parameter][key] = torch.tensor(values, device="cpu" if key == "step" else parameter.device)
    return cast(Weights, checkpoint.section("best"))
