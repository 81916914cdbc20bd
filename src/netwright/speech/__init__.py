"""Acoustic models in Kaldi's nnet1 format: training them, and getting log-likelihoods and words from them."""

from typing import TYPE_CHECKING

from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright.speech.decoding import decode
    from netwright.speech.forwarding import forward
    from netwright.speech.training.job import train

__all__ = ["decode", "forward", "train"]

__getattr__ = lazy_exports(__name__, {"decode": "decoding", "forward": "forwarding", "train": "training.job"})
