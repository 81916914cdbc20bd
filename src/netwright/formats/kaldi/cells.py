"""Recurrent components, as scans. The LSTM's peepholes rule out any library's fused one."""

from collections.abc import Sequence
from dataclasses import replace

from netwright.formats.kaldi.scope import TIME, Scope
from netwright.graph import ops
from netwright.graph.builder import Builder


def recurrent(outer: Scope, x: str) -> str:
    def cell(body: Builder, states: Sequence[str], slices: Sequence[str]) -> list[str]:
        scope = replace(outer, build=body)
        output = scope.each("tanh", scope.each("add", slices[0], scope.linear(states[0], "recurrent")))
        return [scope.gradient_within(output, "DiffClip")] * 2

    return outer.build.scan(TIME, cell, [outer.own.outputs], outer.linear(x, "input", "bias"))[0]


def bidirectional_lstm(scope: Scope, x: str) -> str:
    backward = lstm(scope, scope.build.add(ops.Flip(TIME), x), "back_")
    return scope.joined([lstm(scope, x), scope.build.add(ops.Flip(TIME), backward)])


def lstm(outer: Scope, x: str, side: str = "") -> str:
    outputs, cells = outer.own.shapes["projection"]

    def cell(body: Builder, states: Sequence[str], slices: Sequence[str]) -> list[str]:
        scope = replace(outer, build=body)
        each, (old, projected) = scope.each, states

        def gate(summed: str, name: str, seen: str) -> str:
            peeping = each("multiply", seen, scope.tensor(f"{side}{name}_peephole"))
            return scope.gradient_within(each("add", summed, peeping), "DiffClip")

        sums = each("add", slices[0], scope.linear(projected, f"{side}recurrent"))
        candidate, inputs, forget, output = (scope.columns(sums, part * cells, cells) for part in range(4))
        candidate = each("tanh", scope.gradient_within(candidate, "DiffClip"))
        added = each("multiply", candidate, each("sigmoid", gate(inputs, "input", old)))
        new = each("add", added, each("multiply", old, each("sigmoid", gate(forget, "forget", old))))
        if (limit := scope.own["CellClip"]) > 0:
            new = scope.gradient_from(body.add(ops.Clip(-limit, limit), new), new)
        new = scope.gradient_within(new, "CellDiffClip")
        if scope.as_kaldi:  # it passes the output gate's gradient to the cell before it clips it
            output = gate(output, "output", each("stop_gradient", new))
            peeping = each("multiply", new, each("stop_gradient", scope.tensor(f"{side}output_peephole")))
            output = scope.gradient_from(output, each("add", output, peeping))
        else:
            output = gate(output, "output", new)
        projected = scope.linear(each("multiply", each("sigmoid", output), each("tanh", new)), f"{side}projection")
        return [new, projected, projected]

    return outer.build.scan(TIME, cell, [cells, outputs], outer.linear(x, f"{side}input", f"{side}bias"))[0]
