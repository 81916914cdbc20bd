"""Layers that scripts write in Python, against OpenCV's interface."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.layer import MANY, Layer, LayerType
from netwright.formats.caffe.weights import StoredWeights
from netwright.graph.detection import WithoutGradient
from netwright.graph.hosting import Host
from netwright.graph.model import Array

# By type. The last one counts.
_CUSTOM_LAYERS: dict[str, list[type]] = {}


def registerLayer(type_name: str, layer_class: type) -> None:
    """As `cv2.dnn_registerLayer`: a class with `__init__(params, blobs)`, `getMemoryShapes` and `forward`."""
    _CUSTOM_LAYERS.setdefault(type_name, []).append(layer_class)


def unregisterLayer(type_name: str) -> None:
    del _CUSTOM_LAYERS.get(type_name, [])[-1:]


def custom_type(layer: LayerDefinition, stored: StoredWeights) -> LayerType | None:
    if not (classes := _CUSTOM_LAYERS.get(layer.type)):
        return None
    blocks = (entry.plain() for entry in layer.entry.children if entry.name.endswith("_param"))
    settings = {key: values[0] if len(values) == 1 else values for block in blocks for key, values in block.items()}
    routine = _CustomLayer(classes[-1](settings, list(stored.layers.get(layer.name, {}).values())))
    return LayerType(partial(_lower_custom, routine), (0, MANY), (1, MANY), is_registered=True)


@dataclass(eq=False)
class _CustomLayer(WithoutGradient):
    instance: Any

    def top_shapes(self, shapes: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(map(int, shape)) for shape in self.instance.getMemoryShapes(list(map(list, shapes))))

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        # Such layers work out their settings in getMemoryShapes, which may last have seen another size.
        self.top_shapes([values.shape for values in inputs])
        return [np.array(top, np.float32, order="C") for top in self.instance.forward([x.copy() for x in inputs])]


def _lower_custom(routine: _CustomLayer, layer: Layer) -> Sequence[str]:
    return layer.build.add_many(
        Host(routine, routine.top_shapes(list(map(layer.shape, layer.bottoms)))), *layer.bottoms
    )
