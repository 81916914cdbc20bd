"""A scan over a `PeepholeCell`, with the dense layer that feeds it, in a compiled kernel. Padding costs nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from netwright.engines.torch import kernels
from netwright.engines.torch.kernels import addresses
from netwright.graph.model import PeepholeCell

_LANES = 8  # the kernel takes whole vectors; added cells and outputs have zero weights, and stay zero
_GATES = 4


def peephole_lstm(
    cell: PeepholeCell,
    parameters: Mapping[str, Tensor],
    lengths: Tensor | None,
    states: Sequence[Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
) -> list[Tensor]:
    """The scan's results for `x` (batch, time, features). Any carried `states` are given as each sample leaves them."""
    (batch, time), (outputs, cells) = x.shape[:2], parameters[cell.projection].shape
    lengths = torch.full((batch,), time) if lengths is None else lengths.long().clamp(0, time)
    lengths, order = lengths.sort(descending=True, stable=True)
    is_real = torch.arange(time)[:, None] < lengths
    places = (order * time + torch.arange(time)[:, None])[is_real]

    more_cells, more_outputs = -cells % _LANES, -outputs % _LANES
    first_cell, first_output = states or (x.new_zeros(batch, cells), x.new_zeros(batch, outputs))
    rows, last_cell, last_output = _Packed.apply(
        x.flatten(0, 1).index_select(0, places),
        _widened(first_cell[order], more_cells),
        _widened(first_output[order], more_outputs),
        _widened(weight.unflatten(0, (_GATES, cells)), 0, more_cells).flatten(0, 1),
        _widened(bias.unflatten(0, (_GATES, cells)), more_cells).flatten(),
        _widened(parameters[cell.recurrent].unflatten(0, (_GATES, cells)), more_outputs, more_cells).flatten(0, 1),
        _widened(parameters[cell.projection], more_cells, more_outputs),
        _widened(torch.stack([parameters[name] for name in cell.peepholes]), more_cells),
        is_real.sum(1),
        cell,
    )
    y = rows.new_zeros(batch * time, outputs).index_copy_(0, places, rows[:, :outputs]).view(batch, time, outputs)
    if not states:
        return [y]
    unsorted = order.argsort()
    return [y, last_cell[unsorted, :cells], last_output[unsorted, :outputs]]


def _widened(values: Tensor, columns: int, rows: int = 0) -> Tensor:
    return functional.pad(values, (0, columns, 0, rows)) if columns or rows else values


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class _Packed(torch.autograd.Function):
    """On rows that are packed as `csrc/peephole_lstm.h` says."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        first_cell: Tensor,
        first_output: Tensor,
        weight: Tensor,
        bias: Tensor,
        recurrent: Tensor,
        projection: Tensor,
        peepholes: Tensor,
        batch_sizes: Tensor,
        settings: PeepholeCell,
    ) -> tuple[Tensor, Tensor, Tensor]:
        outputs, cells = projection.shape
        assert recurrent.shape == (_GATES * cells, outputs) and peepholes.shape == (3, cells)
        assert first_cell.shape[1:] == (cells,) and first_output.shape[1:] == (outputs,)
        gates = functional.linear(x, weight, bias)
        old_cell, new_cell, hidden = (x.new_empty(len(x), cells) for _ in range(3))
        y, old_output = (x.new_empty(len(x), outputs) for _ in range(2))
        weights = (values.contiguous() for values in (recurrent, projection, peepholes))
        arrays = (batch_sizes, *weights, gates, old_cell, new_cell)
        limits = settings.cell_limit, settings.gate_gradient_limit, settings.cell_gradient_limit
        ctx.settings = (len(batch_sizes), cells, outputs, *limits, settings.gradient_ignores_cell_limit)
        ctx.save_for_backward(x, weight, hidden, old_output, *arrays)
        cell, output = _copy(first_cell), _copy(first_output)
        kernels.native.peephole_lstm_forward(
            ctx.settings + addresses(*arrays), *addresses(cell, output, y, hidden, old_output)
        )
        return y, cell, output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, d_cell: Tensor, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, hidden, old_output, *arrays = ctx.saved_tensors
        dy, d_cell, d_output, cells = _copy(dy), _copy(d_cell), _copy(d_output), hidden.shape[1]
        d_gates, d_sums = x.new_empty(len(x), _GATES * cells), x.new_zeros(_GATES + 3, cells)
        kernels.native.peephole_lstm_backward(
            ctx.settings + addresses(*arrays), *addresses(d_cell, d_output, dy, d_gates, d_sums)
        )
        dx = d_gates @ weight if ctx.needs_input_grad[0] else None
        d_weights = d_gates.T @ x, d_sums[:_GATES].flatten(), d_gates.T @ old_output, dy.T @ hidden, d_sums[_GATES:]
        return dx, d_cell, d_output, *d_weights, None, None
