"""Tesseract's LSTMs that the fused primitive cannot express, as scans (lstm.cpp).

Each gate is a dense layer, given as its (weight, bias), in the stored order: cell input, input, forget, output,
and for two dimensions the second forget gate.
"""

from collections.abc import Sequence

import numpy as np

from netwright.graph.builder import Builder
from netwright.graph.ops import Clip, Concat, Elementwise, Hardmax, Linear, Softmax

CELL_LIMIT = 100.0
Dense = tuple[str, str]

_MULTIPLY = Elementwise("multiply")


def with_feedback(build: Builder, x: str, axis: int, gates: Sequence[Dense], softmax: Dense, bits: int) -> str:
    """Gives the logits. Each step sees the last one's probabilities or, with `bits`, its best class in binary."""
    classes, units = build.weights[softmax[0]].shape
    if bits:
        table = build.parameter(f"{softmax[0]}_bits", np.arange(classes) >> np.arange(bits)[:, None] & 1, rate=0)
        zeros = build.parameter(f"{softmax[0]}_zeros", np.zeros(bits), rate=0)

    def step(body: Builder, states: Sequence[str], inputs: Sequence[str]) -> list[str]:
        answer, output, cell = states
        candidate, admit, forget, show = _gates(body, gates, *inputs, answer, output)
        output, cell = _update(body, body.add(_MULTIPLY, forget, cell), candidate, admit, show)
        logits = body.add(Linear(), output, *softmax)
        answer = (
            body.add(Linear(), body.add(Hardmax(2), logits), table, zeros) if bits else body.add(Softmax(2), logits)
        )
        return [body.add(Elementwise("stop_gradient"), answer), output, cell, logits]

    return build.scan(axis, step, [bits or classes, units, units], x)[0]


def two_dimensional(build: Builder, x: str, row_axis: int, gates: Sequence[Dense]) -> str:
    """Each unit takes the state from its left or from above, whichever forget gate is wider open."""
    units = len(build.weights[gates[0][0]])

    def pixel(body: Builder, states: Sequence[str], inputs: Sequence[str]) -> list[str]:
        (left_output, left_cell), (features, upper_output, upper_cell, has_upper) = states, inputs
        candidate, admit, forget, show, forget_upper = _gates(body, gates, features, left_output, upper_output)
        forget_upper = body.add(_MULTIPLY, forget_upper, has_upper)
        choices = body.add(_MULTIPLY, forget_upper, upper_cell), body.add(_MULTIPLY, forget, left_cell)
        kept = body.add(Elementwise("where_less"), forget, forget_upper, *choices)
        return [*_update(body, kept, candidate, admit, show)] * 2

    def row(body: Builder, states: Sequence[str], inputs: Sequence[str]) -> list[str]:
        outputs, cells = body.scan(1, pixel, [units, units], *inputs, *states)
        return [outputs, cells, body.add(Clip(1, 1), states[2]), outputs]

    return build.scan(row_axis, row, [units, units, 1], x)[0]


def _gates(body: Builder, gates: Sequence[Dense], *sources: str) -> list[str]:
    joined = body.add(Concat(len(body.shapes[sources[0]]) - 1), *sources)
    sums = [body.add(Linear(), joined, *gate) for gate in gates]
    return [body.add(Elementwise("sigmoid" if index else "tanh"), total) for index, total in enumerate(sums)]


def _update(body: Builder, kept: str, candidate: str, admit: str, show: str) -> tuple[str, str]:
    total = body.add(Elementwise("add"), kept, body.add(_MULTIPLY, candidate, admit))
    cell = body.add(Clip(-CELL_LIMIT, CELL_LIMIT), total)
    return body.add(_MULTIPLY, show, body.add(Elementwise("tanh"), cell)), cell
