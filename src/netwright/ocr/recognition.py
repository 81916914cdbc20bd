"""Running a Tesseract model's network: from line images to the probabilities of its codes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from netwright.diagnostics.findings import Pathish
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.config import parse_config
from netwright.formats.tesseract.container import CONFIG
from netwright.formats.tesseract.model import Model, read_model
from netwright.formats.tesseract.pixels import normalise
from netwright.formats.tesseract.tessdata import find_model
from netwright.graph.model import Array
from netwright.imaging.decoding import Pixels
from netwright.ocr.geometry import Geometry, reading_batches
from netwright.ocr.int8 import Int8Session, has_kernels_for
from netwright.ocr.network_check import checked


class LineNetwork:
    """On the CPU, which `auto` means, torch is not loaded.

    With `integers`, an int8 model runs in integers where there are kernels for it, which is several times faster.
    """

    def __init__(self, model: Pathish | Model, device: str = "auto", integers: bool = False) -> None:
        self.file = model if isinstance(model, Model) else read_model(find_model(model))
        recogniser = self.file.require_recogniser()
        self.lowered, _ = checked(recogniser.network, self.file.path, int8=recogniser.is_int8)
        self.geometry = Geometry.of(self.lowered)
        self.settings = parse_config(self.file.parts.get(CONFIG, b""))
        self._device = device
        self._integers = integers and recogniser.is_int8

    @property
    def alphabet(self) -> Alphabet:
        return self.file.require_alphabet()

    def probabilities(
        self, lines: Mapping[int, Pixels], levels: Callable[[Pixels], Array] = normalise
    ) -> dict[int, Array]:
        """For each scaled line, (steps, classes)."""
        outputs = {}
        for indices in reading_batches({index: line.shape[1] for index, line in lines.items()}):
            batch, sizes = self.geometry.batch([levels(lines[index]) for index in indices])
            sequences = self.geometry.sequences(self._session([batch], sizes)[0], sizes)
            for index, logits in zip(indices, sequences, strict=True):
                odds = np.exp(logits - logits.max(axis=1, keepdims=True))
                outputs[index] = odds / odds.sum(axis=1, keepdims=True)
        return outputs

    @cached_property
    def _session(self) -> Callable[[Sequence[Array], Any], list[Array]]:
        if self._device.startswith("cuda"):
            from netwright.engines.torch.session import DeviceSession

            return DeviceSession(self.lowered.graph, self.lowered.weights, self._device)
        if self._integers and has_kernels_for(self.lowered):
            return Int8Session(self.lowered)
        from netwright.engines.onnx.session import Session

        return Session(self.lowered.graph, self.lowered.weights)
