"""Rewrites that let a graph over (batch, time, features) take its input a chunk at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from netwright.diagnostics.findings import Pathish, failure
from netwright.graph import ops
from netwright.graph.builder import Builder
from netwright.graph.model import Array, Graph, Node, Scan, Weights
from netwright.graph.sizes import Size

TIME_AXIS = 1
REAL = "real"
_TIMES = ops.Elementwise("multiply")


def carrying(graph: Graph, wanted: Callable[[Node], bool]) -> Graph:
    """The wanted scans take their first states as further inputs, and give their last as further outputs."""
    inputs, outputs, nodes = dict(graph.inputs), list(graph.outputs), []
    for node in graph.nodes:
        if isinstance(node.op, Scan) and wanted(node):
            states = [f"{node.outputs[0]}_state{number}" for number in range(node.op.states)]
            inputs.update(zip(states, node.op.body.inputs.values(), strict=False))
            outputs += (last := [f"{state}_last" for state in states])
            node = Node(replace(node.op, carried=True), (*states, *node.inputs), (*node.outputs, *last), node.origin)
        nodes.append(node)
    return replace(graph, inputs=inputs, nodes=tuple(nodes), outputs=tuple(outputs))


@dataclass(frozen=True)
class Streamed:
    """Takes (chunk, real, *caches) and gives (result, *caches). Caches start as zeros.

    `real` is (batch, time, 1): 1 for a frame of the sample, and 0 for the `delay` frames that flush it. The result
    lags by `delay` frames, so the first `delay` are dropped.
    """

    graph: Graph
    weights: Weights
    delay: int


def streamed(graph: Graph, weights: Mapping[str, Array], path: Pathish | None) -> Streamed:
    return _Rewrite(graph, weights, path).result


def _reach(graph: Graph, node: Node) -> tuple[int, int]:
    """How many frames a node looks back and ahead."""
    offsets: tuple[int, ...] = ()
    if isinstance(node.op, ops.Splice):
        offsets = node.op.offsets
    elif isinstance(node.op, ops.Memory):
        offsets = node.op.offsets(*(graph.parameters[name].shape[0] for name in node.inputs[1:]))
    return -min(0, 0, *offsets), max(0, 0, *offsets)


class _Rewrite:
    """Each value becomes a stream that lags by all that was looked ahead on the way to it."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array], path: Pathish | None) -> None:
        self._graph, self._build = graph, Builder(path, prefix="stream")
        build, ((source, shape),) = self._build, graph.inputs.items()
        self._batch, self._next_caches = shape[0], list[str]()
        self._names = {name: build.declare(name, weights[name].shape, 0) for name in graph.parameters}
        build.weights.update({name: weights[name] for name in graph.parameters})
        self._names[source], self._delays = build.input(shape, source), {source: 0}
        self._half = build.parameter("stream_half", 0.5, 0)
        # No node needs to know further back than this which frames were real.
        self._history = sum(sum(_reach(graph, node)) for node in graph.nodes)
        self._real = self._window(build.input((*shape[:2], 1), REAL), self._history)
        for node in graph.nodes:
            self._add(node)
        (output,) = graph.outputs
        self.result = Streamed(
            build.graph(self._names[output], *self._next_caches), build.weights, self._delays[output]
        )

    def _add(self, node: Node) -> None:
        build, op = self._build, node.op
        build.origin = node.origin
        if isinstance(op, ops.Flip | ops.Reduce) and op.axis == TIME_AXIS:
            message = f"{node.origin.layer} looks at the whole utterance, so this model cannot run in chunks"
            raise failure(build.path, node.origin.position, message, "Run it without chunks.")
        delay = max((self._delays[name] for name in node.inputs if name in self._delays), default=None)
        inputs = [self._at_delay(name, delay) for name in node.inputs]
        back, ahead = _reach(self._graph, node)
        if delay is None:  # arithmetic on parameters alone
            self._names.update(zip(node.outputs, build.add_many(op, *inputs), strict=True))
            return
        if isinstance(op, ops.Memory):
            window = self._window(build.add(_TIMES, inputs[0], self._real_at(delay)), back + ahead)
            outputs = [self._lagging(build.add(op, window, *inputs[1:]), back + ahead, ahead)]
        elif isinstance(op, ops.Splice):
            outputs = [self._splice(op, inputs[0], delay, back, ahead)]
        elif isinstance(op, Scan):
            outputs = self._scan(op, inputs, delay)
        else:
            outputs = list(build.add_many(op, *inputs))
        self._names.update(zip(node.outputs, outputs, strict=True))
        self._delays.update(dict.fromkeys(node.outputs, delay + ahead))

    def _splice(self, op: ops.Splice, x: str, delay: int, back: int, ahead: int) -> str:
        window = self._window(x, back + ahead)
        taps = {0: self._lagging(window, back + ahead, ahead)}
        # Outwards from the centre, a frame that is not real gives way to its neighbour, which repeats the edges.
        for offset in (*range(1, ahead + 1), *range(-1, -back - 1, -1)):
            frame = self._lagging(window, back + ahead, ahead - offset)
            inner = taps[offset + (1 if offset < 0 else -1)]
            real = self._real_at(delay + ahead - offset)
            taps[offset] = self._build.add(ops.Elementwise("where_less"), real, self._half, inner, frame)
        return self._build.add(ops.Concat(2), *(taps[offset] for offset in op.offsets))

    def _scan(self, op: Scan, inputs: list[str], delay: int) -> list[str]:
        """The states stay zero until the first real frame arrives."""
        body, real = op.body, f"{op.body.outputs[0]}_real"
        masks = [
            Node(_TIMES, (name, real), (f"{name}_kept",), self._build.origin) for name in body.outputs[: op.states]
        ]
        body = replace(
            body,
            inputs={**body.inputs, real: (self._batch, 1)},
            nodes=(*body.nodes, *masks),
            outputs=(*(mask.outputs[0] for mask in masks), *body.outputs[op.states :]),
        )
        states = [self._cache(features) for features in op.state_features]
        masked = replace(op, body=body, carried=True, known_as=None)
        outputs = self._build.add_many(masked, *states, *inputs, self._real_at(delay))
        self._next_caches += outputs[-op.states :]
        return list(outputs[: -op.states])

    def _at_delay(self, name: str, delay: int | None) -> str:
        lag = delay - self._delays[name] if delay and name in self._delays else 0
        return self._lagging(self._window(self._names[name], lag), lag, lag)

    def _real_at(self, delay: int) -> str:
        return self._lagging(self._real, self._history, delay)

    def _window(self, x: str, frames: int) -> str:
        """The chunk, after the `frames` that came before it."""
        if not frames:
            return x
        window = self._build.add(ops.Concat(TIME_AXIS), self._cache(frames, self._build.shapes[x][-1]), x)
        self._next_caches.append(self._build.add(ops.Slice(TIME_AXIS, -frames, None), window))
        return window

    def _lagging(self, window: str, frames: int, lag: int) -> str:
        """A chunk's worth of a window with `frames` of history, which ends `lag` frames before it does."""
        return self._build.add(ops.Slice(TIME_AXIS, frames - lag, -lag or None), window) if frames else window

    def _cache(self, *sizes: Size) -> str:
        return self._build.input((self._batch, *sizes), f"cache{self._build.input_count - 2}")
