"""Line recognition: training, evaluating and converting Tesseract's models, and rendering lines to train on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netwright.ocr.conversion import convert
    from netwright.ocr.evaluation import evaluate
    from netwright.ocr.rendering.job import render
    from netwright.ocr.training.job import train

__all__ = ["convert", "evaluate", "render", "train"]

# Imported on first use, so that each pays only for its own libraries.
_HOMES = {"convert": "conversion", "evaluate": "evaluation", "render": "rendering.job", "train": "training.job"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netwright.ocr' has no attribute {name!r}")
    return getattr(import_module(f"netwright.ocr.{_HOMES[name]}"), name)
