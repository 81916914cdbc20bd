"""Where data enters and leaves a net. The tops of a data layer are inputs of the graph."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from netwright.files.atomic import unwritable
from netwright.formats.caffe.blobs import MAX_AXES, hdf5_library
from netwright.formats.caffe.definition import LayerDefinition
from netwright.formats.caffe.layer import MANY, Layer, Sizes, layer_type
from netwright.graph.hosting import Host
from netwright.graph.model import Array

LABEL_MAP_SOURCES = ("DenseImageData", "ImageLabelmapData", "ImageSegData")
TRANSFORMING = ("Data", "ImageData", "MemoryData", "WindowData", *LABEL_MAP_SOURCES)
SOURCES = ("Input", "DummyData", "HDF5Data", "Data", "ImageData", "MemoryData", *LABEL_MAP_SOURCES)


def declared_shapes(definition: LayerDefinition) -> list[Sizes]:
    """One for each top of an Input, DummyData or MemoryData layer."""
    message, count = definition.message, len(definition.message.top)
    if definition.type == "MemoryData":
        block, memory = "memory_data_param", message.memory_data_param
        shapes = [(memory.batch_size, memory.channels, memory.height, memory.width), (memory.batch_size,)][:count]
    elif definition.type == "DummyData" and not message.dummy_data_param.shape:
        block, dummy = "dummy_data_param", message.dummy_data_param
        axes = (dummy.num, dummy.channels, dummy.height, dummy.width)
        shapes = list(zip(*(list(sizes) * (count if len(sizes) == 1 else 1) for sizes in axes), strict=False))
    else:
        block = "input_param" if definition.type == "Input" else "dummy_data_param"
        shapes = [tuple(shape.dim) for shape in getattr(message, block).shape]
    are_usable = all(len(shape) <= MAX_AXES and min(shape, default=1) > 0 for shape in shapes)
    if len(shapes) not in (1, count) or not are_usable:
        advice = f"Give {block} one shape for all tops or one for each, with every size above 0."
        raise definition.failure("has no usable shape for its tops", advice, block)
    return shapes * (count // len(shapes))


@layer_type("Input", "DummyData", "HDF5Data", bottoms=0, tops=(1, MANY))
@layer_type("Data", "ImageData", "MemoryData", bottoms=0, tops=(1, 2))
@layer_type("DenseImageData", "ImageLabelmapData", bottoms=0, tops=2)
@layer_type("ImageSegData", bottoms=0, tops=(2, 3))
def _source(layer: Layer) -> list[str]:
    if layer.message.dense_image_data_param.mean_file:
        advice = "To subtract it, move it to transform_param."
        layer.warn("ignores this mean_file, as SegNet does", advice, "dense_image_data_param", "mean_file")
    shapes, tops = layer.setting.inputs, layer.message.top
    declared = {} if set(tops) <= set(shapes) else dict(zip(tops, declared_shapes(layer.definition), strict=True))
    return [layer.build.input(shapes[top] if top in shapes else declared[top], top) for top in tops]


@layer_type("WindowData", bottoms=(0, MANY), tops=(0, MANY))
def _window_data(layer: Layer) -> str:
    raise layer.failure("is not supported", "Cut the windows out beforehand, and use ImageData or HDF5Data.", "type")


@layer_type("HDF5Output", bottoms=2, tops=0)
def _hdf5_output(layer: Layer) -> list[str]:
    if not (name := layer.message.hdf5_output_param.file_name):
        raise layer.failure("has no file to write", "Give hdf5_output_param a file_name.")
    writer = layer.setting.kept.setdefault(layer.definition, RowWriter(layer.definition, Path(name)))
    layer.notes.effects.append(layer.add(Host(writer, ((),)), *layer.bottoms))
    return []


class RowWriter:
    """Adds each pass to the datasets `data` and `label`, which have four axes at least.

    A command sets `redirect`, which gives the file to fill in place of `path`.
    """

    def __init__(self, definition: LayerDefinition, path: Path) -> None:
        self._definition, self.path = definition, path
        self.redirect: Callable[[Path], Path] = lambda path: path
        self._target: Path | None = None

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        mode = "a" if self._target else "w"
        self._target = self._target or self.redirect(self.path)
        try:
            with hdf5_library().File(self._target, mode) as file:
                for name, values in zip(("data", "label"), inputs, strict=True):
                    rows = values.reshape(values.shape + (1,) * (4 - values.ndim))
                    if name not in file:
                        file.create_dataset(name, (0, *rows.shape[1:]), "f4", maxshape=(None, *rows.shape[1:]))
                    if file[name].shape[1:] != rows.shape[1:]:
                        advice = "Use `caffe run` for each size."
                        raise self._definition.failure("cannot put samples of different sizes into one file", advice)
                    file[name].resize(len(file[name]) + len(rows), 0)
                    file[name][-len(rows) :] = rows
        except OSError as problem:
            raise unwritable(self.path, problem) from None
        return [np.zeros((), np.float32)]

    def backward(self, inputs: Sequence[Array], gradients: Sequence[Array], wanted: Sequence[bool]) -> list[None]:
        return [None] * len(inputs)
