"""Layers that users write in Python, against pycaffe's interface."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from netwright.diagnostics.findings import NetwrightError
from netwright.formats.caffe.buffers import Blob, BlobList, assign
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.layer import LAYER_TYPES, MANY, Layer, LayerType, layer_type
from netwright.formats.caffe.layers.regions import PROPOSAL_IN_PYTHON, built_in_proposal
from netwright.formats.caffe.schema import PHASES, TEST, TRAIN
from netwright.formats.caffe.users_code import ALLOWING_VARIABLE, import_users_module, where_it_failed
from netwright.graph.hosting import Host
from netwright.graph.model import Array


class _NamedPhase(int):
    def __str__(self) -> str:
        return PHASES[self]


class PythonLayer:
    """The base of a layer in Python. Before `setup` it is given `param_str`, `phase`, `blobs` and `settings`.

    `settings` has the layer's `*_param` blocks by name, each a dict of the lists of its fields' values.
    """

    type: str
    param_str: str
    phase: int
    blobs: BlobList
    settings: dict[str, Any]

    @cached_property
    def param_str_(self) -> str:
        """The Fast R-CNN fork's name. A layer that uses it also expects that fork's `phase`, which prints as a word."""
        self.phase = _NamedPhase(self.phase)
        return self.param_str

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Called once."""

    def reshape(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Gives the tops their shapes. Called before every forward pass, and whenever sizes are checked."""

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Fills the tops' `data`."""

    def backward(self, top: Sequence[Blob], propagate_down: Sequence[bool], bottom: Sequence[Blob]) -> None:
        """Fills the bottoms' `diff`, and adds to that of its own blobs."""


def register_layer(type_name: str, layer_class: type[PythonLayer], *, is_loss: bool = False) -> None:
    """Makes `type: "<type_name>"` mean this subclass of `Layer`, also in place of a type that exists."""
    LAYER_TYPES[type_name] = LayerType(partial(_hosted, layer_class), (0, MANY), (0, MANY), is_loss, True)


@layer_type("Python", bottoms=(0, MANY), tops=(0, MANY))
def _python(layer: Layer) -> Sequence[str]:
    settings, definition = layer.message.python_param, layer.definition
    if definition not in layer.setting.kept and not layer.setting.code.allows(settings.module):
        if (settings.module, settings.layer) == PROPOSAL_IN_PYTHON and (tops := built_in_proposal(layer)):
            return tops
        advice = f"If you trust that code, add --allow-python-layers, or set {ALLOWING_VARIABLE}=1."
        raise layer.failure(f"would run the module {settings.module}, which is not allowed", advice, "type")
    with _users_code(definition, "be loaded"):
        module = import_users_module(settings.module, definition.path and definition.path.parent)
        found = getattr(module, settings.layer)
    if not (isinstance(found, type) and issubclass(found, PythonLayer)):
        message = f"names {settings.module}.{settings.layer}, which is not a layer"
        raise layer.failure(message, "Derive that class from caffe.Layer.", "python_param", "layer")
    return _hosted(found, layer)


def _hosted(layer_class: type[PythonLayer], layer: Layer) -> Sequence[str]:
    kept, definition, shapes = layer.setting.kept, layer.definition, list(map(layer.shape, layer.bottoms))
    if definition not in kept:
        kept[definition] = _Adapter(layer_class, layer, shapes)
    adapter: _Adapter = kept[definition]
    blobs = [layer.blob(values.shape, values) for values in adapter.first_values]
    tops = layer.build.add_many(Host(adapter, adapter.shapes_for(shapes) or ((),)), *layer.bottoms, *blobs)
    if adapter.tops:
        return tops
    layer.notes.effects += tops
    return []


@contextmanager
def _users_code(definition: LayerDefinition, doing: str, in_script: bool = False) -> Iterator[None]:
    """A script gets its own layer's exception, as in pycaffe. For a command it becomes a finding."""
    try:
        yield
    except (NetwrightError, MemoryError):
        raise
    except Exception as problem:
        if in_script:
            problem.add_note(f"{definition.path}, {definition.entry.position}: {definition.title} could not {doing}")
            raise
        advice = where_it_failed(problem, "Check python_param and PYTHONPATH.")
        raise definition.failure(f"could not {doing}: {type(problem).__name__}: {problem}", advice) from problem


class _Adapter:
    """A user's layer as a host routine, whose inputs are the bottoms and then the layer's own blobs."""

    def __init__(self, layer_class: type[PythonLayer], layer: Layer, shapes: Sequence[tuple[int, ...]]) -> None:
        self._definition = definition = layer.definition
        self._bottoms = [Blob(shape) for shape in shapes]
        self.tops = [Blob() for _ in range(max(layer.top_count, LAYER_TYPES[definition.type].is_loss))]
        bottoms = dict(zip(definition.message.bottom, self._bottoms, strict=True))
        for index, name in enumerate(definition.message.top):
            self.tops[index] = bottoms.get(name, self.tops[index])  # in place, the two are one blob
        self._last_inputs: Sequence[Array] | None = None
        self._in_script = layer.setting.code.trusts_imported
        with _users_code(definition, "be set up", self._in_script):
            self.instance = instance = layer_class()
            instance.param_str = layer.message.python_param.param_str
            instance.phase = TRAIN if layer.is_training else TEST
            blocks = (entry for entry in definition.entry.children if entry.name.endswith("_param"))
            instance.settings = {entry.name: entry.plain() for entry in blocks}
            instance.type, instance.blobs = definition.type, BlobList()
            instance.setup(self._bottoms, self.tops)
        self._blobs, self.first_values = instance.blobs, [blob.data.copy() for blob in instance.blobs]

    @contextmanager
    def _running(self, doing: str) -> Iterator[None]:
        """Between passes, a script's net shows its parameters as the layer's `blobs`."""
        shown, self.instance.blobs = self.instance.blobs, self._blobs
        try:
            with _users_code(self._definition, doing, self._in_script):
                yield
        finally:
            self.instance.blobs = shown

    def shapes_for(self, shapes: Sequence[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
        self._last_inputs = None
        for blob, shape in zip(self._bottoms, shapes, strict=True):
            blob.reshape(*shape)
        with self._running("reshape"):
            self.instance.reshape(self._bottoms, self.tops)
        return tuple(top.shape for top in self.tops)

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        for blob, values in zip((*self._bottoms, *self._blobs), inputs, strict=True):
            assign(blob, values)
        with self._running("run forward"):
            self.instance.reshape(self._bottoms, self.tops)
            self.instance.forward(self._bottoms, self.tops)
        self._last_inputs = inputs
        return [top.data.copy() for top in self.tops] or [np.zeros((), np.float32)]

    def backward(
        self, inputs: Sequence[Array], gradients: Sequence[Array], wanted: Sequence[bool]
    ) -> list[Array | None]:
        # The layer remembers only its last pass, which may have been another part of the batch.
        if inputs is not self._last_inputs:
            self.forward(inputs)
        blobs, count = (*self._bottoms, *self._blobs), len(self._bottoms)
        for blob in blobs:
            blob.diff[...] = 0
        for top, gradient in zip(self.tops, gradients, strict=False):
            top.diff[...] = gradient
        with self._running("run backward"):
            self.instance.backward(self.tops, list(wanted[:count]), self._bottoms)
        return [blob.diff.copy() if needed else None for blob, needed in zip(blobs, wanted, strict=True)]
