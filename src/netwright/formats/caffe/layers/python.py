"""Layers that users write in Python, against pycaffe's interface."""

import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.formats.caffe.buffers import Blob, BlobList, assign
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.layer import LAYER_TYPES, MANY, Layer, LayerType, layer_type
from netwright.formats.caffe.schema import TEST, TRAIN
from netwright.graph.hosting import Host
from netwright.graph.model import Array

# For scripts that are to run unchanged, and so can pass no option.
ALLOWING_VARIABLE = "NETWRIGHT_ALLOW_PYTHON_LAYERS"


class PythonLayer:
    """The base of a layer in Python. Before `setup` it is given `param_str`, `phase`, `blobs` and `settings`.

    `settings` has the layer's `*_param` blocks by name, each a dict of the lists of its fields' values.
    """

    type: str
    param_str: str
    phase: int
    blobs: BlobList
    settings: dict[str, Any]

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


@dataclass(frozen=True)
class UsersCode:
    """Which of it may run: the modules that Python layers name, and `plugins`, which register types of layer.

    `trusts_imported` is for a script, which has run the modules that it imported anyway.
    """

    allows_layers: bool = False
    plugins: tuple[str, ...] = ()
    trusts_imported: bool = False

    def allows(self, module: str) -> bool:
        is_allowed = self.allows_layers or os.environ.get(ALLOWING_VARIABLE) == "1"
        return is_allowed or (self.trusts_imported and module in sys.modules)

    def load_plugins(self) -> None:
        for plugin in self.plugins:
            try:
                is_file = plugin.endswith(".py")
                _imported(Path(plugin).stem, Path(plugin).parent) if is_file else _imported(plugin)
            except Exception as problem:
                message = f"the plugin could not be loaded: {type(problem).__name__}: {problem}"
                raise failure(plugin, None, message, _where(problem, "Name a module or a .py file.")) from problem


def _imported(name: str, beside: Path | None = None) -> Any:
    """From Python's path, the working directory or `beside`. Its `import caffe` gets netwright's."""
    # By name, because that package is built on this one.
    import_module("netwright.caffe.aliasing").install()
    folders = (Path.cwd(), *([beside.resolve()] if beside else []))
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    return import_module(name)


@layer_type("Python", bottoms=(0, MANY), tops=(0, MANY))
def _python(layer: Layer) -> Sequence[str]:
    settings, definition = layer.message.python_param, layer.definition
    if not layer.setting.allows_python(settings.module):
        advice = f"If you trust that code, add --allow-python-layers, or set {ALLOWING_VARIABLE}=1."
        raise layer.failure(f"would run the module {settings.module}, which is not allowed", advice, "type")
    with _users_code(definition, "be loaded"):
        found = getattr(_imported(settings.module, definition.path and definition.path.parent), settings.layer)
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
def _users_code(definition: LayerDefinition, doing: str) -> Iterator[None]:
    try:
        yield
    except (NetwrightError, MemoryError):
        raise
    except Exception as problem:
        advice = _where(problem, "Check python_param and PYTHONPATH.")
        raise definition.failure(f"could not {doing}: {type(problem).__name__}: {problem}", advice) from problem


def _where(problem: Exception, otherwise: str) -> str:
    frames = traceback.extract_tb(problem.__traceback__)
    own = [
        frame
        for frame in frames
        if frame.filename != __file__ and not re.search("importlib|contextlib", frame.filename)
    ]
    return f"Look at {own[-1].filename}, line {own[-1].lineno}." if own else otherwise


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
        with _users_code(definition, "be set up"):
            self.own = own = layer_class()
            own.param_str, own.phase = layer.message.python_param.param_str, TRAIN if layer.is_training else TEST
            own.settings = {
                each.name: each.plain() for each in definition.entry.children if each.name.endswith("_param")
            }
            own.type, own.blobs = definition.type, BlobList()
            own.setup(self._bottoms, self.tops)
        self._blobs, self.first_values = own.blobs, [blob.data.copy() for blob in own.blobs]

    @contextmanager
    def _running(self, doing: str) -> Iterator[None]:
        """Between passes, a script's net shows its parameters as the layer's `blobs`."""
        shown, self.own.blobs = self.own.blobs, self._blobs
        try:
            with _users_code(self._definition, doing):
                yield
        finally:
            self.own.blobs = shown

    def shapes_for(self, shapes: Sequence[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
        self._last_inputs = None
        for blob, shape in zip(self._bottoms, shapes, strict=True):
            blob.reshape(*shape)
        with self._running("reshape"):
            self.own.reshape(self._bottoms, self.tops)
        return tuple(top.shape for top in self.tops)

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        for blob, values in zip((*self._bottoms, *self._blobs), inputs, strict=True):
            assign(blob, values)
        with self._running("run forward"):
            self.own.reshape(self._bottoms, self.tops)
            self.own.forward(self._bottoms, self.tops)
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
            self.own.backward(self.tops, list(wanted[:count]), self._bottoms)
        return [blob.diff.copy() if needed else None for blob, needed in zip(blobs, wanted, strict=True)]
