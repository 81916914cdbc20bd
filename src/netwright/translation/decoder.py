"""The encoder and the step on an engine, as a search drives them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netwright.diagnostics.findings import failure
from netwright.formats.nmt.lowering import SOURCE, encoder_graph, step_graph
from netwright.formats.nmt.names import Generation
from netwright.formats.nmt.network import Sizes
from netwright.graph.model import Array, Graph

Ids = NDArray[np.int64]
# Values are NumPy's arrays or a GPU's tensors. Either can be indexed by an array.
Engine = Callable[[Sequence[Any], Mapping[str, Sequence[int]]], list[Any]]


def padded(sentences: Sequence[Sequence[int] | NDArray[Any]], filler: int = 0) -> Ids:
    rows = np.full((len(sentences), max(map(len, sentences))), filler, np.int64)
    for row, sentence in zip(rows, sentences, strict=True):
        row[: len(sentence)] = sentence
    return rows


@dataclass(frozen=True)
class State:
    """`encoded` is (sentences, source, units), and `carried` is (sentences, beams, units)."""

    lengths: list[int]
    encoded: list[Any]
    carried: list[Any]

    def chosen(self, sentences: Ids, beams: Ids) -> "State":
        """`beams` is (sentences, new beams), and says which old beam each one continues."""
        carried = [value[sentences[:, None], beams] for value in self.carried]
        if len(sentences) == len(self.lengths):
            return State(self.lengths, self.encoded, carried)
        return State([self.lengths[at] for at in sentences], [value[sentences] for value in self.encoded], carried)


class Decoder:
    """Each step gives the `best` next words of every beam. Several threads may use one decoder."""

    def __init__(
        self,
        sizes: Sizes,
        weights: Mapping[str, Array],
        generation: Generation,
        best: int,
        device: str = "cpu",
        int8: bool = False,
    ) -> None:
        self.is_on_gpu = device.startswith("cuda")
        if int8 and self.is_on_gpu:
            raise failure(None, None, "--int8 is for the CPU", "Leave out either it or --device.")
        self._encode = self._engine(encoder_graph(sizes), weights, device, False)
        self._step = self._engine(step_graph(sizes, generation, min(best, sizes.target_words)), weights, device, int8)

    def start(self, sentences: Sequence[Sequence[int]]) -> State:
        lengths = [len(sentence) for sentence in sentences]
        keys, memory, *carried = self._encode([padded(sentences).astype(np.float32)], {SOURCE: lengths})
        return State(lengths, [keys, memory], carried)

    def step(self, words: Ids, state: State) -> tuple[Array, Ids, State]:
        """Gives log-probabilities and words, (sentences, beams, best), from the likeliest down."""
        inputs = [words.astype(np.float32), *state.encoded, *state.carried]
        scores, best, _, *carried = self._step(inputs, {SOURCE: state.lengths})
        if not isinstance(scores, np.ndarray):
            scores, best = scores.cpu().numpy(), best.cpu().numpy()
        return scores, best.astype(np.int64), State(state.lengths, state.encoded, carried)

    def _engine(self, graph: Graph, weights: Mapping[str, Array], device: str, int8: bool) -> Engine:
        if self.is_on_gpu:
            from netwright.engines.torch.session import DeviceSession

            return DeviceSession(graph, weights, device).on_device
        from netwright.engines.onnx.session import Session

        return Session(graph, weights, int8=int8, keeps_memory=True)
