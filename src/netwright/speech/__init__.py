"""Acoustic models of Kaldi's nnet1, FunASR and wekws: training them, and finding speech, words and keywords."""

from typing import TYPE_CHECKING

from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright.speech.decoding import decode
    from netwright.speech.forwarding import forward
    from netwright.speech.training.command import train
    from netwright.speech.vad.segmenting import segment

__all__ = ["decode", "forward", "segment", "train"]

__getattr__ = lazy_exports(
    __name__, {"decode": "decoding", "forward": "forwarding", "segment": "vad.segmenting", "train": "training.command"}
)
