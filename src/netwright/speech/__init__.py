"""Acoustic models in Kaldi's nnet1 format: training them, and getting log-likelihoods and words from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netwright.speech.decoding import decode
    from netwright.speech.forwarding import forward
    from netwright.speech.training.job import train

__all__ = ["decode", "forward", "train"]

# Imported on first use, so that each pays only for its own libraries.
_HOMES = {"decode": "decoding", "forward": "forwarding", "train": "training.job"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netwright.speech' has no attribute {name!r}")
    return getattr(import_module(f"netwright.speech.{_HOMES[name]}"), name)
