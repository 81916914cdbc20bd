"""Takes utterances that lie end to end through a module, with no context passing between them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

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
    run.lengths = {FRAMES: (sizes := torch.tensor(lengths))}
    result, *last = module.compute(run, pad_sequence(list(frames.split(list(lengths))), batch_first=True), *states)
    real = (torch.arange(max(lengths)) < sizes[:, None]).flatten().nonzero()[:, 0]
    return result.flatten(0, 1).index_select(0, moved(real, result)), *last
