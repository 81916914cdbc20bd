"""Running a graph of large operators on the CPU, which the threads share."""

import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from netwright.csrc import extension, missing_kernels
from netwright.engines.native import arrays, bands
from netwright.engines.native.fusion import IMAGE_RANKS, Fused, Program, Stretch, fused
from netwright.engines.native.kernels import (
    FusedKernel,
    Reader,
    Step,
    address,
    bound_local_response,
    bound_pool,
    bound_softmax,
    reader_in_bands,
)
from netwright.engines.native.memory import Layout, Sizes, aligned_floats, channels_last, joins_channels
from netwright.graph.axes import Select, View
from netwright.graph.hosting import Host, stages
from netwright.graph.model import Array, Graph, Node
from netwright.graph.ops import Op, ShapeProblem, Softmax
from netwright.graph.sizes import known
from netwright.graph.windows import LocalResponse, Pool

Runner = Callable[[Sequence[Array]], Sequence[Array]]
Shapes = tuple[tuple[int, ...], ...]

_MOST_PLANS = 256
# Each has a session with threads of its own, and its images are rearranged on the way in and out.
_MOST_STRETCHES = 12
# Elsewhere, the kernels have not been measured against ONNX Runtime's.
_MACHINES = ("x86_64", "amd64")


class StagedSession:
    """Each stage between host nodes runs in the kernels if it can, and otherwise in ONNX Runtime."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], threads: int) -> None:
        self._outputs = graph.outputs
        self._weights = {name: weights[name] for name in graph.parameters}
        self._stages = [(stage, _runner(stage, self._weights, threads)) for stage in stages(graph)]

    def __call__(self, inputs: Mapping[str, Array]) -> list[Array]:
        values = dict(inputs)

        def value(name: str) -> Array:
            return values[name] if name in values else self._weights[name]

        for stage, run in self._stages:
            values.update(zip(stage.outputs, run([value(name) for name in stage.inputs]), strict=True))
        return [value(name) for name in self._outputs]


def has_kernels() -> bool:
    return missing_kernels() is None and platform.machine().lower() in _MACHINES


def copy_for_kernels(values: Array) -> Array:
    """A copy that they can read where it lies. So a caller who must keep an input pays for one copy, not for two."""
    if values.ndim not in IMAGE_RANKS[1:] or values.shape[1] == 1:
        return values.copy()
    result = channels_last(np.empty(values.size, np.float32), values.shape)
    arrays.copy(values, result)
    return result


def _runner(stage: Graph | Node, weights: Mapping[str, Array], threads: int) -> Runner:
    if isinstance(stage, Node):
        assert isinstance(stage.op, Host)
        return stage.op.routine.forward
    # A plan needs all sizes beforehand.
    if has_kernels() and not any(isinstance(node.op, Select) for node in stage.nodes):
        with np.errstate(all="ignore"):
            program = fused(stage, weights)
        operations = [node.op for node in program.nodes]
        has_layers = any(isinstance(op, Fused) and op.convolve for op in operations)
        if has_layers and sum(isinstance(op, Stretch) for op in operations) <= _MOST_STRETCHES:
            return KernelSession(program, threads, partial(_in_onnx_runtime, stage, weights, threads))
    return _in_onnx_runtime(stage, weights, threads)


def _in_onnx_runtime(graph: Graph, weights: Mapping[str, Array], threads: int) -> Runner:
    from netwright.engines.onnx.session import ThreadedSession  # which most nets need not wait for

    return ThreadedSession(graph, weights, threads)


@dataclass(frozen=True)
class _Plan:
    """A program at one size, bound to its arrays. The kernels know `values` only by their addresses.

    `sources` has those of the inputs that need not be in the arena, for the pass that is running.
    """

    values: dict[str, Array]
    sources: dict[str, int]
    steps: list[Step] = field(default_factory=list)


@dataclass
class _Workspace:
    """All plans use the same arena, so memory is that of the largest input. None is a size for the fallback."""

    arena: Array = field(default_factory=lambda: aligned_floats(0))
    plans: dict[Shapes, _Plan | None] = field(default_factory=dict)


class KernelSession:
    """Several threads may call it at once. `fallback` gives the runner for sizes that the kernels cannot take."""

    def __init__(self, program: Program, threads: int, fallback: Callable[[], Runner]) -> None:
        self._program, self._threads, self._open_fallback = program, threads, fallback
        self._passable, self._set_team_size = bands.passable(program), extension().set_team_size
        self._arrangements: dict[frozenset[str], tuple[Program, Layout]] = {}
        operations = [node.op for node in program.nodes]
        # Each layer begins at the end of the image at which the one before it stopped, which is still in the cache.
        self._kernels: dict[Op, FusedKernel] = {
            node.op: FusedKernel(node.op, index % 2 == 0)
            for index, node in enumerate(node for node in program.nodes if node.outputs[0] not in program.fixed)
            if isinstance(node.op, Fused)
        }
        self._stretches = {
            op: _in_onnx_runtime(op.graph, program.constants, threads) for op in operations if isinstance(op, Stretch)
        }
        self._movable = _read_only_by_layers(program)
        self._idle: list[_Workspace] = []

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace()
        try:
            with np.errstate(all="ignore"):
                plan = self._plan(workspace, tuple(values.shape for values in inputs))
                return self._run(plan, inputs) if plan else self._fallback(inputs)
        finally:
            self._idle.append(workspace)

    @cached_property
    def _fallback(self) -> Runner:
        return self._open_fallback()

    def _run(self, plan: _Plan, inputs: Sequence[Array]) -> list[Array]:
        self._set_team_size(self._threads)
        for name, values in zip(self._program.inputs, inputs, strict=True):
            own = plan.values[name]
            if not (name in plan.sources and _lie_alike(values, own)):
                arrays.copy(values, own)
                values = own
            if name in plan.sources:
                plan.sources[name] = address(values)
        for step in plan.steps:
            step()
        return [_contiguous_copy(plan.values[name]) for name in self._program.outputs]

    def _plan(self, workspace: _Workspace, shapes: Shapes) -> _Plan | None:
        if shapes not in workspace.plans:
            if len(workspace.plans) == _MOST_PLANS:
                del workspace.plans[next(iter(workspace.plans))]
            try:
                workspace.plans[shapes] = self._new_plan(workspace, shapes)
            except ShapeProblem:
                workspace.plans[shapes] = None
        return workspace.plans[shapes]

    def _new_plan(self, workspace: _Workspace, input_shapes: Shapes) -> _Plan | None:
        program = self._program
        shapes = {name: values.shape for name, values in program.constants.items()}
        shapes.update(zip(program.inputs, input_shapes, strict=True))
        if any(len(shapes[name]) != len(program.shapes[name]) for name in program.inputs):
            return None
        for node in program.nodes:
            results = node.op.shapes(*(shapes[name] for name in node.inputs))
            shapes.update(zip(node.outputs, map(known, results), strict=True))
        if any(0 in shape for shape in shapes.values()):
            return None
        program, layout = self._arranged(bands.too_large(self._passable, shapes, self._threads))
        starts = layout.starts(shapes)
        if starts[-1] > len(workspace.arena):
            workspace.plans.clear()
            workspace.arena = aligned_floats(starts[-1])
        values = program.constants | layout.arrays(shapes, starts, workspace.arena)
        plan = _Plan(values, dict.fromkeys(self._movable, 0))
        plan.steps.extend(step for node in program.nodes for step in self._steps(node, plan, shapes, layout))
        return plan

    def _arranged(self, passed_in_bands: frozenset[str]) -> tuple[Program, Layout]:
        if passed_in_bands not in self._arrangements:
            program = bands.in_bands(self._program, passed_in_bands)
            self._arrangements[passed_in_bands] = program, Layout(program)
        return self._arrangements[passed_in_bands]

    def _reader(self, op: Fused | bands.Banded, shapes: Sizes, y: Array, *inputs: Array) -> Reader:
        if isinstance(op, Fused):
            return self._kernels[op].reader(y, *inputs)
        between = [shapes[layer.outputs[0]] for layer in op.layers[:-1]]
        return reader_in_bands([self._kernels[layer.op] for layer in op.layers], between, y, *inputs)

    def _steps(self, node: Node, plan: _Plan, shapes: Sizes, layout: Layout) -> Iterator[Step]:
        """Views, and what depends only on sizes, take none: they go into the plan's values at once."""
        values = plan.values
        op, name, inputs = node.op, node.outputs[0], [values[name] for name in node.inputs]
        if isinstance(op, Fused | bands.Banded):
            read, x = self._reader(op, shapes, values[name], *inputs), node.inputs[0]
            yield partial(_read_at, read, plan.sources, x) if x in plan.sources else partial(read, address(values[x]))
        elif isinstance(op, Pool):
            yield bound_pool(op, values[name], *inputs)
        elif isinstance(op, LocalResponse):
            yield bound_local_response(op, values[name], *inputs)
        elif isinstance(op, Stretch):
            yield partial(_run_stretch, self._stretches[op], inputs, [values[name] for name in node.outputs])
        elif name in self._program.fixed:
            values[name] = arrays.evaluate(op, *inputs)
        elif isinstance(op, Softmax) and (step := bound_softmax(op, values[name], *inputs)):
            yield step
        elif isinstance(op, View) and not inputs[0].flags.c_contiguous:
            yield partial(arrays.copy, inputs[0], values[name].reshape(inputs[0].shape))
        elif isinstance(op, arrays.VIEWS):
            values[name] = arrays.evaluate(op, *inputs)
        elif joins_channels(node, self._program):
            first = 0
            for index, (part, source) in enumerate(zip(node.inputs, inputs, strict=True)):
                if layout.joined.get(part) != (node, index):
                    yield partial(arrays.copy, source, values[name][:, first : first + source.shape[1]])
                first += source.shape[1]
        else:
            yield partial(arrays.evaluate_into, values[name], op, *inputs)


def _read_only_by_layers(program: Program) -> set[str]:
    """The inputs of which nothing else needs the values."""
    needed = set(program.outputs)
    for node in program.nodes:
        needed.update(node.inputs[1:] if isinstance(node.op, Fused) else arrays.values_read(node))
    return set(program.inputs) - needed


def _lie_alike(values: Array, own: Array) -> bool:
    steps = zip(values.shape, values.strides, own.strides, strict=True)
    is_floats = values.dtype == own.dtype and values.flags.aligned
    return is_floats and all(size == 1 or given == wanted for size, given, wanted in steps)


def _read_at(read: Reader, sources: Mapping[str, int], name: str) -> None:
    read(sources[name])


def _run_stretch(run: Runner, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    for result, output in zip(run([_contiguous_copy(values) for values in inputs]), outputs, strict=True):
        arrays.copy(result, output)


def _contiguous_copy(values: Array) -> Array:
    if values.flags.c_contiguous:
        return values.astype(np.float32)
    result = np.empty(values.shape, np.float32)
    arrays.copy(values, result)
    return result
