"""RNN and LSTM. Their bottoms are (steps, streams, ...) and the flags (steps, streams), of which 0 begins anew."""

import math
from collections.abc import Sequence

from netwright.formats.caffe.layer import Arithmetic, Layer, layer_type
from netwright.graph import axes, ops
from netwright.graph.builder import Builder, Cell


@layer_type("LSTM", bottoms=(2, 5), tops=(1, 3))
def _lstm(layer: Layer) -> list[str]:
    units = layer.positive("recurrent_param", "num_output")
    driven = _driven(layer, 4 * units, states=2)
    recurrent = layer.blob((4 * units, units), layer.message.recurrent_param.weight_filler)

    def cell(build: Builder, states: Sequence[str], slices: Sequence[str]) -> list[str]:
        step, (hidden, memory), (drive, goes_on) = Arithmetic(build), states, slices
        gates = step.apply("add", drive, step.add(ops.Linear(), step.apply("multiply", hidden, goes_on), recurrent))
        memory, hidden = _unit(step, memory, gates, goes_on)
        return [hidden, memory, hidden]

    return _scan(layer, cell, driven, units, "hc")


@layer_type("RNN", bottoms=(2, 4), tops=(1, 2))
def _rnn(layer: Layer) -> list[str]:
    settings, units = layer.message.recurrent_param, layer.positive("recurrent_param", "num_output")
    driven = _driven(layer, units, states=1)
    recurrent, output = (layer.blob((units, units), settings.weight_filler) for _ in range(2))
    bias = layer.blob((units,), settings.bias_filler)

    def cell(build: Builder, states: Sequence[str], slices: Sequence[str]) -> list[str]:
        step, (drive, goes_on) = Arithmetic(build), slices
        fed_back = step.add(ops.Linear(), step.apply("multiply", states[0], goes_on), recurrent)
        return [step.apply("tanh", step.apply("add", drive, fed_back))] * 2

    hidden, *last = _scan(layer, cell, driven, units, "h")
    return [layer.apply("tanh", layer.add(ops.Linear(), hidden, output, bias)), *last]


@layer_type("LSTMUnit", bottoms=3, tops=2)
def _lstm_unit(layer: Layer) -> list[str]:
    (memory, gates, flags), (_, streams, units) = layer.bottoms, layer.require_rank(3)
    layer.require_fit(layer.shape(gates) == (1, streams, 4 * units), "The second must have four gates for each unit.")
    layer.require_fit(layer.shape(flags) == (1, streams), "The third must have one flag for each stream.", 2)
    return list(_unit(layer, memory, gates, _flags(layer, flags)))


def _unit(step: Arithmetic, memory: str, gates: str, goes_on: str) -> tuple[str, str]:
    axis, units = len(step.shape(memory)) - 1, step.shape(memory)[-1]
    *sigmoid_gates, candidate = (step.add(ops.Slice(axis, n * units, (n + 1) * units), gates) for n in range(4))
    input_gate, forget_gate, output_gate = (step.apply("sigmoid", gate) for gate in sigmoid_gates)
    kept = step.apply("multiply", step.apply("multiply", forget_gate, goes_on), memory)
    memory = step.apply("add", kept, step.apply("multiply", input_gate, step.apply("tanh", candidate)))
    return memory, step.apply("multiply", output_gate, step.apply("tanh", memory))


def _flags(layer: Layer, flags: str) -> str:
    return layer.view(layer.apply("stop_gradient", flags), *axes.kept(0, 2), 1)


def _driven(layer: Layer, width: int, states: int) -> str:
    """What the input, and a static one if there is one, add to the gates in every step."""
    settings, (x, flags, *others) = layer.message.recurrent_param, layer.bottoms
    exposed, shape = states * settings.expose_hidden, layer.shape(x)
    if len(others) - exposed not in (0, 1) or layer.top_count != 1 + exposed:
        advice = f"With expose_hidden it takes {states} more bottoms and gives {states} more tops; without, none."
        raise layer.failure("has the wrong number of bottoms or tops", advice)
    layer.require_fit(len(shape) > 1 and layer.shape(flags) == shape[:2], "The second must be steps x streams.")
    weight = layer.blob((width, math.prod(shape[2:])), settings.weight_filler)
    driven = layer.add(ops.Linear(), layer.flattened(x, 2), weight, layer.blob((width,), settings.bias_filler))
    if len(others) == exposed:
        return driven
    static = layer.shape(others[0])
    layer.require_fit(static[:1] == shape[1:2], "The third must have one row for each stream.", 2)
    weight = layer.blob((width, math.prod(static[1:])), settings.weight_filler)
    return layer.apply("add", driven, layer.add(ops.Linear(), layer.flattened(others[0], 1), weight))


def _scan(layer: Layer, cell: Cell, driven: str, units: int, names: str) -> list[str]:
    """The result of every step, and then the last states if they are exposed."""
    exposed, shape, initial = layer.message.recurrent_param.expose_hidden, (layer.shape(driven)[1], units), []
    for index, name in enumerate(names, len(layer.bottoms) - len(names)):
        if exposed:
            fits = layer.shape(layer.bottoms[index]) == (1, *shape)
            layer.require_fit(fits, "A state is 1 x streams x outputs.", index)
            # As in Caffe, no gradient passes through the states.
            initial.append(layer.view(layer.apply("stop_gradient", layer.bottoms[index]), -1, units))
        elif layer.setting.carries_state:
            initial.append(layer.build.input(shape, layer.private_name(name)))
    flags = _flags(layer, layer.bottoms[1])
    steps, *last = layer.build.scan(0, cell, [units] * len(names), driven, flags, initial=initial)
    if exposed:
        return [steps, *(layer.view(layer.apply("stop_gradient", state), 1, -1, units) for state in last)]
    layer.notes.carried.update(dict.fromkeys(initial, shape))
    layer.notes.updates.update(zip(initial, last, strict=True))
    return [steps]
