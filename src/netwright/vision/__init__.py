"""Caffe's nets: training with a solver, testing, timing and running them. `netwright.caffe` has pycaffe's interface."""

from typing import TYPE_CHECKING

from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright.vision.evaluation import evaluate
    from netwright.vision.training.job import train

__all__ = ["evaluate", "train"]

__getattr__ = lazy_exports(__name__, {"evaluate": "evaluation", "train": "training.job"})
