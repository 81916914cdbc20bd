"""What the lowering of one component works with."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from netwright.formats.kaldi.components import Component
from netwright.formats.kaldi.rules import Rule, rule_of
from netwright.graph import ops
from netwright.graph.builder import Builder

TIME, FEATURES = 1, 2


def parameter_name(key: str, tensor: str) -> str:
    return f"c{key.replace('.', '_')}_{tensor}"


@dataclass(frozen=True)
class Scope:
    """`key` is the component's place, such as 3 or 3.1.2. With `as_kaldi`, gradients are Kaldi's, and not exact."""

    build: Builder
    component: Component
    key: str
    as_kaldi: bool
    rules: dict[str, Rule]

    def tensor(self, tensor: str, shape: tuple[int, ...] | None = None) -> str:
        name, values = parameter_name(self.key, tensor), self.component.tensors[tensor]
        self.rules[name] = rule_of(self.component, tensor)
        values, rate = values.reshape(shape or values.shape), self.rules[name].rate
        if values.size > 1 and not any(values.strides):  # of a hollow network, and a copy would fill it
            self.build.weights[name] = values
            return self.build.declare(name, values.shape, rate)
        return self.build.parameter(name, values, rate)

    def constant(self, label: str, values: ArrayLike) -> str:
        return self.build.parameter(parameter_name(self.key, f"constant_{label}"), values, 0)

    def apply(self, function: Any, *inputs: str) -> str:
        return self.build.add(ops.Elementwise(function), *inputs)

    def linear(self, x: str, *tensors: str) -> str:
        return self.build.add(ops.Linear(), x, *map(self.tensor, tensors))

    def columns(self, x: str, start: int, count: int) -> str:
        return self.build.add(ops.Slice(len(self.build.shapes[x]) - 1, start, start + count), x)

    def joined(self, parts: list[str]) -> str:
        return self.build.add(ops.Concat(FEATURES), *parts) if len(parts) > 1 else parts[0]

    def gradient_from(self, value: str, source: str) -> str:
        return self.apply("with_gradient_of", value, source) if self.as_kaldi else value

    def gradient_times(self, x: str, factor: ArrayLike) -> str:
        return self.gradient_from(x, self.apply("multiply", x, self.constant("factor", factor))) if self.as_kaldi else x

    def gradient_within(self, x: str, option: str) -> str:
        limit = self.component[option]
        return self.build.add(ops.ClipGradient(limit), x) if self.as_kaldi and limit > 0 else x
