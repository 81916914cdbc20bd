"""Takes utterances that lie end to end through a module, with no context passing between them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from netwright.engines.torch.context import Pass, moved
from netwright.engines.torch.module import GraphModule
from netwright.formats.kaldi.lowering import FRAMES, TIME
from netwright.graph import ops
from netwright.graph.model import Graph, Scan


def needs_padding(graph: Graph) -> bool:
    return any(isinstance(node.op, Scan | ops.Flip | ops.Reduce) and node.op.axis == TIME for node in graph.nodes)


def run_packed(
    module: GraphModule, run: Pass, frames: Tensor, lengths: Sequence[int] | None, *states: Tensor
) -> tuple[Tensor, ...]:
    """(frames, inputs) to (frames, outputs), and any carried states. Without `lengths`, all is one sequence."""
    if lengths is None or not needs_padding(module.graph):
        run.pieces = None if lengths is None else torch.tensor(lengths)
        result, *last = module.compute(run, frames[None], *states)
        return result[0], *last
    run.lengths = {FRAMES: torch.tensor(lengths)}
    is_real = np.arange(max(lengths)) < np.array(lengths)[:, None]
    real = moved(torch.from_numpy(np.flatnonzero(is_real)), frames)
    padded = frames.new_zeros(is_real.size, frames.shape[1]).index_copy_(0, real, frames)
    result, *last = module.compute(run, padded.unflatten(0, is_real.shape), *states)
    return result.flatten(0, 1).index_select(0, real), *last
