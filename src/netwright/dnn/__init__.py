"""OpenCV's `cv2.dnn` with the Caffe importer that OpenCV 5 has dropped. Any name that is not here is OpenCV's own."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from cv2 import dnn as _opencv
from numpy.typing import NDArray

from netwright.diagnostics.findings import Pathish
from netwright.dnn.custom_layers import registerLayer, unregisterLayer
from netwright.dnn.net import Layer, Net
from netwright.formats.caffe.definition import net_from
from netwright.formats.caffe.text import parse_entries
from netwright.formats.caffe.weights import StoredWeights, parse_weights, read_weights
from netwright.vision.load import open_net

__all__ = ["Layer", "Net", "readNet", "readNetFromCaffe", "registerLayer", "unregisterLayer"]

# A path, or a file's content.
Source = Pathish | bytes | bytearray | NDArray[np.uint8]
_BUFFER = Path("the buffer")


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_opencv, name)


def readNetFromCaffe(
    prototxt: Source = "", caffeModel: Source = "", *, bufferProto: Source = "", bufferModel: Source = ""
) -> "Net":
    text, weights = (
        new if _is_given(new) else old for old, new in ((prototxt, bufferProto), (caffeModel, bufferModel))
    )
    if isinstance(text, str | os.PathLike):
        definition = open_net(Path(text))
    else:
        definition = net_from(parse_entries(bytes(text).decode("utf-8-sig", "replace"), _BUFFER), _BUFFER)
    if not _is_given(weights):
        return Net(definition, StoredWeights(Path("the weights"), {}))
    if isinstance(weights, str | os.PathLike):
        return Net(definition, read_weights(Path(weights)))
    return Net(definition, parse_weights(bytes(weights), _BUFFER))


def readNet(model: Any, config: Any = "", framework: Any = "", *others: Any, **options: Any) -> Any:
    """Caffe's files in either order, or `readNet("caffe", weights, prototxt)` with bytes. OpenCV reads the rest."""
    if not isinstance(config, str | os.PathLike):
        if str(model).lower() == "caffe":
            return readNetFromCaffe(framework, config)
    elif Path(model).suffix.lower() == ".prototxt" or Path(config).suffix.lower() == ".caffemodel":
        return readNetFromCaffe(model, config)
    elif Path(model).suffix.lower() == ".caffemodel" or str(framework).lower() == "caffe":
        return readNetFromCaffe(config, model)
    return _opencv.readNet(model, config, framework, *others, **options)


def _is_given(source: Source) -> bool:
    return isinstance(source, os.PathLike) or len(source) > 0
