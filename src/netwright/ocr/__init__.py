"""Line recognition: training, evaluating and converting Tesseract's models, and rendering lines to train on."""

from typing import TYPE_CHECKING

from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright.ocr.conversion import convert
    from netwright.ocr.rendering.job import render
    from netwright.ocr.training.job import train
    from netwright.pages.evaluation import evaluate

__all__ = ["convert", "evaluate", "render", "train"]

# `evaluate` scores what the page reader gives, so it lives in that layer. Nothing in this package calls it.
__getattr__ = lazy_exports(
    __name__,
    {"convert": "conversion", "evaluate": ".pages.evaluation", "render": "rendering.job", "train": "training.job"},
)
