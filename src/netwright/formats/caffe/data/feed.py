"""All the data layers of a net, as one stream of batches."""

import zlib
from collections.abc import Collection

import numpy as np

from netwright.diagnostics.findings import Finding, NetwrightError, Place
from netwright.formats.caffe.data.hdf5 import Hdf5Source
from netwright.formats.caffe.data.in_memory import DummySource, MemorySource
from netwright.formats.caffe.data.label_maps import LabelMapSource
from netwright.formats.caffe.data.records import ImageSource, LmdbSource
from netwright.formats.caffe.data.source import Rows, Source, gathered
from netwright.formats.caffe.definition import LayerDefinition, NetDefinition, State
from netwright.formats.caffe.layers.endpoints import LABEL_MAP_SOURCES
from netwright.formats.caffe.schema import TRAIN
from netwright.graph.model import Array

# The samples of a batch that have one size, by top.
Part = dict[str, Array]


class Feed:
    """`faults` are files and layers that cannot be used. `unusable` are the tops that have no data left."""

    def __init__(self, net: NetDefinition, state: State, seed: int, filled: Collection[str] = ()) -> None:
        self.sources: list[Source] = []
        self.faults: list[Finding] = []
        self.first_shapes: dict[str, tuple[int, ...]] = {}
        self.unusable: set[str] = set()
        for layer in net.layers:
            if not layer.is_in(state) or set(layer.message.top) <= set(filled):
                continue
            try:
                if (source := _open(layer, seed, state)) is None:
                    continue
                self.faults += gathered(source.faults)
                if len(source):
                    self.first_shapes.update(zip(source.tops, source.first_shapes(), strict=False))
                    self.sources.append(source)
            except NetwrightError as problem:
                self.faults += problem.findings
            self.unusable.update(top for top in layer.message.top if top not in self.first_shapes)

    def batch(self, number: int) -> list[Part]:
        """One part for each size in it."""
        runs = [source.batch(number) for source in self.sources]
        if all(len(stream) == 1 or len(set(map(_sizes, stream))) == 1 for stream in runs):
            return [self._joined(runs)]
        for source in self.sources:
            if source.batch_size != self.sources[0].batch_size:
                message = "has another batch_size than the first data layer, while samples differ in size"
                raise source.definition.failure(message, "Give all data layers the same batch_size.")
        parts: dict[object, list[tuple[Rows, ...]]] = {}
        for sample in zip(*map(_single_samples, runs), strict=True):
            parts.setdefault(tuple(map(_sizes, sample)), []).append(sample)
        return [self._joined(list(map(list, zip(*samples, strict=True)))) for samples in parts.values()]

    def places(self, number: int) -> list[Place]:
        return list(dict.fromkeys(place for source in self.sources for place in source.places(number)))

    def _joined(self, runs: list[list[Rows]]) -> Part:
        return {
            top: pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            for source, stream in zip(self.sources, runs, strict=True)
            for top, pieces in zip(source.tops, zip(*stream, strict=True), strict=True)
        }


def _single_samples(runs: list[Rows]) -> list[Rows]:
    return [tuple(values[row : row + 1] for values in rows) for rows in runs for row in range(len(rows[0]))]


def _sizes(rows: Rows) -> tuple[tuple[int, ...], ...]:
    return tuple(values.shape[1:] for values in rows)


def _open(layer: LayerDefinition, seed: int, state: State) -> Source | None:
    is_training = state.phase == TRAIN
    # Files are shuffled alike by every layer, so that images and labels in two lists stay together.
    match layer.type:
        case "HDF5Data":
            return Hdf5Source(layer, seed, str(state))
        case "Data" if len(layer.message.top) <= 2:
            return LmdbSource(layer, seed, is_training)
        case "ImageData" if len(layer.message.top) <= 2:
            return ImageSource(layer, seed, is_training)
        case kind if kind in LABEL_MAP_SOURCES and len(layer.message.top) <= 3:
            return LabelMapSource(layer, seed, is_training)
        case "DummyData":
            return DummySource(layer, seed + zlib.crc32(layer.message.top[0].encode()))
        case "MemoryData" if len(layer.message.top) <= 2:
            return MemorySource(layer, seed)
    return None
