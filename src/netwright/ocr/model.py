"""A Tesseract model as a reader of lines, and as a PyTorch module."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from netwright.diagnostics.findings import Pathish
from netwright.ocr.recognition import LineImage, LineReader

if TYPE_CHECKING:
    from torch import nn


class Model:
    """From a path or a language name. It reads as `tesseract --psm 13` does without dictionaries."""

    def __init__(self, model: Pathish, *, device: str = "auto", threads: int | None = None) -> None:
        self._reader = LineReader(model, device, threads)

    def read_line(self, image: LineImage) -> str:
        """The text, in reading order, of a file, a Pillow image, or a uint8 array of grey or RGB."""
        return self.read_lines([image])[0]

    def read_lines(self, images: Iterable[LineImage]) -> list[str]:
        """As `read_line`, in batches on every core."""
        if isinstance(images, str):  # it would be taken letter by letter
            images = [images]
        return [text for _, text in self._reader.stream(images, self._reader.scaled)]

    def to_torch(self) -> "nn.Module":
        """In evaluation mode. It maps (batch, height, width, depth), with ink at -1 and paper at 1, to logits.

        For a padded batch, pass each line's size too, as `width=[...]` and, if the height varies, `height=[...]`.
        """
        from netwright.engines.torch.module import GraphModule

        return GraphModule(self._reader.lowered.graph, self._reader.lowered.weights).eval()


def model_names(models: Pathish | Sequence[Pathish]) -> list[Pathish]:
    """From a list, or from one name in which "+" may join several."""
    if not isinstance(models, str | os.PathLike):
        return list(models)
    if os.path.exists(models):  # noqa: PTH110 (never raises)
        return [models]
    return list(dict.fromkeys(filter(None, os.fspath(models).split("+")))) or [models]
