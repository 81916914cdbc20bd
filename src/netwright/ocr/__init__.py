"""Line recognition: training, evaluating and converting Tesseract's models, and making lines to train on."""

from typing import TYPE_CHECKING

from netwright.lazy import lazy_exports

if TYPE_CHECKING:
    from netwright.ocr.conversion import convert
    from netwright.ocr.rendering.job import render
    from netwright.pages.alignment.job import align
    from netwright.pages.alignment.training import train
    from netwright.pages.evaluation import evaluate
    from netwright.review.server import review

__all__ = ["align", "convert", "evaluate", "render", "review", "train"]

# What needs the page reader lives in its layer or above, and is only named here for users. Nothing in this package
# calls it. `train` aligns any whole pages, and then hands over to `training.job.train`.
__getattr__ = lazy_exports(
    __name__,
    {
        "align": ".pages.alignment.job",
        "convert": "conversion",
        "evaluate": ".pages.evaluation",
        "render": "rendering.job",
        "review": ".review.server",
        "train": ".pages.alignment.training",
    },
)
