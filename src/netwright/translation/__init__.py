"""The translation model of TensorRT's sampleNMT: training it, translating with it, and scoring the result."""

from typing import TYPE_CHECKING

from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright.translation.bleu import score
    from netwright.translation.training.job import train
    from netwright.translation.translating import translate

__all__ = ["score", "train", "translate"]

__getattr__ = lazy_exports(__name__, {"score": "bleu", "train": "training.job", "translate": "translating"})
