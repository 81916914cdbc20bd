"""The sample's network as graphs: the encoder and one step for a search, and whole sentences for a known target.

A decoder's state is the last attention vector, and then each layer's output and cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright.formats.nmt.names import Generation
from netwright.formats.nmt.network import Sizes
from netwright.graph import axes, ops
from netwright.graph.builder import Builder
from netwright.graph.model import Graph, Origin, Weights
from netwright.graph.sizes import Free

SOURCE, TARGET, WORDS = "source", "target", "words"
COMPONENTS = (
    "Data Reader", "Input Embedder", "Output Embedder", "Encoder", "Decoder", "Alignment",
    "Context", "Attention", "Projection", "Likelihood", "Search Policy", "Data Writer",
)  # fmt: skip
_BATCH, _BEAM = Free("batch"), Free("beam")
_ADD, _MULTIPLY = ops.Elementwise("add"), ops.Elementwise("multiply")


@dataclass(frozen=True)
class Form:
    """How the network differs while it trains.

    If `is_new`, the target's embedding is the projection too, and each embedding is normalised before an LSTM takes it,
    which would otherwise saturate as the embeddings grow. Both fold exactly into the files' tables.
    """

    dropout: float = 0.0
    is_new: bool = False

    def folded(self, weights: Weights) -> Weights:
        if not self.is_new:
            return weights
        tables = {name: weights[name] for name in ("source_embedding", "target_embedding")}
        normalised = {name: rows / np.sqrt((rows * rows).mean(1, keepdims=True)) for name, rows in tables.items()}
        return weights | normalised | {"projection": tables["target_embedding"]}


_PLAIN = Form()


def state_names(sizes: Sizes) -> list[str]:
    layers = (f"{part}{layer}" for layer in range(sizes.layers) for part in ("output", "cell"))
    return [f"state_{name}" for name in ("attention", *layers)]


def encoder_graph(sizes: Sizes) -> Graph:
    """From ids to the keys, the memory, and the first state for a beam of one."""
    lowering = _Lowering(Builder(None), sizes)
    keys, memory, state = lowering.encode(lowering.build.input((_BATCH, Free(SOURCE)), SOURCE))
    return lowering.build.graph(keys, memory, *state, ragged=[SOURCE])


def step_graph(sizes: Sizes, generation: Generation, best: int | None = None) -> Graph:
    """From the last words, the keys, the memory and a state to log-probabilities, the alignment and the next state.

    With `best`, the first are only those of that many words, and the words follow them.
    """
    build = Builder(None)
    lowering = _Lowering(build, sizes, generation)
    words = build.input((_BATCH, _BEAM), WORDS)
    keys, memory = (build.input((_BATCH, Free(SOURCE), sizes.units), name) for name in ("keys", "memory"))
    state = [build.input((_BATCH, _BEAM, sizes.units), name) for name in state_names(sizes)]
    *state, alignment = lowering.step(build, state, [keys, memory, lowering.word_gates(words)])
    logits = lowering.project(state[0])
    lowering.enter(build, "Likelihood")
    likelihoods: Sequence[str] = [build.add(ops.Softmax(2, log=True), logits)]
    if best:
        likelihoods = build.add_many(axes.Largest(2, best, any_tie=True), *likelihoods)
    return build.graph(*likelihoods, alignment, *state, ragged=[SOURCE])


def forced_graph(sizes: Sizes, generation: Generation, form: Form = _PLAIN) -> Graph:
    """From the source, and the target after its `<s>`, to each next word's logits and alignment.

    The last node is the projection.
    """
    build = Builder(None)
    lowering = _Lowering(build, sizes, generation, form)
    source, target = (build.input((_BATCH, Free(name)), name) for name in (SOURCE, TARGET))
    keys, memory, state = lowering.encode(source)
    state = [build.add(ops.Reshape(1, (sizes.units,)), value) for value in state]
    gates = lowering.word_gates(target)

    def step(body: Builder, last: Sequence[str], inputs: Sequence[str]) -> list[str]:
        *state, alignment = lowering.step(body, last, inputs)
        return [*state, state[0], alignment]

    features, whole = [sizes.units] * len(state), (keys, memory)
    vectors, alignments, *_ = build.scan(1, step, features, gates, initial=state, whole=whole, ragged=[SOURCE])
    return build.graph(lowering.project(vectors), alignments, ragged=[SOURCE])


def before_projection(graph: Graph) -> Graph:
    """A forced graph that stops at the attention vectors, for a caller that projects only what is not padding."""
    *nodes, projection = graph.nodes
    outputs = (projection.inputs[0], *graph.outputs[1:])
    return Graph(graph.inputs, tuple(nodes), outputs, graph.parameters, graph.ragged)


@dataclass
class _Lowering:
    build: Builder
    sizes: Sizes
    generation: Generation = "v6"
    form: Form = _PLAIN

    def enter(self, build: Builder, component: str) -> None:
        build.origin = Origin(str(COMPONENTS.index(component) + 1), component)

    def encode(self, source: str) -> tuple[str, str, list[str]]:
        build, state = self.build, []
        self.enter(build, "Input Embedder")
        x = self._embedded("source_embedding", source)
        self.enter(build, "Encoder")
        for layer in range(self.sizes.layers):
            weights = (self._weight(f"encoder{layer}_{part}") for part in ("input", "recurrent", "bias"))
            x, *last = build.add_many(ops.Lstm(1, with_state=True), self._thinned(build, x), *weights)
            state += last
        no_attention = build.add(_MULTIPLY, state[0], build.add(axes.Constant((0.0,))))
        self.enter(build, "Alignment")
        return self._linear(build, x, "alignment"), x, [no_attention, *state]

    def word_gates(self, words: str) -> str:
        """The word's share in the first layer's gates, which depends on no state."""
        self.enter(self.build, "Output Embedder")
        embedded = self._thinned(self.build, self._embedded("target_embedding", words))
        self.enter(self.build, "Decoder")
        return self._linear(self.build, embedded, "decoder0_input", "decoder0_bias")

    def step(self, build: Builder, last: Sequence[str], inputs: Sequence[str]) -> list[str]:
        """Gives the next state and the alignment."""
        keys, memory, gates = inputs
        state = list[str]()
        gates = build.add(_ADD, gates, self._linear(build, last[0], "decoder0_feed"))
        for layer, (output, cell) in enumerate(zip(last[1::2], last[2::2], strict=True)):
            name = f"decoder{layer}"
            if layer:
                gates = self._linear(build, self._thinned(build, state[-2]), f"{name}_input", f"{name}_bias")
            gates = build.add(_ADD, gates, self._linear(build, output, f"{name}_recurrent"))
            state += build.add_many(ops.LstmCell(), gates, cell)
        self.enter(build, "Context")
        context, alignment = build.add_many(ops.Attend(), keys, memory, state[-2])
        self.enter(build, "Attention")
        both = build.add(ops.Concat(len(build.shapes[context]) - 1), state[-2], context)
        vector = self._linear(build, both, "attention")
        if self.generation == "v6":
            vector = build.add(ops.Elementwise("tanh"), vector)
        return [self._thinned(build, vector), *state, alignment]

    def project(self, vectors: str) -> str:
        self.enter(self.build, "Projection")
        return self._linear(self.build, vectors, "target_embedding" if self.form.is_new else "projection")

    def _embedded(self, table: str, ids: str) -> str:
        add = self.build.add
        rows = add(axes.Take(), self._weight(table), ids)
        if not self.form.is_new:
            return rows
        squares = add(ops.Reduce("mean", 2), add(_MULTIPLY, rows, rows))
        return add(ops.Elementwise("divide"), rows, add(ops.Elementwise("sqrt"), squares))

    def _weight(self, name: str) -> str:
        return self.build.declare(name, self.sizes.of_weights()[name])

    def _linear(self, build: Builder, x: str, *weights: str) -> str:
        return build.add(ops.Linear(), x, *map(self._weight, weights))

    def _thinned(self, build: Builder, x: str) -> str:
        return build.add(ops.Dropout(self.form.dropout), x) if self.form.dropout else x
