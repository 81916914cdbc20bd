"""`caffe.Net`."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netwright.caffe.executor import Executor
from netwright.caffe.mode import MODE, SCRIPTS_CODE, log
from netwright.caffe.parameter import Parameter
from netwright.diagnostics.findings import Pathish, failure
from netwright.diagnostics.suggestions import did_you_mean
from netwright.formats.caffe import parameters
from netwright.formats.caffe.buffers import Blob, BlobList
from netwright.formats.caffe.data.in_memory import MemorySource
from netwright.formats.caffe.schema import TEST, TRAIN
from netwright.formats.caffe.weights import StoredWeights, read_weights
from netwright.graph.model import Array
from netwright.vision.load import open_net
from netwright.vision.network import Network


@dataclass(frozen=True)
class _BuiltInLayer:
    type: str
    blobs: list[Blob]


class Net:
    """`Net(prototxt, phase, weights=...)` or `Net(prototxt, weights, phase)`."""

    def __init__(
        self,
        network_file: Pathish,
        *arguments: Any,
        phase: int = TEST,
        weights: Pathish | None = None,
        level: int | None = None,
        stages: Sequence[str] | None = None,
    ) -> None:
        rest = list(arguments)
        weights = rest.pop(0) if rest and not isinstance(rest[0], int) else weights
        phase, level, stages, weights = rest + [phase, level, stages, weights][len(rest) :]
        if phase not in (TRAIN, TEST):
            raise failure(network_file, None, f"is opened in the phase {phase!r}", "Give caffe.TRAIN or caffe.TEST.")
        net, seed = open_net(Path(network_file)), MODE.next_seed()
        network = Network(net, net.state(phase, stages or (), level), SCRIPTS_CODE, seed)
        network.require_data()
        stored = [read_weights(Path(weights))] if weights else []
        found, findings = parameters.loaded(network.first, stored)
        log(*network.first.notes.findings, *findings)
        start = parameters.completed(network.first, found, seed)
        blobs = {name: Parameter(values) for name, values in start.items()}
        self._open(Executor(network, blobs, seed, fuses=True), parameters.document_for(network.first, stored))

    @classmethod
    def _over(cls, executor: Executor, document: bytes | None) -> "Net":
        net = cls.__new__(cls)
        net._open(executor, document)
        return net

    def _open(self, executor: Executor, document: bytes | None) -> None:
        self._executor, self._document, self._lowered = executor, document, executor.network.first
        lowered, messages = self._lowered, [layer.definition.message for layer in self._lowered.layers]
        self.name: str = executor.network.definition.message.name
        self.blobs = OrderedDict(executor.blobs)
        self.inputs, self.outputs = list(executor.inputs), list(lowered.outputs)
        self.top_names = OrderedDict((message.name, list(message.top)) for message in messages)
        self.bottom_names = OrderedDict((message.name, list(message.bottom)) for message in messages)
        loss_weights = {name: lowered.losses.get(value, 0.0) for name, value in lowered.blobs.items()}
        self.blob_loss_weights = OrderedDict(loss_weights)
        self._layer_names, self._blob_names = [message.name for message in messages], list(self.blobs)
        self._blobs, self._blob_loss_weights = list(self.blobs.values()), list(loss_weights.values())
        self._list_layers()

    def _list_layers(self) -> None:
        executor = self._executor
        self.params: OrderedDict[str, BlobList] = OrderedDict()
        self.layers: list[Any] = []
        for layer in self._lowered.layers:
            if blobs := BlobList(executor.parameters[slot.name].blob for slot in layer.slots):
                self.params[layer.definition.name] = blobs
            users = executor.network.python_layer(layer.definition)
            if users is not None:
                users.blobs = BlobList(blobs)
            self.layers.append(_BuiltInLayer(layer.definition.type, blobs) if users is None else users)
        self.layer_dict = OrderedDict(zip(self._layer_names, self.layers, strict=True))

    def reshape(self) -> None:
        """Gives every blob the shape that follows from the inputs'. `forward` does so too."""
        self._executor.reshape()

    def forward(
        self, blobs: Sequence[str] | None = None, start: str | None = None, end: str | None = None, **inputs: ArrayLike
    ) -> dict[str, Array]:
        """Gives the outputs, or the tops of the layer `end`, and these `blobs`. `inputs` reshape their blobs."""
        layers = self._between(start, end)
        for name, values in inputs.items():
            blob, array = self._blob(name, self.inputs, "input"), np.asarray(values)
            if array.ndim == len(blob.shape):
                blob.reshape(*array.shape)
            blob.data[...] = array
        names = [*(self.outputs if end is None else self.top_names[end]), *(blobs or ())]
        wanted = {name: self._blob(name, self.blobs, "blob") for name in names}
        self._executor.forward(layers, [*names, *self.outputs])
        return {name: blob.data for name, blob in wanted.items()}

    def forward_all(self, blobs: Sequence[str] | None = None, **inputs: ArrayLike) -> dict[str, Array]:
        """For any number of samples, a batch at a time. The last batch is filled up with zeros."""
        results = [_copied(self.forward(blobs, None, None, **batch), rows) for batch, rows in self._batches(inputs)]
        return _joined(results)

    def forward_backward_all(
        self, blobs: Sequence[str] | None = None, diffs: Sequence[str] | None = None, **arrays: ArrayLike
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """As `forward_all`, with a backward pass for each batch. `arrays` are the inputs, and the outputs' diffs."""
        results, gradients = [], []
        for batch, rows in self._batches(arrays):
            tops = {name: batch.pop(name) for name in self.outputs if name in batch and name not in self.inputs}
            results.append(_copied(self.forward(blobs, None, None, **batch), rows))
            gradients.append(_copied(self.backward(diffs, None, None, **tops), rows))
        return _joined(results), _joined(gradients)

    def _batches(self, named: Mapping[str, ArrayLike]) -> Iterator[tuple[dict[str, Array], int]]:
        """Each with the number of samples that are left from its start on."""
        arrays = {name: np.asarray(values) for name, values in named.items()}
        size, count = self._blob(next(iter(arrays), ""), self.blobs, "input").num, min(map(len, arrays.values()))
        for start in range(0, count, size):
            batch = {}
            for name, values in arrays.items():
                rows = values[start : start + size]
                batch[name] = np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1))
            yield batch, count - start

    def backward(
        self, diffs: Sequence[str] | None = None, start: str | None = None, end: str | None = None, **tops: ArrayLike
    ) -> dict[str, Array]:
        """Gives the diffs of the inputs, or of the bottoms of the layer `end`, and these. `tops` set outputs' diffs."""
        layers = self._between(end, start)
        for name, values in tops.items():
            self._blob(name, self.blobs, "blob").diff[...] = values
        names = [*(self.inputs if end is None else self.bottom_names[end]), *(diffs or ())]
        wanted = {name: self._blob(name, self.blobs, "blob") for name in names}
        self._executor.backward(layers)
        return {name: blob.diff for name, blob in wanted.items()}

    def _forward(self, start: int, end: int) -> None:
        """By the layers' numbers, both inclusive."""
        self._executor.forward(range(start, end + 1), self.outputs)

    def _backward(self, start: int, end: int) -> None:
        self._executor.backward(range(end, start + 1))

    def clear_param_diffs(self) -> None:
        for parameter in self._executor.parameters.values():
            parameter.clear_gradient()

    def set_input_arrays(self, data: Array, labels: Array) -> None:
        """For the net's MemoryData layer."""
        network = self._executor.network
        if not (sources := [source for source in network.feed.sources if isinstance(source, MemorySource)]):
            raise failure(network.definition.path, None, "has no MemoryData layer", "Write into net.blobs instead.")
        sources[0].set_arrays(np.asarray(data), np.asarray(labels), self._executor.batch_number)

    def copy_from(self, weights: Pathish) -> None:
        """Takes the weights of the layers that have the same name, from a binary or HDF5 file."""
        stored: list[StoredWeights] = [read_weights(Path(weights))]
        found, findings = parameters.loaded(self._lowered, stored)
        log(*findings)
        for name, values in found.items():
            self._executor.parameters[name].set(values)
        self._document = parameters.document_for(self._lowered, stored)

    load_hdf5 = copy_from

    def share_with(self, other: "Net") -> None:
        """From now on, uses the other net's weights in the layers that have the same name."""
        for name, theirs in parameters.counterparts(self._lowered, other._lowered).items():
            self._executor.parameters[name] = other._executor.parameters[theirs]
        Parameter.touch()
        self._executor.forget_tape()
        self._list_layers()

    def save(self, path: Pathish) -> None:
        parameters.write_weights(Path(path), self.name, self._lowered, self._executor.weights(), False, self._document)

    def save_hdf5(self, path: Pathish) -> None:
        parameters.write_weights(Path(path), self.name, self._lowered, self._executor.weights(), hdf5=True)

    def _between(self, first: str | None, last: str | None) -> range:
        names = self._layer_names
        for name in (name for name in (first, last) if name is not None):
            self._require_known(name, names, "layer")
        layers = range(names.index(first) if first else 0, names.index(last) + 1 if last else len(names))
        if not layers:
            path, advice = self._executor.network.definition.path, "Swap start and end."
            raise failure(path, None, f'has the layer "{last}" before "{first}"', advice)
        return layers

    def _blob(self, name: str, known: Any, noun: str) -> Blob:
        self._require_known(name, known, noun)
        return self.blobs[name]

    def _require_known(self, name: str, known: Any, noun: str) -> None:
        if name not in known:
            advice = did_you_mean(name, known, f"It has: {', '.join(list(known)[:20]) or 'none'}.")
            raise failure(self._executor.network.definition.path, None, f'has no {noun} "{name}"', advice)


def _copied(arrays: Mapping[str, Array], rows: int) -> dict[str, Array]:
    return {name: np.array(values, ndmin=1)[:rows] for name, values in arrays.items()}


def _joined(batches: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in (batches[0] if batches else ())}
