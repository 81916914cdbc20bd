"""Line recognition: training, evaluating and converting Tesseract's models, and rendering lines to train on."""

from typing import TYPE_CHECKING

from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright.ocr.conversion import convert
    from netwright.ocr.evaluation import evaluate
    from netwright.ocr.rendering.job import render
    from netwright.ocr.training.job import train

__all__ = ["convert", "evaluate", "render", "train"]

__getattr__ = lazy_exports(
    __name__, {"convert": "conversion", "evaluate": "evaluation", "render": "rendering.job", "train": "training.job"}
)
