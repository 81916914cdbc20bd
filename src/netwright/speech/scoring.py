"""Runs a network on utterances, whole or in chunks. On the CPU, torch is not loaded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from netwright.diagnostics.findings import failure
from netwright.engines.devices import require_options
from netwright.files.parallel import parallel_map
from netwright.formats.fsmn.stacking import Stacking, StackingStream
from netwright.formats.kaldi.components import Network
from netwright.formats.kaldi.lowering import lower
from netwright.formats.kaldi.tables import Say
from netwright.graph.model import Array, Graph, Weights
from netwright.graph.sizes import resolved
from netwright.graph.streaming import Streamed, streamed
from netwright.speech.folders import Utterance
from netwright.speech.model_files import ModelFiles
from netwright.speech.validate import first_not_finite, width_problem

Run = Callable[[Sequence[Array], Mapping[str, Sequence[int]]], list[Array]]


class Scorer:
    """`transform`, for messages, is the part at the front of `network` that has a file of its own.

    With a `stacking`, features are stacked first, unless their width shows that they have been.
    """

    def __init__(
        self,
        network: Network,
        transform: Network | None,
        device: str,
        threads: int | None,
        stacking: Stacking | None = None,
    ) -> None:
        require_options(device, threads)
        self.stacking = stacking or Stacking()
        self.width = network.inputs // self.stacking.size
        self.network, self._transform, self._device, self._threads = network, transform, device, threads
        self.lowered = lower(network)
        self.graph = replace(self.lowered.graph, ragged=())  # one utterance at a time needs no lengths

    @classmethod
    def of(cls, files: ModelFiles, device: str, threads: int | None) -> "Scorer":
        scorer = cls(files.likelihoods, files.transform, device, threads, files.stacking)
        if files.foreign and files.foreign.onnx:
            from netwright.speech.onnx_check import require_same_results

            require_same_results(files.foreign)
        return scorer

    @cached_property
    def streamed(self) -> Streamed:
        return streamed(self.graph, self.lowered.weights, self.network.path)

    def scores(self, features: ArrayLike) -> Array:
        frames = self.checked(features)
        if frames.shape[1] == self.width and self.stacking != Stacking():
            frames = self.stacking.apply(frames)
        return self._whole([frames[None]], {})[0][0] if len(frames) else np.zeros((0, self.network.outputs), np.float32)

    def stream(self) -> "Stream":
        return Stream(self, self._in_chunks)

    def checked(self, features: ArrayLike) -> Array:
        frames = np.ascontiguousarray(features, np.float32)
        if frames.ndim != 2 or frames.shape[1] not in (self.width, self.network.inputs):
            advice = f"Give (frames, {self.width})."
            raise failure(None, None, f"an array of the shape {frames.shape} does not fit the model", advice)
        return frames

    def of_utterances(
        self, utterances: Iterable[Utterance], chunk: int | None, say: Say
    ) -> Iterator[tuple[Utterance, Array]]:
        """In order, on every core."""
        require_chunk(chunk)
        self.prepare(chunk)
        scored = parallel_map(lambda utterance: (utterance, self._of_one(utterance, chunk)), utterances, self._threads)
        for utterance, scores in scored:
            if not len(scores):
                say(utterance.warning("has no frames", "Its result is empty."))
            yield utterance, scores

    def prepare(self, chunk: int | None) -> None:
        """Makes the session, before threads race for it."""
        _ = self._in_chunks if chunk else self._whole

    def require_fit(self, utterance: Utterance) -> None:
        if utterance.features.shape[1] not in (self.width, self.network.inputs):
            has_transform = bool(self._transform or self.stacking.size > 1)
            raise width_problem(utterance, self._transform or self.network, has_transform, self.width)
        if (frame := first_not_finite(utterance.features)) is not None:
            advice = "Make its features again, or leave it out."
            raise utterance.failure(f"a feature of frame {frame} is not finite", advice)

    def _of_one(self, utterance: Utterance, chunk: int | None) -> Array:
        features = utterance.features
        if not features.size:
            return np.zeros((0, self.network.outputs), np.float32)
        self.require_fit(utterance)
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


def require_chunk(chunk: int | None) -> None:
    if chunk is not None and chunk < 1:
        raise failure(None, None, f"--chunk is {chunk}", "Give 1 or more frames.")


def posteriors_of(logits: Array) -> Array:
    return np.exp(log_posteriors_of(logits))


def log_posteriors_of(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


class Stream:
    """One utterance, a chunk at a time. A frame's result comes once the `delay` frames after it have been pushed."""

    def __init__(self, scorer: Scorer, run: Run) -> None:
        self._lag = scorer.streamed.delay  # in the network's own steps
        self.delay = self._lag * scorer.stacking.skip + scorer.stacking.right
        self._scorer, self._run = scorer, run
        self._reset()

    def push(self, features: ArrayLike) -> Array:
        """(frames, features) in; the (frames, classes) that are complete now out."""
        frames = self._scorer.checked(features)
        return self._feed(self._stacks.push(frames) if frames.shape[1] == self._scorer.width else frames, 1)

    def finish(self) -> Array:
        """The last frames' results. The stream is then ready for another utterance."""
        last = self._feed(self._stacks.finish(), 1)
        rest = self._feed(np.zeros((self._lag, self._scorer.network.inputs), np.float32), 0)
        self._reset()
        return np.concatenate([last, rest])

    def _reset(self) -> None:
        _, _, *caches = self._scorer.streamed.graph.inputs.values()
        self._caches = [np.zeros(resolved(shape, {"batch": 1}), np.float32) for shape in caches]
        self._to_drop = self._lag
        self._stacks = StackingStream(self._scorer.stacking, self._scorer.width)

    def _feed(self, frames: Array, real: int) -> Array:
        if not len(frames):
            return np.zeros((0, self._scorer.network.outputs), np.float32)
        marks = np.full((1, len(frames), 1), real, np.float32)
        result, *self._caches = self._run([frames[None], marks, *self._caches], {})
        dropped, self._to_drop = self._to_drop, max(self._to_drop - len(frames), 0)
        return result[0, dropped:]
