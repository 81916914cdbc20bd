"""Caffe's nets: training with a solver, testing, timing and running them. `netwright.caffe` has pycaffe's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netwright.vision.evaluation import evaluate
    from netwright.vision.training.job import train

__all__ = ["evaluate", "train"]

# Imported on first use, so that each pays only for its own libraries.
_HOMES = {"evaluate": "evaluation", "train": "training.job"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netwright.vision' has no attribute {name!r}")
    return getattr(import_module(f"netwright.vision.{_HOMES[name]}"), name)
