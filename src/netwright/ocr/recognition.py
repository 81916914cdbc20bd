"""Reading lines with a Tesseract model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from netwright.diagnostics.findings import Pathish, failure
from netwright.files.parallel import chunked, parallel_map
from netwright.formats.tesseract.alphabet import Alphabet
from netwright.formats.tesseract.model import Model, read_model
from netwright.formats.tesseract.pixels import normalise
from netwright.formats.tesseract.tessdata import find_model
from netwright.graph.model import Array
from netwright.imaging.decoding import Pixels, from_pillow, read_image
from netwright.ocr.decode.decoder import Decoder, mean_confidence
from netwright.ocr.geometry import MAX_SCALED_WIDTH, Geometry, reading_batches
from netwright.ocr.int8 import Int8Session, has_kernels_for
from netwright.ocr.network_check import checked
from netwright.training.options import require_options

INVERT_BELOW = 0.7  # stock's invert_threshold
_LINES_PER_CHUNK = 24

Item = TypeVar("Item")
LineImage = Pathish | Image.Image | Pixels


class LineReader:
    """Reads as `tesseract --psm 13` does without dictionaries. On the CPU, which `auto` means, torch is not loaded.

    With `integers`, an int8 model runs in integers where there are kernels for it, which is several times faster.
    """

    def __init__(
        self, model: Pathish | Model, device: str = "auto", threads: int | None = None, integers: bool = False
    ) -> None:
        require_options(device, threads)
        self.file = model if isinstance(model, Model) else read_model(find_model(model))
        recogniser = self.file.require_recogniser()
        self.lowered, _ = checked(recogniser.network, self.file.path, int8=recogniser.is_int8)
        self.geometry = Geometry.of(self.lowered)
        self._device, self._threads = device, threads
        self._integers = integers and recogniser.is_int8

    @property
    def alphabet(self) -> Alphabet:
        return self.file.require_alphabet()

    def scaled(self, image: LineImage) -> Pixels:
        name = None
        if isinstance(image, str | PathLike):
            name, image = image, read_image(Path(image))
        elif isinstance(image, Image.Image):
            image = from_pillow(image)
        image = np.asarray(image)
        if image.dtype != np.uint8 or not image.size or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
            message = f"an array of {image.dtype} with the shape {image.shape} is not an image"
            raise failure(name, None, message, "Give uint8 values, as (height, width) or (height, width, 3).")
        if self.geometry.scaling.size(image.shape)[1] > MAX_SCALED_WIDTH:
            message = f"is over {MAX_SCALED_WIDTH:,} pixels wide once scaled"
            raise failure(name, None, message, "Cut it into shorter lines.")
        return self.geometry.scaling.apply(image)

    def stream(self, items: Iterable[Item], scaled: Callable[[Item], Pixels | None]) -> Iterator[tuple[Item, str]]:
        """Each item with its text, in order. An item that gives no pixels reads as nothing."""
        decoder, null = Decoder(self.alphabet, merge_repeats=self.geometry.uses_ctc), self.alphabet.null
        _ = self._session  # made here, before the threads race for it

        def read_chunk(chunk: list[Item]) -> list[tuple[Item, str]]:
            lines = {index: scaled(item) for index, item in enumerate(chunk)}
            readable = {i: line for i, line in lines.items() if line is not None and self.geometry.steps(line.shape)}
            outputs = self.probabilities(readable)
            # Like stock, try an unsure line as white on black too, and keep the surer reading.
            unsure = {i: ~readable[i] for i, each in outputs.items() if mean_confidence(each, null) < INVERT_BELOW}
            for index, inverted in self.probabilities(unsure).items():
                outputs[index] = max(outputs[index], inverted, key=lambda each: mean_confidence(each, null))
            return [(item, decoder.search(outputs[i]) if i in outputs else "") for i, item in enumerate(chunk)]

        for results in parallel_map(read_chunk, chunked(items, _LINES_PER_CHUNK), self._threads):
            yield from results

    def probabilities(
        self, lines: Mapping[int, Pixels], levels: Callable[[Pixels], Array] = normalise
    ) -> dict[int, Array]:
        outputs = {}
        for own in reading_batches({index: line.shape[1] for index, line in lines.items()}):
            batch, sizes = self.geometry.batch([levels(lines[index]) for index in own])
            sequences = self.geometry.sequences(self._session([batch], sizes)[0], sizes)
            for index, logits in zip(own, sequences, strict=True):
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
