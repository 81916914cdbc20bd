"""Data that comes from no file: DummyData and MemoryData."""

import numpy as np

from netwright.formats.caffe.data.source import Rows, Source
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.fillers import constant_filler, filled, filler_fault
from netwright.formats.caffe.layers.endpoints import declared_shapes
from netwright.graph.model import Array
from netwright.graph.sizes import describe


class _Declared(Source):
    def __init__(self, definition: LayerDefinition, seed: int) -> None:
        super().__init__(definition, seed)
        self._shapes = declared_shapes(definition)
        self.batch_size = (*self._shapes[0], 1)[0]

    def __len__(self) -> int:
        return self.batch_size

    def first_shapes(self) -> list[tuple[int, ...]]:
        return self._shapes


class DummySource(_Declared):
    def __init__(self, definition: LayerDefinition, seed: int) -> None:
        super().__init__(definition, seed)
        fillers = list(definition.message.dummy_data_param.data_filler) or [constant_filler(0)]
        if len(fillers) not in (1, len(self.tops)):
            advice = "Give one for all tops, or one for each."
            raise definition.failure(f"has {len(fillers)} fillers", advice, "dummy_data_param")
        self._fillers = list(zip(fillers * (len(self.tops) // len(fillers)), self._shapes, strict=True))
        for filler, shape in self._fillers:
            if fault := filler_fault(filler, shape):
                raise definition.failure(f"has {fault}", "Change the filler.", "dummy_data_param", "data_filler")

    def batch(self, number: int) -> list[Rows]:
        random = self.random(number)
        return [tuple(filled(filler, shape, random) for filler, shape in self._fillers)]


class MemorySource(_Declared):
    """As in Caffe, arrays that are set are not transformed, and not copied."""

    _arrays: Rows = ()
    _start = 0

    def set_arrays(self, data: Array, labels: Array, next_batch: int) -> None:
        is_whole_batches = len(data) > 0 and len(data) % self.batch_size == 0
        if not is_whole_batches or data.shape[1:] != self._shapes[0][1:] or labels.size != len(data):
            message = f"is given data of {describe(data.shape)} and labels of {describe(labels.shape)}"
            advice = f"Give whole batches of {describe(self._shapes[0])}, and one label for each sample."
            raise self.definition.failure(message, advice)
        self._arrays, self._start = (data, labels.reshape(-1))[: len(self.tops)], next_batch

    def batch(self, number: int) -> list[Rows]:
        if not self._arrays:
            advice = "Call set_input_arrays from Python first, or use another data layer."
            raise self.definition.failure("has not been given any data", advice)
        first = (number - self._start) * self.batch_size % len(self._arrays[0])
        return [tuple(np.array(values[first : first + self.batch_size], np.float32) for values in self._arrays)]
