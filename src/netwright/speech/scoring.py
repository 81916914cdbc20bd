"""Runs a network on utterances, whole or in chunks. On the CPU, torch is not loaded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import failure
from netwright.engines.devices import require_options
from netwright.files.parallel import parallel_map
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.lowering import lower
from netwright.formats.kaldi.tables import Say
from netwright.graph.model import Array, Graph, Weights
from netwright.graph.sizes import resolved
from netwright.graph.streaming import Streamed, streamed
from netwright.speech.folders import Utterance
from netwright.speech.validate import first_not_finite, width_problem

Run = Callable[[Sequence[Array], Mapping[str, Sequence[int]]], list[Array]]


class Scorer:
    """`transform`, for messages, is the part at the front of `network` that has a file of its own."""

    def __init__(self, network: Network, transform: Network | None, device: str, threads: int | None) -> None:
        require_options(device, threads)
        self.network, self._transform, self._device, self._threads = network, transform, device, threads
        self.lowered = lower(network)
        self.graph = replace(self.lowered.graph, ragged=())  # one utterance at a time needs no lengths

    @cached_property
    def streamed(self) -> Streamed:
        return streamed(self.graph, self.lowered.weights, self.network.path)

    def scores(self, features: ArrayLike) -> Array:
        frames = self.checked(features)
        return self._whole([frames[None]], {})[0][0] if len(frames) else np.zeros((0, self.network.outputs), np.float32)

    def stream(self) -> "Stream":
        return Stream(self, self._in_chunks)

    def checked(self, features: ArrayLike) -> Array:
        frames = np.ascontiguousarray(features, np.float32)
        if frames.ndim != 2 or frames.shape[1] != self.network.inputs:
            advice = f"Give (frames, {self.network.inputs})."
            raise failure(None, None, f"an array of the shape {frames.shape} does not fit the model", advice)
        return frames

    def of_utterances(
        self, utterances: Iterable[Utterance], chunk: int | None, say: Say
    ) -> Iterator[tuple[Utterance, Array]]:
        """In order, on every core."""
        if chunk is not None and chunk < 1:
            raise failure(None, None, f"--chunk is {chunk}", "Give 1 or more frames.")
        _ = self._in_chunks if chunk else self._whole  # made here, before the threads race for it
        scored = parallel_map(lambda utterance: (utterance, self._of_one(utterance, chunk)), utterances, self._threads)
        for utterance, scores in scored:
            if not len(scores):
                say(utterance.warning("has no frames", "Its result is empty."))
            yield utterance, scores

    def _of_one(self, utterance: Utterance, chunk: int | None) -> Array:
        features = utterance.features
        if not features.size:
            return np.zeros((0, self.network.outputs), np.float32)
        if features.shape[1] != self.network.inputs:
            raise width_problem(utterance, self._transform or self.network, bool(self._transform))
        if (frame := first_not_finite(features)) is not None:
            advice = "Make its features again, or leave it out."
            raise utterance.failure(f"a feature of frame {frame} is not finite", advice)
        if chunk:
            stream = self.stream()
            parts = [stream.push(features[start : start + chunk]) for start in range(0, len(features), chunk)]
            scores = np.concatenate([*parts, stream.finish()])
        else:
            scores = self.scores(features)
        if (frame := first_not_finite(scores)) is not None:
            advice = "Check the scale of the features, and whether the model's training diverged."
            raise utterance.failure(f"the output for frame {frame} is not finite", advice)
        return scores

    @cached_property
    def _whole(self) -> Run:
        return self._session(self.graph, self.lowered.weights)

    @cached_property
    def _in_chunks(self) -> Run:
        return self._session(self.streamed.graph, self.streamed.weights)

    def _session(self, graph: Graph, weights: Weights) -> Run:
        if self._device.startswith("cuda"):
            from netwright.engines.torch.session import DeviceSession

            return DeviceSession(graph, weights, self._device)
        from netwright.engines.onnx.session import Session

        return Session(graph, weights)


class Stream:
    """One utterance, a chunk at a time. A frame's result comes once the `delay` frames after it have been pushed."""

    def __init__(self, scorer: Scorer, run: Run) -> None:
        self.delay = scorer.streamed.delay
        self._scorer, self._run = scorer, run
        self._reset()

    def push(self, features: ArrayLike) -> Array:
        """(frames, features) in; the (frames, classes) that are complete now out."""
        return self._feed(self._scorer.checked(features), 1)

    def finish(self) -> Array:
        """The last frames' results. The stream is then ready for another utterance."""
        rest = self._feed(np.zeros((self.delay, self._scorer.network.inputs), np.float32), 0)
        self._reset()
        return rest

    def _reset(self) -> None:
        _, _, *caches = self._scorer.streamed.graph.inputs.values()
        self._caches = [np.zeros(resolved(shape, {"batch": 1}), np.float32) for shape in caches]
        self._to_drop = self.delay

    def _feed(self, frames: Array, real: int) -> Array:
        if not len(frames):
            return np.zeros((0, self._scorer.network.outputs), np.float32)
        marks = np.full((1, len(frames), 1), real, np.float32)
        result, *self._caches = self._run([frames[None], marks, *self._caches], {})
        dropped, self._to_drop = self._to_drop, max(self._to_drop - len(frames), 0)
        return result[0, dropped:]
