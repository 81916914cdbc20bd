"""The state behind a script's net: its blobs, its place in the data, and the passes that last ran its layers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.caffe.mode import MODE
from netwright.caffe.parameter import Parameter
from netwright.caffe.passes import FusedPass, Inputs, LayerRange
from netwright.engines.native.session import copy_for_kernels, has_kernels
from netwright.files.parallel import blas_threads
from netwright.formats.caffe.buffers import Blob, buffers
from netwright.formats.caffe.data.feed import Part
from netwright.formats.caffe.lowering import Lowered
from netwright.graph.axes import Select
from netwright.graph.hosting import Host
from netwright.graph.model import Array, Weights
from netwright.vision.batches import BatchResult, shapes_of
from netwright.vision.evaluation import checked_batch
from netwright.vision.inference import CpuEngine
from netwright.vision.network import Network

if TYPE_CHECKING:
    from netwright.caffe.tape import TapedPass

# A script that goes on editing weights is training by hand, and each edit would cost a new session.
_MOST_ENGINES = 3


@dataclass(eq=False)
class _Run:
    """A pass that was fused has no tape until one is needed."""

    inputs: Inputs
    tape: "TapedPass | None"


class Executor:
    """If it `fuses`, inference on the CPU runs with its layers fused, until the net is first taken backwards."""

    def __init__(self, network: Network, parameters: dict[str, Parameter], seed: int, fuses: bool) -> None:
        self.network, self.parameters, self.batch_number = network, parameters, 0
        self._sized: Lowered | None = network.first
        lowered = network.first
        self.everything = range(len(lowered.layers))
        self.blobs = {
            name: Blob(lowered.shape(name), partial(self._data, name), partial(self._diff, name))
            for name in lowered.blobs
        }
        self.inputs = [name for name in lowered.inputs if name not in network.feed.first_shapes]
        self._seed, self._passes, self._engines = seed, 0, 0
        self._data_buffers = {name: buffers(blob)[0] for name, blob in self.blobs.items()}
        self._fuses = fuses and not (network.draws or network.has_effects or _sizes_follow_values(lowered))
        self._has_kernels = has_kernels()
        self._ranges: dict[tuple[int, range], LayerRange] = {}
        self._made: dict[int, set[str]] = {}
        self._filled: set[str] = set()  # the blobs whose data may have an array
        self._engine: CpuEngine | None = None
        self._engine_checked_at = object()
        self._carried: dict[str, Any] = {}
        self._makers: list[tuple[set[str], FusedPass | TapedPass]] = []  # with the blobs that each made, newest first
        self._gradients: dict[str, Any] = {}
        self._runs: list[_Run | None] = [None] * len(lowered.layers)

    def weights(self) -> Weights:
        self.take_edits()
        return {name: parameter.values() for name, parameter in self.parameters.items()}

    def reshape(self) -> None:
        self._resize(self.network.at({name: self.blobs[name].shape for name in self.network.first.inputs}))

    def forward(self, layers: range, wanted: Iterable[str]) -> BatchResult:
        """The blobs that are `wanted` will be read."""
        self._passes += 1
        inputs = self._inputs(layers, feeds=True)
        made = self._made_by(inputs.span)
        self._filled -= {name for name in self._filled & made if not self._data_buffers[name].release()}
        looked_at = self._filled & made
        done: FusedPass | TapedPass
        if engine := self._fusing_engine():
            done = FusedPass(inputs, engine, sorted(made.intersection((*wanted, *looked_at))))
            self._resize(done.sized)
            tape, updates = None, done.result.updates
        else:
            tape = done = self._taped(inputs)
            self._sized, updates = None, done.updates()
            for name, shape in done.shapes().items():
                self.blobs[name].reshape(*shape)
        self._runs[layers.start : layers.stop] = [_Run(inputs, tape)] * len(layers)
        self._makers = [(made, done), *(old for old in self._makers if not (old[0] is made or old[0] <= made))]
        for name in looked_at | made.intersection(self.network.first.outputs):
            self._fit(name, done)
        self._keep(updates)
        return done.result

    def backward(self, layers: range) -> None:
        """Each layer goes back through the pass that last ran it."""
        from netwright.vision.torch_engine import as_array

        self._fuses = False
        self.take_edits()
        pieces = self._pieces(layers)
        whole = self._layer_range(layers, pieces[-1][1].inputs.parts[0])
        preset = {
            value: self.blobs[name].diff
            for name, value in whole.unread.items()
            if buffers(self.blobs[name])[1].array is not None or name in self._gradients
        }
        found: dict[str, Any] = {}
        for piece, run in reversed(pieces):
            span, run.tape = self._layer_range(piece, run.inputs.parts[0]), run.tape or self._taped(run.inputs)
            diffs = {value: as_array(found[value]) for value in span.values if value in found}
            diffs |= {value: preset[value] for value in span.values if value in preset}
            for name, gradient in run.tape.backward(span, diffs).items():
                value = span.firsts[name]
                found[value] = gradient + found[value] if value in found and name in span.taken else gradient
        for name, value in whole.firsts.items():
            if value not in preset and whole.unread.get(name) != value:
                self._gradients[name] = partial(as_array, found[value]) if value in found else None
                if (diff := buffers(self.blobs[name])[1]).release():
                    diff.refresh()

    def forget_tape(self) -> None:
        """After the weights were changed in a way that autograd sees."""
        for run in filter(None, self._runs):
            run.tape = None

    def _made_by(self, span: LayerRange) -> set[str]:
        """An input is the script's to write, unless a layer works on it in place."""
        if id(span) not in self._made:
            self._made[id(span)] = span.tops.keys() - (name for name in self.inputs if span.tops.get(name) == name)
        return self._made[id(span)]

    def _pieces(self, layers: range) -> list[tuple[range, _Run]]:
        """Layers that no pass has run yet are run now, from the blobs as they are."""
        computing = [index for index in layers if self.network.first.layers[index].bottoms] or [layers.start]
        if not all(self._runs[index] for index in computing):
            self._runs[layers.start : layers.stop] = [_Run(self._inputs(layers, feeds=False), None)] * len(layers)
        firsts = [(next(group), run) for run, group in groupby(computing, self._runs.__getitem__) if run]
        edges = pairwise([layers.start, *(first for first, _ in firsts[1:]), layers.stop])
        return [(range(*ends), run) for ends, (_, run) in zip(edges, firsts, strict=True)]

    def _data(self, name: str) -> Array | None:
        self._filled.add(name)
        return next((maker.data(name) for made, maker in self._makers if name in made), None)

    def _diff(self, name: str) -> Array | None:
        if name in self._gradients:
            return self._gradients[name] and self._gradients[name]()
        lowered = self.network.first
        return np.full(self.blobs[name].shape, lowered.losses.get(lowered.blobs[name], 0), np.float32)

    def _fit(self, name: str, done: "FusedPass | TapedPass") -> None:
        self.blobs[name].reshape(*done.data(name).shape)
        self._data_buffers[name].refresh()

    def _resize(self, lowered: Lowered) -> None:
        if lowered is not self._sized:
            self._sized = lowered
            for name, blob in self.blobs.items():
                blob.reshape(*lowered.shape(name))

    def _layer_range(self, layers: range, part: Part) -> LayerRange:
        form = self.network.form(shapes_of(part))
        if (key := (id(form), layers)) not in self._ranges:
            self._ranges[key] = LayerRange(form, layers)
        return self._ranges[key]

    def _inputs(self, layers: range, feeds: bool) -> Inputs:
        """Data layers among the `layers` give their next batch if it `feeds`. All else is copied from the blobs."""
        network, declared = self.network, self._layer_range(layers, {})
        fed = [name for name in network.feed.first_shapes if feeds and name in declared.begun]
        copy = copy_for_kernels if self._fuses and self._has_kernels and not MODE.uses_gpu else np.copy
        inputs = {name: copy(self.blobs[name].data) for name in network.first.inputs if name not in fed}
        if fed:
            parts = checked_batch(network, self.batch_number, inputs)
            self.batch_number += 1
        else:
            network.indices.require_inputs({name: inputs[name] for name in inputs if name in declared.firsts})
            parts = [inputs]
        span = self._layer_range(layers, parts[0])
        taken = {value: self.blobs[name].data.copy() for name, value in span.taken.items() if value not in inputs}
        seed = hash((self._seed, self._passes)) % 2**63
        return Inputs(network, span, [part | taken for part in parts], dict(self._carried), seed)

    def take_edits(self) -> None:
        for parameter in self.parameters.values():
            parameter.take_edits()

    def _fusing_engine(self) -> CpuEngine | None:
        touch, fuses = Parameter.last_touch, self._fuses and not MODE.uses_gpu
        if fuses and touch is self._engine_checked_at:
            return self._engine
        self.take_edits()
        if not fuses:
            return None
        self._engine_checked_at = touch
        weights = self._engine.weights if self._engine else None
        if weights is None or any(self.parameters[name].array is not weights[name] for name in self.parameters):
            self._engines += 1
            is_in_torch = any(parameter.tensor is not None for parameter in self.parameters.values())
            self._fuses = self._engines <= _MOST_ENGINES and not is_in_torch
            self._engine = CpuEngine(self.weights(), blas_threads()) if self._fuses else None
        return self._engine

    def _taped(self, inputs: Inputs) -> "TapedPass":
        from netwright.caffe.tape import TapedPass

        return TapedPass(inputs, self.parameters, MODE.device)

    def _keep(self, updates: dict[str, Array]) -> None:
        for name, values in updates.items():
            if name not in self.parameters:
                self._carried[name] = values
            elif np.isfinite(values).all():
                self.parameters[name].set(values)


def _sizes_follow_values(lowered: Lowered) -> bool:
    """Other than that of an output, which every pass computes."""
    outputs = set(lowered.graph.outputs)
    return any(isinstance(node.op, Host | Select) and set(node.outputs) - outputs for node in lowered.graph.nodes)
