"""A Caffe net with the methods of `cv2.dnn.Net`."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cv2 import dnn as _opencv
from cv2 import getNumThreads, getTickFrequency
from numpy.typing import ArrayLike, NDArray

from netwright.diagnostics.findings import NetwrightError, failure
from netwright.diagnostics.suggestions import did_you_mean
from netwright.dnn.custom_layers import custom_type
from netwright.formats.caffe import parameters
from netwright.formats.caffe.definition import LayerDefinition, NetDefinition, State
from netwright.formats.caffe.layers.endpoints import SOURCES
from netwright.formats.caffe.lowering import Lowered
from netwright.formats.caffe.schema import TEST
from netwright.formats.caffe.users_code import UsersCode
from netwright.formats.caffe.weights import StoredWeights
from netwright.graph.model import Array, Weights
from netwright.vision.batches import Engine, run_batch, shapes_of
from netwright.vision.inference import inference_engine
from netwright.vision.network import Network


class Layer:
    """Assign to `blobs` to change its weights. As in OpenCV, writing into the arrays has no effect."""

    def __init__(self, net: "Net", definition: LayerDefinition) -> None:
        self._net, self.name, self.type = net, definition.name, definition.type

    @property
    def blobs(self) -> tuple[Array, ...]:
        return tuple(values.copy() for values in self._net._stored.layers.get(self.name, {}).values())

    @blobs.setter
    def blobs(self, arrays: Sequence[ArrayLike]) -> None:
        self._net._stored.layers[self.name] = {index: np.array(array, np.float32) for index, array in enumerate(arrays)}
        self._net._edited.add(self.name)
        self._net._compiled = None


@dataclass(frozen=True)
class _Compiled:
    network: Network
    engine: Engine


class Net:
    """Layers are numbered from 1, and 0 stands for the inputs. The net is built at the first `forward`."""

    def __init__(self, definition: NetDefinition, stored: StoredWeights) -> None:
        self._state: State = definition.state(TEST)
        layers = [_as_in_opencv(layer, stored) for layer in definition.layers if layer.is_in(self._state)]
        self._definition, self._stored = replace(definition, layers=tuple(layers)), stored
        self._layers = [layer for layer in layers if layer.type not in SOURCES]
        self._input_names = [top for layer in layers if layer.type in SOURCES for top in layer.message.top]
        self._inputs: dict[str, Array] = {}
        self._edited: set[str] = set()
        self._compiled: _Compiled | None = None
        self._wants_gpu, self._seconds = False, 0.0

    def empty(self) -> bool:
        return not self._layers

    def setInput(self, blob: ArrayLike, name: str = "", scalefactor: float = 1.0, mean: ArrayLike = 0) -> None:
        """The net gets (blob - mean) * scalefactor, with a mean for each channel."""
        name = name or next(iter(self._input_names), "")
        if name not in self._input_names:
            raise self._unknown("input", name, self._input_names)
        values = np.array(blob, np.float32, order="C")
        if np.any(mean):
            means = np.pad(np.ravel(mean), (0, values.shape[1]))[: values.shape[1]]
            values -= means.reshape(-1, *[1] * (values.ndim - 2))
        values *= np.float32(scalefactor)
        self._inputs[name] = values

    def forward(self, outputName: str | Sequence[str] = "", outBlobNames: Sequence[str] | None = None) -> Any:
        """The first top of a layer, by default the last. For a list of names, all their tops."""
        names = outputName if outBlobNames is None else outBlobNames
        if isinstance(names, str):
            return self._run([names], first_only=True)[0][0]
        return tuple(top for tops in self._run(names) for top in tops)

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Array, ...], ...]:
        return tuple(self._run(outBlobNames))

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self._layers)

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({layer.type for layer in self._layers}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(layer.type == layerType for layer in self._layers)

    def getLayerId(self, layer: str) -> int:
        """-1 if there is none. Newer releases of OpenCV 4 call a layer after its top, so that name works too."""
        numbered = list(enumerate(self._layers, 1))
        numbers = [number for number, definition in numbered if definition.name == layer]
        numbers += [number for number, definition in numbered if layer in definition.message.top]
        return numbers[0] if numbers else -1

    def getLayer(self, layerId: int | str) -> Layer:
        number = self.getLayerId(layerId) if isinstance(layerId, str) else layerId
        if not 1 <= number <= len(self._layers):
            raise self._unknown("layer", str(layerId), self.getLayerNames())
        return Layer(self, self._layers[number - 1])

    def getParam(self, layer: int | str, numParam: int = 0) -> Array:
        return self.getLayer(layer).blobs[numParam]

    def setParam(self, layer: int | str, numParam: int, blob: ArrayLike) -> None:
        blobs: list[ArrayLike] = list(self.getLayer(layer).blobs)
        blobs[numParam] = blob
        self.getLayer(layer).blobs = blobs

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        makers: dict[str, int] = {}
        read: set[int] = set()
        for number, layer in enumerate(self._layers, 1):
            read.update(makers[name] for name in layer.message.bottom if name in makers)
            makers.update(dict.fromkeys(layer.message.top, number))
        return np.array([number for number in range(1, len(self._layers) + 1) if number not in read], np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._layers[number - 1].name for number in self.getUnconnectedOutLayers())

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The ticks of the last pass. Each layer has 0, as those that OpenCV fuses do."""
        return round(self._seconds * getTickFrequency()), np.zeros(len(self._layers))

    def setPreferableTarget(self, targetId: int) -> None:
        """CUDA's targets use a GPU if there is one. All others mean the CPU."""
        self._wants_gpu, self._compiled = targetId in (_opencv.DNN_TARGET_CUDA, _opencv.DNN_TARGET_CUDA_FP16), None

    def setPreferableBackend(self, backendId: int) -> None:
        """The target alone chooses the engine."""

    def enableFusion(self, fusion: bool) -> None:
        """Layers are always fused where no result that was asked for is lost."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """The engine chooses its own convolutions."""

    def _run(self, names: Sequence[str], first_only: bool = False) -> list[tuple[Array, ...]]:
        began = time.perf_counter()
        if not self._inputs:
            raise failure(self._definition.path, None, "has not been given an input", "Call setInput before forward.")
        compiled = self._compiled = self._compiled or self._compile()
        network, shapes = compiled.network, shapes_of(self._inputs)
        wanted = [self._values(network.form(shapes), name)[: 1 if first_only else None] for name in names]
        outputs = tuple(dict.fromkeys(value for values in wanted for value in values))
        if missing := [name for name in network.program(shapes, outputs).inputs if name not in self._inputs]:
            message = f'has not been given its input "{missing[0]}"'
            raise failure(self._definition.path, None, message, "Call setInput with that name.")
        network.indices.require_inputs(self._inputs)
        (computed,) = run_batch(network, compiled.engine, [self._inputs], outputs, {}).parts
        self._seconds = time.perf_counter() - began
        return [tuple(computed[value] for value in values) for values in wanted]

    def _values(self, lowered: Lowered, name: str) -> tuple[str, ...]:
        for layer in lowered.layers if name else lowered.layers[-1:]:
            if name in ("", layer.definition.name):
                return layer.tops or layer.bottoms  # OpenCV's Silence hands its bottom on
        values = [value for layer in lowered.layers for top, value in layer.named_tops() if top == name]
        if not values:
            raise self._unknown("layer", name, self.getLayerNames())
        return (values[0],)

    def _compile(self) -> _Compiled:
        shapes = shapes_of(self._inputs)
        network = Network(self._definition, self._state, UsersCode(), 0, shapes, False, pads_detections=True)
        for finding in network.first.notes.findings:
            warnings.warn(f"{finding}. {finding.advice}", stacklevel=4)
        device = "cpu"
        if self._wants_gpu:
            import torch

            device = "cuda" if torch.cuda.is_available() else "cpu"
        return _Compiled(network, inference_engine(network, self._weights(network.first), device, getNumThreads()))

    def _weights(self, lowered: Lowered) -> Weights:
        layers = {name: dict(blobs) for name, blobs in self._stored.layers.items()}
        for slot in lowered.notes.slots:
            values = layers.get(slot.layer.name, {}).get(slot.index)
            if values is None and slot.is_owner and not layers.get(slot.layer.name):
                advice = "Name the weights that belong to this prototxt, or set the layer's blobs."
                raise NetwrightError(slot.layer.finding("error", f"is not in {self._stored.path}", advice, "name"))
            # OpenCV takes the blobs that a script sets in any shape.
            if values is not None and slot.layer.name in self._edited and values.size == np.prod(slot.shape):
                layers[slot.layer.name][slot.index] = values.reshape(slot.shape)
        return parameters.loaded(lowered, [replace(self._stored, layers=layers)])[0]

    def _unknown(self, noun: str, name: str, known: Sequence[str]) -> NetwrightError:
        advice = did_you_mean(name, known, f"It has: {', '.join(known[:20]) or 'none'}.")
        return failure(self._definition.path, None, f'has no {noun} "{name}"', advice)


def _as_in_opencv(layer: LayerDefinition, stored: StoredWeights) -> LayerDefinition:
    layer.message.dropout_param.ClearField("sample_weights_test")
    if kind := custom_type(layer, stored):
        return replace(layer, custom_type=kind)
    # Where the file does not show which Caffe it is for, the script has relied on OpenCV's corner.
    return layer if layer.alignment and layer.alignment.is_certain else replace(layer, alignment=None)
