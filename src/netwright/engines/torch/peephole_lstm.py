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
_GATES, _PEEPHOLES = 4, 3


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
    more_cells, more_outputs = -cells % _LANES, -outputs % _LANES
    first_cell, first_output = states or (x.new_zeros(len(x), cells), x.new_zeros(len(x), outputs))
    rows, last_cell, last_output = _Packed.apply(
        packing.packed(x),
        _widened(first_cell[packing.order], more_cells),
        _widened(first_output[packing.order], more_outputs),
        _widened_gates(weight, 0, more_cells),
        _widened_gates(parameters[cell.recurrent], more_outputs, more_cells),
        _widened(parameters[cell.projection], more_cells, more_outputs),
        _widened(torch.cat([bias, *(parameters[name] for name in cell.peepholes)]).view(-1, cells), more_cells),
        packing.batch_sizes,
        cell,
    )
    y = packing.padded(rows[:, :outputs], x.shape[1])
    return [y, last_cell[packing.unsorted, :cells], last_output[packing.unsorted, :outputs]] if states else [y]


def _widened(values: Tensor, columns: int, rows: int = 0) -> Tensor:
    return functional.pad(values, (0, columns, 0, rows)) if columns or rows else values


def _widened_gates(weight: Tensor, columns: int, rows: int) -> Tensor:
    return _widened(weight.unflatten(0, (_GATES, -1)), columns, rows).flatten(0, 1) if columns or rows else weight


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class _Packed(torch.autograd.Function):
    """On the arrays of `csrc/peephole_lstm.h`. `vectors` has a row for each gate's bias, and then for each peephole."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        first_cell: Tensor,
        first_output: Tensor,
        weight: Tensor,
        recurrent: Tensor,
        projection: Tensor,
        vectors: Tensor,
        batch_sizes: Tensor,
        settings: PeepholeCell,
    ) -> tuple[Tensor, Tensor, Tensor]:
        (rows, inputs), (outputs, cells) = x.shape, projection.shape
        assert weight.shape == (_GATES * cells, inputs) and recurrent.shape == (_GATES * cells, outputs)
        assert vectors.shape == (_GATES + _PEEPHOLES, cells)
        assert first_cell.shape[1:] == (cells,) and first_output.shape[1:] == (outputs,)
        given = (values.contiguous() for values in (batch_sizes, x, weight, recurrent, projection, vectors[_GATES:]))
        saved = (x.new_empty(rows, width) for width in (_GATES * cells, cells, cells, cells, outputs))
        ctx.save_for_backward(*(arrays := (*given, *saved)))
        limits = settings.cell_limit, settings.gate_gradient_limit, settings.cell_gradient_limit
        sizes = rows, len(batch_sizes), inputs, cells, outputs
        ctx.settings = (kernels.level(may_round=False), *sizes, *limits, settings.gradient_ignores_cell_limit)
        cell, output, y = _copy(first_cell), _copy(first_output), x.new_empty(rows, outputs)
        kernels.native.peephole_lstm_forward(ctx.settings + addresses(*arrays), *addresses(vectors, cell, output, y))
        return y, cell, output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor, d_cell: Tensor, d_output: Tensor) -> tuple[Tensor | None, ...]:
        _, x, weight, recurrent, projection, *_ = arrays = ctx.saved_tensors
        (rows, inputs), dy, d_cell, d_output = x.shape, dy.contiguous(), _copy(d_cell), _copy(d_output)
        new, padded = x.new_empty if rows else x.new_zeros, inputs + -inputs % _LANES
        dx = new(rows, padded) if ctx.needs_input_grad[0] else None
        d_weight, d_vectors = new(len(weight), padded), x.new_zeros(_GATES + _PEEPHOLES, projection.shape[1])
        others = new(recurrent.shape), new(projection.shape), d_vectors
        results = addresses(d_cell, d_output, dx, d_weight, *others)
        kernels.native.peephole_lstm_backward(ctx.settings + addresses(*arrays), *addresses(dy), *results)
        return None if dx is None else dx[:, :inputs], d_cell, d_output, d_weight[:, :inputs], *others, None, None
