"""A scan over a `PeepholeCell`, with the dense layer that feeds it, in a compiled kernel. Padding costs nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from netwright.engines.torch import kernels
from netwright.engines.torch.kernels import addresses
from netwright.engines.torch.sequences import Packing
from netwright.graph.model import PeepholeCell

_LANES = 16  # the kernel takes whole vectors; added cells and outputs have zero weights, and stay zero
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
    (outputs, cells), packing = parameters[cell.projection].shape, Packing.of(x, lengths)
    more_cells, more_outputs, level = -cells % _LANES, -outputs % _LANES, kernels.level(may_round=False)
    gates = kernels.Dense.apply(
        packing.packed(x),
        _widened_gates(weight, 0, more_cells),
        _widened(bias.view(_GATES, cells), more_cells).flatten() if more_cells else bias,
        level,
    )
    first_cell, first_output = states or (x.new_zeros(len(x), cells), x.new_zeros(len(x), outputs))
    rows, last_cell, last_output = _Steps.apply(
        gates,
        _widened(first_cell[packing.order], more_cells),
        _widened(first_output[packing.order], more_outputs),
        _widened_gates(parameters[cell.recurrent], more_outputs, more_cells),
        _widened(parameters[cell.projection], more_cells, more_outputs),
        _widened(torch.stack([parameters[name] for name in cell.peepholes]), more_cells),
        packing.batch_sizes,
        cell,
        level,
    )
    y = packing.padded(rows[:, :outputs], x.shape[1])
    return [y, last_cell[packing.unsorted, :cells], last_output[packing.unsorted, :outputs]] if states else [y]


def _widened(values: Tensor, columns: int, rows: int = 0) -> Tensor:
    return functional.pad(values, (0, columns, 0, rows)) if columns or rows else values


def _widened_gates(weight: Tensor, columns: int, rows: int) -> Tensor:
    return _widened(weight.unflatten(0, (_GATES, -1)), columns, rows).flatten(0, 1) if columns or rows else weight


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def _weight_gradient(x: Tensor, weight: Tensor, dy: Tensor, level: int) -> Tensor:
    d_weight, d_bias, sizes = torch.empty_like(weight), dy.new_empty(len(weight)), (*x.shape, len(weight))
    kernels.native.dense_backward(level, sizes + addresses(x, weight), *addresses(dy, None, d_weight, d_bias))
    return d_weight


class _Steps(torch.autograd.Function):
    """On rows that are packed as `csrc/peephole_lstm.h` says. It overwrites `gates`, which nothing else may read."""

    @staticmethod
    def forward(
        ctx: Any,
        gates: Tensor,
        first_cell: Tensor,
        first_output: Tensor,
        recurrent: Tensor,
        projection: Tensor,
        peepholes: Tensor,
        batch_sizes: Tensor,
        settings: PeepholeCell,
        level: int,
    ) -> tuple[Tensor, Tensor, Tensor]:
        outputs, cells = projection.shape
        assert recurrent.shape == (_GATES * cells, outputs) and peepholes.shape == (3, cells)
        assert first_cell.shape[1:] == (cells,) and first_output.shape[1:] == (outputs,)
        old_cell, new_cell, hidden = (gates.new_empty(len(gates), cells) for _ in range(3))
        y, old_output = (gates.new_empty(len(gates), outputs) for _ in range(2))
        weights = (values.contiguous() for values in (recurrent, projection, peepholes))
        arrays = (*weights, gates, old_cell, new_cell)
        limits = settings.cell_limit, settings.gate_gradient_limit, settings.cell_gradient_limit
        ctx.level = level
        ctx.settings = (level, len(batch_sizes), cells, outputs, *limits, settings.gradient_ignores_cell_limit)
        ctx.save_for_backward(hidden, old_output, batch_sizes, *arrays)
        cell, output = _copy(first_cell), _copy(first_output)
        results = addresses(cell, output, y, hidden, old_output)
        kernels.native.peephole_lstm_forward(ctx.settings + addresses(batch_sizes, *arrays), *results)
        return y, cell, output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, d_cell: Tensor, d_output: Tensor) -> tuple[Tensor | None, ...]:
        hidden, old_output, batch_sizes, *arrays = ctx.saved_tensors
        recurrent, projection, peepholes, gates, *_ = arrays
        dy, d_cell, d_output = _copy(dy), _copy(d_cell), _copy(d_output)
        d_gates, d_peepholes = torch.empty_like(gates), torch.zeros_like(peepholes)
        results = addresses(d_cell, d_output, dy, d_gates, d_peepholes)
        kernels.native.peephole_lstm_backward(ctx.settings + addresses(batch_sizes, *arrays), *results)
        d_recurrent = _weight_gradient(old_output, recurrent, d_gates, ctx.level)
        d_projection = _weight_gradient(hidden, projection, dy, ctx.level)
        return d_gates, d_cell, d_output, d_recurrent, d_projection, d_peepholes, None, None, None
